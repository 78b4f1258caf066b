"""GraphML, through ElementTree. networkx's reader drops nested graphs and default values, and refuses mixed graphs."""

from pathlib import Path
from typing import Any
lazy from xml.etree.ElementTree import Element

from folq.errors import DataError
from folq.io.formats.markup import read_elements, required
from folq.io.formats.network import Edge, Network

_TINKERPOP_NAMES = {"labelV": "type", "labelE": "relation"}
_IS_DIRECTED = {"true": True, "1": True, "directed": True, "false": False, "0": False, "undirected": False}


def parse_graphml(path: Path) -> Network:
    root = read_elements(path, "graphml")
    if root.find(".//hyperedge") is not None:
        raise DataError(f"{path} has hyperedges", hint="A fact joins two entities. Make each hyperedge a node.")
    keys = _Keys(root)
    network = Network(str(path))
    edge_ids = []
    for graph in root.iter("graph"):
        default = graph.get("edgedefault", "undirected")
        for node in graph.findall("node"):
            network.add_node(required(node, "id", path), _with_neo4j_types(keys.attributes_of(node), node))
        for edge in graph.findall("edge"):
            direction = edge.get("directed", default)
            if (directed := _IS_DIRECTED.get(direction.lower())) is None:
                raise DataError(f"{path}: {direction!r} says neither that an edge is directed nor that it is not")
            ends = required(edge, "source", path), required(edge, "target", path)
            network.edges.append(Edge(*ends, directed, keys.attributes_of(edge)))
            edge_ids.append(edge.get("id", ""))
    _keep_multigraph_keys(network.edges, edge_ids)
    return network


class _Keys:
    """The attributes that a file declares."""

    def __init__(self, root: Element) -> None:
        self._names = dict(_TINKERPOP_NAMES)
        self._defaults: dict[str, dict[str, Any]] = {"node": {}, "edge": {}}
        for key in root.findall("key"):
            name = key.get("attr.name") or key.get("id", "")
            name = _TINKERPOP_NAMES.get(name, name)
            self._names[key.get("id", "")] = name
            for owner, defaults in self._defaults.items():
                if key.get("for", "all") in (owner, "all") and (default := key.findtext("default", "").strip()):
                    defaults[name] = default

    def attributes_of(self, element: Element) -> dict[str, Any]:
        attributes = dict(self._defaults[element.tag])
        if label := element.get("label"):
            attributes["label"] = label
        for data in element.findall("data"):
            if len(data) == 0:
                key = data.get("key", "")
                attributes[self._names.get(key, key)] = (data.text or "").strip()
            elif label := data.findtext(f".//{element.tag.title()}Label", "").strip():  # Of yEd's drawing.
                attributes.setdefault("label", label)
        return attributes


def _with_neo4j_types(attributes: dict[str, Any], node: Element) -> dict[str, Any]:
    """Neo4j writes a node's types as `:Person:Actor`."""
    if labels := node.get("labels"):
        attributes.pop("labels", None)
        attributes[":LABEL"] = labels.strip(":").split(":")
    return attributes


def _keep_multigraph_keys(edges: list[Edge], ids: list[str]) -> None:
    """networkx writes a multigraph's keys, which may be its relations, as ids. Real ids are numbered and distinct."""
    words = [text for text in ids if text and not text.isdecimal()]
    if len(set(words)) < len(words):
        name = "key"
    elif all(word.replace("_", "").isalpha() for word in words):
        name = "edge id"  # In doubt, so that folq asks.
    else:
        return
    for edge, text in zip(edges, ids, strict=True):
        if text and not text.isdecimal():
            edge.attributes.setdefault(name, text)
