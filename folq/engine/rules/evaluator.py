"""Running plans over tables, on the stored facts. Rules are evaluated semi-naively, as far as they are asked."""

from collections.abc import Iterator, Mapping, Sequence
from typing import assert_never

import numpy as np

from folq import limits
from folq.compiler.conjuncts import Aggregation, Derived, Predicate
from folq.compiler.rules.clauses import Computed, RuleSet
from folq.compiler.rules.demand import Positions, Trigger, procedure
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
from folq.compiler.rules.planner import Planner
from folq.engine.rules.aggregates import aggregate, taken_in
from folq.engine.rules.domain import Domain
from folq.engine.rules.fixpoint import Fixpoint
from folq.engine.rules.names import GraphStatistics, relation_id, type_members
from folq.engine.rules.store import FEW_ROWS, Store
from folq.engine.rules.tables import EMPTY, UNIT, Table, stacked
from folq.errors import QueryTooLarge
from folq.graph import quantities
from folq.graph.directions import inverse
from folq.graph.graph import Graph
from folq.graph.quantities import Quantities
from folq.graph.sets import Ids, Mask, Sets, find
from folq.language.syntax import Atom, Compare, Equal, Term, Variable

_ROWS_AT_ONCE = 1 << 20
_FIRST_GROUPS = 256
_WORK_PER_ROUND = 400


class _TooWide(Exception):
    """An operator would give more rows than are handled at once."""

    def __init__(self, counts: Ids) -> None:
        self.counts = counts


