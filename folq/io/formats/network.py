"""Nodes and edges with attributes. They are read as a table of nodes and a table of edges, under the tables' rules."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from itertools import chain, compress
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from attrs import Factory, define, evolve

from folq.errors import DataError
from folq.graph.builder import EDGE, GraphBuilder
from folq.graph.values import cell_text, parse
from folq.io.tables.columns import fold, listed, place_of
from folq.io.tables.flags import find_flags
from folq.io.tables.layouts import LIKELY_RELATIONS, relation_named
from folq.io.tables.nodes import add_nodes
from folq.io.tables.reading import TableOptions, read_facts
from folq.io.tables.records import as_name
from folq.io.tables.table import ITEM_SEPARATOR, SAMPLE_ROWS, Chunk, Table

type Attributes = dict[Any, Any]
_NO_RELATIONS = ("id", "color", "colour", "style", "description", "comment")


class Edge(NamedTuple):
    head: str
    tail: str
    is_directed: bool
    """An attribute `directed` overrides it."""
    attributes: Attributes


@define
class Network:
    source: str
    nodes: dict[str, Attributes] = Factory(dict)
    edges: list[Edge] = Factory(list)

    def add_node(self, name: str, attributes: Attributes) -> None:
        if name in self.nodes:
            raise DataError(f"{self.source} has two nodes with the id {name!r:.60}", hint="Give each node its own id.")
        self.nodes[name] = attributes


def from_networkx(graph: Any, source: str, names: Mapping[Any, str] | None = None) -> Network:
    """`names` replaces the nodes' own."""
    names = names or _names_of(graph)
    network = Network(source, {names[node]: attributes for node, attributes in graph.nodes(data=True)})
    is_directed = graph.is_directed()
    if graph.is_multigraph():
        keyed = graph.edges(keys=True, data=True)
        edges = ((u, v, {"key": key} | data if isinstance(key, str) else data) for u, v, key, data in keyed)
    else:
        edges = graph.edges(data=True)
    network.edges = [Edge(names[u], names[v], is_directed, data) for u, v, data in edges]
    if not is_directed and not all(map(_holds_both_ways, network.edges)):
        hint = "An undirected graph does not keep which end is which. Make it directed, and mark the other edges."
        raise DataError(f"{source} is undirected, but marks some edges as directed", hint=hint)
    return network


def read_network(network: Network, edge_name: str, options: TableOptions, into: GraphBuilder) -> None:
    """`edge_name` is the relation where the edges name none."""
    if network.edges:
        _read_edges(network, edge_name, options, into)
    names = list(network.nodes)
    columns = _columns(list(network.nodes.values()))
    if options.label_column is not None and place_of(options.label_column, list(columns)) is None:
        raise DataError(f"{network.source}: its nodes have no attribute {options.label_column!r:.60}")
    if columns:
        table = _table(network.source, {":ID": names} | columns, lambda row: f"node {names[row]!r:.60}")
        add_nodes(table, options.label_column, into)
    else:
        into.add_entities(names)


def _names_of(graph: Any) -> dict[Any, str]:
    names = {node: as_name(node) or "" for node in graph}
    if not all(names.values()) or len(set(names.values())) < len(names):
        hint = "Each node must be its own text or whole number. networkx.relabel_nodes can rename them."
        odd = next((node for node, name in names.items() if not name or (name != node and name in names)), None)
        raise DataError(f"the node {odd!r:.60} has no name of its own", hint=hint)
    return names


def _holds_both_ways(edge: Edge) -> bool:
    return not edge.is_directed and cell_text(edge.attributes.get("directed")).lower() not in ("true", "1")


