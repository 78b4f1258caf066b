"""Other ways to say a name: prefixed names, local names, labels and the text of literals."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from attrs import Factory, frozen

_LOCAL_NAME = re.compile(r"(?:[A-Za-z][\w+.-]*://.*[/#]|urn:.*[:/#])([^/#]+)", re.DOTALL)
_LONGEST_LITERAL_SHOWN = 80
_DECODER = json.JSONDecoder()

type TextMap = Mapping[str, Sequence[str]]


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

    def lookups(self, names: Iterable[str]) -> list[TextMap]:
        """The names by local name, by label, and by the text of a literal: the order in which they are tried."""
        local, labelled, literals = (defaultdict[str, list[str]](list) for _ in range(3))
        for name in names:
            if short := local_name(name):
                local[short].append(name)
            elif (text := self.literal_text(name)) is not None:
                literals[text].append(name)
            for label in self.labels.get(name, ()):
                labelled[label].append(name)
        return [dict(local), dict(labelled), dict(literals)]

    def literal_text(self, name: str) -> str | None:
        if self.has_literals and name.startswith('"'):
            try:
                return str(_DECODER.raw_decode(name)[0])
            except ValueError:
                pass
        return None

    def label(self, name: str) -> str:
        """The name's label, or the name itself."""
        return self.labels.get(name, (name,))[0]

    def prefixed(self, name: str) -> str:
        """The shortest prefixed form, or the name itself."""
        prefixes = ((prefix, iris[0]) for prefix, iris in self.prefixes.items() if len(iris) == 1)
        return min(
            (name, *(f"{prefix}:{name[len(iri) :]}" for prefix, iri in prefixes if name.startswith(iri))), key=len
        )

    def shown(self, name: str) -> str:
        """For a table that people read. A label keeps its name beside it, since labels repeat."""
        if self.literal_text(name) is not None:
            quoted, caret, datatype = name.rpartition("^^<") if name.endswith(">") else (name, "", "")
            name = f"{quoted}^^{self.prefixed(datatype[:-1])}" if caret else name
            return name if len(name) <= _LONGEST_LITERAL_SHOWN else name[: _LONGEST_LITERAL_SHOWN - 1] + "…"
        label, short = self.label(name), self.prefixed(name) if self.prefixes else name
        return short if label == name else f"{label} ({short})"


def local_name(name: str) -> str | None:
    """What follows the last `/` or `#` of an IRI."""
    return match[1] if (match := _LOCAL_NAME.fullmatch(name)) else None


def literal_name(text: str, language: str | None, datatype: str | None) -> str:
    """A literal's name is its N-Triples form, so it cannot be mistaken for a resource or another literal."""
    return json.dumps(text, ensure_ascii=False) + (
        f"@{language}" if language else f"^^<{datatype}>" if datatype else ""
    )
