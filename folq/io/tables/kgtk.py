"""KGTK's quoted text, and the edges by which it describes its nodes."""

import re
from collections import defaultdict
from collections.abc import Iterator

from folq.graph.builder import EDGE, GraphBuilder
from folq.io.tables.layouts import KGTK
from folq.io.tables.table import Table

DESCRIBING = ("label", "description", "rdf:type", "type")
"""The relations that give a node its label, description or type."""
_TEXT = re.compile(r"""'(?P<tagged>.*)'@(?P<language>[\w-]+)|"(?P<plain>.*)\"""", re.DOTALL)


def unquote(cell: str) -> tuple[str, str | None]:
    """The text and the language of `'it\\'s'@en` or `"text"`. Any other cell stays as it is, with None."""
    if (match := _TEXT.fullmatch(cell)) is None:
        return cell, None
    return re.sub(r"""\\(['"|\\])""", r"\1", match["tagged"] or match["plain"] or ""), match["language"] or ""


def texts(table: Table, wanted: str) -> Iterator[tuple[str, str, bool]]:
    """Of the edges with this relation: the node, the text, and whether that is English."""
    return ((name, text, is_english) for name, relation, text, is_english in _edges(table) if relation == wanted)


def describe(table: Table, into: GraphBuilder) -> None:
    for name, relation, text, is_english in _edges(table):
        if relation == "label":
            into.add_label(name, text, is_english)
        elif relation == "description":
            into.add_description(name, text, is_english)
        elif relation in DESCRIBING:
            into.add_type(name, text)


def add_nodes(table: Table, into: GraphBuilder) -> None:
    """Read a file of edges as a table of nodes: an edge that does not describe its node is an attribute."""
    attributes = defaultdict(list)
    names: dict[str, None] = {}  # A set that keeps its order.
    for name, relation, text, _ in _edges(table):
        names[name] = None
        if relation not in DESCRIBING:
            attributes[relation].append((name, text))
    into.add_entities(list(names))
    describe(table, into)
    for relation, pairs in attributes.items():
        heads, cells = zip(*pairs, strict=True)
        into.add_attributes(heads, relation, cells)
    into.notes.append(f"{table.source}: {len(names):,} nodes in KGTK's layout")


def _edges(table: Table) -> Iterator[tuple[str, str, str, bool]]:
    places = [table.folded.index(name) for name in (KGTK.head, *KGTK.relations, KGTK.tail)]
    for _, columns in table.chunks(places, ()):
        for name, relation, cell in zip(*columns, strict=True):
            if name and cell:
                text, language = unquote(cell)
                yield name, relation or EDGE, text, language == "en"
