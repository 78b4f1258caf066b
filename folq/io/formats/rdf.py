"""RDF: files through pyoxigraph, and rdflib's graphs. A resource's name is its IRI."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
lazy import pyoxigraph
lazy from pyoxigraph import BlankNode, Literal, NamedNode

from folq import limits
from folq.errors import DataError
from folq.extras import optional
from folq.graph.aliases import literal_name
from folq.graph.builder import GraphBuilder
from folq.io.files import read_bytes
from folq.io.formats.markup import read_xml
from folq.io.tables.columns import listed
from folq.io.tables.table import ROWS_AT_ONCE

SYNTAXES = {
    "ttl": "TURTLE",
    "nt": "N_TRIPLES",
    "nq": "N_QUADS",
    "trig": "TRIG",
    "rdf": "RDF_XML",
    "jsonld": "JSON_LD",
}
_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_RDFS = "http://www.w3.org/2000/01/rdf-schema#"
_OWL = "http://www.w3.org/2002/07/owl#"
_XSD = "http://www.w3.org/2001/XMLSchema#"
_USUAL_PREFIXES = {"rdf": _RDF, "rdfs": _RDFS, "owl": _OWL, "xsd": _XSD}
_LABEL = _RDFS + "label"
_STRING = _XSD + "string"
_DESCRIPTIONS = {
    _RDFS + "comment",
    "http://www.w3.org/2004/02/skos/core#definition",
    "http://purl.org/dc/terms/description",
    "http://purl.org/dc/elements/1.1/description",
    "http://schema.org/description",
    "https://schema.org/description",
    "http://purl.obolibrary.org/obo/IAO_0000115",  # "definition" in the OBO ontologies
}
_REMARKS = {
    _OWL + "imports": "owl:imports are not followed",
    _OWL + "assertionProperty": "negative assertions deny a fact, and do not become that fact",
}
_NOTABLE = {_LABEL, *_DESCRIPTIONS, *_REMARKS}
_BASE = "file:///"  # For relative IRIs. The file's own path would change its names when it moved.
_RANDOM_ID = re.compile(r"[0-9a-f]{24,32}")
_UNCLOSED_IRI = re.compile(r"[\s,]<")
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_JSON = json.JSONDecoder()

type _Columns = tuple[list[str], list[str], list[str]]
"""The subjects, predicates and objects of some statements, by name."""


def read_rdf(path: Path, syntax: str, into: GraphBuilder) -> None:
    """`syntax` is a key of `SYNTAXES`. Parsing is lenient, since real dumps have IRIs that the standard forbids."""
    kind = getattr(pyoxigraph.RdfFormat, SYNTAXES[syntax])
    data = read_xml(path) if syntax == "rdf" else read_bytes(path).removeprefix(codecs.BOM_UTF8)
    if syntax == "jsonld":
        _check_nesting(data, path)
    parser = pyoxigraph.parse(data, kind, base_iri=_BASE, lenient=True)
    into.rdf_files += 1
    undefined: set[str] = set()
    try:
        first = list(islice(parser, 1))
        prefixes = parser.prefixes  # Those of RDF/XML go out of scope at the end.
        quads: Iterator[Any] = chain(first, parser)
        if syntax == "jsonld":
            quads = _with_defined_keys(quads, undefined)
        count, remarks = _add_statements(_name_quads(quads, _namer(into.rdf_files)), into)
    except SyntaxError as error:
        raise _explained(error, path, kind.name) from None
    if undefined and not count:
        hint = 'Map each key to an IRI in "@context", or give it a "@vocab".'
        raise DataError(f"{path}: its @context defines none of the keys {listed(sorted(undefined))}", hint=hint)
    _add_prefixes(prefixes | parser.prefixes, into)
    if kind.supports_datasets:
        remarks.append("named graphs are merged")
    if undefined:
        remarks.append(f"not read, as @context does not define them: {listed(sorted(undefined))}")
    into.notes.append("; ".join([f"{path}: {count:,} statements in {kind.name}", *remarks]))


def read_rdflib_graph(graph: Any, into: GraphBuilder) -> None:
    """Its terms get the names that they would have in a file."""
    rdflib = optional("rdflib", "reading an rdflib graph")
    into.rdf_files += 1

    def name_of(term: Any) -> str:
        if isinstance(term, rdflib.Literal):
            return _literal_name(str(term), (term.language or "").lower(), str(term.datatype or _STRING))
        if isinstance(term, rdflib.BNode):
            return f"_:{term}"
        if isinstance(term, rdflib.URIRef):
            return str(term)
        raise DataError(f"{term!r:.200} in the rdflib graph is no IRI, literal or blank node")

    # rdflib's order differs between runs. A dataset gives quads.
    named = sorted([name_of(term) for term in statement[:3]] for statement in graph)
    subjects, predicates, objects = ([names[place] for names in named] for place in range(3))
    count, remarks = _add_statements([(subjects, predicates, objects)], into)
    _add_prefixes({prefix: str(iri) for prefix, iri in graph.namespaces()}, into)
    into.notes.append("; ".join([f"rdflib: {count:,} statements", *remarks]))


def _add_statements(chunks: Iterable[_Columns], into: GraphBuilder) -> tuple[int, list[str]]:
    """Every statement is a fact. Some also give a type, a label or a description. Returns their count, and remarks."""
    count = 0
    remarked: Counter[str] = Counter()
    for subjects, predicates, objects in chunks:
        into.add(subjects, predicates, objects)
        count += len(subjects)
        if _NOTABLE.isdisjoint(predicates):
            continue
        for subject, predicate, name in zip(subjects, predicates, objects, strict=True):
            if predicate not in _NOTABLE:
                continue
            if predicate in _REMARKS:
                remarked[_REMARKS[predicate]] += 1
            elif name.startswith('"'):
                _add_text(subject, predicate, name, into)
    return count, [f"{times:,} {remark}" for remark, times in remarked.items()]


def _add_text(subject: str, predicate: str, literal: str, into: GraphBuilder) -> None:
    text, end = _JSON.raw_decode(literal)
    language = literal[end + 1 :] if literal.startswith("@", end) else "en"
    is_english = language.partition("-")[0] == "en"
    if predicate == _LABEL:
        into.add_label(subject, text, preferred=is_english)
    elif predicate in _DESCRIPTIONS:
        into.add_description(subject, text, preferred=is_english)


def _add_prefixes(prefixes: Mapping[str, str], into: GraphBuilder) -> None:
    for prefix, iri in {**_USUAL_PREFIXES, **prefixes}.items():
        if iri not in into.prefixes[prefix]:
            into.prefixes[prefix].append(iri)


def _check_nesting(json_text: bytes, path: Path) -> None:
    """The parser recurses, and would crash the process."""
    structure = np.frombuffer(_JSON_STRING.sub(b"", json_text), np.uint8)
    braces = structure[(structure == ord("{")) | (structure == ord("}"))]
    depth = np.where(braces == ord("{"), 1, -1).cumsum().max(initial=0)
    if depth > limits.JSON_LD_NESTING:
        hint = "Flatten it, so that its objects refer to each other by @id."
        raise DataError(f"{path} nests objects more than {limits.JSON_LD_NESTING} deep", hint=hint)


def _with_defined_keys(quads: Iterator[Any], undefined: set[str]) -> Iterator[Any]:
    """JSON-LD ignores a key that maps to no IRI, but the lenient parser passes it on."""
    for quad in quads:
        if ":" in quad.predicate.value:
            yield quad
        else:
            undefined.add(quad.predicate.value)


def _explained(error: SyntaxError, path: Path, syntax: str) -> DataError:
    if "remote context" in error.msg:
        hint = 'Put the context itself under "@context". For schema.org, {"@vocab": "https://schema.org/"} will do.'
        return DataError(f"{path} refers to a remote @context, and folq never fetches one", hint=hint)
    where = f"{path}, line {error.lineno}" if error.lineno else path
    return DataError(f"{where}: not {syntax}: {error.msg:.300}")


def _name_quads(quads: Iterator[Any], name_of: Callable[[Any], str]) -> Iterator[_Columns]:
    while chunk := list(islice(quads, ROWS_AT_ONCE)):
        subjects = [name_of(quad.subject) for quad in chunk]
        yield subjects, [quad.predicate.value for quad in chunk], [name_of(quad.object) for quad in chunk]


def _literal_name(text: str, language: str | None, datatype: str) -> str:
    return literal_name(text, language, None if datatype == _STRING else datatype)


def _namer(file_number: int) -> Callable[[Any], str]:
    anonymous: dict[str, str] = {}
    scope = f"/{file_number}" if file_number > 1 else ""  # A blank node belongs to its file.

    def name_of(term: Any) -> str:
        if isinstance(term, NamedNode):
            iri = term.value
            if "<" in iri and _UNCLOSED_IRI.search(iri):
                raise SyntaxError(f"a > is missing in <{iri}>")
            return iri
        if isinstance(term, Literal):
            language = term.language
            if language and term.direction:
                language += f"--{term.direction}"
            return _literal_name(term.value, language, term.datatype.value)
        if not isinstance(term, BlankNode):
            return f"<<( {' '.join(map(name_of, term))} )>>"
        if _RANDOM_ID.fullmatch(term.value):  # The parser's name for `[]` differs in every run.
            return anonymous.setdefault(term.value, f"_:#{len(anonymous) + 1}{scope}")
        return f"_:{term.value}{scope}"

    return name_of
