"""Reading a graph: each part of a source goes to the reader of its format."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from attrs import evolve

from folq.errors import DataError
from folq.graph.builder import EDGE, GraphBuilder
from folq.graph.graph import SPLITS, Graph
from folq.graph.values import literal_value
from folq.io.formats.objects import read_object
from folq.io.sources import Contents, File, is_path
from folq.io.tables.columns import Choice
from folq.io.tables.delimited import Sheet
from folq.io.tables.reading import TableOptions, edge_names, read_descriptions, read_facts, read_labels, read_nodes
from folq.io.tables.records import is_frame
lazy from folq.io.formats.gexf import parse_gexf
lazy from folq.io.formats.gml import parse_gml
lazy from folq.io.formats.graphml import parse_graphml
lazy from folq.io.formats.network import read_network
lazy from folq.io.formats.node_link import parse_node_link
lazy from folq.io.formats.obo import read_obo
lazy from folq.io.formats.openke import read_openke
lazy from folq.io.formats.rdf import read_rdf

_NETWORK_FORMATS = ("graphml", "gexf", "gml", "node-link")


def load(
    source: Any,
    *,
    header: bool | None,
    columns: Choice | None,
    labels: Any,
    label_column: str | int | None,
    nodes: Any,
    descriptions: Any,
    confidence: str | int | None,
) -> Graph:
    """Takes the arguments of `folq.load`. One that is given replaces a folder's file of that name."""
    options = TableOptions(header, columns, confidence=confidence)
    contents = Contents()
    if source is not None:
        contents.add_source(source)
    given = {"labels": labels, "nodes": nodes, "descriptions": descriptions}
    asked_for = [role for role in given if given[role] is not None]
    for role in asked_for:
        contents.others[role] = list(given[role]) if isinstance(given[role], list | tuple) else [given[role]]
    _check_options(options, contents)
    labelled = None if label_column is None else _owner_of_label_column(contents, asked_for)
    if contents.whole is not None and not any([*contents.splits.values(), *contents.others.values()]):
        contents.whole.notes += tuple(contents.notes)
        return contents.whole

    def options_for(role: str) -> TableOptions:
        own_column = label_column if role == labelled else None
        return evolve(options, label_column=own_column, needs_confidence=role == "train")

    into = GraphBuilder() if contents.whole is None else GraphBuilder.from_graph(contents.whole)
    for split in SPLITS:
        _read_facts(contents.splits[split], options_for(split), into)
        into.end_split(split)
    _read_nodes(contents.open("nodes"), options_for("nodes"), into)
    _read_literals(contents.open("literals"), into)
    if not into.entities:
        where = source if is_path(source) else "the source"
        raise DataError(f"{where} has no facts", hint="A graph needs at least one (head, relation, tail).")
    for role in ("labels", "descriptions"):
        if role in asked_for or role == labelled:
            _read_texts(role, contents.open(role), options_for(role), into)
            continue
        for found in contents.others[role]:
            try:
                _read_texts(role, contents.open(role, [found]), options_for(role), into)
            except DataError as error:  # Nobody asked for it, and it may be something else.
                into.notes.append(f"not read: {error.message}")
    into.notes += contents.notes
    graph = into.build()
    if contents.whole is not None and len(graph) > len(contents.whole):
        graph.published = None  # Their answers no longer describe this graph.
    return graph


def _check_options(options: TableOptions, contents: Contents) -> None:
    """An option that nothing would use is a mistake."""
    parts = contents.splits["train"]
    if options.columns is not None and not parts:
        raise DataError("the source has no columns to choose", hint="Leave them out.")
    if options.confidence is not None and not any(_is_table(part) or _is_network(part) for part in parts):
        raise DataError("the source has no column of confidences to choose", hint="Leave it out.")


