"""Facts given as Python objects."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from folq.errors import DataError
from folq.graph.builder import GraphBuilder
from folq.io.tables.columns import fold, listed
from folq.io.tables.layouts import relation_named
from folq.io.tables.reading import TableOptions, read_facts
from folq.io.tables.records import as_name, is_frame
from folq.io.tables.table import ROWS_AT_ONCE

_HINT = 'Give (head, relation, tail) names, as in [("Brazil", "borders", "Peru")].'


def read_object(source: Any, choice: Sequence[str | int] | None, edge: str, into: GraphBuilder) -> None:
    """A data frame, a networkx graph or an iterable of triples."""
    if is_frame(source):
        read_facts([source], TableOptions(columns=choice), into)
    elif hasattr(source, "is_multigraph"):
        _read_network(source, choice, edge, into)
    elif isinstance(source, str) or not isinstance(source, Iterable):
        raise DataError(f"cannot read facts from {type(source).__name__}", hint=_HINT)
    elif choice is not None:
        raise DataError("triples have no columns to choose", hint=_HINT)
    else:
        checked = (_checked(number, triple) for number, triple in enumerate(source, 1))
        while chunk := list(islice(checked, ROWS_AT_ONCE)):
            into.add_triples(chunk)


def _checked(number: int, triple: Any) -> list[str]:
    names = [as_name(part) or "" for part in triple] if isinstance(triple, tuple | list | np.ndarray) else []
    if len(names) != 3 or not all(names):
        raise DataError(f"fact {number} is not three names: {triple!r:.200}", hint=_HINT)
    return names


def _read_network(network: Any, choice: Sequence[str | int] | None, edge: str, into: GraphBuilder) -> None:
    """An undirected edge holds both ways."""
    names = {node: as_name(node) or "" for node in network}
    if not all(names.values()) or len(set(names.values())) < len(names):
        hint = "Each node must be its own text or whole number. networkx.relabel_nodes can rename them."
        odd = next((node for node, name in names.items() if not name or (name != node and name in names)), None)
        raise DataError(f"the node {odd!r:.60} has no name of its own", hint=hint)
    if network.is_multigraph():
        edges = [
            (u, v, {"key": key} | data if isinstance(key, str) else data)
            for u, v, key, data in network.edges(keys=True, data=True)
        ]
    else:
        edges = list(network.edges(data=True))
    attribute = _relation_attribute([data for _, _, data in edges], choice)
    triples = [
        (names[u], edge if attribute is None else as_name(data.get(attribute)) or "", names[v]) for u, v, data in edges
    ]
    if lacking := next((triple for triple in triples if not triple[1]), None):
        hint = "Give every edge one, as text."
        raise DataError(f"the edge from {lacking[0]!r} to {lacking[2]!r} has no {attribute!r}", hint=hint)
    if not network.is_directed():
        triples += [(tail, relation, head) for head, relation, tail in triples if head != tail]
    into.add_triples(triples)
    for node, data in network.nodes(data=True):
        into.add_entity(names[node])
        into.add_label(names[node], as_name(data.get("name", data.get("label"))) or "")
    read_as = f"the relation {edge!r}" if attribute is None else f"relation = {attribute!r}"
    into.notes.append(f"networkx: {len(edges):,} edges{'' if network.is_directed() else ', each both ways'}; {read_as}")


def _relation_attribute(attributes: Sequence[dict[Any, Any]], choice: Sequence[str | int] | None) -> str | int | None:
    if choice is not None:
        return choice[1] if len(choice) == 3 else None
    keys = list(dict.fromkeys(key for data in attributes for key in data if isinstance(key, str)))
    if (place := relation_named(keys)) is not None:
        return keys[place]
    textual = [key for key in keys if fold(key) != "id" and any(isinstance(data.get(key), str) for data in attributes)]
    if textual not in ([], ["key"]):
        hint = 'Choose one with columns=("source", NAME, "target"), or none with columns=("source", "target").'
        raise DataError(f"cannot tell which edge attribute is the relation: {listed(textual)}", hint=hint)
    return textual[0] if textual else None
