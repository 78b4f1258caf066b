"""A query with rules as a first-order one, where it is that but for some conditions on its answers alone."""

from collections.abc import Sequence
from typing import NamedTuple

from folq.compiler.conjuncts import (
    Aggregation,
    Conjunct,
    Derived,
    Excluded,
    LogicalLiteral,
    all_literals,
    as_formula,
    variables_of,
)
from folq.compiler.lowering import connected
from folq.compiler.program import Program, compile_formula
from folq.compiler.rules.clauses import RuleSet, only
from folq.compiler.rules.inlining import inline_all
from folq.errors import Span
from folq.language.syntax import Atom, Call, Compare, Equal, Or, Variable


class Part(NamedTuple):
    """The rows of `program` that meet `condition`, which the stored facts settle."""

    program: Program
    condition: Conjunct


class Obstacle(NamedTuple):
    reason: str
    """It completes "the backend cannot ..."."""
    span: Span | None


def unfold(rules: RuleSet, answers: tuple[Variable, ...], union: str, for_embedding: bool) -> list[Part] | Obstacle:
    """Its rows are the union of the parts'. For an embedding, != and tests of an attribute are conditions too."""
    for literal in rules.literals(*reversed(rules.component_of)):  # The query's own first.
        if isinstance(literal, Aggregation):
            return Obstacle(f"compute `{literal.function}`", literal.span)
        if isinstance(literal, Derived) and rules.is_recursive(literal.predicate):
            what = (
                f"a path of any length (`{literal.predicate.repeat}`)"
                if literal.predicate.repeat
                else "a recursive rule"
            )
            return Obstacle(f"represent {what}", literal.span)
    by_condition: dict[Conjunct, list[Conjunct]] = {}
    for clause in inline_all(rules).clauses[rules.query]:
        ranked: list[LogicalLiteral] = []
        tested: list[LogicalLiteral] = []
        for group in connected(clause.body.literals, frozenset(answers)):
            (tested if _is_condition(group, answers, for_embedding) else ranked).extend(group)
        body = _scope(clause.body, ranked)
        if culprit := next((item for item in all_literals(body) if isinstance(item, Call | Compare)), None):
            what = "a type" if isinstance(culprit, Call) else "a comparison"
            return Obstacle(f"represent {what} anywhere but on the answer variable", culprit.span)
        if not ranked or not body.free.issuperset(answers):
            reason = "represent a variable that no chain of relations ties to a named entity"
            return Obstacle(reason, answers[0].span if answers else None)
        by_condition.setdefault(_scope(clause.body, tested), []).append(body)
    return [
        Part(compile_formula(Or(tuple(map(as_formula, bodies))), answers, union), condition)
        for condition, bodies in (by_condition or {only(): []}).items()
    ]


def _scope(conjunct: Conjunct, literals: Sequence[LogicalLiteral]) -> Conjunct:
    used = frozenset().union(*map(variables_of, literals))
    kept = set(literals)
    in_order = tuple(literal for literal in conjunct.literals if literal in kept)
    return Conjunct(tuple(variable for variable in conjunct.variables if variable in used), in_order)


def _is_condition(group: Sequence[LogicalLiteral], answers: tuple[Variable, ...], for_embedding: bool) -> bool:
    leaves = [literal for literal in all_literals(only(*group)) if not isinstance(literal, Excluded)]
    atoms = [leaf for leaf in leaves if isinstance(leaf, Atom)]
    if not atoms:
        is_inequality = isinstance(group[0], Excluded) and len(group) == 1 and not group[0].body.variables
        return (for_embedding and is_inequality) or not all(isinstance(leaf, Equal) for leaf in leaves)
    compared = frozenset().union(*(variables_of(leaf) for leaf in leaves if isinstance(leaf, Compare)))
    return for_embedding and all(atom.head in answers and atom.tail in compared.difference(answers) for atom in atoms)
