"""Rewriting rules so that they derive only what is asked for, and planning them for semi-naive evaluation.

In general this is the magic sets transformation: a table of `wanted` arguments guards each rule. That finds the
ancestors of every ancestor, though, where the rules recurse on the given argument. Such rules are factored instead
(Naughton, Ramakrishnan, Sagiv and Ullman, 1989): they walk from the given argument, and keep only where they `reached`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from attrs import evolve, frozen

from folq.compiler.conjuncts import Conjunct, Derived, LogicalLiteral, Predicate, variables_of
from folq.compiler.rules.clauses import Clause, Computed, RuleSet, joined, only
from folq.compiler.rules.operators import Keep, TablePlan
from folq.compiler.rules.planner import Planner, bound_positions
from folq.language.syntax import Term, Variable

type Positions = tuple[int, ...]
WANTED, FOUND, REACHED = "wanted", "found", "reached"


@frozen(eq=False)
class Trigger:
    """Each new row of `source` goes through `plan`, and what comes out is added to `head`."""

    source: Derived
    plan: TablePlan
    head: Derived


class Procedure(NamedTuple):
    """Add rows to `wanted` and run the triggers until none has a new row. `found` then has all that match them."""

    wanted: Predicate
    found: Predicate
    triggers: tuple[Trigger, ...]


def procedure(predicate: Predicate, given: Positions, planner: Planner) -> Procedure:
    clauses = _factored(predicate, given, planner.rules) or _guarded(predicate, given, planner)
    triggers = tuple(
        _trigger(clause, source, planner)
        for clause in clauses
        for source in clause.body.literals
        if isinstance(source, Derived) and source.predicate.role
    )
    return Procedure(_table(predicate, WANTED, given), found_table(predicate, given), triggers)


def found_table(predicate: Predicate, given: Positions) -> Predicate:
    return _table(predicate, FOUND, given)


def _trigger(clause: Clause, source: Derived, planner: Planner) -> Trigger:
    rest = [literal for literal in clause.body.literals if literal != source]
    plan = planner.plan(rest, variables_of(source), clause.columns)
    is_projected = plan and isinstance(plan[-1], Keep)  # The head's table drops repeats anyway.
    return Trigger(source, plan[:-1] if is_projected else plan, clause.head)


def _table(predicate: Predicate, role: str, positions: Positions) -> Predicate:
    return evolve(predicate, role=" ".join([role, *(str(position + 1) for position in positions)]))


def _at(atom: Derived, positions: Sequence[int]) -> tuple[Term, ...]:
    return tuple(atom.terms[position] for position in positions)


def _wanted(atom: Derived, given: Positions) -> Derived:
    return Derived(_table(atom.predicate, WANTED, given), _at(atom, given))


def _found(atom: Derived, given: Positions) -> Derived:
    return evolve(atom, predicate=found_table(atom.predicate, given))


def _recursive_calls(clause: Clause, rules: RuleSet) -> list[Derived]:
    own = rules.component_of[clause.head.predicate]
    atoms = (literal for literal in clause.body.literals if isinstance(literal, Derived))
    return [atom for atom in atoms if rules.component_of[atom.predicate] is own]


def _guarded(predicate: Predicate, given: Positions, planner: Planner) -> list[Clause]:
    clauses, asked = [], [(predicate, given)]
    for callee, positions in asked:  # The list grows as it is read.
        for clause in _clauses(callee, planner.rules):
            guard, calls = _wanted(clause.head, positions), _recursive_calls(clause, planner.rules)
            if not calls:
                clauses.append(Clause(_found(clause.head, positions), joined(only(guard), clause.body)))
                continue
            before: list[LogicalLiteral] = []
            needs_guard = True
            for literal, bound in planner.order(clause.body.literals, variables_of(guard)):
                if isinstance(literal, Derived) and literal in calls:
                    inner = bound_positions(literal, bound) if positions else ()
                    if (literal.predicate, inner) not in asked:
                        asked.append((literal.predicate, inner))
                    wanted = _wanted(literal, inner)
                    is_passed_on = set(wanted.terms) == set(guard.terms)
                    needs_guard &= not is_passed_on
                    if wanted != guard:
                        clauses.append(Clause(wanted, only(guard) if is_passed_on else only(guard, *before)))
                    before.append(_found(literal, inner))
                elif not isinstance(literal, Variable):
                    before.append(literal)
            clauses.append(
                Clause(_found(clause.head, positions), only(guard, *before) if needs_guard else only(*before))
            )
    return clauses


def _factored(predicate: Predicate, given: Positions, rules: RuleSet) -> list[Clause] | None:
    """None unless each clause recurses at most once, and hands its other arguments down without looking at them."""
    if not given or not rules.is_recursive(predicate):
        return None
    origins = tuple(Variable(f"@{position + 1}") for position in given)  # No query can spell these.
    passed = tuple(position for position in range(predicate.arity) if position not in given)

    def reached(atom: Derived, passed: Positions) -> Derived:
        others = [position for position in range(len(atom.terms)) if position not in passed]
        return Derived(_table(atom.predicate, f"{REACHED} but for", passed), (*origins, *_at(atom, others)))

    start = Derived(_table(predicate, f"{REACHED} but for", passed), (*origins, *origins))
    clauses = [Clause(start, only(Derived(_table(predicate, WANTED, given), origins)))]
    states = [(predicate, passed)]
    for callee, positions in states:  # The list grows as it is read.
        for clause in _clauses(callee, rules):
            here, handed = reached(clause.head, positions), _at(clause.head, positions)
            if any(isinstance(term, Computed) for term in here.terms):
                return None
            if not (calls := _recursive_calls(clause, rules)):
                terms = dict(zip((*given, *passed), (*origins, *handed), strict=True))
                head = _found(Derived(predicate, tuple(term for _, term in sorted(terms.items()))), given)
                clauses.append(Clause(head, joined(only(here), clause.body)))
                continue
            call, rest = calls[0], [literal for literal in clause.body.literals if literal != calls[0]]
            is_looked_at = any(not variables_of(literal).isdisjoint(handed) for literal in rest)
            if len(calls) > 1 or is_looked_at or any(call.terms.count(term) != 1 for term in handed):
                return None
            inner = tuple(map(call.terms.index, handed))
            if (call.predicate, inner) not in states:
                states.append((call.predicate, inner))
            if any(isinstance(term, Computed) for term in reached(call, inner).terms):
                return None
            clauses.append(Clause(reached(call, inner), only(here, *rest)))
    return clauses


def _clauses(predicate: Predicate, rules: RuleSet) -> Sequence[Clause]:
    """A rule that only says that its relation is transitive takes one step at a time, which derives far less twice."""
    clauses = rules.clauses[predicate]
    recursive = [clause for clause in clauses if _recursive_calls(clause, rules)]
    if predicate.arity != 2 or len(recursive) != 1 or len(recursive[0].body.variables) != 1:
        return clauses
    head, body = recursive[0].head, recursive[0].body
    (first, last), (middle,) = head.terms, body.variables
    so_far = Derived(predicate, (first, middle))
    if set(body.literals) != {so_far, Derived(predicate, (middle, last))}:
        return clauses
    steps, namer = [clause for clause in clauses if clause is not recursive[0]], recursive[0].namer()
    further = [joined(Conjunct((middle,), (so_far,)), namer.applied(step, (middle, last))) for step in steps]
    return [*steps, *(Clause(head, longer) for longer in further)]
