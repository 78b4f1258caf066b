"""A text file's rows to a table: telling titles, the header and the facts apart."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter

from attrs import frozen

from folq.errors import DataError
from folq.io.tables.columns import are_usual_ends, listed
from folq.io.tables.delimited import Delimited, Sheet
from folq.io.tables.table import ROWS_AT_ONCE, SAMPLE_ROWS, Chunk, Table

_TITLE_ROWS = 20

type _Row = tuple[int, list[str]]
"""A row's number, and its cells without surrounding spaces or empty ones at the end."""


def read_table(
    file: Delimited | Sheet, header: bool | None, is_header: Callable[[Sequence[str]], bool], strict: bool
) -> Table:
    """`is_header` knows a header by its names. `header` says whether a first row with other names is one.

    If `strict`, a short row is an error, and so is an unsettled one that may be a header.
    """
    filled = ((number, _trimmed(cells)) for number, cells in enumerate(file.rows()))
    top = list(islice((row for row in filled if row[1]), SAMPLE_ROWS))
    start = None if header is False else _known_header(file, top, is_header, header)
    has_header = bool(header) or start is not None
    if start is None:
        start = _first_full_row(file, top)
    if start == len(top):
        return Table(file.source, None, [], lambda _: iter(()), file.where)
    number, first = top[start]
    body = [cells for _, cells in top[start + has_header :] if not (has_header and cells == first)]
    widths = Counter(map(len, body))
    # Two cells above rows of three are a broken fact, not an edge list.
    width = 3 if not has_header and len(first) == 2 and widths[3] >= widths[2] else len(first)
    if strict and header is None and not has_header and _may_be_header(file, number, first, body):
        raise _unsettled(file, number, first)
    sample = [(cells + [""] * width)[:width] for cells in body]
    indent = min(next(i for i, cell in enumerate(cells) if cell) for cells in (first, *body))
    rows = _Body(file, number + has_header, width, indent, first if has_header else None, strict)
    skipped = f"skipped above: {listed([' '.join(cells).strip() for _, cells in top[:start]])}" if start else ""
    return Table(file.source, rows.names, sample, rows.chunks, file.where, skipped)


def _unsettled(file: Delimited | Sheet, number: int, cells: Sequence[str]) -> DataError:
    hint = "Pass header=True (--header) to skip it, or header=False (--no-header) if it is a fact."
    return DataError(f"{file.where(number)}: is this a header? {listed(cells)}", hint=hint)


def _trimmed(row: list[str]) -> list[str]:
    cells = list(map(str.strip, row))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_title(cells: Sequence[str]) -> bool:
    return sum(map(bool, cells)) == 1 or f"{cells[0]} ".startswith(("# ", "% "))


def _known_header(
    file: Delimited | Sheet, top: Sequence[_Row], is_header: Callable[[Sequence[str]], bool], header: bool | None
) -> int | None:
    for position, (number, names) in enumerate(top[:_TITLE_ROWS]):
        if not is_header(names) or (names[0] in "#%" and names[0] and len(top[-1][1]) < len(names)):
            continue
        others = [cells for _, cells in top if cells != names]
        if not header and len(names) == 3 and any(cells[1:2] == names[1:2] for cells in others):
            # Its relation recurs, so `source type object` may be a fact of this graph.
            is_first = not any(cells[1:2] == names[1:2] or not _is_title(cells) for _, cells in top[:position])
            if not (is_first and all(map({names[0], names[2]}.isdisjoint, others))):
                continue
            if not are_usual_ends(names[0], names[2]):
                raise _unsettled(file, number, names)
        if len(names) > 2 and any(len(c) == len(names) and all(c) and not _is_title(c) for _, c in top[:position]):
            hint = "Remove the rows above it, or pass header=False (--no-header) if it is a fact."
            raise DataError(f"{file.where(number)}: a header below what look like facts", hint=hint)
        if len(names) > 2 or position <= 1 or all(_is_title(cells) for _, cells in top[:position]):
            return position
    return None


