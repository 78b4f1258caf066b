"""Rows of cells to triples: finding the header and the three columns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path

from folq.errors import DataError
from folq.graph.delimited import Row, read_rows

_USUAL_NAMES = (
    ("head", "subject", "source", "from"),
    ("predicate", "relation", "rel", "type", "label"),  # KGX has the first two, and means the first.
    ("tail", "object", "target", "to"),
)
_USUAL_LETTERS = (["h", "r", "t"], ["s", "p", "o"])
_TITLE_ROWS = 20
_SAMPLE_ROWS = 1000
_IN_ORDER = (0, 1, 2)


def read_triples(path: Path, header: bool | None = None) -> list[Sequence[str]]:
    """The facts of a table. `header` says whether a first row with unfamiliar names is one."""
    rest = read_rows(path)
    if not (top := list(islice(rest, _SAMPLE_ROWS))):
        return []
    # A table may start in a spreadsheet's second column.
    if indent := min(next(i for i, cell in enumerate(cells) if cell) for _, cells in top):
        top = [(line, cells[indent:]) for line, cells in top]
        rest = ((line, cells if any(cells[:indent]) else cells[indent:]) for line, cells in rest)
    if header is not False and (found := _find_header(top, path)):
        start, columns = found
        names = top[start][1]
        # Files that were joined end to end repeat their header.
        return _select((row for row in chain(top[start:], rest) if row[1] != names), columns, len(names), path)

    start = next((i for i, (_, cells) in enumerate(top[:_TITLE_ROWS]) if sum(map(bool, cells)) > 1), 0)
    line, first = top[start]
    if len(first) > 3:
        hint = "Name the three that hold the facts head, relation and tail in a header row."
        raise DataError(f"{path}, line {line}: {len(first)} columns ({_listed(first)})", hint=hint)
    triples = _select(chain(top[start + bool(header) :], rest), _IN_ORDER, 3, path)
    for title in top[:start]:
        # A lone cell above the table is a title, unless it looks like a fact that lost its separators.
        if not {relation for _, relation, _ in triples}.isdisjoint(title[1][-1].replace(",", " ").split()[1:]):
            _select([title], _IN_ORDER, 3, path)
    if header is None and _may_be_header(triples):
        hint = "Pass header=True (--header) to skip it, or header=False (--no-header) if it is a fact."
        raise DataError(f"{path}, line {line}: is this a header? {_listed(first)}", hint=hint)
    return triples


def find_columns(names: Sequence[str]) -> Sequence[int] | None:
    """The positions of head, relation and tail, by their usual names. Of three columns, two settle the third."""
    folded = [name.strip('#" ').casefold() for name in names]
    for letters in _USUAL_LETTERS:
        if sorted(folded) == sorted(letters):
            return list(map(folded.index, letters))
    found = [next((folded.index(name) for name in usual if name in folded), -1) for usual in _USUAL_NAMES]
    if {"type", "label"} <= set(folded) and folded[found[1]] == "type":
        return None  # Either could be the relation.
    if len(names) == 3 and found.count(-1) == 1:
        (found[found.index(-1)],) = set(_IN_ORDER).difference(found)
    return None if -1 in found else found


def _find_header(rows: Sequence[Row], path: Path) -> tuple[int, Sequence[int]] | None:
    for position, (line, names) in enumerate(rows[:_TITLE_ROWS]):
        if (columns := find_columns(names)) is None:
            continue
        others = [cells for _, cells in rows if cells != names and len(cells) > columns[1]]
        if any(cells[columns[1]] == names[columns[1]] for cells in others):
            continue  # Its relation recurs, so `source type object` is a fact of this graph.
        if any(len(cells) == len(names) and all(cells) for _, cells in rows[:position]):
            hint = "Remove the rows above it, or pass header=False (--no-header) if it is a fact."
            raise DataError(f"{path}, line {line}: a header below what look like facts", hint=hint)
        return position, columns
    return None


def _select(rows: Iterable[Row], columns: Sequence[int], width: int, path: Path) -> list[Sequence[str]]:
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
    """Whether the first row's names never recur, in a table where most other relations do."""
    if len(triples) < 3 or not all(map(set(triples[0]).isdisjoint, islice(triples, 1, None))):
        return False
    uses = Counter(relation for _, relation, _ in triples[1:])
    return 2 * sum(count == 1 for count in uses.values()) < len(uses)


def _listed(cells: Sequence[str]) -> str:
    return ", ".join(f"{cell!r:.60}" for cell in cells[:12])
