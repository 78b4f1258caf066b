"""How one column of a node table spells its numbers, dates, lists and missing values."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from functools import partial

from attrs import frozen

from folq.errors import DataError
from folq.graph.values import as_number, parse
from folq.io.tables.columns import DATE_TYPES, NUMBER_TYPES, parse_heading
from folq.io.tables.table import ITEM_SEPARATOR, Table

_MISSING = frozenset(("NA", "N/A", "n/a", "NaN", "nan", "NaT", "null", "NULL", "None", "\\N", "-", "?"))
"""Among numbers or dates, these are no value. Among names they are names: NA is Namibia."""
_MISSING |= {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"}
_KINDS = {"": None} | dict.fromkeys(NUMBER_TYPES, "number") | dict.fromkeys(DATE_TYPES, "date")
_GROUPS = "' \u00a0\u202f\u2019"
_POINT_NUMBER = re.compile(rf"[-+]?([1-9]\d{{0,2}}([,{_GROUPS}]\d{{3}})+|\d+)(\.\d+)?([eE][-+]?\d+)?")
_COMMA_NUMBER = re.compile(rf"[-+]?([1-9]\d{{0,2}}([.{_GROUPS}]\d{{3}})+|\d+)(,\d+)?([eE][-+]?\d+)?")
_DAY = r"(?P<day>0?[1-9]|[12]\d|3[01])"
_MONTH = r"(?P<month>0?[1-9]|1[0-2])"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = rf"(?i:(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?)"
_YEAR = r"(?P<year>\d{4})"


def _number(removed: str, point: str, match: re.Match[str]) -> str:
    return match[0].translate(dict.fromkeys(map(ord, removed))).replace(point, ".")


def _date(match: re.Match[str]) -> str:
    month = int(match["month"]) if match["month"].isdecimal() else _MONTHS.index(match["month"].casefold()) + 1
    return f"{match['year']}-{month:02}-{match['day']:0>2}"


@frozen
class Notation:
    """One way to write numbers or dates, and how to rewrite it as folq reads them."""

    pattern: re.Pattern[str]
    rewrite: Callable[[re.Match[str]], str]

    def apply(self, cell: str) -> str:
        return self.rewrite(match) if (match := self.pattern.fullmatch(cell)) else cell


_NOTATIONS = (
    Notation(_POINT_NUMBER, partial(_number, "," + _GROUPS, ".")),
    Notation(_COMMA_NUMBER, partial(_number, "." + _GROUPS, ",")),
    Notation(re.compile(rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}"), _date),
    Notation(re.compile(rf"{_DAY}[-/.]{_MONTH}[-/.]{_YEAR}"), _date),
    Notation(re.compile(rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}"), _date),
    Notation(re.compile(rf"{_DAY}[- ]{_MONTH_NAME}[- ]{_YEAR}"), _date),
    Notation(re.compile(rf"{_MONTH_NAME} {_DAY},? {_YEAR}"), _date),
)


@frozen
class Attribute:
    """A column that is a relation."""

    place: int
    relation: str
    kind: str | None
    """Text, number or date, if all its cells are that."""
    list_separator: str
    holds_values: bool = False
    notation: Notation | None = None
    strays: Sequence[str] = ()
    """Cells of the sample that stand among values, but are none."""

    def rewritten(self, cells: list[str]) -> list[str]:
        if self.holds_values and not _MISSING.isdisjoint(cells):
            cells = ["" if cell in _MISSING else cell for cell in cells]
        return list(map(self.notation.apply, cells)) if self.notation else cells


def find_attribute(table: Table, place: int, list_separator: str) -> Attribute:
    """`list_separator` is the one that the whole table uses, if any."""
    heading = parse_heading(table.headings[place])
    separator = ";" if heading.is_array else list_separator
    kind = _KINDS.get(heading.suffix, "text")
    if kind == "text":
        return Attribute(place, heading.name, kind, separator)
    cells = list(table.values(place))
    items = set(split_lists(cells, cells, separator)[1]) - _MISSING - {""}
    strays = sorted(item for item in items if parse(item, kind) is None)
    if strays and (notation := _find_notation(table, place, items)):
        return Attribute(place, heading.name, kind, separator, holds_values=True, notation=notation)
    if kind is not None or 2 * len(strays) < len(items):
        return Attribute(place, heading.name, kind, separator, holds_values=True, strays=strays)
    return Attribute(place, heading.name, kind, separator)


def _find_notation(table: Table, place: int, cells: Collection[str]) -> Notation | None:
    fitting = [notation for notation in _NOTATIONS if all(map(notation.pattern.fullmatch, cells))]
    for cell in sorted(cells):
        readings = sorted({notation.apply(cell) for notation in fitting})
        if len(readings) > 1:
            problem = f"{cell!r} in {table.title(place)} could be {readings[0]} or {readings[1]}"
            hint = "Write numbers as 1234.5 and dates as 2020-01-31. To keep them as text, end the header in :string."
            raise DataError(f"{table.source}: {problem}", hint=hint)
    return fitting[0] if fitting else None


def find_totals(table: Table, key: int) -> str | None:
    """The id of a last row that is a spreadsheet's totals: it is called that, and one of its cells is a sum."""
    *rows, last = table.sample
    if last[key].casefold().rstrip("s:") not in ("total", "grand total", "sum") or len(rows) < 2:
        return None
    for place, cell in enumerate(last):
        total, *numbers = (as_number(parse(row[place] or "0")) for row in (last, *rows))
        if cell and math.isclose(total, sum(numbers), rel_tol=1e-3):
            return last[key]
    return None


def split_lists(names: Sequence[str], cells: list[str], separators: str) -> tuple[Sequence[str], list[str]]:
    """A name for each item of its cell. A backslash keeps a separator in an item."""
    marks = separators + ITEM_SEPARATOR
    joined = "".join(cells)
    if not any(mark in joined for mark in marks):
        return names, cells
    boundary = re.compile(rf"(?<!\\)[{re.escape(marks)}]")
    escape = re.compile(rf"\\(?=[{re.escape(marks)}])")
    lists = list(map(boundary.split, cells))
    owners = [name for name, items in zip(names, lists, strict=True) for _ in items]
    return owners, [escape.sub("", item).strip() for items in lists for item in items]
