"""Tables of bindings, and finding equal rows by packing each into one key."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from folq.graph.sets import Ids, Mask, distinct
from folq.language.syntax import Variable

NO_IDS = np.empty(0, np.int64)
_KEY_BITS, _LONG_RUN, _MANY_ROWS = 63, 8, 256


@frozen(eq=False)
class Table:
    """A column holds entities or, for a `Computed` variable, places in the `Domain`. With no rows it may be missing."""

    size: int
    columns: Mapping[Variable, Ids]

    def __getitem__(self, variable: Variable) -> Ids:
        return self.columns[variable] if self.size else NO_IDS

    def take(self, rows: Ids) -> Table:
        return Table(len(rows), {variable: column.take(rows) for variable, column in self.columns.items()})

    def where(self, mask: Mask) -> Table:
        rows = mask.nonzero()[0]
        return self if len(rows) == self.size else self.take(rows)

    def repeated(self, counts: Ids, total: int) -> Table:
        if len(self.columns) > 1 and _LONG_RUN < total < _LONG_RUN * self.size:  # `repeat` is slow on short runs.
            return self.take(np.arange(self.size).repeat(counts))
        return Table(total, {variable: column.repeat(counts) for variable, column in self.columns.items()})

    def having(self, variable: Variable, column: Ids) -> Table:
        return Table(self.size, {**self.columns, variable: column})

    def only(self, variables: Iterable[Variable]) -> Table:
        """Its rows may repeat."""
        return Table(self.size, {variable: self[variable] for variable in variables})

    def kinds(self, variables: Sequence[Variable]) -> tuple[Table, Ids]:
        """The distinct rows of these columns in order, and each row's number among them."""
        if not variables or self.size <= 1:
            return self.distinct(variables), np.zeros(self.size, np.int64)
        packing = Packing.fitting(columns := [self[variable] for variable in variables])
        keys, order = in_order(packing.keys(columns))
        is_first = np.concatenate([[True], keys[1:] != keys[:-1]])
        kinds = np.empty(self.size, np.int64)
        kinds[order] = is_first.cumsum() - 1
        keys = keys[is_first]
        return Table(len(keys), dict(zip(variables, packing.columns(keys), strict=True))), kinds

    def tallied(self, variables: Sequence[Variable]) -> tuple[Table, Ids]:
        """The distinct rows of these columns in order, and how often each comes."""
        packing = Packing.fitting(columns := [self[variable] for variable in variables])
        keys, counts = np.unique(packing.keys(columns), return_counts=True)
        return Table(len(keys), dict(zip(variables, packing.columns(keys), strict=True))), counts

    def distinct(self, variables: Sequence[Variable]) -> Table:
        if not variables or self.size <= 1:
            return Table(min(self.size, 1), {variable: self[variable] for variable in variables})
        columns = [self[variable] for variable in variables]
        if self.size > _MANY_ROWS and any(map(_only_rises, columns)):  # As after a scan and the attributes of its rows.
            return self.only(variables)
        packing = Packing.fitting(columns)
        keys = distinct(packing.keys(columns))
        return Table(len(keys), dict(zip(variables, packing.columns(keys), strict=True)))


UNIT = Table(1, {})
EMPTY = Table(0, {})


def stacked(tables: Sequence[Table]) -> Table:
    """The rows of tables with the same columns. They may repeat."""
    tables = [table for table in tables if table.size]
    if len(tables) <= 1:
        return tables[0] if tables else EMPTY
    columns = {variable: np.concatenate([table[variable] for table in tables]) for variable in tables[0].columns}
    return Table(sum(table.size for table in tables), columns)


def _only_rises(column: Ids) -> bool:
    return bool(column[1] > column[0] and (column[1:] > column[:-1]).all())


def in_order(keys: NDArray[Any]) -> tuple[NDArray[Any], Ids]:
    """The keys sorted, and the place that each had. Sorting them with their places in the low bits beats `argsort`."""
    bits = len(keys).bit_length()
    if keys.dtype.kind == "S" or int(keys.max(initial=0)).bit_length() + bits > _KEY_BITS:
        order = keys.argsort()
        return keys[order], order
    both = np.left_shift(keys, bits, dtype=np.int64)
    both |= np.arange(len(keys))
    both.sort()
    return (both >> bits).astype(keys.dtype, copy=False), both & ((1 << bits) - 1)


@frozen
class Packing:
    """Keys that sort as their rows do: whole numbers where the columns' bits fit in one, and otherwise bytes."""

    widths: tuple[int, ...]

    @classmethod
    def fitting(cls, columns: Sequence[Ids]) -> Packing:
        return cls(tuple(int(column.max(initial=0)).bit_length() for column in columns))

    def keys(self, columns: Sequence[Ids]) -> NDArray[Any]:
        bits = sum(self.widths)
        if bits > _KEY_BITS:
            return np.stack(columns, axis=1).astype(">u4").view(f"S{4 * len(columns)}").ravel()
        keys: NDArray[Any] = columns[0].astype(np.uint32 if bits <= 32 else np.int64)  # Narrow keys sort twice as fast.
        for column, width in zip(columns[1:], self.widths[1:], strict=True):
            keys <<= width
            np.bitwise_or(keys, column, out=keys, casting="unsafe")
        return keys

    def columns(self, keys: NDArray[Any]) -> list[Ids]:
        if keys.dtype.kind == "S":
            return list(keys.view(">u4").reshape(len(keys), len(self.widths)).T.astype(np.int64, order="C"))
        columns = []
        for width in self.widths[:0:-1]:
            columns.append(np.bitwise_and(keys, (1 << width) - 1, dtype=np.int64))
            keys = keys >> width
        return [keys.astype(np.int64, copy=False), *columns[::-1]]
