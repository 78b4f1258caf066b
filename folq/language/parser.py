"""Text to formula: Lark builds the tree, and one walk over it resolves each name's scope."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput

from folq import limits
from folq.errors import QuerySyntaxError, Span
from folq.language.hints import syntax_error
from folq.language.syntax import (
    And,
    Atom,
    Constant,
    Equal,
    Exists,
    Forall,
    Formula,
    Implies,
    Name,
    Not,
    Or,
    Parameter,
    Term,
    Variable,
)


def grammar_text() -> str:
    """A wheel has the grammar beside this file; a checkout has it at the top."""
    packaged = Path(__file__).with_name("folq.lark")
    path = packaged if packaged.exists() else Path(__file__).parents[2] / "grammar" / "folq.lark"
    return path.read_text(encoding="utf-8")


@cache
def lark_parser() -> Lark:
    # The contextual lexer would read `r(a, ?X) order(b, ?X)` as `... or der(b, ?X)`.
    return Lark(grammar_text(), parser="lalr", lexer="basic", regex=True)


def parse(text: str) -> Formula:
    """Parse one query. In the result every binder is used and none shadows another variable."""
    if not isinstance(text, str):
        raise QuerySyntaxError(f"a query is text, not {type(text).__name__}")
    limits.LENGTH.check(len(text))
    try:
        tree = lark_parser().parse(text)
    except UnexpectedInput as error:
        raise syntax_error(text, error) from None
    return _Builder(text).query(tree)


class _Builder:
    def __init__(self, text: str) -> None:
        self.text = text
        self.uses: dict[str, int] = {}  # The binders in scope.
        self.binders: list[Variable] = []
        self.free: set[str] = set()
        self.max_depth = limits.NESTING.value

    def query(self, tree: Tree[Token]) -> Formula:
        formula = self.formula(tree.children[0], 0)
        for binder in self.binders:
            if binder.name in self.free:
                message = f"{binder.name} is bound here but is an answer variable elsewhere"
                raise QuerySyntaxError(message, binder.span, "Give one of them another name.")
        return formula

    def formula(self, tree: Any, depth: int) -> Formula:
        # Variables count too: a chain of them is a plan as deep.
        if (size := depth + len(self.uses) + len(self.free)) > self.max_depth:
            limits.NESTING.check(size, self.span(tree, tree))
        items, inner = tree.children, depth + 1
        match tree.data:
            case "atom":
                return Atom(self.name(items[0]), self.term(items[2]), self.term(items[3]), self.span(tree, tree))
            case "equality" | "inequality":
                equal = Equal(self.term(items[0]), self.term(items[1]), self.span(tree, tree))
                return equal if tree.data == "equality" else Not(equal, equal.span)
            case "conjunction":
                return And(tuple(self.formula(item, inner) for item in items))
            case "disjunction":
                return Or(tuple(self.formula(item, inner) for item in items))
            case "implication":
                return Implies(self.formula(items[0], inner), self.formula(items[1], inner))
            case "negation":
                return Not(self.formula(items[1], inner), self.span(tree, tree))
            case "brackets":
                return self.formula(items[1], inner)
            case _:
                variables = tuple(self.bind(token) for token in items[1].children)
                body = self.formula(items[2], inner)
                for variable in variables:
                    self.release(variable)
                return Exists(variables, body) if tree.data == "exists" else Forall(variables, body)

    def bind(self, token: Token) -> Variable:
        variable = Variable(str(token), self.span(token, token))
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
        return Variable(written, self.span(token, token))

    def name(self, token: Token) -> Name:
        span = self.span(token, token)
        match token.type:
            case "BARE":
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

    def span(self, first: Any, last: Any) -> Span:
        while isinstance(first, Tree):
            first = first.children[0]
        while isinstance(last, Tree):
            last = last.children[-1]
        return Span(self.text, first.start_pos, last.end_pos)
