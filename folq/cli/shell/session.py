"""What the shell does with each thing that is typed."""

import inspect
from collections.abc import Callable
from functools import partial

from attrs import Factory, define

import folq
from folq.api.models import check_caution
from folq.cli.ask import row_to_explain
from folq.cli.output import use_colour
from folq.compiler.rules.program import check_rules
from folq.engine.columns import check_sortable, sort_keys
from folq.language.parser import parse, parse_rules
from folq.language.printing import quote, show_rule
from folq.language.syntax import Constant, Equal, Rule
from folq.language.tokens import QUOTED, split_rules, tokens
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
    _caution: float = 1
    params: dict[str, str] = Factory(dict)
    new_only: bool = False
    most: int | None = None
    order_by: str | None = None
    defined: list[Rule] = Factory(list)
    _query: folq.Query | None = None
    _answers: folq.Answers | None = None

    def run(self, text: str) -> None:
        """A query or a command."""
        word, *rest = text.split(maxsplit=1)
        if not word.startswith(":"):
            result = self._enter(text)
        elif (
            len(found := [name for name in _COMMANDS if name.startswith(word)]) == 1 or word == ":f"
        ):  # As ever, :find.
            result = _COMMANDS[found[0]](self, "".join(rest).strip())
        else:
            raise folq.FolqError(f"unknown command {word}", hint=f"Choose from: {', '.join(found or _COMMANDS)}.")
        if result is not None:
            print(result)

    def _enter(self, text: str) -> object:
        """Rules are remembered, whether or not a query follows them."""
        rules, rest = split_rules(text)
        if not rest:
            return f"defined {', '.join(dict.fromkeys(quote(rule.name.name) for rule in self.define(text)))}"
        query = self._compiled(text)
        self.define("\n".join(rules))
        self.order_by = None
        return self._answer(query)

    def define(self, text: str) -> tuple[Rule, ...]:
        """Remember the rules, unless they are wrong beside the earlier ones."""
        rules = parse_rules(text)
        together = list(dict.fromkeys([*self.defined, *rules]))
        check_rules(together)
        self.defined[:] = together
        return rules

    def _compiled(self, text: str) -> folq.Query:
        return folq.query(text, self.union, rules=map(show_rule, self.defined))

    def _answer(self, query: folq.Query) -> str:
        self._query = query
        self._answers = None  # If this query fails, the last one's rows must not pass for its own.
        ask = partial(query.answer, self.graph, self.model, params=self._params(query))
        self._answers = answers = ask(
            top=self.most, new_only=self.new_only, order_by=self.order_by, beam=self.beam, caution=self._caution
        )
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
    def rules(self, name: str) -> object:
        """[NAME]  the rules defined here, and the model's most precise path rules; or those of one name"""
        name = _unquoted(name)
        lines = [printable_lines(show_rule(rule)) for rule in self.defined if name in ("", rule.name.name)]
        has_mined = self.model is not None and self.model.backend.path_rules() is not None
        if not lines and not has_mined:
            return "no rules. Type one, as in near(?A, ?B) := r(?A, ?B) or r(?B, ?A); a fuzzy model also has its own."
        if self.model is not None and not lines:
            return self._mined(self.model, name)
        is_relation = not name or self.graph.relation_names.matches(name)
        if self.model is not None and has_mined and is_relation:
            lines += ["# The model's path rules, which count once they are pasted in:", self._mined(self.model, name)]
        return "\n".join(lines)

    def _mined(self, model: folq.Model, relation: str) -> str:
        return str(model.rules(relation or None)[: self.most or _ROWS_SHOWN])

    @_command
    def forget(self, name: str) -> object:
        """[NAME]  drop the rules of one name, or all"""
        kept = [rule for rule in self.defined if name and rule.name.name != _unquoted(name)]
        if name and len(kept) == len(self.defined):
            raise folq.FolqError(f"no rule is named {name}", hint=":rules lists them.")
        dropped = len(self.defined) - len(kept)
        self.defined[:] = kept
        return f"forgot {dropped:,} {'rule' if dropped == 1 else 'rules'}"

    @_command
    def order(self, columns: str) -> object:
        """[-]COLUMN  sort the last answers by columns, with - for descending"""
        self._last()
        check_sortable(sort_keys(columns or None), self._given_or_last("").columns)
        self.order_by = columns or None
        return self._again()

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
        if self.model is None and not self.graph.split_confidences:
            raise folq.FolqError("only a model predicts new answers", hint="Start the shell with --model DIR.")
        self.new_only = not self.new_only
        print("predictions only" if self.new_only else "stored rows and predictions")
        return self._again()

    @_command
    def caution(self, number: str) -> object:
        """[C]  multiply the odds of what `not` excludes by C, or go back to probabilities"""
        try:
            caution = float(number or 1)
        except ValueError:
            raise folq.FolqError(f":caution takes a number, not {number!r}") from None
        check_caution(caution, self.model)
        self._caution = caution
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
        return self._answer(self._query) if self._query and self._answers is not None else None

    def _given_or_last(self, text: str) -> folq.Query:
        if query := self._compiled(text) if text else self._query:
            return query
        raise folq.FolqError("ask a query first")

    def _last(self) -> folq.Answers:
        if self._answers is None:
            raise folq.FolqError("ask a query first")
        return self._answers

    def _params(self, query: folq.Query) -> dict[str, str]:
        return {name: value for name, value in self.params.items() if name in query.program.parameters}


def _unquoted(text: str) -> str:
    """A name may be typed plainly, or as a query spells it."""
    if len(found := tokens(text)) == 1 and found[0].kind in QUOTED - {"UNCLOSED"}:
        match parse(f"{text} = {text}"):
            case Equal(Constant(name)):
                return name
    return text