class TableEvaluator:
    """One query's evaluation. The rules must be in the graph's full names."""

    annotations: tuple[Variable, ...] = ()
    """The columns that a subclass adds to every table."""

    def __init__(self, rules: RuleSet, graph: Graph, domain: Domain | None = None) -> None:
        self.graph, self.edges = graph, graph.edges()
        self.planner = Planner(rules, GraphStatistics(graph))
        self.domain = domain or Domain(graph.entity_names)
        self.notes: dict[str, None] = {}
        self._fixpoints: dict[tuple[Predicate, Positions], Fixpoint] = {}
        self._work = 0
        self._most_rows, self._most_work = limits.ROWS.value, limits.WORK.value

    def answers(self, start: Table = UNIT) -> Table:
        """The query's rows. `start` may fix some of its variables."""
        columns = self.planner.rules.columns
        rules, bound = self.planner.rules, frozenset(start.columns).difference(self.annotations)
        plans = [self.planner.plan(clause.body.literals, bound, columns) for clause in rules.clauses[rules.query]]
        return self.union(plans, start, columns)

    def union(self, plans: Sequence[TablePlan], table: Table, columns: Sequence[Variable]) -> Table:
        found = EMPTY
        for plan in plans:
            found = self._merged([found, self.run(plan, table)], columns)
        return found

    def run(self, plan: TablePlan, table: Table) -> Table:
        found: list[Table] = []
        for part in self._parts(plan, table, {}) if table.size else ():
            found.append(part)
            if len(found) > 1 and sum(part.size for part in found) > self._most_rows:
                found = [self._without_repeats(found, plan)]
        return found[0] if len(found) == 1 else self._without_repeats(found, plan)

    def _parts(self, plan: TablePlan, table: Table, stores: Mapping[Predicate, Store]) -> Iterator[Table]:
        """What the plan gives. Later operators may drop most of what a wide one gives, so that is never held whole.

        `stores` has the working tables of the recursion that the plan belongs to.
        """
        for position, operator in enumerate(plan):
            try:
                table = self._apply(operator, table, stores)
            except _TooWide as wide:
                cuts = np.diff(wide.counts.cumsum() // (_ROWS_AT_ONCE // 2)).nonzero()[0] + 1
            else:
                if not table.size:
                    return
                continue
            for rows in np.split(np.arange(table.size), cuts if len(cuts) else [1]):
                yield from self._parts(plan[position:], table.take(rows), stores)
            return
        yield table

    def _without_repeats(self, parts: Sequence[Table], plan: TablePlan) -> Table:
        if parts and any(isinstance(operator, Keep) for operator in plan):
            return self._merged(parts, list(parts[0].columns))
        limits.ROWS.check(sum(part.size for part in parts))
        return stacked(parts)

    def _merged(self, parts: Sequence[Table], columns: Sequence[Variable]) -> Table:
        table = stacked(parts)
        if sum(part.size > 0 for part in parts) > 1:
            self.spend(table.size)
            table = self.keep(table, [variable for variable in columns if variable not in self.annotations])
            limits.ROWS.check(table.size)
        return table

    def _apply(self, operator: Operator, table: Table, stores: Mapping[Predicate, Store]) -> Table:
        match operator:
            case Join():
                return self.join(operator, table)
            case Keep(variables):
                return (
                    table
                    if len(variables) == len(table.columns) - len(self.annotations)
                    else self.keep(table, variables)
                )
            case Filter(literal):
                return self.filter(literal, table)
            case Bind():
                return self.bind(operator, table)
            case Recall(literal):
                return self.recall(literal, stores[literal.predicate], table)
            case Solve():
                return self.solve(operator, table)
            case OfType():
                return self.of_type(operator, table)
            case AntiJoin():
                return self.anti_join(operator, table)
            case GroupBy():
                return self.group_by(operator, table)
            case Range(variable):
                return self._range(variable, table)
            case _:
                assert_never(operator)

    def _range(self, variable: Variable, table: Table) -> Table:
        try:
            return self.extended(table, variable, Sets.repeated(np.arange(self.edges.entity_count), table.size))
        except QueryTooLarge as error:
            reason = f"{variable.name} ranges over all entities. Give it a type or an atom, or ask for a count above 0."
            raise QueryTooLarge(error.message, variable.span, f"{reason} {error.hint}") from None

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > self._most_work:
            limits.WORK.check(self._work)

    def expanded(self, table: Table, counts: Ids) -> Table:
        """Each row that many times, within the limits."""
        total = int(counts.sum())
        if total > _ROWS_AT_ONCE and table.size > 1:
            limits.WORK.check(self._work + total)
            raise _TooWide(counts)
        if total > self._most_rows:
            limits.ROWS.check(total)
        self.spend(total)
        if table.size > FEW_ROWS and total <= table.size and counts.max() == 1:  # As an attribute's are.
            return table.where(counts > 0)
        return table.repeated(counts, total)

    def extended(self, table: Table, variable: Variable, values: Sets) -> Table:
        """Each row with each of its values."""
        return self.expanded(table, values.counts).having(variable, values.members())

    def ids(self, term: Term, table: Table) -> Ids | None:
        """The term's column, unless it is a variable that is not yet bound."""
        if isinstance(term, Variable):
            return table.columns.get(term)
        return np.full(table.size, self.graph.entity_names.ids[term.name])

    def column(self, term: Term, table: Table) -> Ids:
        return (
            table[term] if isinstance(term, Variable) else np.full(table.size, self.graph.entity_names.ids[term.name])
        )

    def unified(self, table: Table, terms: Sequence[Term], columns: Sequence[Ids]) -> Table:
        """With each new variable bound to its column, and only the rows in which every other term equals its own."""
        bound, is_equal = dict(table.columns), None
        for term, column in zip(terms, columns, strict=True):
            if isinstance(term, Variable) and term not in bound:
                bound[term] = column
            else:
                equal = column == self.column(term, Table(table.size, bound))
                is_equal = equal if is_equal is None else is_equal & equal
        table = Table(table.size, bound)
        return table if is_equal is None else table.where(is_equal)

    def keep(self, table: Table, variables: Sequence[Variable]) -> Table:
        return table.distinct(variables)

    def join(self, operator: Join, table: Table) -> Table:
        atom, relation = operator.literal, relation_id(self.graph, operator.literal)
        heads, tails = self.ids(atom.head, table), self.ids(atom.tail, table)
        if heads is not None and tails is not None:
            return table.where(self.edges.has(heads, relation, tails))
        if heads is None and tails is None:
            return self._scan(atom, relation, operator.unused, table)
        sources, free = (heads, atom.tail) if heads is not None else (tails, atom.head)
        assert sources is not None and isinstance(free, Variable)
        targets = self.edges.follow(sources, relation if tails is None else inverse(relation))
        return table.where(targets.counts > 0) if free in operator.unused else self.extended(table, free, targets)

    def _scan(self, atom: Atom, relation: int, unused: frozenset[Variable], table: Table) -> Table:
        terms = [atom.head, atom.tail]
        if atom.head in unused:
            terms, relation = terms[::-1], inverse(relation)
        sources, targets = self.edges.adjacency(relation)
        if terms[1] in unused and terms[0] != terms[1]:
            return self.product(table, terms[:1], [sources])
        return self.product(table, terms, [sources.repeat(targets.counts), targets.members()])

    def product(self, table: Table, terms: Sequence[Term], columns: Sequence[Ids]) -> Table:
        """Each row with each row of `columns` that it agrees with."""
        product = self.expanded(table, np.full(table.size, len(columns[0])))
        return self.unified(product, terms, [np.tile(own, table.size) if table.size > 1 else own for own in columns])

    def of_type(self, operator: OfType, table: Table) -> Table:
        members = type_members(self.graph, operator.literal.relation.name)
        if (entities := self.ids(operator.literal.terms[0], table)) is None:
            return self.product(table, operator.literal.terms, [members])
        return table.where(find(members, entities)[1])

    def filter(self, literal: Equal | Compare, table: Table) -> Table:
        return table.where(self.holds(literal, table))

    def holds(self, literal: Equal | Compare, table: Table) -> Mask:
        if isinstance(literal, Equal):
            return np.equal(self.column(literal.head, table), self.column(literal.tail, table))
        left, right = self.domain.evaluate(literal.left, table), self.domain.evaluate(literal.right, table)
        holds = quantities.compare(literal.operator, left, right)
        return holds if len(holds) == table.size else holds.repeat(table.size)

    def bind(self, operator: Bind, table: Table) -> Table:
        variable, source = operator.variable, operator.source
        if isinstance(operator.literal, Equal):
            other = operator.literal.tail if operator.literal.head == variable else operator.literal.head
            return table.having(variable, self.column(other, table))
        if isinstance(variable, Computed) and isinstance(source, Computed):
            return table.having(variable, table[source])
        values = self.domain.evaluate(source, table)
        if values.shape[1] != table.size:
            values = values.repeat(table.size, axis=1)
        if isinstance(variable, Computed):
            return self.with_values(table, variable, values)
        return self.extended(table, variable, self.domain.equal_entities(values))

    def with_values(self, table: Table, variable: Variable, values: Quantities) -> Table:
        """A row that has no value goes."""
        if not (are_values := quantities.are_values(values)).all():
            table, values = table.where(are_values), values[:, are_values]
        return table.having(variable, self.domain.ids(values))

    def groups(self, table: Table, keys: Sequence[Variable]) -> tuple[Table, Ids]:
        """What an inner plan starts from: the distinct keys, numbered. And each row's number."""
        if len(keys) == len(table.columns):
            start, kinds = table, np.arange(table.size)
        else:
            start, kinds = table.kinds(keys)
        return start.having(GROUP, np.arange(start.size)), kinds

    def anti_join(self, operator: AntiJoin, table: Table) -> Table:
        if isinstance(first := operator.plan[0], Filter) and len(operator.literal.body.literals) == 1:
            return table.where(~self.holds(first.literal, table))
        start, kinds = self.groups(table, operator.keys)
        is_absent = np.ones(start.size, bool)
        is_absent[self.run(operator.plan, start)[GROUP]] = False
        return table.where(is_absent[kinds])

    def group_by(self, operator: GroupBy, table: Table) -> Table:
        start, kinds = self.groups(table, operator.keys)
        return self.with_groups(operator, table, kinds, self.aggregated(operator, start), start.size)[0]

    def with_groups(self, operator: GroupBy, table: Table, kinds: Ids, groups: Table, size: int) -> tuple[Table, Ids]:
        """Each row with each group of its kind, and the numbers of those groups."""
        added = (*operator.found, operator.literal.result)
        by_kind = Sets.packed(np.arange(groups.size), np.bincount(groups[GROUP], minlength=size)).take(kinds)
        rows, table = by_kind.members(), self.expanded(table, by_kind.counts)
        columns = [groups[own] if len(kinds) == 1 else groups[own].take(rows) for own in added]
        return self.unified(table, added, columns), rows

    def bindings(self, operator: GroupBy, start: Table) -> tuple[Table, Table, Ids]:
        """The aggregate's bindings, its groups in order of `GROUP`, and the group of each binding."""
        keys = (GROUP, *operator.found)
        bindings = self.union(operator.plans, start, (*keys, *operator.literal.variables))
        return bindings, *(bindings.kinds(keys) if operator.found else (start.only(keys), bindings[GROUP]))

    def aggregated(self, operator: GroupBy, start: Table) -> Table:
        """A row for each group that has a result. They go a block at a time, so that only results are held."""
        blocks, size, first = [], _FIRST_GROUPS if operator.found else start.size, 0
        while first < start.size:
            block, work = start.take(np.arange(first, min(first + size, start.size))), self._work
            try:
                groups = self._aggregated_block(operator, block.having(GROUP, np.arange(block.size)))
            except QueryTooLarge:
                if self._work > self._most_work or (block.size == 1 and not operator.found):
                    raise
                if block.size > 1:
                    size = block.size // 4 + 1
                    continue
                groups = self._aggregated_by_entity(operator, block)
            blocks.append(groups.having(GROUP, groups[GROUP] + first))
            limits.ROWS.check(sum(own.size for own in blocks))
            first += block.size
            size = 1 + block.size * _ROWS_AT_ONCE // max(2 * (self._work - work), 1 + _ROWS_AT_ONCE // 64)
        return stacked(blocks)

    def _aggregated_by_entity(self, operator: GroupBy, row: Table) -> Table:
        """For one row with too many bindings: each entity is put for a variable that the plans would have found."""
        variable, entities = operator.found[0], np.arange(self.edges.entity_count)
        start = row.take(np.zeros_like(entities)).having(variable, entities).having(GROUP, entities)
        groups = self.aggregated(self.planner.grouping(operator.literal, frozenset([*operator.keys, variable])), start)
        return groups.having(variable, groups[GROUP]).having(GROUP, np.zeros(groups.size, np.int64))

    def _aggregated_block(self, operator: GroupBy, start: Table) -> Table:
        literal, keys = operator.literal, (GROUP, *operator.found)
        if literal.function == "count" and operator.found:
            groups, counts = self.union(operator.plans, start, (*keys, *literal.variables)).tallied(keys)
            return groups.having(literal.result, self.domain.ids_of_counts(counts))
        bindings, groups, owners = self.bindings(operator, start)
        results = aggregate(literal.function, owners, groups.size, self.aggregated_values(literal, bindings))
        return self.with_values(groups, literal.result, results)

    def aggregated_values(self, literal: Aggregation, bindings: Table, excused: Mask | bool = False) -> Quantities:
        """There is a note if any but the `excused` cannot be used."""
        if literal.function == "count":
            return np.broadcast_to(quantities.of_value(1), (2, bindings.size))
        values = self.domain.evaluate(binder := literal.variables[0], bindings)
        if not (taken_in(literal.function, values) | excused).all():
            kind = "number" if literal.function == "sum" else "number or date"
            self.notes[f"{literal.function} left out the bindings in which {binder.name} is no {kind}"] = None
        return values

    def solve(self, operator: Solve, table: Table) -> Table:
        atom, given = operator.literal, operator.given
        if is_first := (atom.predicate, given) not in self._fixpoints:
            own = procedure(atom.predicate, given, self.planner)
            self._fixpoints[atom.predicate, given] = Fixpoint(own, self.graph, may_walk=not self.annotations)
        fixpoint = self._fixpoints[atom.predicate, given]
        if fixpoint.wanted is None or fixpoint.found is None:  # Its rules contradict themselves.
            return EMPTY
        self.want([atom.terms[position] for position in given], fixpoint.wanted, table)
        inventive_rounds = 0
        for trigger, rows in fixpoint.rounds(self.spend):
            self.spend(_WORK_PER_ROUND)
            known_values = self.domain.size
            self._fire(trigger, rows, fixpoint.stores)
            if self.domain.size > known_values:
                inventive_rounds += 1
                if inventive_rounds % 256 == 0:
                    limits.ROUNDS.check(inventive_rounds - self.edges.entity_count, atom.span)
        return self.recall(atom, fixpoint.found, table, may_scan=is_first)

    def want(self, terms: Sequence[Term], store: Store, table: Table) -> None:
        store.add([self.column(term, table) for term in terms], table.size)

    def _fire(self, trigger: Trigger, rows: slice, stores: Mapping[Predicate, Store]) -> None:
        new = self.new_rows(trigger.source, stores[trigger.source.predicate], rows)
        for derived in self._parts(trigger.plan, new, stores) if new.size else ():
            self.add(trigger.head, stores[trigger.head.predicate], derived)

    def new_rows(self, atom: Derived, store: Store, rows: slice) -> Table:
        return self.unified(Table(rows.stop - rows.start, {}), atom.terms, store.columns(rows))

    def add(self, head: Derived, store: Store, table: Table) -> None:
        store.add([self.column(term, table) for term in head.terms], table.size)

    def recall(self, atom: Derived, store: Store, table: Table, may_scan: bool = False) -> Table:
        """With `may_scan`, a single row is matched without building an index."""
        bound = {
            position: ids for position, term in enumerate(atom.terms) if (ids := self.ids(term, table)) is not None
        }
        if not atom.terms:
            return table if store.size else EMPTY
        if not bound or (may_scan and table.size == 1):
            return self.product(table, atom.terms, store.columns(slice(None)))
        parts = store.matches(tuple(bound), list(bound.values()))
        self.expanded(table.only([]), np.sum([part.counts for part in parts], axis=0))
        found = [(table.take(owners), store.columns(rows)) for owners, rows in map(Sets.pairs, parts)]
        return stacked([self.unified(own, atom.terms, columns) for own, columns in found])
