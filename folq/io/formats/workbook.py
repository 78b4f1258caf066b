"""Excel workbooks, through calamine. Each sheet becomes rows of text for the table reader."""

import datetime
import io
import re
from pathlib import Path
from typing import Any
lazy import zipfile

from folq.errors import DataError
from folq.extras import optional
from folq.io.files import check_expansion, read_bytes, reading, stored_size
from folq.io.tables.columns import listed
from folq.io.tables.delimited import Sheet

_BYTES_PER_CELL = 32
_FILLED_CELL = re.compile(rb"""[<:]c\s(?:[^<>]*?\s)?r\s*=\s*["']([A-Za-z]{1,7})(\d{1,10})[^<>]*+(?<!/)>""")
_SHARED_TEXT = re.compile(rb"[<:]si[\s>/]")
_SHARED_TEXT_USE = re.compile(rb"""\st\s*=\s*["']s["'][^<>]*+>\s*(?:<[\w:]*v>(\d{1,10})<)?""")


def read_sheets(path: Path, only: str | None = None) -> tuple[dict[str, Sheet], list[str]]:
    """The visible tables by title, or `only` one sheet; and the titles of the hidden sheets and those of notes."""
    calamine = optional("python_calamine", "reading a workbook")
    data = read_bytes(path)
    sheets = {}
    unread = []
    with reading(path, "a workbook"):
        _check_size(data, path)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        if only is not None and only not in book.sheet_names:
            raise DataError(f"{path} has no sheet {only!r}, only {listed(book.sheet_names)}")
        hidden = [sheet.name for sheet in book.sheets_metadata if sheet.visible != calamine.SheetVisibleEnum.Visible]
        for title in book.sheet_names if only is None else [only]:
            values = book.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
            rows = [[cell if isinstance(cell, str) else _as_text(cell) for cell in row] for row in values]
            is_table = any(len(row) - row.count("") > 1 for row in rows)
            if title == only or (is_table and title not in hidden):
                sheets[title] = Sheet(f"{path}, sheet {title!r}", rows, title=title)
            elif rows:
                unread.append(title)
    return sheets, unread


def _as_text(value: Any) -> str:
    match value:
        case bool():
            return str(value).lower()
        case float() if value.is_integer() and abs(value) < 2**53:  # A workbook has no other kind of number.
            return str(int(value))
        case float():
            return f"{value:.15g}"  # The digits that a spreadsheet shows, so 0.1 + 0.2 is 0.3.
        case datetime.date():
            return value.isoformat().removesuffix("T00:00:00")
        case _:
            return str(value)


def _check_size(data: bytes, path: Path) -> None:
    """A workbook is a ZIP archive of XML, and calamine expands it further: to every cell, with a copy of its text."""
    packed = min(len(data), stored_size(path) or len(data))
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
        check_expansion(size, packed, path)
        # With a size, zipfile unpacks no more than that.
        parts = [archive.open(entry).read(entry.file_size + 1) for entry in archive.infolist()]
    if any(b"<!ENTITY" in part for part in parts):
        raise DataError(f"{path} declares XML entities, as no workbook does")
    shared = [len(text) for part in parts if b"sst" in part[:1000] for text in _SHARED_TEXT.split(part)[1:]]
    longest = max(shared, default=0)
    for part in parts:
        size += _BYTES_PER_CELL * _count_cells(part)
        uses = (int(number or len(shared)) for number in _SHARED_TEXT_USE.findall(part))
        size += sum(shared[number] if number < len(shared) else longest for number in uses)
    check_expansion(size, packed, path)


def _count_cells(sheet: bytes) -> int:
    """From A1 to the last row and column that have a value."""
    filled = _FILLED_CELL.findall(sheet)
    height = max((int(row) for _, row in filled), default=0)
    last_column = max({column.upper() for column, _ in filled}, key=lambda name: (len(name), name), default=b"")
    width = 0
    for letter in last_column:
        width = 26 * width + letter - ord("A") + 1
    return height * width
