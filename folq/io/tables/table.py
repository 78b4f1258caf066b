"""A table, wherever it comes from."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from attrs import frozen

from folq.io.tables.columns import fold, listed

SAMPLE_ROWS = 1000
ROWS_AT_ONCE = 512  # With more alive at once, the garbage collector keeps going through every name read so far.
ITEM_SEPARATOR = "\x1f"
"""Stands between the items of a cell that was a list in a data frame or in JSON."""

type Chunk = tuple[Sequence[int], list[list[str]]]
"""The numbers of some rows, and their cells column by column. A missing cell is empty."""


@frozen
class Table:
    source: str
    names: Sequence[str] | None
    """The header, if there is one."""
    sample: Sequence[Sequence[str]]
    """The first rows below the header, each as wide as the table."""
    chunks: Callable[[Sequence[int], Sequence[int]], Iterator[Chunk]]
    """All rows below the header, in some columns that must hold names, then in some that may hold any value."""
    where: Callable[[int], str]
    """A row's place, for messages."""
    titles: Sequence[str] = ()
    """The rows above the table."""

    @cached_property
    def headings(self) -> Sequence[str]:
        return self.names or [""] * len(self.sample[0])

    @cached_property
    def folded(self) -> Sequence[str]:
        return list(map(fold, self.headings))

    def used_places(self) -> list[int]:
        """The columns that have a name or a cell."""
        return [place for place, name in enumerate(self.folded) if name or self.values(place)]

    def values(self, place: int) -> set[str]:
        """The distinct cells that the sample has in a column, less the empty one."""
        return {row[place] for row in self.sample} - {""}

    def title(self, place: int) -> str:
        return f"{self.headings[place]!r:.60}" if self.headings[place] else f"column {place}"

    def first_row(self) -> str:
        return listed(self.names or self.sample[0])