def _owner_of_label_column(contents: Contents, asked_for: Sequence[str]) -> str:
    for role in (*asked_for, "labels", "nodes"):
        if role != "descriptions" and contents.others[role]:
            return role
    if any(map(_is_network, contents.splits["train"])):
        return "train"
    raise DataError("label_column needs labels or nodes", hint="Give their file with labels= or --labels.")


def _read_facts(parts: Sequence[Any], options: TableOptions, into: GraphBuilder) -> None:
    """Tables that follow each other are read together, since one may be the header of the next."""
    names = edge_names([part.path if isinstance(part, File) else part for part in parts])
    for are_tables, group in groupby(zip(parts, names, strict=True), lambda named: _is_table(named[0])):
        if are_tables:
            _read_tables([table for table, _ in group], options, into)
            continue
        for part, edge_name in group:
            _read_other(part, edge_name, options, into)


def _read_tables(tables: Sequence[Any], options: TableOptions, into: GraphBuilder) -> None:
    try:
        read_facts(tables, options, into)
    except DataError as error:
        if sum(isinstance(table, Sheet) for table in tables) > 1:
            error.hint += "\nA sheet called `nodes` is read as such, and BOOK.xlsx/SHEET names one sheet."
        raise


def _read_other(part: Any, edge_name: str, options: TableOptions, into: GraphBuilder) -> None:
    if not isinstance(part, File):
        read_object(part, options, into)
        return
    match part.format:
        case "graphml":
            read_network(parse_graphml(part.path), edge_name, options, into)
        case "gexf":
            read_network(parse_gexf(part.path), edge_name, options, into)
        case "gml":
            read_network(parse_gml(part.path), edge_name, options, into)
        case "node-link":
            read_network(parse_node_link(part.path), edge_name, options, into)
        case "obo":
            read_obo(part.path, into)
        case "openke":
            read_openke(part.path, into)
        case syntax:
            read_rdf(part.path, syntax, into)


def _read_nodes(parts: Sequence[Any], options: TableOptions, into: GraphBuilder) -> None:
    if other := next((part for part in parts if not _is_table(part)), None):
        name = other if isinstance(other, File) else type(other).__name__
        raise DataError(f"{name} is not a table of nodes", hint="Give a graph among the sources, or as labels=.")
    read_nodes(parts, options, into)


def _read_literals(parts: Sequence[Any], into: GraphBuilder) -> None:
    """Facts whose tails are values: a 5 there is not the entity 5."""
    if not parts:
        return
    scratch = GraphBuilder()
    _read_facts(parts, TableOptions(columns=[0, 1, 2]), scratch)
    literals = scratch.build()
    heads, relations, tails = literals.facts().T
    for number, relation in enumerate(literals.relations):
        rows = relations == number
        cells = literals.entity_names.spell(tails[rows])
        into.add_attributes(literals.entity_names.spell(heads[rows]), relation, cells)
    if any(map(literal_value, literals.entities)):
        into.rdf_files += 1
    into.notes += literals.notes


def _read_texts(role: str, parts: Sequence[Any], options: TableOptions, into: GraphBuilder) -> None:
    """Labels or descriptions. A source that is a graph gives its own, and none of its facts."""
    read = read_labels if role == "labels" else read_descriptions
    tables = [part for part in parts if _is_table(part) or isinstance(part, Mapping)]
    read(tables, options, into)
    for part in parts:
        if _is_table(part) or isinstance(part, Mapping):
            continue
        scratch = GraphBuilder()
        _read_other(part, EDGE, TableOptions(label_column=options.label_column), scratch)
        graph = scratch.build()
        read([graph.labels if role == "labels" else graph.descriptions], options, into)
        if role == "labels":
            into.annotate_like(graph)


def _is_network(part: Any) -> bool:
    return part.format in _NETWORK_FORMATS if isinstance(part, File) else hasattr(part, "is_multigraph")


def _is_table(part: Any) -> bool:
    return isinstance(part, Path | Sheet) or is_frame(part)
