"""Text as rows of cells. The csv module reads it; finding the separator and quoting is ours."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from attrs import frozen

from folq.errors import DataError

_SAMPLE_LINES = 200
_QUOTED_CELL = re.compile(r'(?<![^\t\r\n])"((?:[^"]++|"")*+)"')
_TEXT_CELL = re.compile(r"[^\W\d][^\t\r\n]*")

type Rows = Sheet | Delimited


@frozen
class Sheet:
    """Rows that are already split into cells of text, such as a spreadsheet's. An empty cell is empty text."""

    source: str
    cells: Sequence[list[str]]
    """Every row from the first, blank ones too."""
    unit: str = "row"
    has_header: bool = False
    """Whether the format itself says so."""
    first_number: int = 1
    title: str = ""
    """Its name in a workbook."""
    comment_mark = None

    def rows(self) -> Iterator[list[str]]:
        return iter(self.cells)

    def where(self, row: int) -> str:
        return f"{self.source}, {self.unit} {row + self.first_number}"


class Delimited:
    has_header = False

    def __init__(self, source: str, data: bytes, text: str, separator: str = "") -> None:
        """`text` is `data` decoded. Only the bytes are kept, since they take less memory."""
        self.source = source
        self._data = data
        csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))  # No cell outgrows its file.
        self.separator = separator or self._find_separator()
        self._quoted = '"' in text and (self.separator != "\t" or self._tsv_is_quoted(text))
        self.comment_mark = "# " if self.separator == " " else None

    def lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self._data), "utf-8-sig", newline="")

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
        quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
        return csv.reader(self.lines(), delimiter=self.separator, quoting=quoting, skipinitialspace=True, strict=True)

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

    def _find_separator(self) -> str:
        """The one that splits most rows alike, into three or more cells if any does. Names rarely hold tabs."""
        lines = _first_records(line for line in self.lines() if not line.startswith(("# ", "% ")))
        lines = lines or _first_records(self.lines())
        widths = {separator: Counter(_count_cells(line, separator) for line in lines) for separator in ",;|"}
        wide = {separator: _most_alike(found, wider_than=2) for separator, found in widths.items()}
        narrow = {separator: found[2] for separator, found in widths.items()}
        if sum("\t" in line for line in lines) >= max(1, *wide.values(), max(narrow.values()) / 2):
            return "\t"
        agreement = narrow if max(narrow.values()) > max(len(lines) / 2, *wide.values()) else wide
        best, second, _ = sorted(agreement, key=agreement.__getitem__, reverse=True)
        words = Counter(len(line.split()) for line in lines)
        if 2 * agreement[best] < len(lines) < 2 * _most_alike(words, wider_than=1):
            return " "
        if agreement[best] == agreement[second] > 0:
            hint = "Save it with tabs between the cells."
            raise DataError(f"{self.source} splits into columns at both {best!r} and {second!r}", hint=hint)
        return best


def _first_records(lines: Iterable[str]) -> list[str]:
    """The first lines that are not blank. Those of a quoted cell count as one."""
    records: list[str] = []
    is_open = False
    for line in filter(str.strip, lines):
        if not is_open:
            if len(records) == _SAMPLE_LINES:
                break
            records.append(line)
            is_open = line.count('"') % 2 == 1 and re.search(r'(^|[,;|\t])"', line) is not None
        elif line.count('"') % 2:
            records[-1] = f"{records[-1].rstrip()} {line}"
            is_open = False
    return records


def _count_cells(line: str, separator: str) -> int:
    return len(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))


def _most_alike(widths: Counter[int], wider_than: int) -> int:
    return max((rows for width, rows in widths.items() if width > wider_than), default=0)


def _until_error(reader: Any) -> Iterator[list[str]]:
    with suppress(csv.Error):
        yield from reader
