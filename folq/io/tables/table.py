"""A table, wherever it comes from, and the facts in it."""

from collections.abc import Callable, Iterator, Sequence
from itertools import repeat

from attrs import frozen

from folq.errors import DataError
from folq.graph.builder import GraphBuilder
from folq.io.tables.columns import Sample, choose_columns, id_space, listed

SAMPLE_ROWS = 1000
ROWS_AT_ONCE = 512  # With more alive at once, the garbage collector keeps going through every name read so far.

type Chunk = tuple[Sequence[int], list[list[str]]]
"""The numbers of some rows, and their cells column by column. A missing cell is empty."""


@frozen
class Table:
    source: str
    names: Sequence[str] | None
    sample: Sample
    """The first rows below the header."""
    chunks: Callable[[Sequence[int]], Iterator[Chunk]]
    """All rows below the header, in the columns asked for."""
    where: Callable[[int], str]
    """A row's place, for messages."""
    skipped: str = ""


def read_facts(table: Table, choice: Sequence[str | int] | None, edge: str, into: GraphBuilder) -> None:
    """`edge` names the relation if the table has none."""
    if not table.sample:
        return
    columns = choose_columns(table.names, table.sample, choice, table.source)
    used, count = [place for place in columns if place is not None], 0
    spaces = [id_space(table.names[place]) if table.names else None for place in (columns.head, columns.tail)]
    for numbers, cells in table.chunks(used):
        if gaps := [column.index("") for column in cells if "" in column]:
            row = listed([column[min(gaps)] for column in cells])
            hint = "Each row is one fact, and needs a name in each of these columns."
            raise DataError(
                f"{table.where(numbers[min(gaps)])}: a head, relation or tail is missing ({row})", hint=hint
            )
        for space, names in zip(spaces, (cells[0], cells[-1]), strict=True):
            if space:
                into.check_space(space, names, table.source)
        into.add(cells[0], repeat(edge) if columns.relation is None else cells[1], cells[-1])
        count += len(numbers)

    def title(place: int) -> str:
        return repr(table.names[place]) if table.names else f"column {place}"

    roles = (f"{role} = {title(place)}" for role, place in columns._asdict().items() if place is not None)
    parts = [f"{table.source}: {count:,} rows", ", ".join(roles), table.skipped]
    if columns.relation is None:
        parts.append(f"an edge list, read as the relation {edge!r}")
    width = len(table.sample[0])
    if unused := [
        p for p in range(width) if p not in used and ((table.names and table.names[p]) or table.sample[0][p])
    ]:
        parts.append(f"not read: {', '.join(map(title, unused))}")
    into.notes.append("; ".join(filter(None, parts)))
