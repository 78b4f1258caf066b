"""JSON with a list of nodes and a list of edges, as networkx, D3, Cytoscape, graphology, vis.js and KGX write it."""

import json
from pathlib import Path
from typing import Any

from folq.errors import DataError
from folq.io.files import read_text
from folq.io.formats.network import Edge, Network
from folq.io.tables.records import as_name

_WRAPPERS = ("graph", "elements")
_EDGE_LISTS = ("links", "edges", "relationships")
_NESTED_ATTRIBUTES = ("data", "attributes", "properties", "metadata")
_IDS = ("id", "key", "name")
_ENDS = (("subject", "object"), ("source", "target"), ("from", "to"), ("head", "tail"), ("src", "dst"))
_HINT = 'Node-link JSON looks like {"nodes": [{"id": "a"}, {"id": "b"}], "links": [{"source": "a", "target": "b"}]}.'

type _Record = dict[str, Any]


def parse_node_link(path: Path) -> Network:
    document = _unwrapped(_parse_json(path))
    lists = [name for name in _EDGE_LISTS if name in document]
    if len(lists) != 1:
        raise DataError(f"{path} needs one list of edges, and has the keys {list(document)!r:.200}", hint=_HINT)
    network = Network(str(path))
    in_order = []
    for place, node in enumerate(_records(document.get("nodes", []), path)):
        key = next((key for key in _IDS if key in node), None)
        in_order.append(_name(place if key is None else node.pop(key), path))
        network.add_node(in_order[-1], node)

    links = _records(document[lists[0]], path)
    ends = [_pop_ends(link, path) for link in links]
    if _are_positions([end for pair in ends for end in pair], network):
        ends = [(in_order[head], in_order[tail]) for head, tail in ends]
    directed = _is_directed(document, path)
    for (head, tail), link in zip(ends, links, strict=True):
        if not document.get("multigraph") or not isinstance(link.get("key"), str):
            link.pop("key", None)  # Only networkx's can be a relation.
        network.edges.append(Edge(_name(head, path), _name(tail, path), directed, link))
    return network


def _parse_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise DataError(f"{path}, line {error.lineno}: not JSON: {error.msg}") from None
    except (RecursionError, ValueError) as error:
        raise DataError(f"cannot read {path}: {error}") from None


def _unwrapped(document: Any) -> _Record:
    if not isinstance(document, dict):
        return {}
    for key in _WRAPPERS:
        if "nodes" not in document and isinstance(document.get(key), dict):
            return {**document, **document[key]}
    return document


def _records(items: Any, path: Path) -> list[_Record]:
    if isinstance(items, dict):  # The JSON Graph Format keeps nodes by id.
        items = [{"id": key} | item if isinstance(item, dict) else item for key, item in items.items()]
    if not isinstance(items, list):
        raise DataError(f"{path}: not a list of nodes or edges: {items!r:.200}", hint=_HINT)
    return [_flattened(item) if isinstance(item, dict) else {"id": item} for item in items]


def _flattened(record: _Record) -> _Record:
    for key in _NESTED_ATTRIBUTES:
        if isinstance(record.get(key), dict):
            nested = record.pop(key)
            record = nested | record
    return record


def _pop_ends(link: _Record, path: Path) -> tuple[Any, Any]:
    for head, tail in _ENDS:
        if head in link and tail in link:
            return link.pop(head), link.pop(tail)
    raise DataError(f"{path}: an edge has no source and target: {link!r:.200}", hint=_HINT)


def _are_positions(ends: list[Any], network: Network) -> bool:
    """D3 and early networkx point at a node by its place in the list."""
    are_in_range = all(type(end) is int and 0 <= end < len(network.nodes) for end in ends)
    return are_in_range and not all(str(end) in network.nodes for end in ends)


def _name(node: Any, path: Path) -> str:
    if isinstance(node, dict):  # D3 puts the node itself at each end.
        node = next((node[key] for key in _IDS if key in node), node)
    if (name := as_name(node)) is None:
        raise DataError(f"{path}: {node!r:.200} is not a name", hint="A node's id is text or a whole number.")
    return name


def _is_directed(document: _Record, path: Path) -> bool:
    options = document.get("options")
    if isinstance(options, dict) and options.get("type") == "undirected":  # graphology
        return False
    if (directed := document.get("directed", True)) not in (True, False):
        raise DataError(f'{path}: "directed" is {directed!r:.60}, not true or false')
    return bool(directed)
