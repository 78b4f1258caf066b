"""Names as RDF terms."""

import json
import re
from contextlib import suppress
from datetime import date, datetime
from urllib.parse import quote

lazy from pyoxigraph import BlankNode, Literal, NamedNode

from folq.graph import values

_PLAIN_NAMES = "urn:folq:"
IS_ITSELF = f"<{_PLAIN_NAMES}:is>"
"""RDF knows an entity only by a statement, so one with no fact is said to be itself. No name has this term."""
_DATATYPES = {int: "integer", float: "double", datetime: "dateTime", date: "date"}
_LITERAL = re.compile(r'("(?:[^"\\]|\\.)*")(?:@([\w-]+)|\^\^<(.*)>)?')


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
        if not name.startswith(_PLAIN_NAMES):
            return str(NamedNode(name))
    return f"<{_PLAIN_NAMES}{quote(name, safe='', errors='surrogatepass')}>"
