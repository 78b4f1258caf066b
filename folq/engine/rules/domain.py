"""What the ids in a table are worth: the values of entities, and the values that a query computes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from folq import limits
from folq.compiler.rules.clauses import Computed
from folq.engine.rules.store import FEW_ROWS
from folq.engine.rules.tables import Table
from folq.graph import quantities
from folq.graph.quantities import Quantities
from folq.graph.sets import Floats, Ids, Sets
from folq.graph.values import value_of
from folq.graph.vocabulary import Vocabulary
from folq.language.syntax import Arithmetic, Constant, Expression, Variable


class Domain:
    """Each computed value has one id, so tables compare them as they do entities."""

    def __init__(self, entities: Vocabulary) -> None:
        self.size = 0
        self._entities = entities
        self._values = np.empty((2, FEW_ROWS))
        self._ids: tuple[dict[float, int], dict[float, int]] = {}, {}
        self._constants: dict[str, Quantities] = {}

    def evaluate(self, expression: Expression, table: Table) -> Quantities:
        """For each row; or once, for a constant expression."""
        if isinstance(expression, Computed):
            return self.values(table[expression])
        if isinstance(expression, Variable):
            ids = table[expression]
            return np.array([self._entities.numbers.take(ids), self._entities.days.take(ids)])
        if isinstance(expression, Arithmetic):
            left, right = self.evaluate(expression.left, table), self.evaluate(expression.right, table)
            return quantities.calculate(expression.operator, left, right)
        assert isinstance(expression, Constant)
        if expression.name not in self._constants:
            self._constants[expression.name] = quantities.of_value(value_of(expression.name))
        return self._constants[expression.name]

    def values(self, ids: Ids) -> Quantities:
        return self._values.take(ids, axis=1)

    def ids(self, values: Quantities) -> Ids:
        """All of them must be values."""
        is_date = np.isnan(values[0])
        if not is_date.any():
            return self._ids_of_kind(values[0], 0)
        ids = np.empty(len(is_date), np.int64)
        ids[~is_date] = self._ids_of_kind(values[0, ~is_date], 0)
        ids[is_date] = self._ids_of_kind(values[1, is_date], 1)
        return ids

    def ids_of_counts(self, counts: Ids) -> Ids:
        """`ids`, for whole numbers that are small enough to index an array."""
        present = np.bincount(counts).nonzero()[0]
        ids = np.zeros(counts.max(initial=0) + 1, np.int64)
        ids[present] = self._looked_up(present.tolist(), 0)
        return ids.take(counts)

    def append(self, values: Quantities) -> Ids:
        """New ids, which no other value gets."""
        start, end = self.size, self.size + values.shape[1]
        if end > self._values.shape[1]:
            limits.ROWS.check(end)
            self._values = np.pad(self._values, [(0, 0), (0, end)])
        self._values[:, start:end] = values
        self.size = end
        return np.arange(start, end)

    def valued_entities(self) -> Ids:
        return self._by_value[1]

    def equal_entities(self, values: Quantities) -> Sets:
        """For each value, the entities that have it."""
        ordered, entities = self._by_value
        keys = _sortable(values)
        starts = ordered.searchsorted(keys)
        return Sets(entities, starts, ordered.searchsorted(keys, "right") - starts)

    def _ids_of_kind(self, amounts: Floats, kind: int) -> Ids:
        if len(amounts) >= FEW_ROWS:
            unique = np.unique(amounts, sorted=True)
            return self._looked_up(unique.tolist(), kind)[unique.searchsorted(amounts)]
        return self._looked_up(amounts.tolist(), kind)

    def _looked_up(self, amounts: Sequence[float], kind: int) -> Ids:
        ids = self._ids[kind]
        if new := [amount for amount in dict.fromkeys(amounts) if amount not in ids]:
            values = np.full((2, len(new)), np.nan)
            values[kind] = new
            ids.update(zip(new, self.append(values).tolist(), strict=True))
        return np.fromiter(map(ids.__getitem__, amounts), np.int64, len(amounts))

    @cached_property
    def _by_value(self) -> tuple[Floats, Ids]:
        values = np.array([self._entities.numbers, self._entities.days])
        entities = quantities.are_values(values).nonzero()[0]
        keys = _sortable(values[:, entities])
        order = keys.argsort(kind="stable")
        return keys[order], entities[order]


def _sortable(values: Quantities) -> Floats:
    """One complex number for each value, whose imaginary part keeps dates apart from numbers."""
    return np.asarray(np.fmax(values[0], values[1]) + 1j * np.isnan(values[0]))
