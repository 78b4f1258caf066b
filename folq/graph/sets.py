"""Many sets of ids in flat arrays, so that whole batches are handled without a Python loop."""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

type Ids = NDArray[np.int64]
type Floats = NDArray[np.float64]
type Mask = NDArray[np.bool_]

EXTENSION_SHARE = 1 / 64
"""An index or vocabulary that has grown by more than this is built anew. Until then, it keeps the additions apart."""


def distinct(keys: Ids) -> Ids:
    """The sorted distinct keys. Several times faster than `np.unique`, which hashes and then sorts."""
    keys = np.sort(keys)
    first = np.ones(len(keys), bool)
    first[1:] = keys[1:] != keys[:-1]
    return keys.take(first.nonzero()[0])  # Twice as fast as a mask.


def distinct_rows(columns: Sequence[Ids]) -> tuple[Ids, Ids]:
    """The position of the first row of each kind, in sorted order, and each row's number among the kinds."""
    keys = columns[0]
    for column in columns[1:]:
        radix = int(column.max(initial=0)) + 1
        if int(keys.max(initial=0)) * radix >= 2**62:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * radix + column
    kinds, numbers = np.unique(keys, return_inverse=True)
    positions = np.full(len(kinds), len(keys))
    np.minimum.at(positions, numbers, np.arange(len(keys)))
    return positions, numbers


@frozen(eq=False)
class Sets:
    """Row i is the sorted set `values[starts[i] : starts[i] + counts[i]]`. Rows may share storage."""

    values: Ids
    starts: Ids
    counts: Ids

    @classmethod
    def packed(cls, values: Ids, counts: Ids) -> Sets:
        """Rows that lie one after another in `values`."""
        return cls(values, counts.cumsum() - counts, counts)

    @classmethod
    def repeated(cls, values: Ids, size: int) -> Sets:
        return cls(values, np.zeros(size, np.int64), np.full(size, len(values)))

    @classmethod
    def from_pairs(cls, rows: Ids, values: Ids, size: int) -> Sets:
        """Collect (row, value) pairs given in any order, with repeats."""
        if size == 1:
            return cls.repeated(distinct(values), 1)
        shift = int(values.max(initial=0)).bit_length()
        kind: Any = np.int32 if size << shift < 2**31 else np.int64  # Narrow keys sort twice as fast.
        keys = np.left_shift(rows, shift, dtype=kind)
        keys = distinct(np.bitwise_or(keys, values, out=keys, dtype=kind))
        bounds = keys.searchsorted(np.arange(size + 1, dtype=kind) << shift)
        return cls(np.bitwise_and(keys, (1 << shift) - 1, dtype=np.int64), bounds[:-1], np.diff(bounds))

    @classmethod
    def from_lists(cls, rows: Sequence[Collection[int]]) -> Sets:
        counts = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls.packed(np.fromiter(chain.from_iterable(map(sorted, rows)), np.int64, counts.sum()), counts)

    @classmethod
    def concatenate(cls, parts: Sequence[Sets]) -> Sets:
        values = np.concatenate([part.members() for part in parts])
        return cls.packed(values, np.concatenate([part.counts for part in parts]))

    def __len__(self) -> int:
        return len(self.counts)

    def row(self, index: int) -> Ids:
        return self.values[self.starts[index] : self.starts[index] + self.counts[index]]

    def take(self, rows: Ids | Mask | slice) -> Sets:
        return Sets(self.values, self.starts[rows], self.counts[rows])

    def members(self) -> Ids:
        """Every row's values, one row after another. Not to be written to."""
        if len(self) == 1:
            return self.row(0)
        ends = self.counts.cumsum()
        shifts, total = self.starts - ends + self.counts, int(ends[-1]) if len(ends) else 0
        if not shifts.any():
            return self.values[:total]
        places = shifts.repeat(self.counts)
        places += np.arange(total)
        return np.asarray(self.values.take(places))

    def pairs(self) -> tuple[Ids, Ids]:
        """Every (row, value), in order."""
        if len(self) == 1:
            return np.zeros(self.counts[0], np.int64), self.row(0)
        return np.arange(len(self)).repeat(self.counts), self.members()

    def choose(self, rng: np.random.Generator) -> Ids:
        """A uniform member of each row. No row may be empty."""
        return np.asarray(self.values[self.starts + rng.integers(self.counts)])

    def has(self, rows: Ids, values: Ids) -> Mask:
        """Whether each value is in the set of its row."""
        own_rows, own_values = self.pairs()
        return find(own_rows << 32 | own_values, rows << 32 | values)[1]

    def union(self, other: Sets) -> Sets:
        """Row by row."""
        rows, values = Sets.concatenate([self, other]).pairs()
        return Sets.from_pairs(rows % max(len(self), 1), values, len(self))

    def replaced(self, rows: Ids, new: Sets) -> Sets:
        """With the rows of `new` in these places. Copies the members or their storage, whichever is less."""
        counts = self.counts.copy()
        counts[rows] = 0
        old = Sets(self.values, self.starts.copy(), counts)
        if counts.sum() < len(self.values):
            old = Sets.packed(old.members(), counts)
        old.starts[rows], old.counts[rows] = len(old.values) + new.starts, new.counts
        return Sets(np.concatenate([old.values, new.values]), old.starts, old.counts)

    def without(self, other: Sets) -> Sets:
        rows, values = self.pairs()
        kept = ~other.has(rows, values)
        return Sets.packed(values[kept], np.bincount(rows[kept], minlength=len(self)))


def find(ordered: Ids, keys: Ids) -> tuple[Ids, Mask]:
    """Where each key is in a sorted array, and whether it is there."""
    if not len(ordered):
        return np.zeros(len(keys), np.int64), np.zeros(len(keys), bool)
    positions = np.minimum(ordered.searchsorted(keys), len(ordered) - 1)
    return positions, ordered[positions] == keys
