"""A TSV or CSV file as rows of cells. The csv module reads it; finding the separator and quoting is ours."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from attrs import frozen

from folq.errors import DataError
from folq.io.files import decode, read_bytes

_SAMPLE_ROWS, _SAMPLE_LENGTH = 200, 1 << 16
_QUOTED_CELL = re.compile(r'(?<![^\t\r\n])"((?:[^"]++|"")*+)"')
_TEXT_CELL = re.compile(r"[^\W\d][^\t\r\n]*")


@frozen
class Sheet:
    """Rows that are already split into cells of text, such as a spreadsheet's. An empty cell is empty text."""

    source: str
    cells: Sequence[list[str]]
    """Every row from the first, blank ones too."""

    def rows(self) -> Iterator[list[str]]:
        return iter(self.cells)

    def where(self, row: int) -> str:
        return f"{self.source}, row {row + 1}"


class Delimited:
    def __init__(self, path: Path) -> None:
        self.source, self._data = str(path), read_bytes(path)
        text = decode(self._data, path)
        self._separator = _find_separator(text[:_SAMPLE_LENGTH], path)
        self._quoted = '"' in text and (self._separator != "\t" or self._tsv_is_quoted(text))

    def rows(self) -> Iterator[list[str]]:
        """Every row from the first, blank ones too."""
        reader = self._reader(self._quoted)
        try:
            yield from reader
        except csv.Error as error:
            hint = 'Put a name that has quotes in quotes, and double its own: """Weird Al"" Yankovic".'
            done = sum(1 for _ in _until_error(self._reader(self._quoted)))
            raise DataError(f"{self.where(done)}: {error}", hint=hint) from None

    def where(self, row: int) -> str:
        """The file and the line on which a row starts. It reads again, so that reading need not count."""
        deque(islice(reader := self._reader(self._quoted), row), maxlen=0)
        return f"{self.source}, line {reader.line_num + 1}"

    def _reader(self, quoted: bool) -> Any:
        lines = io.TextIOWrapper(io.BytesIO(self._data), "utf-8-sig", newline="")
        quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self._separator, quoting=quoting, skipinitialspace=True, strict=True)

    def _tsv_is_quoted(self, text: str) -> bool:
        """Whether a program put the quotes there, or they belong to the names, as in `"Weird Al" Yankovic`."""
        try:
            deque(self._reader(quoted=True), maxlen=0)
        except csv.Error:
            return False
        wrapped = _QUOTED_CELL.findall(text)
        if any("\t" in cell and ("\n" in cell or "\r" in cell) for cell in wrapped):
            return False  # Two stray quotes, with whole rows between them.
        # Programs quote either the cells that need it (a spreadsheet counts commas), or every cell of text.
        if any(set(cell) & set('"\t\r\n') for cell in wrapped) or all(set(cell) & set(",;") for cell in wrapped):
            return True
        return len(wrapped) > 2 * sum(1 for _ in _TEXT_CELL.finditer(_QUOTED_CELL.sub("", text)))


def _until_error(reader: Any) -> Iterator[list[str]]:
    try:
        yield from reader
    except csv.Error:
        return


def _find_separator(start: str, path: Path) -> str:
    """The one that splits most rows alike, into three or more cells if any does. Names rarely hold tabs."""
    lines = [line for line in io.StringIO(start, newline="") if line.strip()][:_SAMPLE_ROWS]
    lines = [line for line in lines if not line.startswith(("# ", "% "))] or lines
    widths = {
        separator: Counter(sum(map(bool, row)) for row in csv.reader(lines, delimiter=separator, skipinitialspace=True))
        for separator in ",;|"
    }
    wide = {s: max((rows for width, rows in found.items() if width > 2), default=0) for s, found in widths.items()}
    if sum("\t" in line for line in lines) >= max(1, *wide.values()):
        return "\t"
    narrow = {separator: found[2] for separator, found in widths.items()}
    agreement = narrow if max(narrow.values()) > max(len(lines) / 2, *wide.values()) else wide
    best, second, _ = sorted(agreement, key=agreement.__getitem__, reverse=True)
    words = Counter(len(line.split()) for line in lines)
    if 2 * agreement[best] < len(lines) < 2 * max((rows for width, rows in words.items() if width > 1), default=0):
        return " "
    if agreement[best] == agreement[second] > 0:
        hint = "Save it with tabs between the cells."
        raise DataError(f"{path} splits into columns at both {best!r} and {second!r}", hint=hint)
    return best
