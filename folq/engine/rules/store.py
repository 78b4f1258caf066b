"""The rows that rules have derived, which only ever grow."""

from collections.abc import Sequence

import numpy as np

from folq import limits
from folq.engine.rules.tables import NO_IDS, Packing, in_order
from folq.graph.sets import Ids, Sets, distinct, find

type Row = tuple[int, ...]

FEW_ROWS = 24
"""Fewer than this are quicker one at a time than as arrays."""
_RUN_RATIO = 4


class Store:
    """Distinct rows in the order that they came.

    To tell which are new, it keeps their keys in sorted runs of geometrically falling length, so that a round of
    recursion costs what it adds and not what came before. Rows that come a few at a time wait in a set.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        """The bits that each column's ids need."""
        self.size = 0
        self._widths, self._packing = widths, Packing(tuple(widths))
        self._cells = np.empty((len(widths), FEW_ROWS), np.int32)
        self._runs: list[Ids] = []
        self._recent: set[Row] = set()
        self._indexes: dict[tuple[int, ...], _Index] = {}
        self._most = limits.ROWS.value

    def columns(self, rows: slice | Ids) -> list[Ids]:
        return list(self._cells[:, : self.size][:, rows].astype(np.int64))

    def row(self, number: int) -> list[int]:
        row: list[int] = self._cells[:, number].tolist()
        return row

    def add(self, columns: Sequence[Ids], count: int) -> None:
        if not columns or (count < FEW_ROWS and not self._runs):
            for row in zip(*(column.tolist() for column in columns), strict=True) if columns else [()][:count]:
                self.add_row(row)
            return
        if self._recent:
            self._add_run(np.sort(self._packing.keys(self.columns(slice(self.size - len(self._recent), None)))))
            self._recent = set()
        keys = distinct(self._packing.keys(columns))
        for run in self._runs:
            is_old = run.take(run.searchsorted(keys), mode="clip") == keys
            keys = keys[~is_old] if is_old.any() else keys
        if len(keys):
            self._reserve(len(keys))
            for cells, column in zip(self._cells, self._packing.columns(keys), strict=True):
                cells[self.size : self.size + len(keys)] = column
            self.size += len(keys)
            self._add_run(keys)

    def add_row(self, row: Row) -> None:
        if row in self._recent:
            return
        if self._runs:
            key = self._packing.keys(list(np.array(row)[:, None]))
            if any(find(run, key)[1][0] for run in self._runs):
                return
        self._reserve(1)
        self._recent.add(row)
        self._cells[:, self.size] = row
        self.size += 1

    def matches(self, positions: tuple[int, ...], columns: Sequence[Ids]) -> list[Sets]:
        """For each row of `columns`, the numbers of the rows that equal it at `positions`; in disjoint parts."""
        if positions not in self._indexes:
            self._indexes[positions] = _Index(Packing(tuple(self._widths[position] for position in positions)))
        index = self._indexes[positions]
        if index.size < self.size:
            start = index.reopen(self.size)
            columns_since = self.columns(slice(start, None))
            index.close([columns_since[position] for position in positions], start)
        return index.matches(columns)

    def _reserve(self, count: int) -> None:
        if (needed := self.size + count) > self._most:
            limits.ROWS.check(needed)
        if needed > self._cells.shape[1]:
            cells = np.empty((len(self._cells), min(2 * needed, self._most)), np.int32)
            cells[:, : self.size] = self._cells[:, : self.size]
            self._cells = cells

    def _add_run(self, keys: Ids) -> None:
        while self._runs and len(self._runs[-1]) < _RUN_RATIO * len(keys):
            keys = np.concatenate([self._runs.pop(), keys])
            keys.sort(kind="stable")  # It finds the two sorted halves, and merges them.
        self._runs.append(keys)


class _Index:
    """Consecutive stretches of a store's rows, of geometrically falling length, each sorted by key."""

    def __init__(self, packing: Packing) -> None:
        self.size = 0
        self._packing = packing
        self._runs: list[tuple[Ids, Ids]] = []

    def reopen(self, size: int) -> int:
        """Give up the runs that are short beside what is to come, and say from which row to sort."""
        while self._runs and len(self._runs[-1][0]) < _RUN_RATIO * (size - self.size):
            self.size -= len(self._runs.pop()[0])
        return self.size

    def close(self, columns: Sequence[Ids], start: int) -> None:
        keys, order = in_order(self._packing.keys(columns))
        self._runs.append((keys, start + order))
        self.size += len(keys)

    def matches(self, columns: Sequence[Ids]) -> list[Sets]:
        keys, parts = self._packing.keys(columns), []
        for ordered, rows in self._runs:
            starts = ordered.searchsorted(keys)
            parts.append(Sets(rows, starts, ordered.searchsorted(keys, "right") - starts))
        return parts or [Sets.repeated(NO_IDS, len(keys))]
