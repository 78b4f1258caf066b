"""Names as RDF terms."""

import json
import re
from collections.abc import Container
from contextlib import suppress
from datetime import date, datetime
from urllib.parse import quote

lazy from pyoxigraph import BlankNode, Literal, NamedNode

from folq.graph import values

PLAIN_NAMES = "urn:folq:"
IS_ITSELF = f"<{PLAIN_NAMES}:is>"
"""RDF knows an entity only by a statement, so one with no fact is said to be itself. No name has this term."""
RDF_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
_DATATYPES = {int: "integer", float: "double", datetime: "dateTime", date: "date"}
_LITERAL = re.compile(r'("(?:[^"\\]|\\.)*")(?:@([\w-]+)|\^\^<(.*)>)?')


def type_predicate(name: str) -> str:
    """It links each member of a type to itself. With `rdf:type`, the type would become an entity."""
    return f"<{PLAIN_NAMES}:type:{quote(name, safe='', errors='surrogatepass')}>"


def is_rdf_class(name: str, relations: Container[str]) -> bool:
    """Whether the facts of `rdf:type` already say who has this type."""
    return RDF_TYPE in relations and as_term(name, False) == f"<{name}>"


def as_term(name: str, has_literals: bool, is_relation: bool = False) -> str:
    """A name in N-Triples. One that is no RDF term becomes `urn:folq:` and the name, percent-encoded."""
    if not is_relation and not isinstance(value := values.plain(name), str):
        datatype = next(datatype for kind, datatype in _DATATYPES.items() if isinstance(value, kind))
        return f'"{values.value_text(name)}"^^<{values.XSD}{datatype}>'
    with suppress(ValueError):
        if has_literals and not is_relation and (parts := _LITERAL.fullmatch(name)):
            text, language, datatype = parts.groups()
            return str(Literal(json.loads(text), language=language, datatype=NamedNode(datatype) if datatype else None))
        if has_literals and not is_relation and name.startswith("_:"):
            return str(BlankNode(name.encode().hex()))
        if not name.startswith(PLAIN_NAMES):
            return str(NamedNode(name))
    return f"<{PLAIN_NAMES}{quote(name, safe='', errors='surrogatepass')}>"
