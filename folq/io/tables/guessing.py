"""The rule for a table of no known layout: its columns are head, relation and tail, unless something speaks against it.

Each check here raises a question for the user. None picks another reading.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from folq.errors import DataError
from folq.io.tables.columns import HOW_TO_CHOOSE, fold, is_number, listed
from folq.io.tables.layouts import LIKELY_RELATIONS, RELATIONS, WEIGHTS, Columns, relation_named
from folq.io.tables.table import Table

NODES_HINT = "If each row describes one thing, give the table as nodes= or --nodes."
_KEYS = ("id", "~id", ":id", "_id", "name", "title", "key", "code", "nodeid", "iri", "uri")
_NOUNS = """
    action actor address age airport album animal area artist author book brand capital category character child city
    class col color colour column company compound concept continent country course currency customer date department
    description destination diet director disease does drug element email employee entity family field film first
    firstname gender gene genre group habitat height item label language lastname left location manager model movie node
    organism origin owner parent patient person place planet player population price product protein receiver recipient
    region right role salary school second sender sex size sku song species state station status student surname symbol
    symptom team term thing type user username what when where who whom word year
"""
_COLUMN_WORDS = frozenset((*_KEYS, *RELATIONS, *LIKELY_RELATIONS, *WEIGHTS, *_NOUNS.split()))
_EDGE_LIST_FILE = re.compile(r"\.(edgelist|edges|ncol|wel)(\.\w{2,3})?$", re.IGNORECASE)
_ENOUGH_ROWS = 20
_ROWS_FOR_A_CLOSER_LOOK = 100_000


def check_first_row(table: Table) -> None:
    """Ask whether a first row with no known names is a header, if it looks like one."""
    places = table.used_places()
    first, *below = ([row[place] for place in places] for row in table.sample)
    if not below:
        return
    later_rows = (row for row in _rows(table, places) if list(row) != first)
    if _looks_like_header(first, below) and all(map(set(first).isdisjoint, later_rows)):
        raise header_question(table.where(_first_number(table)), first)
    if _may_be_counts(first, below) and sum(1 for _ in islice(_rows(table, places), 1, None)) == int(first[-1]):
        hint = "Pass header=True (--header) if it counts the nodes and edges, or header=False (--no-header) if not."
        raise DataError(f"{table.where(_first_number(table))}: is this a line of counts? {listed(first)}", hint=hint)


def header_question(where: str, cells: Sequence[str]) -> DataError:
    hint = "Pass header=True (--header) to skip it, or header=False (--no-header) if it is a fact."
    return DataError(f"{where}: is this a header? {listed(cells)}", hint=f"{hint}\n{NODES_HINT}")


def _looks_like_header(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """It takes two signs. A rare relation is only one, since the first fact may be as rare as any other."""
    if any(map(is_number, first)):
        return list(first) == list(map(str, range(len(first)))) and not all(map(is_number, below[0]))  # By pandas.
    if fold(first[0]) in _KEYS:
        return True
    columns = list(zip(*below, strict=True))
    words = list(map(_is_column_word, first))
    if len(below) > 1 and (words[0] or any(all(map(is_number, column)) for column in columns)):
        return True
    signs = words.count(True)
    if len({cell[:1].isupper() for cell in first}) == 1:  # One hand wrote a header, in one style.
        signs += sum(_style(cell) not in map(_style, column) for cell, column in zip(first, columns, strict=True))
    else:
        signs -= 1
    uses = Counter(columns[1]).values() if len(columns) > 2 else Counter(chain(*below)).values()
    if 2 * sum(count == 1 for count in uses) < len(uses):  # Most names recur, which this row's do not.
        signs += 1
    return signs >= (2 if len(below) > 1 else 3)


def _is_column_word(cell: str) -> bool:
    name = fold(cell)
    return name in _COLUMN_WORDS or re.sub(r"(s|id|name)$", "", name) in _COLUMN_WORDS


def _style(cell: str) -> tuple[bool, bool]:
    """Whether it starts with a capital, and whether it looks like an id."""
    return cell[:1].isupper(), re.search(r"[\d/:]", cell[:100]) is not None


def _may_be_counts(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether it could be the number of nodes, and then of edges, above numbered nodes."""
    ends = [cell for row in below for cell in row[:2]]
    if not all(cell.isdecimal() and len(cell) < 19 for cell in (*first, *ends)):
        return False
    return len(below) > 1 and int(first[0]) >= max(map(int, ends))


def check_order(table: Table, columns: Columns) -> None:
    """Ask which column is which, if the header or the cells speak against these."""
    if columns.relation is None or table.folded[columns.relation] in (*RELATIONS, *LIKELY_RELATIONS):
        return
    heads, relations, tails = map(table.values, columns.places)
    if not (heads and relations and tails):
        return  # Reading will report the first empty cell.
    tails_are_numbers = all(map(is_number, tails))
    if table.names is not None and _is_wide(table, columns):
        raise cannot_tell(table, "it seems to have a row for each thing, not for each fact")
    if tails_are_numbers and _is_called_edge_list(table, columns):
        raise cannot_tell(table, f"{table.title(columns.tail)} may be a weight")
    if any(map(str.isdecimal, table.titles)) and all(map(str.isdecimal, heads | relations | tails)):
        raise cannot_tell(table, "below a count, OpenKE has them in the order 0,2,1")
    if tails_are_numbers or _doubt(heads, relations, tails, len(table.sample)):
        rows = _look_closer(table, columns.places, heads, relations, tails)
        if reason := _doubt(heads, relations, tails, rows):
            raise cannot_tell(table, reason)


