"""Rows of text to a table: telling the titles, the header and the body apart."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from operator import itemgetter

from attrs import frozen

from folq.errors import DataError
from folq.io.tables.columns import listed
from folq.io.tables.delimited import Rows
from folq.io.tables.guessing import header_question
from folq.io.tables.layouts import are_usual_ends, find_layout, is_facts_header
from folq.io.tables.table import ROWS_AT_ONCE, SAMPLE_ROWS, Chunk, Table

_TITLE_ROWS = 20

type IsHeader = Callable[[Sequence[str]], bool]
type _Row = tuple[int, list[str]]
"""A row's number, and its cells without surrounding spaces or empty ones at the end."""


def read_table(
    file: Rows, header: bool | None, is_header: IsHeader, *, names: Sequence[str] | None = None, strict: bool = True
) -> Table:
    """`is_header` knows a header by its names. `header` says whether a first row with other names is one.

    `names` is a header from another file, for a table that has none. If `strict`, a short row is an error.
    """
    filled = ((number, _trimmed(cells)) for number, cells in enumerate(file.rows()))
    top = list(islice((row for row in filled if row[1]), SAMPLE_ROWS))
    start = None if header is False else _find_header(file, top, is_header, is_promised=bool(header))
    has_header = start is not None or (bool(header) and names is None)
    if start is None:
        start = _skip_titles(file, top)
    if start == len(top):
        return Table(file.source, None, [], lambda *_: iter(()), file.where)
    number, first = top[start]
    if has_header:
        names = first
    layout = find_layout(names or ())
    comment_mark = "#" if layout and layout.is_loose else file.comment_mark
    rows = [cells for _, cells in top[start:] if cells != names and not _is_comment(cells, comment_mark)]
    width = len(names) if names else _width(first, rows)
    indent = min(next(place for place, cell in enumerate(cells) if cell) for cells in (first, *rows))
    body = _Body(file, number + 1 if has_header else number, width, indent, names, comment_mark, strict)
    sample = [(cells + [""] * width)[:width] for cells in rows]
    titles = [" ".join(cells).strip() for _, cells in top[:start]]
    return Table(file.source, names, sample, body.chunks, file.where, titles)


def _width(first: Sequence[str], rows: Sequence[Sequence[str]]) -> int:
    """Two cells above rows of three are a broken fact, not an edge list."""
    widths = Counter(map(len, rows))
    return 3 if len(first) == 2 and widths[3] >= widths[2] else len(first)


def _trimmed(row: list[str]) -> list[str]:
    cells = list(map(str.strip, row))
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_title(cells: Sequence[str]) -> bool:
    return sum(map(bool, cells)) == 1 or f"{cells[0]} ".startswith(("# ", "% "))


def _is_comment(cells: Sequence[str], mark: str | None) -> bool:
    """Without a mark, only a lone cell can be one, since `#1` may be a head. Markdown's fences count too."""
    if len(cells) == 1:
        return cells[0].startswith(("#", "```"))
    return mark is not None and f"{cells[0]} ".startswith(mark)


def _find_header(file: Rows, top: Sequence[_Row], is_header: IsHeader, is_promised: bool) -> int | None:
    """The position in `top` of the first row that has known names, and is no fact."""
    for position, (number, names) in enumerate(top[:_TITLE_ROWS]):
        if not is_header(names) or (names[0] in ("#", "%") and len(top[-1][1]) < len(names)):
            continue
        above = [cells for _, cells in top[:position] if not _is_title(cells)]
        if not is_promised and _is_fact(file, top, position):
            continue
        is_below_data = any(len(cells) == len(names) and all(cells) for cells in above)
        if is_below_data and not is_facts_header(names):
            return None  # A node or a label that happens to be called `name` or `kind`.
        if is_below_data and len(names) > 2:
            hint = "Remove the rows above it, or pass header=False (--no-header) if it is a fact."
            raise DataError(f"{file.where(number)}: a header below what look like facts", hint=hint)
        if len(names) > 2 or position <= 1 or not above:
            return position
    return None


