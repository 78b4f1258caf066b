"""What each entity of a graph says about itself."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from folq.graph.aliases import local_name
from folq.graph.graph import Graph
from folq.graph.values import is_value

_MOST_CHARACTERS = 1000  # The encoder reads far fewer. This spares the tokeniser a whole article.
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_DIGIT = re.compile(r"\d")


class Text(NamedTuple):
    """Either part may be empty."""

    label: str
    description: str

    def __str__(self) -> str:
        return ": ".join(filter(None, self))


def texts_of(graph: Graph, names: Iterable[str]) -> dict[str, Text]:
    """For those of these entities that have any. A name that is made of words serves as its own label."""
    aliases = graph.entity_names.aliases
    texts = {}
    for name in names:
        if is_value(name):
            continue
        labels = aliases.labels.get(name)
        label = labels[0] if labels else aliases.literal_text(name) or _as_words(name)
        text = Text(_tidy(label), _tidy(graph.descriptions.get(name, "")))
        if any(text):
            texts[name] = text
    return texts


def _as_words(name: str) -> str:
    """`NewYork` and `Apollo_11` are mostly words. `Q60`, `Gene::1017` and `/m/02_vv` are not."""
    parts = _CAMEL_HUMP.sub(" ", local_name(name) or name).replace("_", " ").split()
    letters = sum(character.isalpha() for part in parts if not _DIGIT.search(part) for character in part)
    return " ".join(parts) if 2 * letters >= sum(map(len, parts)) else ""


def _tidy(text: str) -> str:
    """With no lone surrogate, which a name may hold and a tokeniser refuses."""
    return " ".join(text[:_MOST_CHARACTERS].encode(errors="ignore").decode().split())
