"""Which format a file has: by its suffix where that settles it, and otherwise by how it starts."""

import re
from pathlib import Path

from folq.errors import DataError
from folq.io import saved
from folq.io.files import format_of, plain_name, read_start

TABLE = "table"
BY_SUFFIX = {
    **{suffix: suffix for suffix in ("nt", "nq", "trig", "ttl", "jsonld", "obo", "graphml", "gexf", "xlsx", "folq")},
    "turtle": "ttl",
    "n3": "ttl",
    "ntriples": "nt",
    "nquads": "nq",
    "json-ld": "jsonld",
    "xlsm": "xlsx",
    **dict.fromkeys(("jsonl", "ndjson", "parquet", "pq"), TABLE),
}
UNLESS_RECOGNISED = {"owl": "rdf", "rdf": "rdf", "rdfs": "rdf", "gml": "gml", "xml": "XML"}
"""Suffixes that several formats share."""

_AS_TABLE = "Save it as a table with one head, relation and tail a row."
_AS_RDF = "Save it as RDF/XML or Turtle, with Protégé or `robot convert`."
_AS_GRAPHML = "Convert it to GraphML, with networkx or Gephi."
_NOT_READ = {
    "OWL/XML": (("owx",), _AS_RDF),
    "OWL's functional syntax": (("ofn",), _AS_RDF),
    "OWL's Manchester syntax": (("omn",), _AS_RDF),
    "Prolog or Datalog": (("pl", "pro", "prolog", "dl", "datalog", "lp"), _AS_TABLE),
    "Cypher or SQL": (("cypher", "cql", "sql"), "Run it, and export the graph as CSV."),
    "Graphviz's DOT": (("dot", "gv"), _AS_GRAPHML),
    "Pajek's format": (("paj",), _AS_GRAPHML),
    "Matrix Market's format": (("mtx",), _AS_GRAPHML),
    "a spreadsheet other than .xlsx": (("xls", "xlsb", "ods", "numbers"), "Save it as .xlsx or CSV."),
    "an archive other than .zip": (("tar", "tgz", "7z", "rar"), "Unpack it, and give the file or folder."),
    "a ZIP archive inside another, or without .zip": (("zip",), "Unpack it, and give the file or folder."),
    "a pickle": (("pkl", "pickle", "gpickle", "pt"), "If you trust it, load it in Python and give folq the object."),
    "a web page": (("html", "htm"), "Download the raw file, not the page that shows it."),
    "XML": ((), "Of XML formats, it reads RDF/XML, GraphML and GEXF."),
}
_NOT_READ_BY_SUFFIX = {suffix: kind for kind, (suffixes, _) in _NOT_READ.items() for suffix in suffixes}

_START_SIZE = 1 << 16
_COMMENTS = r"(?:\s*+[#%!][^\n]*+)*+\s*+"
_XML_PROLOG = r"(?:\s*+(?:<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*+(?:\[.*?\]\s*+)?>))*+\s*+"
_IRI = r"<[a-z]+:[^<>\s]*+>"
# The first that matches wins.
_BY_START = {
    "a web page": r"\s*+<(?i:!doctype html|html[\s>])",
    "graphml": _XML_PROLOG + r"<(?:\w+:)?graphml[\s>]",
    "gexf": _XML_PROLOG + r"<(?:\w+:)?gexf[\s>]",
    "rdf": _XML_PROLOG + r"<(?:\w+:)?RDF\s",
    "OWL/XML": _XML_PROLOG + r"<(?:\w+:)?Ontology\s(?![^>]*rdf:about)",
    "XML": r"\s*+<(?:\?xml\s|!DOCTYPE\s)",
    "ttl": _COMMENTS + rf"(?:@?(?i:prefix +[\w.-]*: *|base +)<|{_IRI} +(?:{_IRI}|a) +[^\n]*[.;]\s*\n)",
    "OWL's functional syntax": _COMMENTS + r"(?:Prefix\s*\([\w-]*:\s*=|Ontology\s*\(\s*[<\w])",
    "OWL's Manchester syntax": _COMMENTS + r"(?:Prefix: +[\w-]*: *<|Ontology: +<)",
    "obo": _COMMENTS + r"(?:format-version: *\d|\[Term\]\s+id:)",
    "gml": _COMMENTS + r"(?:(?:Creator|Version) [^\n]*+\s++)*+graph\s*\[",
    "Prolog or Datalog": _COMMENTS + r"(?::- *\w|(?:[\d.]+ *:: *)?[a-z]\w*\([^()\t\n]+\) *(?:\.\s|\.\Z|:-))",
    "Graphviz's DOT": _COMMENTS + r'(?:strict +)?(?:di)?graph(?: +[\w"]+)?\s*\{',
    "Pajek's format": _COMMENTS + r"\*(?i:vertices +\d|network )",
    "Matrix Market's format": r"%%MatrixMarket",
    TABLE: r"\s*+\{[^\n]*\}\s*\n\s*+\{",  # JSON Lines, whatever keys its records have.
    "jsonld": r'\s*+(?:\[\s*+)?\{.*?(?<!\\)"@(?:context|graph)"\s*:',
    "node-link": r'\s*+\{.*?(?<!\\)"(?:nodes|links|edges|elements)"\s*:\s*[\[{]',
}
_MISTAKEN_FOR_TABLES = ("a web page", "Prolog or Datalog")
_EXPANDED_JSON_LD = r'\s*+(?:\[\s*+)?\{.*?"@id"\s*:'


def detect(path: Path) -> str:
    """`TABLE`, or the name of another format. One that folq does not read is refused."""
    if saved.is_saved(path):
        return "folq"
    if plain_name(path).endswith("2id.txt"):
        return "openke"
    suffix = format_of(path)
    kind = BY_SUFFIX.get(suffix) or _NOT_READ_BY_SUFFIX.get(suffix) or _by_start(path, suffix)
    if kind in _NOT_READ:
        raise DataError(f"{path} is {kind}, which folq does not read", hint=_NOT_READ[kind][1])
    return kind


def _by_start(path: Path, suffix: str) -> str:
    # Without their NUL bytes, the keywords show in UTF-16 too.
    start = read_start(path, _START_SIZE).replace(b"\0", b"").decode("ascii", "replace").lstrip("\ufffd")
    candidates = _MISTAKEN_FOR_TABLES if suffix in ("tsv", "csv") else _BY_START
    kind = next((kind for kind in candidates if re.match(_BY_START[kind], start, re.DOTALL)), None)
    if kind is None and suffix == "json" and re.match(_EXPANDED_JSON_LD, start, re.DOTALL):
        return "jsonld"
    if kind is None or kind == "XML":
        return UNLESS_RECOGNISED.get(suffix, kind or TABLE)
    return kind
