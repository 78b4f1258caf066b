"""OBO ontologies. obonet parses the lines; fastobo would refuse published files for slips in their references."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from attrs import Factory, define

from folq.errors import DataError
from folq.extras import optional
from folq.graph.builder import GraphBuilder
from folq.io.files import read_text
from folq.io.tables.columns import listed

_LINKS = ("is_a", "instance_of", "disjoint_from", "equivalent_to", "relationship")
_FIELDS = ("id", "name", "namespace", "is_obsolete")
_QUOTED = re.compile(r'\s*"((?:[^"\\]|\\.)*+)"')
_ESCAPES = {"n": "\n", "t": "\t", "W": " "}
# A link that holds only in some context, that is denied, or that only restricts what may be linked.
_NOT_A_FACT = re.compile(r'gci_relation\s*=|(?:\bc|maxC)ardinality\s*=\s*"?0\b|all_only\s*=\s*"?true')


@define
class _Stanza:
    kind: str
    line: int
    fields: dict[str, str] = Factory(dict)
    links: list[tuple[str, str]] = Factory(list)

    @property
    def is_obsolete(self) -> bool:
        return self.fields.get("is_obsolete", "").lower() == "true"


def read_obo(path: Path, into: GraphBuilder) -> None:
    """A term's name is its id. Obsolete terms are left out, and so are links to them."""
    unread: Counter[str] = Counter()
    stanzas = list(_parse(path, unread))
    if nameless := next((stanza for stanza in stanzas if not stanza.fields.get("id")), None):
        raise DataError(f"{path}, line {nameless.line}: this [{nameless.kind}] has no id")
    obsolete = {stanza.fields["id"] for stanza in stanzas if stanza.is_obsolete}
    current = [stanza for stanza in stanzas if stanza.fields["id"] not in obsolete]
    terms = [stanza for stanza in current if stanza.kind != "Typedef"]
    facts = [(term.fields["id"], *link) for term in terms for link in term.links if link[1] not in obsolete]
    into.add_triples(facts)
    for term in terms:
        into.add_entity(term.fields["id"])
        if namespace := term.fields.get("namespace"):
            into.add_type(term.fields["id"], namespace)
    for stanza in current:
        into.add_label(stanza.fields["id"], stanza.fields.get("name", ""))
        into.add_description(stanza.fields["id"], stanza.fields.get("def", ""))

    parts = [f"{path}: {len(terms):,} terms and {len(facts):,} links in OBO"]
    if obsolete:
        parts.append(f"{len(obsolete):,} obsolete terms are left out")
    if unread:
        parts.append(f"not read: {listed([tag for tag, _ in unread.most_common()])}")
    into.notes.append("; ".join(parts))


def _parse(path: Path, unread: Counter[str]) -> Iterator[_Stanza]:
    obonet = optional("obonet.read", "reading OBO")

    def value_of(line: str) -> str:
        return str(obonet.parse_tag_line(" ".join(line.split())).value)  # It is very slow on a run of spaces.

    stanza = None
    for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", read_text(path))), 1):
        if not line or line.startswith("!"):
            continue
        if line.startswith("["):
            if stanza:
                yield stanza
            stanza = _Stanza(line[1:].partition("]")[0], number)
            continue
        tag, colon, rest = line.partition(":")
        if not colon or (tag == "id" and stanza and "id" in stanza.fields):
            hint = "A stanza starts with [Term], and has one `tag: value` a line."
            raise DataError(f"{path}, line {number}: not OBO: {line!r:.200}", hint=hint)
        if stanza is None:
            continue  # The header.
        if tag == "def" and (quoted := _QUOTED.match(rest)):  # obonet would take a ! in it for a comment.
            stanza.fields[tag] = _unescaped(quoted[1])
        elif tag in _FIELDS:
            stanza.fields[tag] = _unescaped(value_of(line))
        elif tag not in _LINKS:
            unread[tag] += 1
        elif _NOT_A_FACT.search(rest):
            unread[f"conditional or denied {tag}"] += 1
        else:
            stanza.links.append(_link(tag, value_of(line), f"{path}, line {number}"))
    if stanza:
        yield stanza


def _link(tag: str, value: str, where: str) -> tuple[str, str]:
    words = value.partition("!")[0].split()
    if tag != "relationship":
        words.insert(0, tag)
    if len(words) != 2:
        hint = "Write `is_a: ID` or `relationship: RELATION ID`, with any comment after a !."
        raise DataError(f"{where}: not a link to one term: {value!r:.200}", hint=hint)
    return _unescaped(words[0]), _unescaped(words[1])


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), text) if "\\" in text else text
