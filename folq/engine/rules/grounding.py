"""Running plans over the facts that may hold. Each row has a gate, which is true in the worlds that have that row.

An aggregate with uncertain bindings is one row and not one for each value: its id stands for a numeric gate.
"""

from collections.abc import Sequence
from typing import override

import numpy as np

from folq.compiler.conjuncts import Aggregation, Derived, LogicalLiteral
from folq.compiler.rules.clauses import Computed, RuleSet
from folq.compiler.rules.computed import expression_variables
from folq.compiler.rules.demand import WANTED
from folq.compiler.rules.operators import GROUP, AntiJoin, Bind, GroupBy, Join
from folq.engine.confidences import Links, StoredFacts
from folq.engine.rules.aggregates import aggregate, taken_in
from folq.engine.rules.counting import as_stored
from folq.engine.rules.domain import Domain
from folq.engine.rules.evaluator import TableEvaluator
from folq.engine.rules.gates import FALSE, TRUE, AnyOf, Calculation, Gates, Total
from folq.engine.rules.links import PossibleLinks, Predictor, highest
from folq.engine.rules.names import relation_id
from folq.engine.rules.store import Row, Store
from folq.engine.rules.tables import UNIT, Table
from folq.errors import UnsupportedQuery
from folq.graph import quantities
from folq.graph.directions import inverse
from folq.graph.graph import Graph
from folq.graph.sets import Floats, Ids, Mask, Sets
from folq.language.syntax import Arithmetic, Compare, Equal, Expression, Term, Variable

GATE = Variable("(gate)")
_LINK = Variable("(link)")
_WORK_PER_ROW = 25  # What is done a row at a time.
_WITHOUT_DOUBTS = "Ask without the model, or on facts without confidences."


