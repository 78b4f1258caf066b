"""Excel workbooks, through openpyxl. Each sheet becomes rows of text for the table reader."""

import datetime
import io
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any
lazy import zipfile

from attrs import define

from folq.errors import DataError
from folq.extras import optional
from folq.io.files import check_expansion, read_bytes, reading, stored_size
from folq.io.formats.markup import has_doctype
from folq.io.tables.columns import listed
from folq.io.tables.delimited import Sheet

_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!"}
_BYTES_PER_CELL = 8
_BYTES_PER_ROW = 64


def read_sheets(path: Path, only: str | None = None) -> tuple[dict[str, Sheet], list[str]]:
    """The visible tables by title, or `only` one sheet; and the titles of the hidden sheets and those of notes."""
    openpyxl = optional("openpyxl", "reading a workbook")
    data = read_bytes(path)
    meter = _Meter(path, min(len(data), stored_size(path) or len(data)))
    sheets = {}
    unread = []
    with reading(path, "a workbook"), warnings.catch_warnings(action="ignore"):  # It warns of styles that it drops.
        _check_parts(data, meter)
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        if only is not None and only not in book.sheetnames:
            raise DataError(f"{path} has no sheet {only!r}, only {listed(book.sheetnames)}")
        for sheet in book.worksheets if only is None else [book[only]]:
            if only is None and sheet.sheet_state != "visible":
                unread.append(sheet.title)
                continue
            rows = _read_rows(sheet, meter)
            if only is not None or any(len(row) - row.count("") > 1 for row in rows):
                sheets[sheet.title] = Sheet(f"{path}, sheet {sheet.title!r}", rows, title=sheet.title)
            elif any(rows):
                unread.append(sheet.title)
    return sheets, unread


@define
class _Meter:
    """Counts what a workbook expands to. Empty cells and shared texts take no room in the file."""

    path: Path
    packed: int
    unpacked: int = 0

    def add(self, size: int) -> None:
        self.unpacked += size
        check_expansion(self.unpacked, self.packed, self.path)


def _read_rows(sheet: Any, meter: _Meter) -> list[list[str]]:
    """All are as long as the longest."""
    sheet.reset_dimensions()  # Some programs state them wrongly, which would cut the rows short.
    rows = []
    for values in sheet.values:
        rows.append(_as_texts(values))
        meter.add(_BYTES_PER_ROW + _BYTES_PER_CELL * len(values) + sum(map(len, rows[-1])))
    width = max(map(len, rows), default=0)
    for row in filter(None, rows):
        meter.add(_BYTES_PER_CELL * (width - len(row)))
        row += [""] * (width - len(row))
    return rows


def _check_parts(data: bytes, meter: _Meter) -> None:
    """A workbook is a ZIP archive of XML. zipfile never gives more than the size that an entry states."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        meter.add(sum(entry.file_size for entry in archive.infolist()))
        for entry in archive.infolist():
            with archive.open(entry) as part:
                if has_doctype(part):
                    raise DataError(f"{meter.path} declares XML entities in {entry.filename}, as no workbook does")


def _as_texts(row: Iterable[Any]) -> list[str]:
    cells = ["" if value is None else _as_text(value) for value in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _as_text(value: Any) -> str:
    """A workbook keeps every number as a float, and every date with a time."""
    match value:
        case str():
            return "" if value in _ERRORS else value
        case bool():
            return str(value).lower()
        case float():
            return f"{value:.15g}"  # The digits that a spreadsheet shows, so 0.1 + 0.2 is 0.3.
        case datetime.datetime():
            return value.isoformat().removesuffix("T00:00:00")
        case _:
            return str(value)
