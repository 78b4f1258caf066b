"""Tables whose columns are already apart: data frames, Parquet and JSON."""

import io
import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
lazy import pyarrow
lazy import pyarrow.parquet

from folq.errors import DataError
from folq.graph.values import cell_text
from folq.io.files import decode, read_bytes
from folq.io.tables.columns import listed
from folq.io.tables.table import ITEM_SEPARATOR, ROWS_AT_ONCE, SAMPLE_ROWS, Chunk, Table

_FRAME_ROWS_AT_ONCE = 1 << 16
_JSON = json.JSONDecoder(parse_int=str, parse_float=str)  # So `1e5` stays as it was written.


def as_name(value: object) -> str | None:
    """The name that a Python value stands for, if any. Whole numbers name what their digits do."""
    if isinstance(value, str):
        return str.__str__(value) or None
    return str(value) if isinstance(value, int | np.integer) and not isinstance(value, bool) else None


def is_frame(source: object) -> bool:
    return hasattr(type(source), "columns")


def frame_table(frame: Any, source: str = "the DataFrame", with_index: bool = False) -> Table:
    """Of pandas, polars or Arrow. If `with_index`, a pandas index that does more than count the rows is a column."""
    if with_index and hasattr(type(frame), "iloc") and _index_has_names(frame):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names])
    if hasattr(type(frame), "collect_schema") and not hasattr(type(frame), "height"):
        frame = frame.collect()
    titles = list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)

    def values(place: int, start: int, count: int) -> list[Any]:
        if hasattr(type(frame), "iloc"):
            return list(frame.iloc[start : start + count, place].tolist())
        column = frame[titles[place]][start : start + count]
        return list(column.to_pylist() if hasattr(column, "to_pylist") else column.to_list())

    def where(row: int) -> str:
        return f"{source}, row {row}"

    def chunks(named: Sequence[int], valued: Sequence[int]) -> Iterator[Chunk]:
        for start in range(0, len(frame), _FRAME_ROWS_AT_ONCE):
            numbers = range(start, min(start + _FRAME_ROWS_AT_ONCE, len(frame)))
            columns = [values(place, start, len(numbers)) for place in (*named, *valued)]
            yield _as_chunk(numbers, columns, len(named), where)

    sample = list(zip(*(_as_text(values(place, 0, SAMPLE_ROWS)) for place in range(len(titles))), strict=True))
    names = None if titles == list(range(len(titles))) else list(map(str, titles))
    if names and len(names) == 3 and any(row[1] == names[1] != row[0] and row[0] != names[0] for row in sample):
        hint = "Read its file again with no header (header=None in pandas), or give folq the file."
        raise DataError(f"{source} seems to have a fact for its column names: {listed(names)}", hint=hint)
    return Table(source, names, sample, chunks, where)


def _index_has_names(frame: Any) -> bool:
    index = frame.index
    return (any(index.names) or index.dtype.kind not in "iu") and set(index.names).isdisjoint(frame.columns)


def parquet_table(path: Path) -> Table:
    try:
        table = pyarrow.parquet.read_table(pyarrow.BufferReader(read_bytes(path)))
    except (pyarrow.ArrowException, OSError) as error:
        raise DataError(f"cannot read {path} as Parquet: {error}") from None
    return frame_table(table.drop_columns([n for n in table.column_names if n.startswith("__index_level_")]), str(path))


