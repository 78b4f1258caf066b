"""Rows of cells to triples: finding the header and the three columns."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from folq.errors import DataError
from folq.graph.delimited import Row, read_rows

_USUAL_NAMES = (
    ("head", "subject", "source", "from", "h", "s"),
    ("relation", "predicate", "type", "label", "rel", "r", "p"),
    ("tail", "object", "target", "to", "t", "o"),
)
_TITLE_ROWS = 20
_NAME_THEM = "Name the three columns head, relation and tail in a header row."


def read_triples(path: Path, header: bool | None = None) -> list[Sequence[str]]:
    """The facts of a table. `header` says whether a first row with unfamiliar names is one."""
    rows = read_rows(path)
    while rows and not any(cells[0] for _, cells in rows):  # A table that starts in a spreadsheet's second column.
        rows = [(line, cells[1:]) for line, cells in rows]
    named = None if header is False else _find_header(rows, path)
    if named is not None:
        start, columns = named
        return _select(rows[start + 1 :], columns, len(rows[start][1]), path)
    start = next((i for i, (_, cells) in enumerate(rows[:_TITLE_ROWS]) if sum(map(bool, cells)) > 1), 0)
    if rows and (width := len(rows[start][1])) > 3:
        raise DataError(f"{path}, line {rows[start][0]}: {width} columns ({_listed(rows[start][1])})", hint=_NAME_THEM)
    triples = _select(rows[start + bool(header) :], [0, 1, 2], 3, path)
    for title in rows[:start]:
        # A lone cell above the table is a title, unless it looks like a fact that lost its separators.
        if not {relation for _, relation, _ in triples}.isdisjoint(" ".join(title[1]).replace(",", " ").split()[1:-1]):
            _select([title], [0, 1, 2], 3, path)
    if header is None and _may_be_header(triples):
        hint = "Pass header=True (--header) to skip it, or header=False (--no-header) if it is a fact."
        raise DataError(f"{path}, line {rows[start][0]}: is this a header? {_listed(triples[0])}", hint=hint)
    return triples


def find_columns(names: Sequence[str]) -> list[int] | None:
    """The positions of head, relation and tail, if all three have one of their usual names."""
    folded = [name.strip("# ").casefold() for name in names]
    found = [next((folded.index(name) for name in usual if name in folded), -1) for usual in _USUAL_NAMES]
    return None if -1 in found else found


def _find_header(rows: Sequence[Row], path: Path) -> tuple[int, list[int]] | None:
    for position, (line, cells) in enumerate(rows[:_TITLE_ROWS]):
        if (columns := find_columns(cells)) is None:
            continue
        above = [cells for _, cells in rows[:position] if sum(map(bool, cells)) >= 3]
        letters = all(len(cells[column]) == 1 for column in columns)
        if letters and (above or any(cells[columns[1]] in later for _, later in rows[position + 1 :])):
            continue  # `s r t` is a fact in a graph with such names.
        if any(len(earlier) == len(cells) for earlier in above):
            raise DataError(f"{path}, line {line}: a header below what look like facts", hint="Move it to the top.")
        return position, columns
    return None


def _select(rows: Sequence[Row], columns: Sequence[int], width: int, path: Path) -> list[Sequence[str]]:
    head, relation, tail = columns
    needed, triples = max(columns), list[Sequence[str]]()
    for line, cells in rows:
        if not (needed < len(cells) <= width and all(triple := (cells[head], cells[relation], cells[tail]))):
            problem = f"more than {width} cells" if len(cells) > width else "a head, relation or tail is missing"
            hint = "Each row is one fact: head, relation and tail, separated by tabs or commas."
            raise DataError(f"{path}, line {line}: {problem} ({_listed(cells)})", hint=hint)
        triples.append(triple)
    return triples


def _may_be_header(triples: Sequence[Sequence[str]]) -> bool:
    """Whether the first row's names never recur, in a table whose other relations all do."""
    if len(triples) < 3 or not all(map(set(triples[0]).isdisjoint, triples[1:])):
        return False
    uses = Counter(relation for _, relation, _ in triples[1:])
    return 2 * sum(count == 1 for count in uses.values()) < len(uses)


def _listed(cells: Sequence[str]) -> str:
    return ", ".join(f"{cell!r:.60}" for cell in cells[:12])
