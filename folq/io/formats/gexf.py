"""Gephi's GEXF, through ElementTree. networkx's reader drops default values and `kind`, and refuses mixed graphs."""

from pathlib import Path
from typing import Any
lazy from xml.etree.ElementTree import Element

from folq.errors import DataError
from folq.io.formats.markup import read_elements, required
from folq.io.formats.network import Edge, Network

_IS_DIRECTED = {"directed": True, "undirected": False, "mutual": False}
_EDGE_FIELDS = {"kind": "relation", "label": "label", "weight": "weight", "start": "start", "end": "end"}


def parse_gexf(path: Path) -> Network:
    network = Network(str(path))
    for graph in read_elements(path, "gexf").findall("graph"):
        declared = _Declared(graph, "node")
        for node in graph.iter("node"):
            name = required(node, "id", path)
            label = {} if node.get("label", name) == name else {"label": node.get("label")}
            network.add_node(name, label | declared.attributes_of(node))
        declared = _Declared(graph, "edge")
        default = graph.get("defaultedgetype", "undirected").lower()
        if default not in _IS_DIRECTED:
            raise DataError(f"{path}: its edges are {default!r:.60}, not one of: {', '.join(_IS_DIRECTED)}")
        for edge in graph.iter("edge"):
            is_directed = _IS_DIRECTED.get(edge.get("type", "").lower(), _IS_DIRECTED[default])
            ends = required(edge, "source", path), required(edge, "target", path)
            network.edges.append(Edge(*ends, is_directed, _edge_attributes(edge, declared)))
    return network


class _Declared:
    """The attributes that a file declares for its nodes, or for its edges."""

    def __init__(self, graph: Element, owner: str) -> None:
        self._declared: dict[str, tuple[str, str]] = {}
        self._defaults: dict[str, Any] = {}
        for attribute in graph.findall(f"attributes[@class='{owner}']/attribute"):
            title = attribute.get("title") or attribute.get("id", "")
            kind = attribute.get("type", "string")
            self._declared[attribute.get("id", "")] = title, kind
            if default := attribute.findtext("default", "").strip():
                self._defaults[title] = _value(default, kind)

    def attributes_of(self, element: Element) -> dict[str, Any]:
        """An attribute that changes over time has all its values."""
        found: dict[str, list[Any]] = {}
        for group in element.findall("attvalues"):
            for value in group:
                key = value.get("for") or value.get("id", "")
                title, kind = self._declared.get(key, (key, "string"))
                found.setdefault(title, []).append(_value(value.get("value", ""), kind))
        return self._defaults | {title: values[0] if len(values) == 1 else values for title, values in found.items()}


def _edge_attributes(edge: Element, declared: _Declared) -> dict[str, Any]:
    attributes = {name: edge.get(field) for field, name in _EDGE_FIELDS.items() if edge.get(field)}
    if (kind := edge.get("type")) and kind.lower() not in _IS_DIRECTED:  # networkx puts an attribute `type` here.
        attributes["type"] = kind
    attributes |= declared.attributes_of(edge)
    if isinstance(key := attributes.pop("networkx_key", None), str) and not key.isdecimal():
        attributes["key"] = key
    return attributes


def _value(text: str, kind: str) -> Any:
    """A list is `[a, b]` from GEXF 1.3 on, and `a|b` before."""
    if not kind.startswith("list"):
        return text.strip()
    items = text[1:-1].split(",") if text.startswith("[") else text.split("|")
    return [item.strip(" '\"") for item in items]
