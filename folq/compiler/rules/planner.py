"""One conjunct to one plan over tables: at each step, the literal that is expected to grow the table least."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import assert_never

from attrs import frozen

from folq.compiler.conjuncts import Aggregation, Derived, Excluded, LogicalLiteral, variables_of
from folq.compiler.rules.clauses import Computed, RuleSet
from folq.compiler.rules.computed import equations, expression_variables
from folq.compiler.rules.operators import (
    GROUP,
    AntiJoin,
    Bind,
    Filter,
    GroupBy,
    Join,
    Keep,
    OfType,
    Operator,
    Range,
    Recall,
    Solve,
    TablePlan,
)
from folq.graph import quantities
from folq.graph.values import value_of
from folq.language.syntax import Arithmetic, Atom, Call, Compare, Constant, Equal, Expression, Term, Variable

type Bound = frozenset[Variable]

# How many rows each row is expected to become. Among tests, the figure only puts the cheapest first.
_COMPARISON, _STORED_TEST, _DERIVED_TEST, _NEGATION, _EQUATION, _AGGREGATE = 0.1, 0.2, 0.3, 0.4, 0.5, 0.9
_LINKED_RULE, _LINKED_GROUPS, _EQUAL_VALUES = 20.0, 50.0, 90.0
_LEAST_PRODUCT, _ALL_GROUPS, _WHOLE_RULE = 100.0, 1e8, 1e9
_NOT_READY = float("inf")
_KEPT_BY_COMPARISON = 0.6


class Statistics:
    """The sizes that the order of joins depends on. With no graph, they are guesses."""

    def fan_out(self, atom: Atom, source: Term) -> float:
        """How many facts have any one value for `source`."""
        return 10 if isinstance(source, Variable) else 5

    def size(self, atom: Atom | Call) -> float:
        return 10_000 if isinstance(atom, Atom) else 1000


@frozen
class Planner:
    rules: RuleSet
    statistics: Statistics
    starts_from_constants: bool = True
    """A proof knows both ends of a path, and starts from the first."""

    def plan(self, literals: Sequence[LogicalLiteral], bound: Bound, wanted: Sequence[Variable]) -> TablePlan:
        """From a table of the `bound` variables to one of the `wanted`. Each other column goes once it is done with."""
        uses = Counter(variable for literal in literals for variable in variables_of(literal))
        uses.update(wanted)
        columns, operators = set(bound), list[Operator]()
        for literal, before in self.order(literals, bound):
            if isinstance(literal, Variable):
                operators.append(Range(literal))
                columns.add(literal)
                continue
            own = variables_of(literal)
            uses.subtract(own)
            operators.append(self._operator(literal, before, frozenset(new for new in own - before if not uses[new])))
            columns |= own
            if not all(uses[variable] for variable in columns):
                columns = {variable for variable in columns if uses[variable]}
                operators.append(Keep(_by_name(columns)))
        if not all(uses[variable] for variable in columns):
            operators.append(Keep(_by_name(columns.intersection(wanted))))
        return (*operators, *(Range(variable) for variable in dict.fromkeys(wanted) if variable not in columns))

    def order(
        self, literals: Sequence[LogicalLiteral], bound: Bound
    ) -> Iterator[tuple[LogicalLiteral | Variable, Bound]]:
        """Each literal with what is bound before it. A variable stands where it must range over all entities."""
        pending = list(literals)
        while pending:
            costs = [self._growth(literal, bound, pending) for literal in pending]
            by_cost = sorted(range(len(pending)), key=costs.__getitem__)
            if costs[by_cost[0]] == _NOT_READY:
                free = (variable for literal in pending for variable in _by_name(variables_of(literal) - bound))
                yield (variable := next(variable for variable in free if not isinstance(variable, Computed))), bound
                bound |= {variable}
                continue
            chosen = [place for place in by_cost if costs[place] <= _NEGATION] or by_cost[:1]
            for place in chosen:
                yield pending[place], bound
                bound |= variables_of(pending[place])
            taken = set(chosen)
            pending = [literal for place, literal in enumerate(pending) if place not in taken]

    def _growth(self, literal: LogicalLiteral, bound: Bound, pending: Sequence[LogicalLiteral]) -> float:
        free = variables_of(literal) - bound
        match literal:
            case Atom() | Call() if not free:
                return _STORED_TEST
            case Atom() | Call() if len(pending) == 1:
                return 1
            case Atom(_, head, tail) if head not in free or tail not in free:
                fan_out = self.statistics.fan_out(literal, tail if head in free else head)
                return max(1, fan_out) * _share_kept(free, bound, pending)
            case Atom() | Call():
                return _LEAST_PRODUCT + self.statistics.size(literal) * _share_kept(free, bound, pending)
            case Derived():
                if not free:
                    return _DERIVED_TEST
                return _LINKED_RULE if bound_positions(literal, bound) else _WHOLE_RULE
            case Equal() | Compare():
                return _equation_growth(literal, bound, pending) if free else _COMPARISON
            case Excluded():
                return _NOT_READY if free else _NEGATION
            case Aggregation():
                if not (missing := literal.outer - bound):
                    return _AGGREGATE
                if any(isinstance(own, Computed) for own in missing) or not rejects_empty(literal, pending):
                    return _NOT_READY
                return _ALL_GROUPS if missing == literal.outer else _LINKED_GROUPS
            case _:
                assert_never(literal)

    def _operator(self, literal: LogicalLiteral, bound: Bound, unused: Bound) -> Operator:
        match literal:
            case Atom():
                return Join(literal, unused)
            case Call():
                return OfType(literal)
            case Derived():
                return Recall(literal) if literal.predicate.role else Solve(literal, self._given(literal, bound))
            case Equal() | Compare():
                if (equation := _solved(literal, bound)) is None:
                    return Filter(literal)
                return Bind(literal, *equation)
            case Excluded(body):
                return AntiJoin(literal, _by_name(body.free), self.plan(body.literals, body.free | {GROUP}, [GROUP]))
            case Aggregation():
                return self.grouping(literal, bound)
            case _:
                assert_never(literal)

    def grouping(self, literal: Aggregation, bound: Bound) -> GroupBy:
        keys, found = literal.outer & bound, _by_name(literal.outer - bound)
        wanted = (GROUP, *found, *literal.variables)
        plans = tuple(self.plan(inner.literals, keys | {GROUP}, wanted) for inner in literal.alternatives)
        return GroupBy(literal, _by_name(keys), found, plans)

    def _given(self, atom: Derived, bound: Bound) -> tuple[int, ...]:
        """A recursion starts from its constants if it has any, and never from whole rows: each would search anew."""
        positions = bound_positions(atom, bound)
        if not self.rules.is_recursive(atom.predicate):
            return positions
        constants = tuple(position for position in positions if not isinstance(atom.terms[position], Variable))
        positions = constants if constants and self.starts_from_constants else positions
        return positions[:-1] if len(positions) == len(atom.terms) else positions


def bound_positions(atom: Derived, bound: Bound) -> tuple[int, ...]:
    """Of the arguments that are known entities."""
    return tuple(
        position
        for position, term in enumerate(atom.terms)
        if not isinstance(term, Variable) or (term in bound and not isinstance(term, Computed))
    )


def _by_name(variables: Iterable[Variable]) -> tuple[Variable, ...]:
    return tuple(sorted(variables, key=lambda variable: variable.name))


def _solved(literal: LogicalLiteral, bound: Collection[Variable]) -> tuple[Variable, Expression] | None:
    """The new variable that an equation gives, and what it equals."""
    for variable, other in equations(literal):
        if variable not in bound and all(own in bound for own in expression_variables(other)):
            return variable, other
    return None


def _share_kept(new: Bound, bound: Bound, pending: Sequence[LogicalLiteral]) -> float:
    """Of the rows that a join gives, by the comparisons that can be made once it has bound the `new` variables."""
    compared = (literal.variables - bound for literal in pending if isinstance(literal, Compare))
    return _KEPT_BY_COMPARISON if any(free and free <= new for free in compared) else 1


def _equation_growth(literal: Equal | Compare, bound: Bound, pending: Sequence[LogicalLiteral]) -> float:
    if (equation := _solved(literal, bound)) is None:
        return _NOT_READY
    variable = equation[0]
    if not isinstance(variable, Computed):
        return _EQUATION if isinstance(literal, Equal) else _EQUAL_VALUES
    # What an aggregate or a rule computes is compared afterwards.
    is_awaited = any(
        variable in item.terms if isinstance(item, Derived) else variable == item.result
        for item in pending
        if isinstance(item, Derived | Aggregation)
    )
    return _NOT_READY if is_awaited else _EQUATION


def rejects_empty(aggregation: Aggregation, literals: Sequence[LogicalLiteral]) -> bool:
    """Whether a group with no binding gives no row. Only then need the groups not be all combinations of entities."""
    if aggregation.function not in ("count", "sum"):
        return True
    known: dict[Variable, quantities.Quantities] = {aggregation.result: quantities.of_value(0)}

    def value(expression: Expression) -> quantities.Quantities | None:
        if isinstance(expression, Arithmetic):
            left, right = value(expression.left), value(expression.right)
            return None if left is None or right is None else quantities.calculate(expression.operator, left, right)
        if isinstance(expression, Constant):
            return quantities.of_value(value_of(expression.name))
        return known.get(expression) if isinstance(expression, Variable) else None

    def holds(literal: LogicalLiteral) -> bool | None:
        if isinstance(literal, Excluded) and len(literal.body.literals) == 1:
            return None if (inner := holds(literal.body.literals[0])) is None else not inner
        if not isinstance(literal, Compare):
            return None
        left, right = value(literal.left), value(literal.right)
        return None if left is None or right is None else bool(quantities.compare(literal.operator, left, right)[0])

    size = 0
    while size < len(known):
        size = len(known)
        for variable, other in (equation for literal in literals for equation in equations(literal)):
            if isinstance(variable, Computed) and variable not in known and (found := value(other)) is not None:
                known[variable] = found
    return any(holds(literal) is False for literal in literals)
