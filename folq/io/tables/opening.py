"""From a source to its rows or its table, with the header that another file may lend it."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from attrs import frozen

from folq.errors import DataError
from folq.io.files import decode, format_of, read_bytes, read_start
from folq.io.tables.columns import fold, listed
from folq.io.tables.delimited import Delimited, Rows, Sheet
from folq.io.tables.headers import IsHeader, read_table
from folq.io.tables.nodes import is_nodes_header
from folq.io.tables.notations import markdown_sheet, networkx_sheet
from folq.io.tables.records import frame_table, json_table, parquet_table
from folq.io.tables.table import Table

type Source = Path | Sheet | Table | Any
"""A file, rows of cells, a table or a data frame."""

_RECORD_READERS = {
    "jsonl": json_table,
    "ndjson": json_table,
    "json": json_table,
    "parquet": parquet_table,
    "pq": parquet_table,
}
TABLE_FORMATS = ("", "tsv", "csv", "txt", *_RECORD_READERS)
"""The suffixes that a table usually has. A file with any other is read as delimited text."""
_LONGEST_HEADER = 1 << 16


@frozen
class LentHeader:
    """One in a file of its own, which is lent to the files that have none."""

    names: Sequence[str]
    separator: str


def with_headers(sources: Sequence[Source], is_header: IsHeader) -> list[tuple[Source, LentHeader | None]]:
    """Each source that is more than a header, with the header from another file that it may need."""
    if len(sources) < 2:
        return [(source, None) for source in sources]
    headers = [_lone_header(source, is_header) for source in sources]
    found = [header for header in headers if header]
    current = found[0] if len(found) == 1 else None
    if len(found) > 1 and headers[0] is None and headers[-1] is not None:
        problem = f"cannot tell which files belong to the header in {sources[-1]}: {listed(found[-1].names)}"
        raise DataError(problem, hint="Give each header file just before the files that it describes.")
    bodies = []
    for source, header in zip(sources, headers, strict=True):
        if header:
            current = header
        else:
            bodies.append((source, current))
    return bodies


def _lone_header(source: Source, is_header: IsHeader) -> LentHeader | None:
    """The one row of a file such as Neo4j's `roles_header.csv`. An empty table with usual names is not that."""
    if not isinstance(source, Path):
        return None
    start = read_start(source, _LONGEST_HEADER)
    if len(start) == _LONGEST_HEADER or len(start.strip().splitlines()) != 1:
        return None
    try:
        opened = open_source(source)
    except DataError:  # It may read well with another file's header and separator.
        return None
    if not isinstance(opened, Delimited):
        return None
    names = [cell.strip() for row in opened.rows() for cell in row]
    is_of_tool = is_header(names) and any(fold(name).startswith((":", "~")) for name in names)
    return LentHeader(names, opened.separator) if is_of_tool or "header" in source.name.casefold() else None


def open_source(source: Source, lent: LentHeader | None = None, *, of_nodes: bool = False) -> Rows | Table:
    if isinstance(source, Sheet | Table):
        return source
    if not isinstance(source, Path):
        return frame_table(source, with_index=of_nodes)
    if reader := _RECORD_READERS.get(format_of(source)):
        return reader(source)
    data = read_bytes(source)
    text = decode(data, source)
    name = str(source)
    if lent and lent.separator in text.partition("\n")[0]:
        return Delimited(name, data, text, lent.separator)
    if of_nodes and (lone_word := re.match(r"\s*(\w{1,20})[\r\n]", text)) and is_nodes_header([lone_word[1]], None):
        return Delimited(name, data, text, "\t")  # One column, whose names may hold spaces and commas.
    return markdown_sheet(name, text) or networkx_sheet(name, text) or Delimited(name, data, text)


def as_table(
    opened: Rows | Table,
    header: bool | None,
    is_header: IsHeader,
    lent: LentHeader | None = None,
    *,
    strict: bool = True,
) -> Table:
    if isinstance(opened, Table):
        return opened
    names = lent.names if lent else None
    return read_table(opened, opened.has_header or header, is_header, names=names, strict=strict)
