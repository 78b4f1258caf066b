"""Numbers and dates.

A value has an id like any entity. Its name is its one spelling and its kind, as in `5^^number` and `2020-01-31^^date`,
so it is never the entity `5`, and it stays a value wherever names go: in saved graphs, models and other graphs.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import lru_cache
from typing import Any

import numpy as np

from folq.graph.sets import Floats

type Value = int | float | date
XSD = "http://www.w3.org/2001/XMLSchema#"

_NUMBER_MARK, _DATE_MARK = "^^number", "^^date"
_NUMBER = re.compile(r"[+-]?(?:([0-9]+)|(?:[0-9]+\.[0-9]*|\.?[0-9]+)(?:[eE][+-]?[0-9]+)?)")
_PLAIN_NUMBERS = re.compile(
    r"(?:-?+(?:0|[1-9][0-9]{0,14}+)(?:\.[0-9]++(?:[eE]-[0-9]++)?+)?+\n)++"
)  # Each fits a float.
_CODE = re.compile(r"[+-]?0[0-9]|\+[0-9]{7,}$")  # 007, a zip code or a phone number.
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}.*)?")
_TYPED_LITERAL = re.compile(rf'"([^"]*)"\^\^(?:<{re.escape(XSD)}(\w+)>|xsd:(\w+))')
_XSD_NUMBER = re.compile(r"decimal|double|float|gYear|(?i:.*integer|(unsigned)?(long|int|short|byte))")
_XSD_DATES = ("date", "dateTime", "dateTimeStamp")
_EXACT_FLOATS = 1e16  # From here on, Python writes a float with an exponent.
_SECONDS_PER_DAY = 86_400


class Integer(int):
    """An int that is a value. As the tail of a triple, a plain int is the entity with its digits."""

    __slots__ = ()


class Real(float):
    """A float that is a value. As the tail of a triple, a plain float is more likely a weight, and is refused."""

    __slots__ = ()


def parse(text: str, kind: str | None = None) -> Value | None:
    """The value that `text` spells, if any. With no `kind`, a code such as 007 is not a number."""
    if kind == "text":
        return None
    try:
        if kind != "date" and (match := _NUMBER.fullmatch(text)):
            if kind is None and _CODE.match(text):
                return None
            return int(text) if match[1] else _finite(float(text))
        if kind != "number" and (match := _DATE.fullmatch(text)):
            return _moment(datetime.fromisoformat(text)) if match[1] else date.fromisoformat(text)
    except ValueError, OverflowError:  # The 30th of February, or thousands of digits.
        pass
    return None


def _finite(number: float) -> int | float | None:
    if number.is_integer() and abs(number) < _EXACT_FLOATS:
        return int(number)
    return number if math.isfinite(number) else None


def _moment(moment: datetime) -> date:
    """Midnight is the day itself, which is how pandas and Wikidata write days."""
    if moment.tzinfo is not None:
        moment = moment.astimezone(UTC)
    return moment.date() if moment.time() == time() else moment


def name_of(value: Value) -> str:
    """Of a value as `parse` gives it."""
    return value.isoformat() + _DATE_MARK if isinstance(value, date) else repr(value) + _NUMBER_MARK


def value_name(text: str, kind: str | None = None) -> str | None:
    """The name of the value that `text` spells, if any."""
    return None if (value := parse(text, kind)) is None else name_of(value)


@lru_cache(1 << 15)
def cell_name(text: str, kind: str | None) -> str:
    return value_name(text, kind) or text


def plain_numbers(texts: Sequence[str]) -> Floats | None:
    """The texts as floats, if all of them are ordinary numbers. Many times quicker than `parse`."""
    lines = "\n".join(texts) + "\n"
    if _PLAIN_NUMBERS.fullmatch(lines) and lines.count("\n") == len(texts):
        return np.fromiter(map(float, texts), np.float64, len(texts))
    return None


def number_names(numbers: Floats) -> list[str]:
    """Of what `plain_numbers` gives."""
    return [f"{int(number) if number.is_integer() else number!r}{_NUMBER_MARK}" for number in numbers.tolist()]


def cell_text(cell: Any) -> str:
    """A Python value as a file would hold it. None, NaN and pandas' missing values are empty."""
    if isinstance(cell, str):
        return str.__str__(cell)
    if isinstance(cell, bool | np.bool_):
        return "true" if cell else "false"
    if cell is None or type(cell).__name__ == "NAType" or np.any(cell != cell):
        return ""
    return cell.isoformat() if isinstance(cell, date) else str(cell)


def is_value(name: str) -> bool:
    return name.endswith((_NUMBER_MARK, _DATE_MARK))


def value_text(name: str) -> str | None:
    """The spelling in a value's name, or None for any other name."""
    return name.rpartition("^^")[0] if is_value(name) else None


def plain(name: str) -> str | Value:
    """What users get: a value for a value's name, and any other name as it is."""
    if (text := value_text(name)) is None or (value := parse(text)) is None:
        return name
    if isinstance(value, date):
        return value
    return Integer(value) if isinstance(value, int) else Real(value)


def name_of_plain(value: object) -> str | None:
    """The name of a value that `plain` gave, or of any date."""
    return value_name(cell_text(value)) if isinstance(value, Integer | Real | date) else None


def plain_all(names: list[str]) -> list[Any]:
    return list(map(plain, names)) if "^^" in "".join(names) else names


def literal_value(name: str) -> Value | None:
    """The value of an RDF literal whose type is a number or a date."""
    if not (match := _TYPED_LITERAL.fullmatch(name)):
        return None
    text, datatype = match[1].strip(), match[2] or match[3]
    if datatype in _XSD_DATES:
        return parse(text[:10] if datatype == "date" else text, "date")  # A day may name its time zone.
    return parse(text, "number") if _XSD_NUMBER.fullmatch(datatype) else None


def value_of(name: str) -> Value | None:
    """What a name counts as in a comparison: it is a value, an RDF literal of such a type, or spelt like a value."""
    return literal_value(name) if name.startswith('"') else parse(value_text(name) or name)


def as_number(value: Value | None) -> float:
    """NaN for what is no number, or is too large for a float."""
    with suppress(OverflowError):
        if isinstance(value, int | float):
            return float(value)
    return math.nan


def as_utc(day: date) -> datetime:
    """Of a value. A day starts at midnight, and a time with no zone is taken as UTC."""
    moment = day if isinstance(day, datetime) else datetime.combine(day, time())
    return moment.replace(tzinfo=UTC)


def as_days(value: Value | None) -> float:
    """Since the start of 1970. NaN for what is no date."""
    return as_utc(value).timestamp() / _SECONDS_PER_DAY if isinstance(value, date) else math.nan
