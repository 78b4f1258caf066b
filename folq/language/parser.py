"""Text to formula: Lark builds the tree, and one walk over it resolves each name's scope."""

import json
import re
from functools import cache, lru_cache
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Tree, UnexpectedInput

from folq import limits
from folq.errors import QuerySyntaxError, Span
from folq.language.syntax import (
    AGGREGATES,
    Aggregate,
    And,
    Anonymous,
    Arithmetic,
    Atom,
    Call,
    Compare,
    Constant,
    Equal,
    Exists,
    Expression,
    Forall,
    Formula,
    Implies,
    Name,
    Not,
    Or,
    Parameter,
    Rule,
    Term,
    Variable,
    free_variables,
)
lazy from folq.language.hints import ARITY, QUOTE, syntax_error

_SIGNS = {"equality": "=", "inequality": "!=", "≤": "<=", "≥": ">="}
_UNQUOTED_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}\b")
_HEAD = "A rule's head has a ? variable for each argument: sibling(?A, ?B) := ...;"


class Source(NamedTuple):
    rules: tuple[Rule, ...]
    formula: Formula | None
    is_first_order: bool
    """Whether the formula has only binary atoms and equalities."""


def grammar_text() -> str:
    """A wheel has the grammar beside this file; a checkout has it at the top."""
    packaged = Path(__file__).with_name("folq.lark")
    path = packaged if packaged.exists() else Path(__file__).parents[2] / "grammar" / "folq.lark"
    return path.read_text(encoding="utf-8")


@cache
def lark_parser() -> Lark:
    # The contextual lexer would read `r(a, ?X) order(b, ?X)` as `... or der(b, ?X)`.
    return Lark(grammar_text(), parser="lalr", lexer="basic", regex=True)


def parse_source(text: str) -> Source:
    """Rules, a formula, or both. In the result every binder is used and none shadows another variable."""
    if not isinstance(text, str):
        raise QuerySyntaxError(f"a query is text, not {type(text).__name__}")
    limits.LENGTH.check(len(text))
    try:
        trees: list[Any] = lark_parser().parse(text).children
    except UnexpectedInput as error:
        raise syntax_error(text, error) from None
    rules = tuple(_Builder(text).rule(tree) for tree in trees if tree.data == "rule")
    builder = _Builder(text)
    formula = None if trees[-1].data == "rule" else builder.query(trees[-1])
    return Source(rules, formula, builder.is_first_order)


def parse(text: str) -> Formula:
    """A formula with no rules before it."""
    rules, formula, _ = parse_source(text)
    if formula is None or rules:
        raise QuerySyntaxError("a rule cannot stand here", rules[0].span)
    return formula


@lru_cache(256)
def parse_rules(text: str) -> tuple[Rule, ...]:
    """Any number of rules, and nothing else."""
    if not re.sub(r"#[^\r\n]*", "", text).strip():
        return ()
    rules, formula, _ = parse_source(text)
    if formula is not None:
        hint = "Each rule is written name(?A, ?B) := ...; and the query is given apart."
        end = len(text.rstrip())
        raise QuerySyntaxError("shared rules cannot end in a query", Span(text, end - 1, end), hint)
    return rules


@lru_cache(1)
def _numbered_names(text: str) -> set[str]:
    return set(re.findall(r"_[0-9]+", text))


