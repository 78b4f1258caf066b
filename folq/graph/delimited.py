"""A TSV or CSV file as rows of cells. The csv module reads it; finding the separator and quoting is ours."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from folq.errors import DataError

Row = tuple[int, list[str]]
"""A line number, and the cells without surrounding spaces or empty ones at the end."""

_SAMPLE_ROWS = 200
_QUOTED_CELL = re.compile(r'(?<![^\t\r\n])"((?:[^"]++|"")*+)"')
_TEXT_CELL = re.compile(r"[^\W\d][^\t\r\n]*")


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
    lines = [line for line in start.splitlines() if line.strip()][:_SAMPLE_ROWS]
    agreement = {}
    for separator in ",;|":
        rows = islice(_rows(_reader(start, separator, quoted=True, strict=False)), _SAMPLE_ROWS)
        agreement[separator] = max(Counter(len(cells) for _, cells in rows if len(cells) >= 3).values(), default=0)
    best, second, _ = sorted(agreement, key=agreement.__getitem__, reverse=True)
    if sum("\t" in line for line in lines) >= max(1, agreement[best]):
        return "\t"
    if 2 * agreement[best] < len(lines) < 2 * sum(len(line.split()) == 3 for line in lines):
        return " "
    if agreement[best] == agreement[second] > 0:
        hint = "Save it with tabs between the cells."
        raise DataError(f"{path} splits into columns at both {best!r} and {second!r}", hint=hint)
    return best


def _tsv_is_quoted(text: str) -> bool:
    """Whether a program put the quotes there, or they belong to the names, as in `"Weird Al" Yankovic`."""
    try:
        deque(_reader(text, "\t", quoted=True, strict=True), maxlen=0)
    except csv.Error:
        return False
    wrapped = _QUOTED_CELL.findall(text)
    if any("\t" in cell and ("\n" in cell or "\r" in cell) for cell in wrapped):
        return False  # Two stray quotes, with whole rows between them.
    # Programs quote either the cells that need it (a spreadsheet counts commas), or every cell of text.
    if any(set(cell) & set('"\t\r\n') for cell in wrapped) or all(set(cell) & set(",;") for cell in wrapped):
        return True
    return len(wrapped) > 2 * len(_TEXT_CELL.findall(_QUOTED_CELL.sub("", text)))
