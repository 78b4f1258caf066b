"""Reading facts, nodes, labels and descriptions from files, data frames and rows of cells."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from attrs import field, frozen

from folq.errors import DataError
from folq.graph.builder import EDGE, GraphBuilder
from folq.io.files import format_of
from folq.io.tables import kgtk
from folq.io.tables.columns import fold, parse_choice, place_of
from folq.io.tables.delimited import Delimited, Sheet
from folq.io.tables.facts import add_facts
from folq.io.tables.flags import find_confidence
from folq.io.tables.guessing import check_first_row
from folq.io.tables.labels import (
    add_descriptions,
    add_labels,
    add_table_descriptions,
    add_table_labels,
    mapping_texts,
)
from folq.io.tables.layouts import KGTK, find_layout, first_edge_place, is_facts_header
from folq.io.tables.nodes import IDS, add_nodes, check_nodes_header, is_nodes_header
from folq.io.tables.notations import add_interactions
from folq.io.tables.opening import Source, as_table, open_source, with_headers
from folq.io.tables.roles import Roles, find_roles
from folq.io.tables.table import Table


@frozen
class TableOptions:
    """The arguments of `folq.load` that concern tables."""

    header: bool | None = None
    columns: list[str | int] | None = field(default=None, converter=parse_choice)
    label_column: str | int | None = None
    confidence: str | int | None = None
    needs_confidence: bool = True
    """Whether some table must have that column. A held-out split need not."""


def read_facts(sources: Sequence[Source], options: TableOptions, into: GraphBuilder) -> None:
    """Give all the tables of one split at once: one may be the header of the next."""
    is_header = partial(_is_facts_header, options=options)
    bodies = with_headers(sources, is_header)
    lacking_confidence = []
    for (source, lent), edge in zip(bodies, edge_names([source for source, _ in bodies]), strict=True):
        opened = open_source(source, lent)
        if isinstance(source, Path) and isinstance(opened, Delimited) and _is_sif(source, opened, options):
            add_interactions(opened, into)
            continue
        table = as_table(opened, options.header, is_header, lent)
        if not table.sample:
            continue
        if table.names is None and options.header is None and not isinstance(opened, Table):
            check_first_row(table)
        roles = find_roles(table, options.columns, find_confidence(table, options.confidence))
        if roles.confidence is None:
            lacking_confidence.append(f"{table.source}: {table.first_row()}")
        _add_table(table, roles, edge, into)
    is_needed = options.confidence is not None and options.needs_confidence
    if is_needed and bodies and len(lacking_confidence) == len(bodies):
        raise DataError(f"there is no column {options.confidence!r:.60} of confidences in {lacking_confidence[0]}")


def _add_table(table: Table, roles: Roles, edge: str, into: GraphBuilder) -> None:
    """APOC and KGTK keep what they know of the nodes among the facts."""
    if first_edge_place(table):
        add_nodes(table, None, into)
    add_facts(table, roles, edge, into)
    if roles.layout is KGTK and any(kind in into.relations for kind in kgtk.DESCRIBING):
        kgtk.describe(table, into)


def read_nodes(sources: Sequence[Source], options: TableOptions, into: GraphBuilder) -> None:
    """Call it after the facts are read. Attributes join the split that is being read."""
    has_label_column = options.label_column is None or not sources
    is_header = partial(is_nodes_header, label_column=options.label_column)
    for source, lent in with_headers(sources, is_header):
        table = as_table(open_source(source, lent, of_nodes=True), True, is_header, lent, strict=False)
        if not table.sample:
            raise DataError(f"{table.source} has no nodes", hint="It needs a header, and a row for each entity.")
        if find_layout(table.headings) is KGTK:
            kgtk.add_nodes(table, into)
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
    for source, lent in with_headers(sources, is_header):
        if isinstance(source, Mapping):
            add_labels(mapping_texts(source, "labels"), "labels", into)
        else:
            table = as_table(open_source(source, lent, of_nodes=True), None, is_header, lent, strict=False)
            add_table_labels(table, options.label_column, into)


def read_descriptions(sources: Sequence[Source | Mapping[Any, Any]], options: TableOptions, into: GraphBuilder) -> None:
    """Call it after the facts and nodes are read."""
    is_header = partial(_is_texts_header, label_column=None, into=into)
    for source in sources:
        if isinstance(source, Mapping):
            add_descriptions(mapping_texts(source, "descriptions"), "descriptions", into)
        else:
            add_table_descriptions(as_table(open_source(source, of_nodes=True), None, is_header, strict=False), into)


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
