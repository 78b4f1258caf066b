"""Running plans while noting every way that each row comes about, and choosing the best of those ways."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, override

import numpy as np
from attrs import evolve

from folq import limits
from folq.compiler.conjuncts import Derived, LogicalLiteral, variables_of
from folq.compiler.rules.clauses import RuleSet
from folq.compiler.rules.components import components
from folq.compiler.rules.demand import WANTED
from folq.compiler.rules.operators import GroupBy, OfType
from folq.engine.rules.gates import TRUE
from folq.engine.rules.grounding import Grounder
from folq.engine.rules.links import Predictor
from folq.engine.rules.store import Row, Store
from folq.engine.rules.tables import Table
from folq.graph.graph import Graph
from folq.graph.sets import Floats, Ids, Sets
from folq.language.syntax import Variable

TRACE = Variable("(trace)")
_BELOW = Variable("(below)")
START = 0


class Check(NamedTuple):
    """What `before` shows, and that `literal` holds of `values`."""

    before: int
    literal: LogicalLiteral
    values: Mapping[Variable, int]
    gate: int
    below: int
    """How a derived atom came about, or the `Group` of an aggregate."""


class Choice(NamedTuple):
    options: list[int]


class Group(NamedTuple):
    bindings: Table


type Trace = Check | Choice | Group
type Cost = tuple[float, float, float]
"""Of a proof: minus the logarithm of its probability, then how many absences it needs, then its length."""


class Tracer(Grounder):
    annotations = (*Grounder.annotations, TRACE)

    def __init__(self, rules: RuleSet, graph: Graph, predictor: Predictor | None, has_doubts: bool) -> None:
        super().__init__(rules, graph, predictor, has_doubts)
        self.planner = evolve(self.planner, starts_from_constants=False)
        self.traces: list[Trace] = [Group(Table(0, {}))]
        self._choices: dict[Store, dict[Row, int]] = defaultdict(dict)

    def _added(self, traces: Sequence[Trace]) -> Ids:
        self.traces += traces
        limits.GATES.check(len(self.traces))
        return np.arange(len(self.traces) - len(traces), len(self.traces))

    @override
    def starting(self, table: Table, promises: Floats) -> Table:
        return super().starting(table, promises).having(TRACE, np.full(table.size, START))

    @override
    def resting_on(self, table: Table, literal: LogicalLiteral, gates: Ids) -> Table:
        below = table.columns.get(_BELOW, np.full(table.size, START))
        table = table.only(variable for variable in table.columns if variable != _BELOW)
        if table.size:
            variables = [variable for variable in variables_of(literal) if variable in table.columns]
            rows = zip(
                table[TRACE].tolist(), self.rows_of(variables, table), gates.tolist(), below.tolist(), strict=True
            )
            checks = [
                Check(before, literal, dict(zip(variables, row, strict=True)), *rest) for before, row, *rest in rows
            ]
            table = table.having(TRACE, self._added(checks))
        return super().resting_on(table, literal, gates)

    @override
    def merged_by(self, table: Table, distinct: Table, kinds: Ids) -> Table:
        options = Sets.from_pairs(kinds, table[TRACE], distinct.size)
        traces, several = options.values[options.starts], (options.counts > 1).nonzero()[0]
        traces[several] = self._added([Choice(options.row(kind).tolist()) for kind in several.tolist()])
        return super().merged_by(table, distinct, kinds).having(TRACE, traces)

    @override
    def of_type(self, operator: OfType, table: Table) -> Table:
        table = super().of_type(operator, table)
        return self.resting_on(table, operator.literal, np.full(table.size, TRUE))

    @override
    def summarising(self, groups: Table, bindings: Table, owners: Ids) -> Table:
        members = Sets.from_pairs(owners, np.arange(len(owners)), groups.size)
        return groups.having(TRACE, self._added([Group(bindings.take(members.row(n))) for n in range(groups.size)]))

    @override
    def with_groups(self, operator: GroupBy, table: Table, kinds: Ids, groups: Table, size: int) -> tuple[Table, Ids]:
        table, rows = super().with_groups(operator, table, kinds, groups, size)
        return table.having(_BELOW, groups[TRACE][rows]), rows

    @override
    def add(self, head: Derived, store: Store, table: Table) -> None:
        super().add(head, store, table)
        choices = self._choices[store]
        for row, trace in zip(self.rows_of(head.terms, table), table[TRACE].tolist(), strict=True):
            if row not in choices:
                choices[row] = len(self.traces)
                self.traces.append(Choice([]))
            if isinstance(choice := self.traces[choices[row]], Choice):
                choice.options.append(trace)

    @override
    def on_derived(self, table: Table, atom: Derived, store: Store) -> Table:
        if not atom.predicate.role.startswith(WANTED):
            below = [self._choices[store][row] for row in self.rows_of(atom.terms, table)]
            table = table.having(_BELOW, np.array(below, np.int64))
        return super().on_derived(table, atom, store)

    def parts(self, number: int) -> Sequence[int]:
        match trace := self.traces[number]:
            case Check():
                return trace.before, trace.below
            case Choice(options):
                return options
            case Group(bindings):
                traces: list[int] = bindings[TRACE].tolist()
                return traces

    def cone(self, root: int) -> list[int]:
        return [number for component in components([root], self.parts) for number in component]

    def cheapest(self, cone: Sequence[int], cost_of: Callable[[Check], Cost]) -> tuple[dict[int, Cost], dict[int, int]]:
        """The least cost of each trace, and the option that each choice takes, by Knuth's form of Dijkstra's method.

        A choice never leads back to itself. What an aggregate ran over costs it nothing.
        """
        readers, waiting = defaultdict(list), {}
        queue: list[tuple[Cost, int, int]] = []
        for number in cone:
            if isinstance(self.traces[number], Group):
                queue.append(((0, 0, 0), number, number))
                continue
            waiting[number] = len(parts := set(self.parts(number)))
            for part in parts:
                readers[part].append(number)
        heapq.heapify(queue)
        costs: dict[int, Cost] = {}
        taken = {}
        while queue:
            cost, source, number = heapq.heappop(queue)
            if number in costs:
                continue
            costs[number], taken[number] = cost, source
            for reader in readers[number]:
                waiting[reader] -= 1
                if not isinstance(check := self.traces[reader], Check):
                    heapq.heappush(queue, (cost, number, reader))
                elif not waiting[reader]:
                    first, second, third = map(
                        sum, zip(cost_of(check), costs[check.before], costs[check.below], strict=True)
                    )
                    heapq.heappush(queue, ((first, second, third), reader, reader))
        return costs, taken