class Grounder(TableEvaluator):
    annotations: tuple[Variable, ...] = (GATE,)

    def __init__(
        self,
        rules: RuleSet,
        graph: Graph,
        predictor: Predictor | None,
        has_doubts: bool = True,
        domain: Domain | None = None,
    ) -> None:
        super().__init__(rules, graph, domain)
        self.gates = Gates()
        self.links = PossibleLinks(StoredFacts(graph, self.edges), predictor, self.gates, has_doubts)
        self.numeric_gates: dict[int, int] = {}
        """For the ids of the values that vary from world to world."""
        self.denies_doubts = False
        self._derived: dict[Store, dict[Row, int]] = {}

    @override
    def answers(self, start: Table = UNIT) -> Table:
        return super().answers(self.starting(start, np.ones(start.size)))

    def starting(self, table: Table, promises: Floats) -> Table:
        """Rows that are taken as given."""
        gates = np.full(table.size, TRUE)
        doubted = (promises < 1).nonzero()[0]
        gates[doubted] = list(map(self.gates.given, promises[doubted].tolist()))
        return table.having(GATE, gates)

    def resting_on(self, table: Table, literal: LogicalLiteral, gates: Ids) -> Table:
        """Each row needs its gate too, which says that `literal` holds."""
        before = table[GATE]
        after = np.where(before == TRUE, gates, np.where(gates == FALSE, FALSE, before))
        both = ((before > TRUE) & (gates > TRUE)).nonzero()[0]
        after[both] = list(map(self.gates.all_of, zip(before[both].tolist(), gates[both].tolist(), strict=True)))
        return table.having(GATE, after).where(after != FALSE)

    def any_of(self, kinds: Ids, gates: Ids, size: int) -> Ids:
        """For each kind, that any of its gates is true."""
        merged = np.full(size, FALSE)
        merged[kinds[gates == TRUE]] = TRUE
        open_ = (merged[kinds] != TRUE).nonzero()[0]
        inputs = Sets.from_pairs(kinds[open_], gates[open_], size)
        lone, several = (inputs.counts == 1).nonzero()[0], (inputs.counts > 1).nonzero()[0]
        merged[lone] = inputs.values[inputs.starts[lone]]
        merged[several] = [self.gates.any_of(inputs.row(kind).tolist()) for kind in several.tolist()]
        return merged

    def stored_ids(self, ids: Ids) -> Ids:
        """With each value that varies replaced by the stored facts' one. Those that have none share an id."""
        varying = np.array([own in self.numeric_gates for own in ids.tolist()], bool).nonzero()[0]
        if not len(varying):
            return ids
        values = np.concatenate(
            as_stored(self.gates, [self.numeric_gates[own] for own in ids[varying].tolist()]), axis=1
        )
        are_values, ids = quantities.are_values(values), ids.copy()
        ids[varying[are_values]] = self.domain.ids(values[:, are_values])
        ids[varying[~are_values]] = self.domain.append(quantities.of_value(None))
        return ids

    def _promises(self, table: Table) -> Floats:
        return np.fromiter(map(self.gates.promise.__getitem__, table[GATE].tolist()), np.float64, table.size)

    @override
    def keep(self, table: Table, variables: Sequence[Variable]) -> Table:
        return self.merged_by(table, *table.kinds(variables))

    def merged_by(self, table: Table, distinct: Table, kinds: Ids) -> Table:
        return distinct.having(GATE, self.any_of(kinds, table[GATE], distinct.size))

    @override
    def join(self, operator: Join, table: Table) -> Table:
        atom, relation = operator.literal, relation_id(self.graph, operator.literal)
        heads, tails = self.ids(atom.head, table), self.ids(atom.tail, table)
        if heads is not None and tails is not None:
            links = Links(heads, np.full(table.size, relation), tails)
            return self.resting_on(table, atom, self.links.between(links, self._promises(table)))
        if heads is None and tails is None:
            sources = np.arange(self.edges.entity_count)
            targets, gates = self.links.follow(sources, relation, np.full(len(sources), self._promises(table).max()))
            table = self.product(table, [atom.head, atom.tail, _LINK], [*targets.pairs(), gates])
        else:
            known, free = (heads, atom.tail) if heads is not None else (tails, atom.head)
            assert known is not None and isinstance(free, Variable)
            sources, kinds = np.unique(known, return_inverse=True)
            promises = highest(kinds, self._promises(table), len(sources))
            targets, gates = self.links.follow(sources, relation if tails is None else inverse(relation), promises)
            places = Sets(np.arange(len(gates)), targets.starts[kinds], targets.counts[kinds])
            table = self.extended(table, _LINK, places)
            table = table.having(free, targets.values[table[_LINK]]).having(_LINK, gates[table[_LINK]])
        return self.resting_on(table.only(own for own in table.columns if own != _LINK), atom, table[_LINK])

    @override
    def filter(self, literal: Equal | Compare, table: Table) -> Table:
        gates = np.where(self.holds(literal, table), TRUE, FALSE)
        if isinstance(literal, Compare):
            varying = self._varies([literal.left, literal.right], table).nonzero()[0]
            sides = (self._numeric(side, table.take(varying)) for side in (literal.left, literal.right))
            gates[varying] = [self.gates.test(literal.operator, *pair) for pair in zip(*sides, strict=True)]
        return self.resting_on(table, literal, gates)

    @override
    def bind(self, operator: Bind, table: Table) -> Table:
        variable, source = operator.variable, operator.source
        varies = self._varies([source], table)
        if not varies.any() or (isinstance(variable, Computed) and isinstance(source, Computed)):
            table = super().bind(operator, table)
            return self.resting_on(table, operator.literal, np.full(table.size, TRUE))
        if not isinstance(variable, Computed):
            table = self.extended(table, variable, Sets.repeated(self.domain.valued_entities(), table.size))
            return self.filter(operator.literal, table)
        values = self.domain.evaluate(source, table)
        is_fixed = quantities.are_values(values)
        ids, gates = np.zeros(table.size, np.int64), np.where(is_fixed, TRUE, FALSE)
        ids[is_fixed] = self.domain.ids(values[:, is_fixed])
        numbers = self._numeric(source, table.where(varies))
        ids[varies] = self._varying_ids(numbers)
        gates[varies] = list(map(self.gates.has_value, numbers))
        return self.resting_on(table.having(variable, ids), operator.literal, gates)

    def _varies(self, expressions: Sequence[Expression], table: Table) -> Mask:
        varies = np.zeros(table.size, bool)
        for variable in (own for side in expressions for own in expression_variables(side)):
            if isinstance(variable, Computed) and self.numeric_gates:
                varies |= ~quantities.are_values(self.domain.values(table[variable]))
        return varies

    def _varying_ids(self, numbers: Sequence[int]) -> Ids:
        ids = self.domain.append(np.full((2, len(numbers)), np.nan))
        self.numeric_gates.update(zip(ids.tolist(), numbers, strict=True))
        return ids

    def _numeric(self, expression: Expression, table: Table) -> list[int]:
        """Its numeric gate in each row."""
        self.spend(_WORK_PER_ROW * table.size)
        if isinstance(expression, Arithmetic):
            pairs = zip(self._numeric(expression.left, table), self._numeric(expression.right, table), strict=True)
            return [self.gates.add(Calculation(expression.operator, *pair)) for pair in pairs]
        values = np.broadcast_to(self.domain.evaluate(expression, table), (2, table.size))
        numbers = list(map(self.gates.number, values.T))
        if isinstance(expression, Computed):
            return list(map(self.numeric_gates.get, table[expression].tolist(), numbers))
        return numbers

    @override
    def groups(self, table: Table, keys: Sequence[Variable]) -> tuple[Table, Ids]:
        start, kinds = super().groups(table, keys)
        return self.starting(start, highest(kinds, self._promises(table), start.size)), kinds

    @override
    def anti_join(self, operator: AntiJoin, table: Table) -> Table:
        start, kinds = self.groups(table, operator.keys)
        found = self.run(operator.plan, start)
        absences = np.full(start.size, TRUE)
        absences[found[GROUP]] = list(map(self.gates.negation, found[GATE].tolist()))
        self.denies_doubts |= bool((absences > TRUE).any())
        return self.resting_on(table, operator.literal, absences[kinds])

    @override
    def group_by(self, operator: GroupBy, table: Table) -> Table:
        start, kinds = self.groups(table, operator.keys)
        groups = self.aggregated(operator, start)
        table, rows = self.with_groups(operator, table, kinds, groups, start.size)
        return self.resting_on(table, operator.literal, groups[GATE][rows])

    @override
    def aggregated(self, operator: GroupBy, start: Table) -> Table:
        """A group's gate says that it has a result."""
        literal, (bindings, groups, owners) = operator.literal, self.bindings(operator, start)
        self._check_distinct(literal, bindings, owners)
        varies = self._varies(literal.variables[:1], bindings) & (literal.function != "count")
        values = self.aggregated_values(literal, bindings, varies)
        is_open = np.zeros(groups.size, bool)
        is_open[owners[varies | (bindings[GATE] != TRUE)]] = True

        results = aggregate(literal.function, owners, groups.size, values)
        is_settled = ~is_open & quantities.are_values(results)
        ids, gates = np.zeros(groups.size, np.int64), np.where(is_settled, TRUE, FALSE)
        ids[is_settled] = self.domain.ids(results[:, is_settled])

        kept = (is_open[owners] & (varies | taken_in(literal.function, values))).nonzero()[0]
        members, by_group = bindings.take(kept), Sets.from_pairs(owners[kept], np.arange(len(kept)), groups.size)
        amounts = np.array(
            [] if literal.function == "count" else self._numeric(literal.variables[0], members), np.int64
        )
        totals = []
        for group in is_open.nonzero()[0].tolist():
            own = by_group.row(group)
            total = Total(literal.function, members[GATE][own].tolist(), amounts[own].tolist() if len(amounts) else [])
            totals.append(self.gates.add(total))
            gates[group] = TRUE if literal.function in ("count", "sum") else self.gates.any_of(total.members)
        ids[is_open] = self._varying_ids(totals)
        return self.summarising(groups.having(literal.result, ids).having(GATE, gates), bindings, owners).where(
            gates != FALSE
        )

    def summarising(self, groups: Table, bindings: Table, owners: Ids) -> Table:
        """A subclass may note here which bindings each group has."""
        return groups

    def _check_distinct(self, literal: Aggregation, bindings: Table, owners: Ids) -> None:
        """Bindings that differ only in a varying value are the same in some worlds, and would be counted twice."""
        varying = [own for own in literal.variables if self._varies([own], bindings).any()]
        if varying and literal.function not in ("min", "max"):
            others = [own for own in literal.variables if own not in varying]
            if bindings.having(GROUP, owners).distinct([GROUP, *others]).size < bindings.size:
                message = f"`{literal.function}` over the distinct values of an uncertain aggregate has no probability"
                hint = f"Also bind what each value belongs to, as in {literal.function}(N, X: ...). {_WITHOUT_DOUBTS}"
                raise UnsupportedQuery(message, literal.span, hint)

    def rows_of(self, terms: Sequence[Term], table: Table) -> list[Row]:
        self.spend(_WORK_PER_ROW * table.size)
        return list(zip(*(self.column(term, table).tolist() for term in terms), strict=True)) or [()] * table.size

    @override
    def want(self, terms: Sequence[Term], store: Store, table: Table) -> None:
        """What is asked for is asked in every world."""
        super().want(terms, store, table)
        known = self._derived.setdefault(store, {})
        for row, promise in zip(self.rows_of(terms, table), self._promises(table).tolist(), strict=True):
            if row not in known or self.gates.promise[known[row]] < promise:
                known[row] = self.gates.given(promise)

    @override
    def add(self, head: Derived, store: Store, table: Table) -> None:
        if head.predicate.role.startswith(WANTED):
            self.want(head.terms, store, table)
            return
        super().add(head, store, table)
        known, gates = self._derived.setdefault(store, {}), self.gates
        for row, gate in zip(self.rows_of(head.terms, table), table[GATE].tolist(), strict=True):
            if (number := known.get(row)) is None:
                known[row] = TRUE if gate == TRUE else gates.add(AnyOf([gate]), gates.promise[gate])
            elif isinstance(alternatives := gates[number], AnyOf):
                alternatives.inputs.append(gate)
                gates.promise[number] = max(gates.promise[number], gates.promise[gate])
                if gate == TRUE:
                    known[row] = TRUE

    @override
    def new_rows(self, atom: Derived, store: Store, rows: slice) -> Table:
        table = super().new_rows(atom, store, rows)
        return self.on_derived(self.starting(table, np.ones(table.size)), atom, store)

    @override
    def recall(self, atom: Derived, store: Store, table: Table, may_scan: bool = False) -> Table:
        computed = [term for term in atom.terms if isinstance(term, Computed)]
        if self.numeric_gates and any(term in table.columns or computed.count(term) > 1 for term in computed):
            hint = f"Give each its own variable, and write N = M. {_WITHOUT_DOUBTS}"
            raise UnsupportedQuery(
                "no probability is computed for rules that share an uncertain value", atom.span, hint
            )
        return self.on_derived(super().recall(atom, store, table, may_scan), atom, store)

    def on_derived(self, table: Table, atom: Derived, store: Store) -> Table:
        gates = [self._derived[store][row] for row in self.rows_of(atom.terms, table)]
        return self.resting_on(table, atom, np.array(gates, np.int64))
