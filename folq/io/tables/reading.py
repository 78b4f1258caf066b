"""Reading facts, nodes, labels and descriptions from files, data frames and rows of cells."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from attrs import field, frozen

from folq.errors import DataError
from folq.graph.builder import EDGE, GraphBuilder
from folq.io.files import decode, format_of, read_bytes, read_start
from folq.io.tables.columns import fold, listed, parse_choice, place_of
from folq.io.tables.delimited import Delimited, Rows, Sheet
from folq.io.tables.facts import add_facts
from folq.io.tables.flags import find_confidence
from folq.io.tables.guessing import check_first_row
from folq.io.tables.headers import IsHeader, read_table
from folq.io.tables.labels import (
    KGTK_TEXTS,
    add_descriptions,
    add_labels,
    add_table_descriptions,
    add_table_labels,
    describe_by_kgtk,
    mapping_texts,
)
from folq.io.tables.layouts import APOC, KGTK, find_layout, is_facts_header
from folq.io.tables.nodes import IDS, add_nodes, check_nodes_header, is_nodes_header
from folq.io.tables.notations import add_interactions, markdown_sheet, networkx_sheet
from folq.io.tables.records import frame_table, json_table, parquet_table
from folq.io.tables.roles import find_roles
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
class TableOptions:
    """The arguments of `folq.load` that concern tables."""

    header: bool | None = None
    columns: list[str | int] | None = field(default=None, converter=parse_choice)
    label_column: str | int | None = None
    confidence: str | int | None = None
    needs_confidence: bool = True
    """Whether some table must have that column. A held-out split need not."""


@frozen
class _Header:
    """One in a file of its own, which is lent to the files that have none."""

    names: Sequence[str]
    separator: str


def read_facts(sources: Sequence[Source], options: TableOptions, into: GraphBuilder) -> None:
    """Give all the tables of one split at once: one may be the header of the next."""
    is_header = partial(_is_facts_header, options=options)
    bodies = _with_headers(sources, is_header)
    lacking_confidence = []
    for (source, lent), edge in zip(bodies, edge_names([source for source, _ in bodies]), strict=True):
        opened = _open(source, lent)
        if isinstance(source, Path) and isinstance(opened, Delimited) and _is_sif(source, opened, options):
            add_interactions(opened, into)
            continue
        table = _as_table(opened, options.header, is_header, lent)
        if not table.sample:
            continue
        if table.names is None and options.header is None and not isinstance(opened, Table):
            check_first_row(table)
        confidence = find_confidence(table, options.confidence)
        if confidence is None:
            lacking_confidence.append(table.source + ": " + table.first_row())
        _read_fact_table(table, options, confidence, edge, into)
    is_needed = options.confidence is not None and options.needs_confidence
    if is_needed and bodies and len(lacking_confidence) == len(bodies):
        raise DataError(f"there is no column {options.confidence!r:.60} of confidences in {lacking_confidence[0]}")


def _read_fact_table(
    table: Table, options: TableOptions, confidence: int | None, edge: str, into: GraphBuilder
) -> None:
    roles = find_roles(table, options.columns, confidence)
    if roles.layout is APOC and "_id" in table.folded:
        add_nodes(table, options.label_column, into)
    add_facts(table, roles, edge, into)
    if roles.layout is KGTK and any(kind in into.relations for kind in KGTK_TEXTS):
        describe_by_kgtk(table, into)


def read_nodes(sources: Sequence[Source], options: TableOptions, into: GraphBuilder) -> None:
    """Call it after the facts are read. Attributes join the split that is being read."""
    has_label_column = options.label_column is None or not sources
    is_header = partial(is_nodes_header, label_column=options.label_column)
    for source, lent in _with_headers(sources, is_header):
        table = _as_table(_open(source, lent, of_nodes=True), True, is_header, lent, strict=False)
        if not table.sample:
            raise DataError(f"{table.source} has no nodes", hint="It needs a header, and a row for each entity.")
        if find_layout(table.headings) is KGTK:  # It may describe its nodes by edges.
            _read_fact_table(table, TableOptions(), None, EDGE, into)
            continue
        check_nodes_header(table, into)
        add_nodes(table, options.label_column, into)
        if options.label_column is not None and place_of(options.label_column, table.headings) is not None:
            has_label_column = True
    if not has_label_column:
        raise DataError(f"the nodes have no column {options.label_column!r:.60} of labels", hint="Check label_column.")


def read_labels(sources: Sequence[Source | Mapping[Any, Any]], options: TableOptions, into: GraphBuilder) -> None:
    """Call it after the facts and nodes are read."""
    is_header = partial(_is_texts_header, label_column=options.label_column, into=into)
    for source, lent in _with_headers(sources, is_header):
        if isinstance(source, Mapping):
            add_labels(mapping_texts(source, "labels"), "labels", into)
        else:
            table = _as_table(_open(source, lent, of_nodes=True), None, is_header, lent, strict=False)
            add_table_labels(table, options.label_column, into)


def read_descriptions(sources: Sequence[Source | Mapping[Any, Any]], options: TableOptions, into: GraphBuilder) -> None:
    """Call it after the facts and nodes are read."""
    is_header = partial(_is_texts_header, label_column=None, into=into)
    for source in sources:
        if isinstance(source, Mapping):
            add_descriptions(mapping_texts(source, "descriptions"), "descriptions", into)
        else:
            add_table_descriptions(_as_table(_open(source, of_nodes=True), None, is_header, strict=False), into)


def edge_names(sources: Sequence[Source]) -> list[str]:
    """`follows.csv` beside `likes.csv` are two relations, but `part1.csv` beside `part2.csv` are one."""
    stems = list(map(_stem, sources))
    kinds = {re.sub(r"[\W\d_]|validation|valid|val|train|test|dev", "", stem.casefold()) for stem in stems}
    return [stem if stem and len(kinds) > 1 else EDGE for stem in stems]


def _stem(source: Source) -> str:
    if isinstance(source, Path):
        return source.name.partition(".")[0]
    return source.title if isinstance(source, Sheet) else ""


def _is_facts_header(cells: Sequence[str], options: TableOptions) -> bool:
    folded = set(map(fold, cells))
    if chosen := [fold(str(part)) for part in options.columns or () if not str(part).isdecimal()]:
        return folded.issuperset(chosen)
    if isinstance(options.confidence, str) and not options.confidence.isdecimal():
        return fold(options.confidence) in folded or is_facts_header(cells)
    return is_facts_header(cells) or not folded.isdisjoint(("~id", ":id"))


def _is_texts_header(cells: Sequence[str], label_column: str | int | None, into: GraphBuilder) -> bool:
    """A row that starts with one of the graph's names is no header, though its label be `entity` or `name`."""
    return is_nodes_header(cells, label_column) and (fold(cells[0]) in IDS or cells[0] not in into.entities)