def _read_edges(network: Network, edge_name: str, options: TableOptions, into: GraphBuilder) -> None:
    edges = network.edges
    columns = {"(source)": [edge.head for edge in edges], "(target)": [edge.tail for edge in edges]}
    columns |= _columns([edge.attributes for edge in edges])

    def name_row(row: int) -> str:
        return f"the edge from {edges[row].head!r:.60} to {edges[row].tail!r:.60}"

    relation = _relation_column(_table(network.source, columns, name_row), options.columns)
    if relation is not None and "" in columns[relation]:
        hint = 'Give every edge one, or read all as one relation with columns=("source", "target").'
        raise DataError(f"{network.source}: {name_row(columns[relation].index(''))} has no {relation!r}", hint=hint)
    if relation is None and edge_name != EDGE:
        relation = "(file name)"
        columns[relation] = [edge_name] * len(edges)
    if any(map(_holds_both_ways, edges)):
        own = columns.get("undirected", [""] * len(edges))
        columns["undirected"] = [
            "true" if _holds_both_ways(edge) else cell for edge, cell in zip(edges, own, strict=True)
        ]
    choice = [0, 1] if relation is None else [0, list(columns).index(relation), 1]
    read_facts([_table(network.source, columns, name_row)], evolve(options, columns=choice), into)


def _relation_column(table: Table, choice: Sequence[str | int] | None) -> str | None:
    """The attribute that was chosen, or has a usual name. Any other that holds words may be it too, so folq asks."""
    names = table.headings
    if choice is not None:
        if len(choice) == 2:
            return None
        if (chosen := place_of(choice[1], names)) is None or chosen < 2:
            raise DataError(f"{table.source}: its edges have no attribute {choice[1]!r}, only {listed(names[2:])}")
        return names[chosen]
    flags = find_flags(table)
    free = [place for place in range(2, len(names)) if place not in flags and not _is_gephi_type(table, place)]
    if (usual := relation_named([names[place] for place in free])) is not None:
        return names[free[usual]]
    textual = [names[place] for place in free if _has_words(table, place)]
    # A `label` of 0 and 1 may mark false edges, or be the ids of two relations.
    textual += [names[place] for place in flags if table.folded[place] == "label" and table.values(place) <= {"0", "1"}]
    if len(textual) > 1 or (textual and fold(textual[0]) not in ("key", *LIKELY_RELATIONS)):
        hint = 'Choose one with columns=("source", NAME, "target"), or none with columns=("source", "target").'
        hint += " On the command line, write --columns source,NAME,target."
        problem = f"cannot tell which edge attribute is the relation: {listed(textual)}"
        raise DataError(f"{table.source}: {problem}", hint=hint)
    return textual[0] if textual else None


def _is_gephi_type(table: Table, place: int) -> bool:
    return table.headings[place] == "Type" and table.values(place) == {"Directed"}


def _has_words(table: Table, place: int) -> bool:
    cells = table.values(place) - {"true", "false", "True", "False", "NaN", "inf"}
    has_words = any(parse(cell) is None and ITEM_SEPARATOR not in cell for cell in cells)
    return has_words and table.folded[place] not in _NO_RELATIONS


def _columns(rows: Sequence[Attributes]) -> dict[str, list[str]]:
    """The attributes as columns of text, less those that no row fills."""
    names = dict.fromkeys(chain.from_iterable(rows))
    columns = {str(name): [_cell(row.get(name)) for row in rows] for name in names}
    return {name: cells for name, cells in columns.items() if any(cells)}


def _cell(value: Any) -> str:
    """Names in a list are several values. Other structures, such as a position or a vector, are none."""
    if value is None:
        return ""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, list | tuple | set | frozenset) and all(isinstance(item, str) for item in value):
        return ITEM_SEPARATOR.join(sorted(value) if isinstance(value, set | frozenset) else value)
    return cell_text(value) if isinstance(value, Number | date | np.generic) else ""


def _table(source: str, columns: Mapping[str, list[str]], name_row: Callable[[int], str]) -> Table:
    cells = list(columns.values())
    rows = range(len(cells[0]))
    # An attribute may first appear late, and must still be in the sample.
    firsts = (next(compress(rows, column)) for column in cells)
    sample = [[column[row] for column in cells] for row in sorted({*rows[:SAMPLE_ROWS], *firsts})]

    def chunks(named: Sequence[int], valued: Sequence[int]) -> Iterator[Chunk]:
        yield rows, [cells[place] for place in (*named, *valued)]

    return Table(source, list(columns), sample, chunks, lambda row: f"{source}, {name_row(row)}")
