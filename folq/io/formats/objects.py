"""Facts given as Python objects."""

from collections.abc import Iterable
from itertools import islice
from numbers import Real
from typing import Any

from folq.errors import DataError
from folq.graph.builder import EDGE, GraphBuilder
from folq.graph.values import cell_text, name_of_plain, value_name
from folq.io.tables.reading import TableOptions, read_facts
from folq.io.tables.records import as_name, is_frame
from folq.io.tables.table import ROWS_AT_ONCE
lazy from folq.io.formats.network import from_networkx, read_network
lazy from folq.io.formats.rdf import read_rdflib_graph

_HINT = 'Give (head, relation, tail) names, as in [("Brazil", "borders", "Peru")], and any confidence fourth.'


def is_graph_object(source: object) -> bool:
    return hasattr(source, "is_multigraph") or _is_rdflib_graph(source)


def read_object(source: Any, options: TableOptions, into: GraphBuilder) -> None:
    """A data frame, a graph of networkx or rdflib, an array or tensor of ids, or an iterable of triples."""
    if is_frame(source):
        read_facts([source], options, into)
    elif hasattr(source, "is_multigraph"):
        read_network(from_networkx(source, "networkx"), EDGE, options, into)
    elif isinstance(source, str) or not isinstance(source, Iterable) or getattr(source, "ndim", 1) == 0:
        raise DataError(f"cannot read facts from {type(source).__name__}", hint=_HINT)
    elif options.columns is not None:
        raise DataError("triples have no columns to choose", hint=_HINT)
    elif _is_rdflib_graph(source):
        read_rdflib_graph(source, into)
    else:
        _read_triples(source, into)


def _is_rdflib_graph(source: object) -> bool:
    return hasattr(type(source), "namespace_manager") and hasattr(type(source), "triples")


def _read_triples(triples: Iterable[Any], into: GraphBuilder) -> None:
    checked = (_checked(number, triple, into) for number, triple in enumerate(_as_list(triples), 1))
    while chunk := list(islice(checked, ROWS_AT_ONCE)):
        heads, relations, tails, confidences = zip(*chunk, strict=True)
        into.add(heads, relations, tails, None if confidences.count(1) == len(chunk) else confidences)


def _as_list(items: Any) -> Any:
    """Arrays and tensors give their numbers as Python's."""
    return items.tolist() if hasattr(items, "tolist") else items


def _checked(number: int, triple: Any, into: GraphBuilder) -> tuple[str, str, str, float]:
    row = triple if isinstance(triple, tuple | list) else _as_list(triple)
    if isinstance(row, tuple | list) and len(row) in (3, 4):
        head, relation, tail = as_name(row[0]), as_name(row[1]), row[2]
        tail = as_name(tail) if isinstance(tail, str) else name_of_plain(tail) or as_name(tail)
        if not tail and relation and isinstance(row[2], float) and into.is_attribute and into.is_attribute(relation):
            tail = value_name(cell_text(row[2]))
        if head and relation and tail:
            return head, relation, tail, 1 if len(row) == 3 else _confidence(number, row[3])
    raise DataError(f"fact {number} is not three names: {row!r:.200}", hint=_HINT)


def _confidence(number: int, given: Any) -> float:
    if (value := _as_list(given)) is None:
        return 1
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise DataError(f"fact {number} ends in {given!r:.60}, which is not a confidence from 0 to 1", hint=_HINT)
    return float(value)
