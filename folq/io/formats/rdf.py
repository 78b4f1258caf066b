"""RDF files, through pyoxigraph. A resource's name is its IRI."""

import codecs
import re
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

lazy import pyoxigraph
lazy from pyoxigraph import BlankNode, Literal, NamedNode

from folq.errors import DataError
from folq.graph.aliases import literal_name
from folq.graph.builder import GraphBuilder
from folq.io.files import format_of, read_bytes
from folq.io.tables.table import ROWS_AT_ONCE

RDF_FORMATS = {"ttl": "TURTLE", "turtle": "TURTLE", "nt": "N_TRIPLES", "nq": "N_QUADS", "trig": "TRIG"}
_USUAL_PREFIXES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "owl": "http://www.w3.org/2002/07/owl#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
}
_LABEL, _STRING = _USUAL_PREFIXES["rdfs"] + "label", _USUAL_PREFIXES["xsd"] + "string"
_BASE = "file:///"  # For relative IRIs. The file's own path would change its names when it moved.
_RANDOM_ID = re.compile(r"[0-9a-f]{24,32}")


def read_rdf(path: Path, into: GraphBuilder) -> None:

    data, kind = (
        read_bytes(path).removeprefix(codecs.BOM_UTF8),
        getattr(pyoxigraph.RdfFormat, RDF_FORMATS[format_of(path)]),
    )
    into.rdf_files += 1
    parser, name_of, count = pyoxigraph.parse(data, kind, base_iri=_BASE), _namer(into.rdf_files), 0
    try:
        while quads := list(islice(parser, ROWS_AT_ONCE)):
            heads, relations = [name_of(quad.subject) for quad in quads], [quad.predicate.value for quad in quads]
            into.add(heads, relations, [name_of(quad.object) for quad in quads])
            for head, relation, quad in zip(heads, relations, quads, strict=True):
                if relation == _LABEL and isinstance(label := quad.object, pyoxigraph.Literal):
                    into.add_label(head, label.value, preferred=(label.language or "en").split("-")[0] == "en")
            count += len(quads)
    except SyntaxError as error:
        raise DataError(f"{path}, line {error.lineno}: not {kind.name}: {error.msg}") from None
    for prefix, iri in (_USUAL_PREFIXES | parser.prefixes).items():
        if iri not in into.prefixes[prefix]:
            into.prefixes[prefix].append(iri)
    merged = "; named graphs are merged" if kind.supports_datasets else ""
    into.notes.append(f"{path}: {count:,} statements in {kind.name}{merged}")


def _namer(file_number: int) -> Callable[[Any], str]:

    anonymous: dict[str, str] = {}
    scope = f"/{file_number}" if file_number > 1 else ""  # A blank node belongs to its file.

    def name_of(term: Any) -> str:
        if isinstance(term, NamedNode):
            return term.value
        if isinstance(term, Literal):
            datatype = term.datatype.value
            return literal_name(term.value, term.language, None if datatype == _STRING else datatype)
        if not isinstance(term, BlankNode):
            return f"<<( {' '.join(map(name_of, term))} )>>"
        if _RANDOM_ID.fullmatch(term.value):  # The parser's name for `[]` differs in every run.
            return anonymous.setdefault(term.value, f"_:#{len(anonymous) + 1}{scope}")
        return f"_:{term.value}{scope}"

    return name_of