def _is_wide(table: Table, columns: Columns) -> bool:
    """Whether the first column seems to name things, and the others to hold their attributes."""
    heads, relations, tails = map(table.values, columns.places)
    first = min(columns.places)
    name = table.folded[first]
    has_one_row_each = len(table.values(first)) == len(table.sample)
    if name in _KEYS:
        return has_one_row_each or (len(relations) > 1 and relation_named(table.headings) is None)
    is_telling = _is_column_word(name) or (_is_word(name) and len(heads) > 2)
    return is_telling and has_one_row_each and len(relations) > 1 and heads.isdisjoint(tails)


def _is_called_edge_list(table: Table, columns: Columns) -> bool:
    """Whether the file's name or the header would fit two ends and a weight, as `sender,recipient,emails` does."""
    head, middle, tail = (table.folded[place] for place in columns.places)
    if tail in WEIGHTS or _EDGE_LIST_FILE.search(table.source):
        return True
    return all(map(_is_word, (head, middle, tail))) and len(table.values(columns.places[1])) > 1


def _is_word(name: str) -> bool:
    """Unlike `a` or `col1`, which say nothing about their column."""
    return name.isalpha() and len(name) > 2


def _doubt(first: set[str], middle: set[str], last: set[str], rows: int) -> str:
    """Why the distinct cells of three columns are not heads, relations and tails, if there is a reason."""
    if all(cell.startswith("{") and cell.endswith("}") for cell in last):
        return "the last holds attributes"
    last_is_numbers = all(map(is_number, last))
    is_all_ids = last_is_numbers and all(map(str.isdecimal, chain(first, middle, last)))
    if last_is_numbers and not is_all_ids and _may_be_nodes(first, middle, rows):
        return "the last may be a weight"
    # Numbered relations always share some ids with the entities, and the heads of a sorted file may be few.
    may_start_with_relation = not is_all_ids or (len(middle) > 3 * len(first) and 2 * len(middle & last) > len(middle))
    if _are_the_ends(first, middle, last) or (may_start_with_relation and _are_the_ends(last, middle, first)):
        return "the middle one seems to hold entities"
    if rows >= _ENOUGH_ROWS and min(len(first), len(middle)) > 3 * len(last):
        return "the last has so few values that it may be a weight or the relation"
    return ""


def _may_be_nodes(first: set[str], middle: set[str], rows: int) -> bool:
    """Whether what stands before a column of numbers could be nodes, rather than the names of attributes."""
    if not middle.isdisjoint(first) or all(map(is_number, middle)):
        return True
    styles = set(map(_style, chain(first, middle)))
    if len(styles) > 1 or any(_is_column_word(cell) or not cell.replace(" ", "").isalnum() for cell in middle):
        return False
    are_proper_names = styles == {(True, False)}
    return len(middle) == rows > 2 or (len(middle) > 1 and are_proper_names)


def _are_the_ends(end: set[str], middle: set[str], other: set[str]) -> bool:
    """Whether `middle` pairs with `end` better than `other` does: the ends share names, and the relations are few."""
    shared = _overlap(middle, end)
    return len(middle) > 1 and shared > _overlap(other, end) and (shared >= 0.5 or len(other) < len(middle))


def _overlap(one: set[str], other: set[str]) -> float:
    return len(one & other) / max(1, len(one | other))


def _look_closer(table: Table, places: Sequence[int], *distinct: set[str]) -> int:
    """Add the cells of more rows, since the start of a sorted file can mislead either way. Returns their number."""
    rows = 0
    for numbers, columns in table.chunks(places, ()):
        for seen, cells in zip(distinct, columns, strict=True):
            seen.update(filter(None, cells))
        rows += len(numbers)
        if rows >= _ROWS_FOR_A_CLOSER_LOOK:
            break
    return rows


def _rows(table: Table, places: Sequence[int]) -> Iterator[tuple[str, ...]]:
    for _, columns in table.chunks(places, ()):
        yield from zip(*columns, strict=True)


def _first_number(table: Table) -> int:
    return next(numbers[0] for numbers, _ in table.chunks([0], ()) if numbers)


def cannot_tell(table: Table, reason: str = "") -> DataError:
    problem = f"cannot tell which of its {len(table.used_places())} columns are head, relation and tail"
    because = f" ({reason})" if reason else ""
    return DataError(f"{table.source}: {problem}{because}: {table.first_row()}", hint=f"{HOW_TO_CHOOSE}\n{NODES_HINT}")
