"""Formulas as text that parses back to the same formula."""

import json
from typing import assert_never

import regex

from folq.language.syntax import (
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
    Not,
    Or,
    Parameter,
    Rule,
    Term,
    Variable,
)

_BARE = regex.compile(r"(?!(?:not|and|or|exists|forall|NOT|AND|OR|EXISTS|FORALL|_)\b)\w+")
_NUMBER = regex.compile(r"-?[0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]+)?")
_TIGHTNESS = {"+": 1, "-": 1, "*": 2, "/": 2}
_LOOSEST, _OR, _AND, _NOT = range(4)


def quote(name: str, always: bool = False) -> str:
    """A name as a query must spell it."""
    return name if not always and _BARE.fullmatch(name) else json.dumps(name, ensure_ascii=False)


def printable(text: str) -> str:
    """Control characters spelt out, so that a name cannot move a terminal's cursor."""
    return text if text.isprintable() else "".join(c if c.isprintable() or c > "\x9f" else repr(c)[1:-1] for c in text)


def show_term(term: Term) -> str:
    match term:
        case Constant():
            is_number = not term.quoted and term.name[:1] in "-.0123456789" and _NUMBER.fullmatch(term.name)
            return term.name if is_number else quote(term.name, always=term.quoted)
        case Parameter():
            return f"${term.name}"
        case Anonymous():
            return "_"
        case _:
            return term.name


def show_expression(expression: Expression, context: int = 0) -> str:
    match expression:
        case Arithmetic(operator, left, right):
            tightness = _TIGHTNESS[operator]
            text = f"{show_expression(left, tightness)} {operator} {show_expression(right, tightness + 1)}"
            return text if tightness >= context else f"({text})"
        case Aggregate(function, variables, body):
            return f"{function}({', '.join(map(show_term, variables))}: {show(body)})"
        case Constant() | Parameter() | Variable():
            return show_term(expression)
        case _:
            assert_never(expression)


def show_rule(rule: Rule) -> str:
    return f"{show(Call(rule.name, rule.variables))} := {show(rule.body)};"


def show(formula: Formula, context: int = _LOOSEST, last: bool = True) -> str:
    """`context` is how tightly the surroundings bind; `last` says that nothing follows on the right."""
    match formula:
        case Atom(relation, head, tail):
            return f"{show_term(relation)}({show_term(head)}, {show_term(tail)})"
        case Equal(head, tail):
            return f"{show_term(head)} = {show_term(tail)}"
        case Call(relation, terms, repeat):
            return f"{show_term(relation)}{repeat}({', '.join(map(show_term, terms))})"
        case Compare(operator, left, right):
            return f"{show_expression(left)} {operator} {show_expression(right)}"
        case Exists((Anonymous(), *_), body):
            return show(body)
        case Not(Equal(head, tail)):
            return f"{show_term(head)} != {show_term(tail)}"
        case Not(body):
            return f"not {show(body, _NOT, last)}"
        case Exists(variables, body) | Forall(variables, body) if last:
            word = "exists" if isinstance(formula, Exists) else "forall"
            return f"{word} {', '.join(map(show_term, variables))}: {show(body)}"
        case Implies(premise, conclusion) if context == _LOOSEST:
            return f"{show(premise, _OR, last=False)} -> {show(conclusion, _LOOSEST, last)}"
        case Or((part,)):
            return show(part, context, last)
        case Or(parts) if context <= _OR:
            return _join(" or ", parts, _AND, last) or "false"
        case And(parts) if context <= _AND:
            return _join(" and ", parts, _NOT, last) or "true"
        case _:
            return f"({show(formula)})"


def _join(word: str, parts: tuple[Formula, ...], context: int, last: bool) -> str:
    return word.join(show(part, context, last and i == len(parts)) for i, part in enumerate(parts, 1))