def _is_fact(file: Rows, top: Sequence[_Row], position: int) -> bool:
    """Whether a row such as `source type object` belongs to the graph, as it does if its names recur there."""
    number, names = top[position]
    others = [cells for _, cells in top if cells != names]
    ends_recur = not all(map({names[0], names[-1]}.isdisjoint, others))
    if len(names) == 2:
        return ends_recur and not are_usual_ends(*names) and all(any(name in row for row in others) for name in names)
    if len(names) != 3 or not any(cells[1:2] == names[1:2] for cells in others):
        return False
    if ends_recur or any(cells[1:2] == names[1:2] or not _is_title(cells) for _, cells in top[:position]):
        return True
    if are_usual_ends(names[0], names[2]):
        return False
    raise header_question(file.where(number), names)


def _skip_titles(file: Rows, top: Sequence[_Row]) -> int:
    """The position in `top` of the table's first row."""
    start = next((position for position, (_, cells) in enumerate(top) if not _is_title(cells)), None)
    if start is None and top:
        hint = "A fact is a head, relation and tail, separated by tabs or commas. A list of nodes needs `id` above it."
        raise DataError(f"{file.where(top[0][0])}: only one column ({listed(top[0][1])})", hint=hint)
    relations = {cells[-2] for _, cells in top[start:] if len(cells) > 2}
    for position, (number, cells) in enumerate(top[:start]):
        if len(cells) == len(top[-1][1]) > 2 and cells[-2] in relations:
            return position  # A fact whose head only looks like a comment.
        # A lone cell above the table is a title, unless it looks like a fact that lost its separators.
        words = cells[-1].replace(",", " ").split()
        if len(words) > 1 and not cells[0].startswith("#") and relations.intersection(words[1:-1] or words[1:]):
            raise DataError(f"{file.where(number)}: a head, relation or tail is missing ({listed(cells)})")
    return start or 0


@frozen
class _Body:
    file: Rows
    start: int
    width: int
    indent: int
    """A table may start in a spreadsheet's second column."""
    names: Sequence[str] | None
    comment_mark: str | None
    strict: bool

    def chunks(self, names: Sequence[int], values: Sequence[int]) -> Iterator[Chunk]:
        places = [*names, *values]
        rows = islice(self.file.rows(), self.start, None)
        start = self.start
        while chunk := list(islice(rows, ROWS_AT_ONCE)):
            numbers = range(start, start + len(chunk))
            start = numbers.stop
            # Nearly every chunk is plain, and is never looked at row by row.
            if cells := self._plain_columns(chunk, places):
                yield numbers, cells
                continue
            kept = {number: row for number, row in zip(numbers, chunk, strict=True) if self._is_data(number, row)}
            yield list(kept), _columns([row + [""] * self.width for row in kept.values()], places)

    def _plain_columns(self, chunk: Sequence[list[str]], places: Sequence[int]) -> list[list[str]] | None:
        if self.indent or set(map(len, chunk)) != {self.width}:
            return None
        if self.comment_mark and "#" in "".join(map(itemgetter(0), chunk)):
            return None
        cells = _columns(chunk, places)
        may_repeat_header = self.names and self.names[places[0]] in cells[0]
        return None if may_repeat_header or "" in cells[0] else cells

    def _is_data(self, number: int, row: list[str]) -> bool:
        cells = _trimmed(row)
        # Files that were joined end to end repeat their header.
        if not cells or cells == self.names or _is_comment(cells, self.comment_mark):
            return False
        if len(cells) > self.width or any(cells[: self.indent]):
            problem = f"more than {self.width - self.indent} cells"
        elif self.strict and len(row) < self.width:
            problem = "a head, relation or tail is missing" if self.width <= 3 else f"fewer than {self.width} cells"
        else:
            return True
        hint = "Every row needs the same cells. Quote a name that has the separator in it."
        raise DataError(f"{self.file.where(number)}: {problem} ({listed(cells)})", hint=hint)


def _columns(rows: Sequence[Sequence[str]], places: Sequence[int]) -> list[list[str]]:
    return [list(map(str.strip, map(itemgetter(place), rows))) for place in places]