class _Builder:
    """For one rule or query."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.uses: dict[str, int] = {}  # The binders in scope.
        self.binders: list[Variable] = []
        self.free: set[str] = set()
        self.max_depth = limits.NESTING.value
        self.is_first_order = True
        self.unused_names = (name for n in count(1) if (name := f"_{n}") not in _numbered_names(text))

    def rule(self, tree: Any) -> Rule:
        head, body = tree.children[0], self.query(tree.children[1])
        name, variables = self.name(head.children[0]), []
        if not isinstance(name, Constant):
            raise QuerySyntaxError("a parameter cannot name a rule", name.span)
        for item in head.children[2].children:
            variable = Variable(str(item), self.span(item))
            if not isinstance(item, Token) or item.type != "VARIABLE":
                hint = f"{_HEAD} To fix an argument, write ?B = name in the body."
                raise QuerySyntaxError("only a ? variable can stand in a rule's head", variable.span, hint)
            if variable in variables:
                hint = "Use two variables, and write ?A = ?B in the body."
                raise QuerySyntaxError(f"{item} stands twice in the rule's head", variable.span, hint)
            if variable.name not in self.free:
                hint = "Use it there, or take it out of the head."
                raise QuerySyntaxError(f"{item} is not a free variable of the rule's body", variable.span, hint)
            variables.append(variable)
        for variable in free_variables(body):
            if variable not in variables:
                hint = f"Add it to the head, or bind it with `exists {variable.name}:`."
                raise QuerySyntaxError(f"{variable.name} is not in the rule's head", variable.span, hint)
        return Rule(name, tuple(variables), body, self.span(head))

    def query(self, tree: Any) -> Formula:
        formula = self.formula(tree, 0)
        for binder in self.binders:
            if binder.name in self.free:
                message = f"{binder.name} is bound here but is an answer variable elsewhere"
                raise QuerySyntaxError(message, binder.span, "Give one of them another name.")
        return formula

    def check_depth(self, tree: Any, depth: int) -> None:
        # Variables count too: a chain of them is a plan as deep.
        if (size := depth + len(self.uses) + len(self.free)) > self.max_depth:
            limits.NESTING.check(size, self.span(tree))

    def formula(self, tree: Any, depth: int) -> Formula:
        self.check_depth(tree, depth)
        items, inner = tree.children, depth + 1
        match tree.data:
            case "atom" | "path":
                return self.atom(tree)
            case "equality" | "inequality" | "comparison":
                return self.comparison(tree, inner)
            case "conjunction":
                return And(tuple(self.formula(item, inner) for item in items))
            case "disjunction":
                return Or(tuple(self.formula(item, inner) for item in items))
            case "implication":
                return Implies(self.formula(items[0], inner), self.formula(items[1], inner))
            case "negation":
                return Not(self.formula(items[1], inner), self.span(tree))
            case "brackets":
                return self.formula(items[1], inner)
            case _:
                variables, body = self.scope(items[1], items[2], inner)
                return Exists(variables, body) if tree.data == "exists" else Forall(variables, body)

    def scope(self, binders: Any, tree: Any, depth: int) -> tuple[tuple[Variable, ...], Formula]:
        variables = tuple(self.bind(token) for token in binders.children)
        body = self.formula(tree, depth)
        for variable in variables:
            self.release(variable)
        return variables, body

    def atom(self, tree: Any) -> Formula:
        items, span = tree.children, self.span(tree)
        relation, terms = self.name(items[0]), tuple(map(self.argument, items[-2].children))
        atom: Formula
        if tree.data == "path":
            if len(terms) != 2:
                raise QuerySyntaxError("a path has two ends", span, f"Write r{items[1]}(a, b).")
            atom = Call(relation, terms, str(items[1]), span)
        else:
            atom = Atom(relation, terms[0], terms[1], span) if len(terms) == 2 else Call(relation, terms, "", span)
        self.is_first_order &= isinstance(atom, Atom)
        anonymous = [term for term in terms if isinstance(term, Anonymous)]
        return Exists(tuple(anonymous), atom) if anonymous else atom

    def argument(self, item: Any) -> Term:
        if isinstance(item, Token):
            if item.value == "_" and "_" not in self.uses:
                return Anonymous(next(self.unused_names), self.span(item))
            return self.term(item)
        if (number := self.negative_number(item)) is None:
            hint = f"{ARITY} To use a computed value, bind it first: M = -N."
            raise QuerySyntaxError("an argument cannot be computed", self.span(item), hint)
        return number

    def negative_number(self, tree: Any) -> Constant | None:
        digits = tree.children[1]
        if isinstance(digits, Token) and digits[0] in "0123456789." and digits not in self.uses:
            return Constant(f"-{digits}", self.span(tree))
        return None

    def comparison(self, tree: Any, depth: int) -> Formula:
        items, span = tree.children, self.span(tree)
        left, right = self.expression(items[0], depth), self.expression(items[-1], depth)
        if (
            tree.data == "comparison"
            or isinstance(left, Arithmetic | Aggregate)
            or isinstance(right, Arithmetic | Aggregate)
        ):
            self.is_first_order = False
            sign = _SIGNS.get(tree.data) or _SIGNS.get(items[1], str(items[1]))
            return Compare(sign, left, right, span)
        return Equal(left, right, span) if tree.data == "equality" else Not(Equal(left, right, span), span)

    def expression(self, tree: Any, depth: int) -> Expression:
        if isinstance(tree, Token):
            return self.term(tree)
        self.check_depth(tree, depth)
        items, inner = tree.children, depth + 1
        match tree.data:
            case "arithmetic":
                if day := _UNQUOTED_DATE.match(self.text, self.span(tree).start):
                    hint = f'Write "{day[0]}". To subtract, put spaces around the signs.'
                    raise QuerySyntaxError("a date must be quoted", Span(self.text, *day.span()), hint)
                return Arithmetic(str(items[1]), self.expression(items[0], inner), self.expression(items[2], inner))
            case "opposite":
                return self.negative_number(tree) or Arithmetic("-", Constant("0"), self.expression(items[1], inner))
            case "group":
                return self.expression(items[1], inner)
            case _:
                return self.aggregate(tree, inner)

    def aggregate(self, tree: Any, depth: int) -> Aggregate:
        word, _, binders, body, _ = tree.children
        if word.lower() not in AGGREGATES:
            hint = f"The aggregates are {', '.join(AGGREGATES)}. {QUOTE}"
            raise QuerySyntaxError(f"there is no aggregate {str(word)!r}", self.place(word), hint)
        for item in binders.children:
            if not isinstance(item, Token) or item.type not in ("BARE", "VARIABLE"):
                hint = f"As in {word}(V: ...)."
                raise QuerySyntaxError("an aggregate binds bare names", self.span(item), hint)
        return Aggregate(word.lower(), *self.scope(binders, body, depth), self.span(tree))

    def bind(self, token: Token) -> Variable:
        variable = Variable(str(token), self.place(token))
        if variable.name in self.uses:
            raise QuerySyntaxError(f"{token} is already bound", variable.span, "Give one of them another name.")
        self.uses[variable.name] = 0
        self.binders.append(variable)
        return variable

    def release(self, variable: Variable) -> None:
        if not self.uses.pop(variable.name):
            hint = f"Write it in the body exactly as here, {variable.name}, or remove it."
            raise QuerySyntaxError(f"{variable.name} is bound but never used", variable.span, hint)

    def term(self, token: Token) -> Term:
        written = str(token)
        if written in self.uses:
            self.uses[written] += 1
        elif token.type == "VARIABLE":
            self.free.add(written)
        else:
            return self.name(token)
        return Variable(written, self.place(token))

    def name(self, token: Token) -> Name:
        span = self.place(token)
        match token.type:
            case "BARE" | "DECIMAL":
                if token.value == "_":
                    hint = 'It means "some entity". For a name that is spelt so, write "_".'
                    raise QuerySyntaxError("_ can only be an argument of an atom", span, hint)
                return Constant(str(token), span)
            case "PARAMETER":
                return Parameter(token[1:], span)
            case "DOUBLE_QUOTED":
                try:
                    return Constant(json.loads(token, strict=False), span, quoted=True)
                except json.JSONDecodeError:
                    hint = "Double quotes take JSON escapes: write \\\\ for a backslash, or use single quotes."
                    raise QuerySyntaxError("bad escape in a quoted name", span, hint) from None
            case _:
                return Constant(token[1:-1], span, quoted=True)

    def place(self, token: Any) -> Span:
        return Span(self.text, token.start_pos, token.end_pos)

    def span(self, tree: Any) -> Span:
        first = last = tree
        while isinstance(first, Tree):
            first = first.children[0]
        while isinstance(last, Tree):
            last = last.children[-1]
        return Span(self.text, first.start_pos, last.end_pos)