def json_table(path: Path) -> Table:
    """JSON Lines, or one JSON list. A record is an object, or a list of cells."""
    data, unit = read_bytes(path), "line"
    text, whole = decode(data, path), None
    if "".join(text[:1000].split()).startswith(("[{", "[[")):
        whole, unit = _parse_json(text, 1, path), "record"

    def records() -> Iterator[tuple[int, Any]]:
        if whole is not None:
            return enumerate(whole, 1)
        return _parse_lines(io.TextIOWrapper(io.BytesIO(data), "utf-8-sig"), path)

    def where(number: int) -> str:
        return f"{path}, {unit} {number}"

    def cells(number: int, record: Any) -> list[Any]:
        if names is not None and isinstance(record, dict):
            return list(map(record.get, names))
        if names is None and isinstance(record, list) and len(record) == len(top[0][1]):
            return record
        hint = 'Give one fact a line, as in {"head": "Brazil", "relation": "borders", "tail": "Peru"}.'
        raise DataError(f"{where(number)}: not a record like the first: {record!r:.200}", hint=hint)

    def chunks(named: Sequence[int], valued: Sequence[int]) -> Iterator[Chunk]:
        remaining = records()
        while chunk := list(islice(remaining, ROWS_AT_ONCE)):
            rows = [cells(*record) for record in chunk]
            columns = [[row[place] for row in rows] for place in (*named, *valued)]
            yield _as_chunk([number for number, _ in chunk], columns, len(named), where)

    top = list(islice(records(), SAMPLE_ROWS))
    names = None
    if top and isinstance(top[0][1], dict):
        firsts = _first_uses(top)
        if _may_have_other_keys(text, firsts):  # A key such as `negated` may first appear late.
            firsts = _first_uses(records())
            top += {number: (number, record) for number, record in firsts.values() if number > top[-1][0]}.values()
        names = list(firsts)
    return Table(str(path), names, [_as_text(cells(*record)) for record in top], chunks, where)


def _parse_lines(lines: Iterable[str], path: Path) -> Iterator[tuple[int, Any]]:
    """Many lines are parsed as one list, which is twice as quick. If that fails, the line at fault is looked for."""
    filled = ((number, line) for number, line in enumerate(lines, 1) if not line.isspace())
    while chunk := dict(islice(filled, ROWS_AT_ONCE)):
        try:
            records = _JSON.decode(f"[{','.join(chunk.values())}]")
        except json.JSONDecodeError, RecursionError:
            records = []
        if len(records) != len(chunk):
            records = [_parse_json(line.rstrip(), number, path) for number, line in chunk.items()]
        yield from zip(chunk, records, strict=True)


def _may_have_other_keys(text: str, keys: Iterable[str]) -> bool:
    """Counting is far quicker than parsing."""
    return '" :' in text or text.count('":') > sum(text.count(f'"{key}":') for key in keys)


def _first_uses(records: Iterable[tuple[int, Any]]) -> dict[str, tuple[int, Any]]:
    """Each key, and the first record that has it."""
    firsts: dict[str, tuple[int, Any]] = {}
    for number, record in records:
        for key in record if isinstance(record, dict) else ():
            firsts.setdefault(key, (number, record))
    return firsts


def _parse_json(text: str, line: int, path: Path) -> Any:
    try:
        return _JSON.decode(text)
    except (json.JSONDecodeError, RecursionError) as error:
        line += getattr(error, "lineno", 1) - 1
        hint = "JSON Lines has one whole record on each line."
        raise DataError(f"{path}, line {line}: not JSON: {getattr(error, 'msg', error)}", hint=hint) from None


def _as_chunk(numbers: Sequence[int], columns: list[list[Any]], named: int, where: Callable[[int], str]) -> Chunk:
    """The first `named` columns must hold names."""
    names = [_as_names(numbers, values, where) for values in columns[:named]]
    return numbers, names + list(map(_as_text, columns[named:]))


def _as_names(numbers: Sequence[int], values: list[Any], where: Callable[[int], str]) -> list[str]:
    if set(map(type, values)) == {str}:
        return values
    names = [as_name(value) or "" for value in values]
    for number, value, name in zip(numbers, values, names, strict=True):
        if not name and (isinstance(value, list | dict) or _cell(value)):
            hint = "A name is text or a whole number. Read or convert the column as text, so that 007 stays 007."
            raise DataError(f"{where(number)}: {value!r:.60} is not a name", hint=hint)
    return names


def _as_text(values: list[Any]) -> list[str]:
    types = set(map(type, values))
    if types == {int}:
        return list(map(str, values))
    return values if types == {str} else list(map(_cell, values))


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value)
    if isinstance(value, list | tuple | np.ndarray):
        return ITEM_SEPARATOR.join(map(_cell, value))
    return json.dumps(value, default=str, skipkeys=True) if isinstance(value, dict) else cell_text(value)
