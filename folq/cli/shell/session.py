"""What the shell does with each thing that is typed."""

import inspect
from collections.abc import Callable
from functools import partial

from attrs import Factory, define

import folq
from folq.cli.ask import row_to_explain
from folq.cli.output import use_colour
from folq.language.parser import parse
from folq.language.syntax import Constant, Equal, Parameter
from folq.language.tokens import QUOTED, tokens
from folq.render.finding import find_any
from folq.render.tables import Table, printable_lines

_ROWS_SHOWN = 40
_COMMANDS: dict[str, Callable[[Session, str], object]] = {}


def _command(method: Callable[[Session, str], object]) -> Callable[[Session, str], object]:
    """The docstring is its arguments, two spaces, and its line of help."""
    _COMMANDS[f":{method.__name__}"] = method
    return method


def command_help() -> dict[str, list[str]]:
    return {name: (inspect.getdoc(method) or "").split("  ") for name, method in _COMMANDS.items()}


@define
class Session:
    graph: folq.Graph
    model: folq.Model | None
    union: str
    beam: int | None
    params: dict[str, str] = Factory(dict)
    new_only: bool = False
    most: int | None = None
    _query: folq.Query | None = None
    _answers: folq.Answers | None = None

    def run(self, text: str) -> None:
        """A query or a command."""
        word, *rest = text.split(maxsplit=1)
        if not word.startswith(":"):
            result: object = self._answer(text)
        elif len(found := [name for name in _COMMANDS if name.startswith(word)]) == 1:
            result = _COMMANDS[found[0]](self, "".join(rest).strip())
        else:
            raise folq.FolqError(f"unknown command {word}", hint=f"Choose from: {', '.join(found or _COMMANDS)}.")
        if result is not None:
            print(result)

    def _answer(self, text: str) -> str:
        self._query = query = folq.query(text, self.union)
        self._answers = None  # If this query fails, the last one's rows must not pass for its own.
        ask = partial(query.answer, self.graph, self.model, params=self._params(query))
        self._answers = answers = ask(top=self.most, new_only=self.new_only, beam=self.beam)
        table = answers.to_text(self.most or _ROWS_SHOWN, colour=use_colour(), numbered=True)
        if self.most is None and len(answers) > _ROWS_SHOWN:
            return f"{table}\n:top N shows more{', and :new only the predictions' if self.model else ''}."
        return table

    @_command
    def find(self, text: str) -> object:
        """[TEXT]  search the names, labels and descriptions, or list every relation and type"""
        return find_any(self.graph, _unquoted(text))

    @_command
    def describe(self, text: str) -> object:
        """[--all] [NAME]  an entity, a relation, a type or the whole graph; --all leaves no relation out"""
        name = text.removeprefix("--all").strip()
        return self.graph.describe(_unquoted(name) or None, all=text.startswith("--all"))

    @_command
    def plan(self, text: str) -> object:
        """[QUERY]  the normal form and plan of a query, or of the last"""
        return printable_lines(self._given_or_last(text).explain())

    @_command
    def sparql(self, text: str) -> object:
        """[QUERY]  the same in SPARQL"""
        query = self._given_or_last(text)
        return printable_lines(query.to_sparql(self.graph, params=self._params(query)))

    @_command
    def why(self, number: str) -> object:
        """[N]  the proof of row N, or of the best prediction"""
        answers = self._last()
        if number and not (number.isdecimal() and 1 <= int(number) <= len(answers)):
            raise folq.FolqError(f"there is no row {number}: the last query gave {len(answers):,}")
        return (answers[int(number) - 1] if number else row_to_explain(answers)).why()

    @_command
    def rules(self, relation: str) -> object:
        """[RELATION]  the model's most precise path rules, or those of one relation"""
        if self.model is None:
            raise folq.FolqError("only a model has path rules", hint="Start the shell with --model DIR.")
        return self.model.rules(_unquoted(relation) or None)[: self.most or _ROWS_SHOWN]

    @_command
    def save(self, path: str) -> object:
        """FILE  write the last answers and their proofs to a new .csv or .json"""
        self._last().save(_unquoted(path), why=True)
        return f"wrote {len(self._last()):,} rows"

    @_command
    def top(self, number: str) -> object:
        """[N]  keep to N rows, or go back to all stored ones and 10 predictions"""
        if number and not number.isdecimal():
            raise folq.FolqError(f":top takes a whole number, not {number!r}")
        self.most = int(number) if number else None
        return self._again()

    @_command
    def new(self, _: str) -> object:
        """-  switch between all rows and predictions alone"""
        if self.model is None:
            raise folq.FolqError("only a model predicts new answers", hint="Start the shell with --model DIR.")
        self.new_only = not self.new_only
        print("predictions only" if self.new_only else "stored rows and predictions")
        return self._again()

    @_command
    def let(self, text: str) -> object:
        """K=V  give $K a value"""
        name, equals, value = text.partition("=")
        if not equals:
            raise folq.FolqError("write :let NAME=VALUE")
        self.params[name.strip().removeprefix("$")] = _unquoted(value.strip())
        return None

    @_command
    def help(self, _: str) -> object:
        """-  this list"""
        rows = [(f"{name} {arguments.strip('-')}", summary) for name, (arguments, summary) in command_help().items()]
        keys = "Type a query. Tab completes names, Ctrl-R searches the history, and Alt-Enter starts a new line."
        return f"{keys}\n{Table(('command', ''), rows)}"

    @_command
    def quit(self, _: str) -> object:
        """-  leave, as Ctrl-D does"""
        raise EOFError

    def _again(self) -> str | None:
        return self._answer(self._query.text) if self._query and self._answers is not None else None

    def _given_or_last(self, text: str) -> folq.Query:
        if query := folq.query(text, self.union) if text else self._query:
            return query
        raise folq.FolqError("ask a query first")

    def _last(self) -> folq.Answers:
        if self._answers is None:
            raise folq.FolqError("ask a query first")
        return self._answers

    def _params(self, query: folq.Query) -> dict[str, str]:
        used = {slot.name.name for slot in query.program.slots if isinstance(slot.name, Parameter)}
        return {name: value for name, value in self.params.items() if name in used}


def _unquoted(text: str) -> str:
    """A name may be typed plainly, or as a query spells it."""
    if len(found := tokens(text)) == 1 and found[0].kind in QUOTED - {"UNCLOSED"}:
        match parse(f"{text} = {text}"):
            case Equal(Constant(name)):
                return name
    return text
