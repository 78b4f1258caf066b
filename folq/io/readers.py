"""Sending each part of a source to the reader of its format."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from folq.errors import DataError
from folq.graph.builder import EDGE, GraphBuilder
from folq.graph.values import literal_value
from folq.io.formats.objects import read_object
from folq.io.sources import File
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


def read_fact_parts(parts: Sequence[Any], options: TableOptions, into: GraphBuilder) -> None:
    """Tables that follow each other are read together, since one may be the header of the next."""
    names = edge_names([part.path if isinstance(part, File) else part for part in parts])
    for are_tables, group in groupby(zip(parts, names, strict=True), lambda named: is_table(named[0])):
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


def read_node_parts(parts: Sequence[Any], options: TableOptions, into: GraphBuilder) -> None:
    for part in parts:
        if not is_table(part):
            name = part if isinstance(part, File) else type(part).__name__
            hint = "Give a file or DataFrame with a row for each entity. A graph goes among the sources, or in labels=."
            raise DataError(f"{name} is not a table of nodes", hint=hint)
    read_nodes(parts, options, into)


def read_literal_parts(parts: Sequence[Any], options: TableOptions, into: GraphBuilder) -> None:
    """Facts whose tails are values: a 5 there is not the entity 5."""
    if not parts:
        return
    scratch = GraphBuilder()
    read_fact_parts(parts, TableOptions(options.header, [0, 1, 2]), scratch)
    literals = scratch.build()
    heads, relations, tails = literals.facts().T
    for number, relation in enumerate(literals.relations):
        rows = relations == number
        cells = literals.entity_names.spell(tails[rows])
        into.add_attributes(literals.entity_names.spell(heads[rows]), relation, cells)
    if any(map(literal_value, literals.entities)):
        into.rdf_files += 1
    into.notes += literals.notes


def read_text_parts(role: str, parts: Sequence[Any], options: TableOptions, into: GraphBuilder) -> None:
    """Labels or descriptions. A source that is a graph gives its own, and none of its facts."""
    read = read_labels if role == "labels" else read_descriptions
    tables = [part for part in parts if is_table(part) or isinstance(part, Mapping)]
    read(tables, options, into)
    for part in parts:
        if is_table(part) or isinstance(part, Mapping):
            continue
        scratch = GraphBuilder()
        _read_other(part, EDGE, TableOptions(label_column=options.label_column), scratch)
        graph = scratch.build()
        read([graph.labels if role == "labels" else graph.descriptions], options, into)
        if role == "labels":
            into.annotate_like(graph)


def is_network(part: Any) -> bool:
    return part.format in _NETWORK_FORMATS if isinstance(part, File) else hasattr(part, "is_multigraph")


def is_table(part: Any) -> bool:
    return isinstance(part, Path | Sheet) or is_frame(part)
