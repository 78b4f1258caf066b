"""Labels, types and descriptions for the names that a graph already has. They add no entities and no facts."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import compress
from operator import itemgetter
from typing import Any

from attrs import evolve

from folq.errors import DataError
from folq.graph.builder import GraphBuilder
from folq.io.tables import kgtk
from folq.io.tables.columns import parse_heading, place_of
from folq.io.tables.layouts import KGTK, find_layout
from folq.io.tables.nodes import NodeColumns, describe_nodes, find_node_columns, node_rows, roles_note
from folq.io.tables.records import as_name
from folq.io.tables.table import Table

type Label = tuple[str, str, bool]
"""A name, its text, and whether to show this one before others."""


def add_labels(labels: Iterable[Label], source: str, into: GraphBuilder) -> None:
    _add_known(labels, into.add_label, source, "label", into)


def add_descriptions(descriptions: Iterable[Label], source: str, into: GraphBuilder) -> None:
    """They replace those from a table of nodes or labels."""
    preferred = ((name, text, True) for name, text, _ in descriptions)
    _add_known(preferred, into.add_description, source, "description", into)


def _add_known(
    texts: Iterable[Label], add: Callable[[str, str, bool], None], source: str, what: str, into: GraphBuilder
) -> None:
    entities = into.entities
    used = unused = 0
    for name, text, preferred in texts:
        if text and (name in entities or name in into.relations):
            add(name, text, preferred)
            used += 1
        elif text:
            unused += 1
    _report(source, what, used, unused, into)


def _report(source: str, what: str, used: int, unused: int, into: GraphBuilder, details: str = "") -> None:
    if not used:
        hint = "Its id column, or else its first, must hold names as the facts spell them."
        raise DataError(f"{source} has no {what} for any name in the graph", hint=hint)
    parts = [f"{source}: {used:,} {what}s", details]
    if unused:
        parts.append(f"{unused:,} more are for names with no facts")
    into.notes.append("; ".join(filter(None, parts)))


def mapping_texts(texts: Mapping[Any, Any], what: str) -> Iterator[Label]:
    for key, value in texts.items():
        if (name := as_name(key)) is None or (text := as_name(value)) is None:
            raise DataError(f"{what} must map names to text, not {key!r:.60} to {value!r:.60}")
        yield name, text, False


def add_table_labels(table: Table, label_column: str | int | None, into: GraphBuilder) -> None:
    _check_not_empty(table)
    if find_layout(table.headings) is KGTK and label_column in (None, KGTK.tail):
        add_labels(kgtk.texts(table, "label"), table.source, into)
        kgtk.describe(table, into)
    else:
        _describe_known(table, _label_columns(table, label_column, into), into)


def add_table_descriptions(table: Table, into: GraphBuilder) -> None:
    _check_not_empty(table)
    if find_layout(table.headings) is KGTK:
        english_last = sorted(kgtk.texts(table, "description"), key=itemgetter(2))
        add_descriptions(english_last, table.source, into)
        return
    columns = find_node_columns(table, None, into)
    place = _second_of_two(table, columns) if columns.description is None else columns.description
    if place is None:
        hint = "Give a table of two columns, the name and its text, or call the column `description`."
        raise DataError(f"{table.source}: cannot tell which column holds the text: {table.first_row()}", hint=hint)
    texts = (
        (name, text, True)
        for names, cells in _rows_of_space(table, evolve(columns, description=place), into)
        for name, text in zip(names, cells[place], strict=True)
    )
    add_descriptions(texts, table.source, into)


def _check_not_empty(table: Table) -> None:
    if not table.sample:
        raise DataError(f"{table.source} has no rows")


def _label_columns(table: Table, label_column: str | int | None, into: GraphBuilder) -> NodeColumns:
    chosen = None if label_column is None else place_of(label_column, table.headings)
    columns = find_node_columns(table, chosen, into)
    if chosen is not None or (label_column is None and columns.labels):
        return columns
    if label_column is None:
        second = _second_of_two(table, columns)
        if second is not None and second not in columns.types:
            return evolve(columns, labels=[second])
        has_own_types = any(table.folded[place][0].isalpha() for place in columns.types)
        if has_own_types and not columns.others:
            return columns
    hint = 'Choose it with label_column="NAME" or --label-column NAME, or give the table as nodes= or --nodes.'
    raise DataError(f"{table.source}: cannot tell which column holds the labels: {table.first_row()}", hint=hint)


def _second_of_two(table: Table, columns: NodeColumns) -> int | None:
    others = [place for place in table.used_places() if place != columns.key]
    if table.names:  # pandas writes its row numbers in a column with no name.
        others = [place for place in others if table.folded[place]] or others
    return others[0] if len(others) == 1 else None


def _describe_known(table: Table, columns: NodeColumns, into: GraphBuilder) -> None:
    entities = into.entities
    used = unused = 0
    for names, cells in _rows_of_space(table, columns, into):
        known = [name in entities or name in into.relations for name in names]
        cells = {place: list(compress(column, known)) for place, column in cells.items()}
        describe_nodes(table, columns, list(compress(names, known)), cells, into)
        used += sum(map(any, zip(*cells.values(), strict=True)))
        unused += known.count(False)
    _report(table.source, "label", used, unused, into, roles_note(table, columns) if table.names else "")


def _rows_of_space(
    table: Table, columns: NodeColumns, into: GraphBuilder
) -> Iterator[tuple[list[str], dict[int, list[str]]]]:
    """Ids and cells. A Neo4j id that the facts use in another id space is blanked, since it is another node."""
    space = parse_heading(table.headings[columns.key]).id_space
    for _, names, cells in node_rows(table, columns, ()):
        if space:
            names = [name if into.spaces.get(name, space) == space else "" for name in names]
        yield names, cells
