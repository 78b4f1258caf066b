"""Query text that may be unfinished, as an editor sees it. The token patterns are the grammar's own."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import regex

from folq.language.parser import lark_parser

KEYWORDS = frozenset({"NOT", "_AND", "_OR", "EXISTS", "FORALL", "_IMPLIES"})
QUOTED = frozenset({"DOUBLE_QUOTED", "SINGLE_QUOTED", "IRI", "UNCLOSED"})
SIGNS = frozenset({"_EQUAL", "_UNEQUAL", "ORDER", "PLUS", "MINUS", "TIMES", "DIVIDE"})
_JOINING = frozenset({"_AND", "_OR", "_IMPLIES", "_COLON", "_COMMA", "_DEFINES", "_SEMICOLON"}) | SIGNS


class Token(NamedTuple):
    kind: str
    """The terminal's name in the grammar, or UNCLOSED for an open quote, or OTHER."""
    text: str
    start: int


def tokens(text: str) -> list[Token]:
    """All but white space. It never fails."""
    return [Token(match.lastgroup, match[0], match.start()) for match in _pattern().finditer(text)]


def is_unfinished(text: str) -> bool:
    """Whether a bracket is open, or a rule is, or the last word needs something after it."""
    kinds = _kinds(text)
    is_open = kinds.count("OPEN") > kinds.count("CLOSE") or kinds.count("_DEFINES") > kinds.count("_SEMICOLON")
    return bool(kinds) and (is_open or kinds[-1] in KEYWORDS | _JOINING - {"_SEMICOLON"})


def split_rules(text: str) -> tuple[list[str], str]:
    """The rules that the text begins with, and what follows them."""
    rules, start, is_rule = [], 0, False
    for token in tokens(text):
        is_rule |= token.kind == "_DEFINES"
        if token.kind == "_SEMICOLON" and is_rule:
            rules.append(text[start : token.start + 1].strip())
            start, is_rule = token.start + 1, False
    return rules, text[start:] if _kinds(text[start:]) else ""


def split_queries(text: str) -> Iterator[tuple[int, str]]:
    """Each query or rule, and its first line's number. A line starts a new one unless it must go on with the last."""
    first, query = 0, ""
    for number, line in enumerate(map(str.rstrip, regex.split(r"\r\n?|\n", text)), 1):
        if not (kinds := _kinds(line)):
            continue
        if query and (kinds[0] in _JOINING - {"MINUS"} or is_unfinished(query)):
            query += f"\n{line}"
            continue
        if query:
            yield first, query
        first, query = number, line
    if query:
        yield first, query


def _kinds(text: str) -> list[str]:
    return [token.kind for token in tokens(text) if token.kind != "COMMENT"]


@cache
def _pattern() -> Any:
    named = (terminal for terminal in lark_parser().terminals if not terminal.name.startswith("__"))
    parts = [f"(?P<{t.name}>{t.pattern.to_regexp()})" for t in sorted(named, key=lambda t: -t.priority)]
    return regex.compile("|".join([*parts, r"""(?P<UNCLOSED>["'].*)""", r"(?P<OTHER>\S)"]))
