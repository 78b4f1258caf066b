"""Which clauses a new fact could make false."""

from collections.abc import Mapping

from folq.compiler.conjuncts import Aggregation, Conjunct, Derived, Excluded, LogicalLiteral, Predicate, variables_of
from folq.compiler.rules.clauses import Computed, RuleSet
from folq.compiler.rules.computed import equations, expression_variables
from folq.language.syntax import Atom, Call, Compare, Expression, Term

_RISES, _FALLS, _EITHER = 1, -1, 0
_TRENDS = {"count": _RISES, "max": _RISES, "min": _FALLS}
_KEPT_TRUE_BY = {">": _RISES, ">=": _RISES, "<": _FALLS, "<=": _FALLS}

type _Trends = dict[Expression, int]
"""For each variable that holds an aggregate or is computed from one, which way new facts move it."""


def without_absences(rules: RuleSet) -> RuleSet | None:
    """The clauses that stay true as facts are added; None if all do. A computed column may still change."""
    if not any(isinstance(literal, Excluded | Aggregation) for literal in rules.literals()):
        return None
    columns: dict[tuple[Predicate, int], int] = {}
    kept = {}
    for predicate in rules.component_of:
        for clause in rules.clauses[predicate]:
            trends = _trends(clause.body, {}, columns)
            for position, term in enumerate(clause.head.terms):
                if term in trends and columns.setdefault((predicate, position), trends[term]) != trends[term]:
                    columns[predicate, position] = _EITHER
        kept[predicate] = tuple(own for own in rules.clauses[predicate] if _stays(own.body, True, {}, columns))
    is_whole = all(len(clauses) == len(rules.clauses[predicate]) for predicate, clauses in kept.items())
    return None if is_whole else RuleSet(rules.query, kept)


def _trends(conjunct: Conjunct, outer: _Trends, columns: Mapping[tuple[Predicate, int], int]) -> _Trends:
    trends = dict(outer)
    for literal in conjunct.literals:
        if isinstance(literal, Aggregation):
            only_grows = all(_stays(inner, True, trends, columns) for inner in literal.alternatives)
            trends[literal.result] = _TRENDS.get(literal.function, _EITHER) if only_grows else _EITHER
        elif isinstance(literal, Derived):
            places = ((term, (literal.predicate, position)) for position, term in enumerate(literal.terms))
            trends |= {term: columns[column] for term, column in places if column in columns}
    size = -1
    while size < len(trends):
        size = len(trends)
        for literal in conjunct.literals:
            if (defined := _defined_by(literal, conjunct)) and not trends.keys().isdisjoint(
                expression_variables(defined[1])
            ):
                trends.setdefault(defined[0], trends.get(defined[1], _EITHER))
    return trends


def _defined_by(literal: LogicalLiteral, conjunct: Conjunct) -> tuple[Term, Expression] | None:
    """The variable that this equation names, rather than tests, and its value."""
    for variable, other in equations(literal):
        others = (item for item in conjunct.literals if item is not literal)
        if isinstance(variable, Computed) and not any(_gives(item, variable) for item in others):
            return variable, other
    return None


def _gives(literal: LogicalLiteral, variable: Term) -> bool:
    if isinstance(literal, Aggregation):
        return literal.result == variable
    if isinstance(literal, Derived):
        return variable in literal.terms
    return any(own == variable and not expression_variables(other) for own, other in equations(literal))


def _stays(conjunct: Conjunct, truth: bool, outer: _Trends, columns: Mapping[tuple[Predicate, int], int]) -> bool:
    """Whether the conjunct keeps this truth value. What it takes from rules is judged where those are."""
    trends = _trends(conjunct, outer, columns)

    def stays(literal: LogicalLiteral) -> bool:
        if isinstance(literal, Atom | Call | Derived):
            return truth
        if isinstance(literal, Excluded):
            return _stays(literal.body, not truth, trends, columns)
        if not isinstance(literal, Compare) or trends.keys().isdisjoint(variables_of(literal)):
            return True
        if (defined := _defined_by(literal, conjunct)) and defined[0] not in outer:
            return True
        needed = _KEPT_TRUE_BY.get(literal.operator, _EITHER) * (1 if truth else -1)
        sides = (literal.left, needed), (literal.right, -needed)
        return needed != _EITHER and all(
            trends.get(side) == way or trends.keys().isdisjoint(expression_variables(side)) for side, way in sides
        )

    return all(map(stays, conjunct.literals))