def _is_sif(path: Path, opened: Delimited, options: TableOptions) -> bool:
    """Some files of that name have a header, and are then tables like any other."""
    if format_of(path) != "sif":
        return False
    first = next((line for line in opened.lines() if line.strip() and not line.startswith("# ")), "")
    return options.columns is None and not options.header and not is_facts_header(re.split(r"[\s,;]+", first))


def _with_headers(sources: Sequence[Source], is_header: IsHeader) -> list[tuple[Source, _Header | None]]:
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


def _lone_header(source: Source, is_header: IsHeader) -> _Header | None:
    """The one row of a file such as Neo4j's `roles_header.csv`. An empty table with usual names is not that."""
    if not isinstance(source, Path):
        return None
    start = read_start(source, _LONGEST_HEADER)
    if len(start) == _LONGEST_HEADER or len(start.strip().splitlines()) != 1:
        return None
    try:
        opened = _open(source)
    except DataError:  # It may read well with another file's header and separator.
        return None
    if not isinstance(opened, Delimited):
        return None
    names = [cell.strip() for row in opened.rows() for cell in row]
    is_of_tool = is_header(names) and any(fold(name).startswith((":", "~")) for name in names)
    return _Header(names, opened.separator) if is_of_tool or "header" in source.name.casefold() else None


def _open(source: Source, lent: _Header | None = None, *, of_nodes: bool = False) -> Rows | Table:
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


def _as_table(
    opened: Rows | Table,
    header: bool | None,
    is_header: IsHeader,
    lent: _Header | None = None,
    *,
    strict: bool = True,
) -> Table:
    if isinstance(opened, Table):
        return opened
    names = lent.names if lent else None
    return read_table(opened, opened.has_header or header, is_header, names=names, strict=strict)
