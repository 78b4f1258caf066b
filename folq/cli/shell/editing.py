"""Highlighting and completion, for prompt_toolkit."""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.lexers import Lexer

from folq.cli.shell.session import command_help
from folq.graph.graph import Graph
from folq.graph.vocabulary import Vocabulary
from folq.language.printing import printable, quote
from folq.language.syntax import AGGREGATES, Rule
from folq.language.tokens import KEYWORDS, QUOTED, SIGNS, Token, tokens

_STYLES = (
    dict.fromkeys(KEYWORDS, "ansimagenta bold")
    | dict.fromkeys(QUOTED, "ansigreen")
    | {"VARIABLE": "ansicyan", "PARAMETER": "ansicyan", "COMMENT": "ansibrightblack"}
)
_WORDS = ("and", "or", "not", "exists", "forall")
_MOST_NAMES = 50


class Highlighter(Lexer):
    def lex_document(self, document: Document) -> Callable[[int], StyleAndTextTuples]:
        def fragments(number: int) -> StyleAndTextTuples:
            line = document.lines[number]
            done = 0
            parts: StyleAndTextTuples = []
            for token in tokens(line):
                parts += [("", line[done : token.start]), (_STYLES.get(token.kind, ""), token.text)]
                done = token.start + len(token.text)
            return [*parts, ("", line[done:])]

        return fragments


class Names(Completer):
    """Entities between an atom's brackets and after `=`; keywords, rules, types and relations elsewhere."""

    def __init__(self, graph: Graph, rules: Sequence[Rule] = ()) -> None:
        """It sees the rules that are added to `rules` later."""
        self.types, self.rules = graph.entity_types.names, rules
        self.entities, self.relations = graph.entity_names, graph.relation_names

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        command, space, argument = text.partition(" ")
        if text.startswith(":") and not space:
            helps = command_help().items()
            yield from (Completion(name, -len(text), display_meta=h[1]) for name, h in helps if name.startswith(text))
        elif len(command) > 1 and ":describe".startswith(command):
            for names in (self.relations, self.types, self.entities):
                yield from _names(names, argument, set())
        elif len(command) > 2 and (":rules".startswith(command) or ":forget".startswith(command)):
            yield from _names(self._rule_names([]), argument, set())
        elif not text.startswith(":") or any(name.startswith(command) for name in (":plan", ":sparql")):
            yield from self._in_query(argument if text.startswith(":") else text)

    def _in_query(self, text: str) -> Iterator[Completion]:
        found = tokens(text)
        variables = _variables(found)
        if (start := _start_of_term(found)) is not None:  # All that follows is one name, spaces and all.
            typed = text[start:].lstrip()
            yield from (Completion(name, -len(typed)) for name in variables if name.startswith(typed) and name != typed)
            if text[:start].rstrip()[-1] not in "(,":
                yield from _aggregates(typed)
            if not typed.startswith(("?", "$")):
                yield from _names(self.entities, typed, set(variables))
            return
        is_open = found and found[-1].kind in KEYWORDS | {"BARE", "UNCLOSED"} and text.endswith(found[-1].text)
        typed = found[-1].text if is_open else ""
        yield from (Completion(f"{word} ", -len(typed)) for word in _WORDS if word.startswith(typed))
        rules = [name for name in self._rule_names(found).names if not self.relations.matches(name)]
        for names in (Vocabulary(rules), self.types, self.relations):
            yield from _names(names, typed, set(), "(")
        if typed:
            yield from _aggregates(typed)

    def _rule_names(self, found: list[Token]) -> Vocabulary:
        """Those that are remembered, and those that the text being typed defines."""
        names, head = [rule.name.name for rule in self.rules], 0
        for place, token in enumerate(found):
            if token.kind == "_DEFINES" and found[head].kind == "BARE":
                names.append(found[head].text)
            elif token.kind == "_SEMICOLON" or (token.kind == "COMMENT" and place == head):
                head = place + 1
        return Vocabulary(dict.fromkeys(names))


def _aggregates(typed: str) -> Iterator[Completion]:
    return (Completion(f"{word}(", -len(typed)) for word in AGGREGATES if typed and word.startswith(typed))


def _start_of_term(found: list[Token]) -> int | None:
    """Where the entity or variable that is being typed begins, if one is."""
    start, in_atom = None, False
    for before, token in zip([None, *found], found, strict=False):
        opens_atom = token.kind == "OPEN" and before is not None and _takes_arguments(before, found)
        if (
            opens_atom
            or (token.kind in SIGNS and not (in_atom and start))
            or (token.kind == "_COMMA" and start is not None)
        ):
            start = token.start + len(token.text)
            in_atom = token.kind in ("OPEN", "_COMMA")
        elif (
            token.kind in ("CLOSE", "_SEMICOLON")
            or _ends_binders(found, token)
            or (start is not None and not in_atom and token.kind in KEYWORDS)
        ):
            start = None
    return start


def _takes_arguments(token: Token, found: list[Token]) -> bool:
    """Until its comma is typed, the sign of a path is known only by touching its relation."""
    if token.text in ("+", "*"):
        return any(own.start + len(own.text) == token.start and own.kind in QUOTED | {"BARE"} for own in found)
    return token.kind in QUOTED | {"BARE", "PARAMETER"}


def _ends_binders(found: list[Token], token: Token) -> bool:
    """Whether it is the colon of an aggregate, rather than one in a name that is not yet quoted."""
    if token.kind != "_COLON":
        return False
    before = [own for own in found if own.start < token.start]
    opening = max((place for place, own in enumerate(before) if own.kind == "OPEN"), default=0)
    return opening > 0 and before[opening - 1].text.lower() in AGGREGATES


def _variables(found: list[Token]) -> list[str]:
    names: list[str] = []
    binding = False
    for token in found:
        if _ends_binders(found, token):
            own = takewhile(lambda own: own.kind != "OPEN", reversed(found[: found.index(token)]))
            names += (binder.text for binder in own if binder.kind == "BARE")
        binding = token.kind in ("EXISTS", "FORALL") or (binding and token.kind != "_COLON")
        if token.kind == "VARIABLE" or (binding and token.kind == "BARE"):
            names.append(token.text)
    return list(dict.fromkeys(names))


def _names(vocabulary: Vocabulary, typed: str, variables: set[str], suffix: str = "") -> Iterator[Completion]:
    for name in vocabulary.containing(typed.strip("\"'"), _MOST_NAMES):
        readable, shown = vocabulary.readable(name), vocabulary.aliases.shown(name)
        spelt = quote(readable, always=readable in variables)
        meta = printable(shown) if shown != readable else ""
        yield Completion(spelt + suffix, -len(typed), printable(spelt), meta)
