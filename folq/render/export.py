"""Results as CSV or JSON, and files written whole."""

import csv
import json
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime
from io import StringIO
from pathlib import Path
from typing import Any, Protocol

from folq.durable import replacing
from folq.errors import FolqError
from folq.graph.values import Integer, Real, as_utc, cell_text

type Row = Mapping[str, Any]
type FilePath = str | os.PathLike[str]


class Exportable(Protocol):
    """Rows, each with its `why()`, that can also be read column by column."""

    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Any]: ...
    def to_dict(self) -> dict[str, list[Any]]: ...


def export(style: str, results: Sequence[Exportable], why: bool, queries: Sequence[str] = ()) -> str:
    """All the results' rows as one table. With `queries`, each row begins with its query's text."""
    columns: dict[str, None] = {}
    rows: list[Row] = []
    added = {"query"} if queries else set()
    added |= {"why"} if why else set()
    for number, answers in enumerate(results):
        table = {f"?{name}" if name in added else name: column for name, column in answers.to_dict().items()}
        if queries:
            table = {"query": [queries[number]] * len(answers), **table}
        if why:
            table["why"] = [answer.why().to_dict() if style == "json" else str(answer.why()) for answer in answers]
        columns |= dict.fromkeys(table)
        rows += (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
    last = ("score", "known", "by_absence", "why") if why else ("score", "known", "by_absence")
    return WRITERS[style](sorted(columns, key=lambda name: last.index(name) if name in last else -1), rows)


def _as_json(columns: Sequence[str], rows: Sequence[Row]) -> str:
    lines = (json.dumps({name: _finite(value) for name, value in row.items()}, default=cell_text) for row in rows)
    return "[" + ",\n ".join(lines) + "]\n"


def _as_csv(columns: Sequence[str], rows: Sequence[Row]) -> str:
    text = StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_as_text(row.get(name)) for name in columns] for row in rows)
    return text.getvalue()


WRITERS = {"csv": _as_csv, "json": _as_json}


def of_one_type(column: list[Any]) -> tuple[type, list[Any]]:
    """The narrowest type that holds a column of names and values without loss, and the column in it."""
    kinds = set(map(type, column))
    if kinds <= {str}:
        return str, column
    if type(None) in kinds:  # A predicted row's aggregate, which has no value by the stored facts.
        kind, present = of_one_type([cell for cell in column if cell is not None])
        cells = iter(present)
        return kind, [None if cell is None else next(cells) for cell in column]
    if kinds <= {int, Integer} and max(map(abs, column)) < 2**63:
        return int, column
    if kinds <= {int, float, Integer, Real} and all(isinstance(own, float) or abs(own) <= 2**53 for own in column):
        return float, list(map(float, column))
    if kinds == {date}:
        return date, column
    if kinds <= {date, datetime}:
        return datetime, [as_utc(moment).replace(tzinfo=None) for moment in column]
    return str, list(map(cell_text, column))


def write_file(path: FilePath, formats: Sequence[str], render: Callable[[str], bytes], overwrite: bool = True) -> None:
    """Write what `render` gives for the format that the path's suffix names."""
    target = Path(path).expanduser()
    if (kind := target.suffix.lower()[1:]) not in formats:
        raise FolqError(f"cannot tell a format from {str(path)!r}", hint=f"End it in: .{', .'.join(formats)}")
    if target.exists() and not overwrite:
        raise FolqError(f"{path} already exists", hint="Choose another name, or pass overwrite=True.")
    contents = render(kind)
    try:
        with replacing(target) as draft:
            draft.write_bytes(contents)
    except OSError as error:
        raise FolqError(f"cannot write {path}: {error.strerror}") from None


def _finite(value: object) -> object:
    """JSON has no infinity."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _as_text(value: object) -> object:
    """Keep a spreadsheet from running a name as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n"))
    return f"'{value}" if risky else _finite(value)
