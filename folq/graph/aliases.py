"""Other ways to say a name: prefixed names, local names, labels and the text of literals."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from unicodedata import normalize

from attrs import Factory, frozen

from folq.graph import values

_LOCAL_NAME = re.compile(r"(?:[A-Za-z][\w+.-]*://.*[/#]|urn:.*[:/#])([^/#]+)", re.DOTALL)
_ACCENTS = re.compile("[\u0300-\u036f]")
_LONGEST_LITERAL_SHOWN = 80
_DECODER = json.JSONDecoder()

type TextMap = Mapping[str, Sequence[str]]


class Way(Enum):
    """A kind of other name."""

    LOCAL_NAME = auto()
    LABEL = auto()
    LITERAL_TEXT = auto()
    LITERAL_VALUE = auto()


@frozen(eq=False)
class Aliases:
    labels: TextMap = Factory(dict)
    """By name. The first is the one shown."""
    prefixes: TextMap = Factory(dict)
    """Each prefix's IRIs. Files may disagree."""
    has_literals: bool = False
    """Whether a name that starts with a quote is an RDF literal."""

    def expansions(self, text: str) -> list[str]:
        prefix, colon, rest = text.partition(":")
        return [iri + rest for iri in self.prefixes.get(prefix, ())] if colon else []

    def spellings(self, names: Iterable[str], way: Way) -> Iterator[tuple[str, str]]:
        """Pairs of a text and the name that it stands for in this way."""
        match way:
            case Way.LOCAL_NAME:
                return ((text, name) for name in names if ":" in name and (text := local_name(name)))
            case Way.LABEL:
                return (
                    (label, name) for name in filter(self.labels.__contains__, names) for label in self.labels[name]
                )
            case Way.LITERAL_TEXT:
                return ((text, name) for name in names if (text := self.literal_text(name)) is not None)
            case Way.LITERAL_VALUE:
                pairs = ((values.literal_value(name), name) for name in names if name.startswith('"'))
                return ((values.name_of(value), name) for value, name in pairs if value is not None)

    def literal_text(self, name: str) -> str | None:
        if self.has_literals and name.startswith('"'):
            try:
                return str(_DECODER.raw_decode(name)[0])
            except ValueError:
                pass
        return None

    def label(self, name: str) -> str:
        """The name's label, a value's spelling, or the name itself."""
        return labels[0] if (labels := self.labels.get(name)) else values.value_text(name) or name

    def all_spellings(self, name: str) -> list[str]:
        """The local name or else the name, and the labels. A value or literal has none."""
        if values.is_value(name) or self.literal_text(name) is not None:
            return []
        return [local_name(name) or name, *self.labels.get(name, ())]

    def prefixed(self, name: str) -> str:
        """The shortest prefixed form, or the name itself."""
        prefixes = ((prefix, iris[0]) for prefix, iris in self.prefixes.items() if len(iris) == 1)
        return min(
            (name, *(f"{prefix}:{name[len(iri) :]}" for prefix, iri in prefixes if name.startswith(iri))), key=len
        )

    def shown(self, name: str) -> str:
        """For a table that people read. A label keeps its name beside it, since labels repeat."""
        if (text := values.value_text(name)) is not None:
            return text
        if self.literal_text(name) is not None:
            quoted, caret, datatype = name.rpartition("^^<") if name.endswith(">") else (name, "", "")
            name = f"{quoted}^^{self.prefixed(datatype[:-1])}" if caret else name
            return name if len(name) <= _LONGEST_LITERAL_SHOWN else name[: _LONGEST_LITERAL_SHOWN - 1] + "…"
        label, short = self.label(name), self.prefixed(name) if self.prefixes else name
        return short if label == name else f"{label} ({short})"


def local_name(name: str) -> str | None:
    """What follows the last `/` or `#` of an IRI."""
    return match[1] if (match := _LOCAL_NAME.fullmatch(name)) else None


def caseless(text: str) -> str:
    return text.lower() if text.isascii() else normalize("NFC", text).casefold()


def fold(text: str) -> str:
    """The same for texts that differ only in case, accents and the signs between words."""
    if not text.isascii():
        text = _ACCENTS.sub("", normalize("NFKD", text))
    return text.casefold().replace("_", " ").replace("-", " ")


def literal_name(text: str, language: str | None, datatype: str | None) -> str:
    """A literal's name is its N-Triples form, so it cannot be mistaken for a resource or another literal."""
    return json.dumps(text, ensure_ascii=False) + (
        f"@{language}" if language else f"^^<{datatype}>" if datatype else ""
    )
