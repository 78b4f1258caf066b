"""A TSV or CSV file as rows of cells. The csv module reads it; finding the separator and quoting is ours."""

import csv
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from folq.errors import DataError

Row = tuple[int, list[str]]
"""A line number, and the cells without surrounding spaces or empty ones at the end."""

_SAMPLE_ROWS = 200


def read_rows(path: Path) -> Iterator[Row]:
    """Every row that is not blank."""
    text = _read_text(path)
    separator = _find_separator(text, path)
    quoted = '"' in text and (separator != "\t" or _tsv_is_quoted(text))
    reader = _reader(text, separator, quoted, strict=True)
    try:
        yield from _rows(reader)
    except csv.Error as error:
        hint = 'Put a name that has quotes in quotes, and double its own: """Weird Al"" Yankovic".'
        raise DataError(f"{path}, line {reader.line_num}: {error}", hint=hint) from None


def _read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        text = (gzip.decompress(data) if path.suffix.lower() == ".gz" else data).decode("utf-8-sig")
    except (OSError, EOFError, zlib.error) as error:
        raise DataError(f"cannot read {path}: {error}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DataError(f"{path}, line {line}: not UTF-8 text", hint="Save it as TSV or CSV in UTF-8.") from None
    if "\0" in text:
        raise DataError(f"{path} has NUL bytes, so it is not UTF-8 text", hint="Save it as TSV or CSV in UTF-8.")
    return text


def _reader(text: str, separator: str, quoted: bool, strict: bool) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    lines = io.StringIO(text, newline="")
    return csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict)


def _rows(reader: Any) -> Iterator[Row]:
    for row in reader:
        cells = list(map(str.strip, row))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _find_separator(text: str, path: Path) -> str:
    """The one that splits most rows into three or more cells. Names rarely hold tabs, and often spaces."""
    start = text[: 1 << 16]
    if "\t" in start:
        return "\t"
    agreement = {}
    for separator in ",;|":
        rows = islice(_rows(_reader(start, separator, quoted=True, strict=False)), _SAMPLE_ROWS)
        agreement[separator] = max(Counter(len(cells) for _, cells in rows if len(cells) >= 3).values(), default=0)
    best, second, _ = sorted(agreement, key=agreement.__getitem__, reverse=True)
    lines = [line for line in start.splitlines()[:_SAMPLE_ROWS] if line.strip()]
    if 2 * agreement[best] < len(lines) < 2 * sum(len(line.split()) == 3 for line in lines):
        return " "
    if agreement[best] == agreement[second] > 0:
        hint = "Save it with tabs between the cells."
        raise DataError(f"{path} splits into columns at both {best!r} and {second!r}", hint=hint)
    return best


def _tsv_is_quoted(text: str) -> bool:
    """Whether a program put the quotes there, or they belong to the names, as in `"Weird Al" Yankovic`."""
    try:
        rows = list(_rows(_reader(text, "\t", quoted=True, strict=True)))
    except csv.Error:
        return False
    plain = list(_rows(_reader(text, "\t", quoted=False, strict=False)))
    if len(plain) != len(rows) or any(len(a) != len(b) for (_, a), (_, b) in zip(plain, rows, strict=True)):
        # A tab or line end inside quotes. It is a stray pair of quotes if every line stands on its own.
        return len({len(cells) for _, cells in plain}) > 1
    cells = [(raw, meant) for (_, a), (_, b) in zip(plain, rows, strict=True) for raw, meant in zip(a, b, strict=True)]
    wrapped = [meant for raw, meant in cells if raw != meant]
    # Programs quote either every text cell, or just those with a quote or a comma.
    return 2 * len(wrapped) > len(cells) or all(set(meant) & set('",;') for meant in wrapped)