def _first_full_row(file: Delimited | Sheet, top: Sequence[_Row]) -> int:
    start = next((i for i, (_, cells) in enumerate(top[:_TITLE_ROWS]) if not _is_title(cells)), None)
    if start is None and top:
        hint = "Each row is one fact: head, relation and tail, separated by tabs or commas."
        raise DataError(f"{file.where(top[0][0])}: only one column ({listed(top[0][1])})", hint=hint)
    relations = {cells[-2] for _, cells in top[start:] if len(cells) > 2}
    for position, (number, cells) in enumerate(top[:start] if start else ()):
        if len(cells) == len(top[-1][1]) > 2 and cells[-2] in relations:
            return position  # A fact whose head only looks like a comment.
        # A lone cell above the table is a title, unless it looks like a fact that lost its separators.
        if len(words := cells[-1].replace(",", " ").split()) > 1 and relations.intersection(words[1:-1] or words[1:]):
            raise DataError(f"{file.where(number)}: a head, relation or tail is missing ({listed(cells)})")
    return start or 0


def _may_be_header(file: Delimited | Sheet, number: int, first: Sequence[str], sample: Sequence[Sequence[str]]) -> bool:
    """Whether the first row's names never recur, in a table where that is unusual."""
    names, below = set(first) - {""}, [cells for cells in sample[1:] if len(cells) == len(first)]

    def later_rows() -> Iterator[list[str]]:
        return map(_trimmed, islice(file.rows(), number + 1, None))

    if len(below) < 2 or not all(map(names.isdisjoint, later_rows())):
        return False
    if any(
        cell and not cell.isdecimal() and all(cells[i].isdecimal() for cells in below) for i, cell in enumerate(first)
    ):
        return True
    if sum(map(bool, first)) == 3:
        relations = Counter(cells[-2] for cells in below)
        return 2 * sum(count == 1 for count in relations.values()) < len(relations)
    uses = Counter(chain.from_iterable(later_rows()))
    alike = sum(all(uses[cell] == 1 for cell in cells if cell) for cells in below)
    return 5 * alike < len(below) and not any(map(str.isdecimal, names))


@frozen
class _Body:
    file: Delimited | Sheet
    start: int
    width: int
    indent: int
    """A table may start in a spreadsheet's second column."""
    names: list[str] | None
    strict: bool

    def chunks(self, columns: Sequence[int]) -> Iterator[Chunk]:
        rows, start, padding = islice(self.file.rows(), self.start, None), self.start, [""] * self.width
        while chunk := list(islice(rows, ROWS_AT_ONCE)):
            numbers: Sequence[int] = range(start, start := start + len(chunk))
            cells = None
            if not self.indent and set(map(len, chunk)) == {self.width}:
                cells = _columns(chunk, columns)
            # Nearly every chunk is plain, and is never looked at row by row.
            if cells is None or "" in cells[0] or (self.names and self.names[columns[0]] in cells[0]):
                kept = [(number, row) for number, row in zip(numbers, chunk, strict=True) if self._counts(number, row)]
                numbers, cells = [number for number, _ in kept], _columns([row + padding for _, row in kept], columns)
            yield numbers, cells

    def _counts(self, number: int, row: list[str]) -> bool:
        cells = _trimmed(row)
        if not cells or cells == self.names:  # Files that were joined end to end repeat their header.
            return False
        if len(cells) > self.width or any(cells[: self.indent]):
            problem = f"more than {self.width - self.indent} cells"
        elif self.strict and len(row) < self.width:
            problem = "a head, relation or tail is missing" if self.width <= 3 else f"fewer than {self.width} cells"
        else:
            return True
        hint = "Every row needs the same cells. Quote a name that has the separator in it."
        raise DataError(f"{self.file.where(number)}: {problem} ({listed(cells)})", hint=hint)


def _columns(rows: Sequence[Sequence[str]], columns: Sequence[int]) -> list[list[str]]:
    return [list(map(str.strip, map(itemgetter(column), rows))) for column in columns]
