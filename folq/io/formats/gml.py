"""GML, the Graph Modelling Language, through networkx."""

import re
from pathlib import Path

from folq.extras import optional
from folq.io.files import read_text, reading
from folq.io.formats.network import Network, from_networkx

_GRAPH = re.compile(r"^[^#\"\n]*?\bgraph\s*\[", re.MULTILINE)


def parse_gml(path: Path) -> Network:
    """A node's name is its label if all have different ones, as when networkx wrote the file, or else its id."""
    networkx = optional("networkx", "reading GML")
    # networkx refuses parallel edges unless the file announces them, which other programs do not.
    text = _GRAPH.sub(r"\g<0> multigraph 1 ", read_text(path), count=1)
    with reading(path, "GML"):
        graph = networkx.parse_gml(re.split(r"\r\n?|\n", text), label=None)
    labels = {node: str(label) for node, label in graph.nodes(data="label", default="") if label != ""}
    if len(set(labels.values())) < len(graph):
        return from_networkx(graph, str(path))
    for attributes in graph.nodes.values():
        del attributes["label"]
    return from_networkx(graph, str(path), labels)
