"""Reading facts, nodes, labels and descriptions from files, data frames and rows of cells."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from attrs import field, frozen

from folq.graph.builder import EDGE, GraphBuilder
from folq.io.files import format_of
from folq.io.tables import table
from folq.io.tables.columns import looks_like_header, parse_choice
from folq.io.tables.delimited import Delimited, Sheet
from folq.io.tables.headers import read_table
from folq.io.tables.labels import add_labels, is_labels_header, mapping_labels, table_labels
from folq.io.tables.records import frame_table, json_table, parquet_table

type Source = Path | Sheet | Any
"""A file, rows of cells, or a data frame."""

_RECORD_READERS = {
    "jsonl": json_table,
    "ndjson": json_table,
    "json": json_table,
    "parquet": parquet_table,
    "pq": parquet_table,
}
TABLE_FORMATS = ("", "tsv", "csv", "txt", *_RECORD_READERS)
"""The suffixes that a table usually has. A file with any other is read as delimited text."""


@frozen
class TableOptions:
    """The arguments of `folq.load` that concern tables."""

    header: bool | None = None
    columns: list[str | int] | None = field(default=None, converter=parse_choice)
    label_column: str | int | None = None
    confidence: str | int | None = None


def read_facts(sources: Sequence[Source], options: TableOptions, into: GraphBuilder) -> None:
    """Give all the tables of one split at once: one may be the header of the next."""
    for source, edge in zip(sources, edge_names(sources), strict=True):
        found = _open(source, options.header, partial(looks_like_header, choice=options.columns), strict=True)
        table.read_facts(found, options.columns, edge, into)


def read_nodes(sources: Sequence[Source], options: TableOptions, into: GraphBuilder) -> None:
    """Call it after the facts are read, and before the builder's `take` for the training split."""
    raise NotImplementedError


def read_labels(sources: Sequence[Source | Mapping[Any, Any]], options: TableOptions, into: GraphBuilder) -> None:
    """Call it after the facts and nodes are read."""
    for source in sources:
        if isinstance(source, Mapping):
            add_labels(mapping_labels(source), "labels", into)
        else:
            found = _open(source, None, partial(is_labels_header, label_column=options.label_column), strict=False)
            add_labels(table_labels(found, options.label_column), found.source, into)


def read_descriptions(sources: Sequence[Source | Mapping[Any, Any]], options: TableOptions, into: GraphBuilder) -> None:
    """Call it after the facts and nodes are read."""
    raise NotImplementedError


def edge_names(sources: Sequence[Source]) -> list[str]:
    """`follows.csv` beside `likes.csv` are two relations, but `part1.csv` beside `part2.csv` are one."""
    stems = [source.name.partition(".")[0] if isinstance(source, Path) else "" for source in sources]
    kinds = {re.sub(r"[\W\d_]|validation|valid|val|train|test|dev", "", stem.casefold()) for stem in stems}
    return [stem if stem and len(kinds) > 1 else EDGE for stem in stems]


def _open(source: Source, header: bool | None, is_header: Callable[[Sequence[str]], bool], strict: bool) -> table.Table:
    if isinstance(source, Sheet):
        return read_table(source, header, is_header, strict)
    if not isinstance(source, Path):
        return frame_table(source)
    if reader := _RECORD_READERS.get(format_of(source)):
        return reader(source)
    return read_table(Delimited(source), header, is_header, strict)
