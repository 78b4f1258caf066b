"""Putting the bodies of rules in place of the atoms that use them. A recursive rule is never put in."""

from collections.abc import Callable, Sequence

from attrs import evolve, frozen

from folq import limits
from folq.compiler.conjuncts import (
    Aggregation,
    Conjunct,
    Derived,
    Excluded,
    LogicalLiteral,
    Predicate,
    all_literals,
    variables_of,
)
from folq.compiler.rules.clauses import Clause, Namer, RuleSet, joined, only
from folq.language.syntax import Atom, Call, Compare, Variable

type _Policy = Callable[[Sequence[Clause], Predicate, int], bool]
"""From the callee's clauses, the caller, and how many alternatives the caller's clause has become."""

_MOST_ATOMS, _MOST_ALTERNATIVES = 24, 8


def inline_all(rules: RuleSet) -> RuleSet:
    return _inline(rules, lambda *_: True)


def inline_tests(rules: RuleSet) -> RuleSet:
    """Rules that only compare an argument, as `large(?N) := ?N > 9` does. It may then be a computed value."""
    return _inline(rules, lambda clauses, *_: any(map(_only_compares, clauses)))


def inline_small(rules: RuleSet) -> RuleSet:
    """Where that speeds evaluation: the planner then sees the whole join, and a round of recursion makes no calls."""

    def is_small(clauses: Sequence[Clause], caller: Predicate, alternatives: int) -> bool:
        if sum(clause.body.size for clause in clauses) > _MOST_ATOMS:
            return False
        return len(clauses) <= 1 or (rules.is_recursive(caller) and alternatives * len(clauses) <= _MOST_ALTERNATIVES)

    return _inline(rules, is_small)


def _only_compares(clause: Clause) -> bool:
    unmatched, compared = set(clause.head.terms), set[Variable]()
    for literal in all_literals(clause.body):
        if isinstance(literal, Atom | Call | Derived):
            unmatched -= variables_of(literal)
        elif isinstance(literal, Compare) and literal.operator == "=":
            unmatched -= {literal.left, literal.right}
            compared |= variables_of(literal)
        elif isinstance(literal, Compare):
            compared |= variables_of(literal)
    return not unmatched.isdisjoint(compared)


def _inline(rules: RuleSet, policy: _Policy) -> RuleSet:
    if all(rules.is_recursive(predicate) for predicate in rules.component_of if predicate != rules.query):
        return rules
    done: dict[Predicate, tuple[Clause, ...]] = {}
    for predicate in rules.component_of:
        done[predicate] = tuple(
            Clause(clause.head, body)
            for clause in rules.clauses[predicate]
            for body in _Inliner(rules, done, policy, predicate, clause.namer()).conjunct(clause.body)
        )
        limits.ATOMS.check(sum(clause.body.size for clause in done[predicate]))
    return RuleSet(rules.query, done)


@frozen
class _Inliner:
    rules: RuleSet
    done: dict[Predicate, tuple[Clause, ...]]
    policy: _Policy
    caller: Predicate
    namer: Namer

    def conjunct(self, conjunct: Conjunct) -> list[Conjunct]:
        products = [[Conjunct(conjunct.variables, ())]]
        for literal in conjunct.literals:
            choices = self.literal(literal, len(products))
            limits.CONJUNCTS.check(len(products) * len(choices))
            products = [[*parts, choice] for parts in products for choice in choices]
        limits.ATOMS.check(sum(part.size for parts in products for part in parts))
        return [joined(*parts) for parts in products]

    def literal(self, literal: LogicalLiteral, alternatives: int) -> list[Conjunct]:
        if isinstance(literal, Excluded):
            return [only(*(Excluded(body, literal.span) for body in self.conjunct(literal.body)))]
        if isinstance(literal, Aggregation):
            inner = tuple(body for conjunct in literal.alternatives for body in self.conjunct(conjunct))
            return [only(evolve(literal, alternatives=inner))]
        if isinstance(literal, Derived) and not self.rules.is_recursive(literal.predicate):
            clauses = self.done[literal.predicate]
            if self.policy(clauses, self.caller, alternatives):
                return [self.namer.applied(clause, literal.terms) for clause in clauses]
        return [only(literal)]
