"""The abstract syntax. Spans serve error messages and take no part in equality."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import assert_never

from attrs import evolve, field, frozen

from folq.errors import Span


@frozen
class Constant:
    """An entity or a relation, by name."""

    name: str
    span: Span | None = field(default=None, eq=False, repr=False)
    quoted: bool = field(default=False, eq=False, repr=False)


@frozen
class Parameter:
    """`$name`: a constant supplied when the query is answered."""

    name: str
    span: Span | None = field(default=None, eq=False, repr=False)


@frozen(cache_hash=True)
class Variable:
    """A bound or free variable. The name keeps its `?` where it was written with one."""

    name: str
    span: Span | None = field(default=None, eq=False, repr=False)


class Anonymous(Variable):
    """`_`: a variable that only its own atom has. The parser binds it just outside that atom."""

    __slots__ = ()


type Name = Constant | Parameter
type Term = Name | Variable


@frozen(cache_hash=True)
class Atom:
    """True when the triple (head, relation, tail) holds."""

    relation: Name
    head: Term
    tail: Term
    span: Span | None = field(default=None, eq=False, repr=False)


@frozen(cache_hash=True)
class Equal:
    """True when both sides are the same entity. They are named as an atom's are, being links too."""

    head: Term
    tail: Term
    span: Span | None = field(default=None, eq=False, repr=False)


@frozen(cache_hash=True)
class Call:
    """Any other atom: a type, a rule with other than two arguments, or a path if `repeat` is + or *."""

    relation: Name
    terms: tuple[Term, ...]
    repeat: str = ""
    span: Span | None = field(default=None, eq=False, repr=False)


@frozen(cache_hash=True)
class Arithmetic:
    """One of + - * and /."""

    operator: str
    left: Expression
    right: Expression


@frozen
class Aggregate:
    """One of `AGGREGATES`, over the distinct bindings of `variables` that make `body` true."""

    function: str
    variables: tuple[Variable, ...]
    body: Formula
    span: Span | None = field(default=None, eq=False, repr=False)


type Expression = Term | Arithmetic | Aggregate
AGGREGATES = ("count", "sum", "min", "max", "avg")


@frozen(cache_hash=True)
class Compare:
    """True when both sides are numbers, or both dates, and `operator` holds: one of = != < <= > and >=."""

    operator: str
    left: Expression
    right: Expression
    span: Span | None = field(default=None, eq=False, repr=False)

    @cached_property
    def variables(self) -> frozenset[Variable]:
        """Not those inside an aggregate."""
        return frozenset(term for term in terms_of(self) if isinstance(term, Variable))


@frozen
class Not:
    body: Formula
    span: Span | None = field(default=None, eq=False, repr=False)


@frozen
class And:
    parts: tuple[Formula, ...]


@frozen
class Or:
    parts: tuple[Formula, ...]


@frozen
class Implies:
    premise: Formula
    conclusion: Formula


@frozen
class Exists:
    """True when some entities, put for `variables`, make `body` true."""

    variables: tuple[Variable, ...]
    body: Formula


@frozen
class Forall:
    """True when all entities, put for `variables`, make `body` true."""

    variables: tuple[Variable, ...]
    body: Formula


type Formula = Atom | Equal | Call | Compare | Not | And | Or | Implies | Exists | Forall


@frozen
class Rule:
    """`name(variables) := body;`"""

    name: Constant
    variables: tuple[Variable, ...]
    body: Formula
    span: Span | None = field(default=None, eq=False, repr=False)


def operands(expression: Expression) -> Iterator[Term | Aggregate]:
    """What the arithmetic is done on, left to right."""
    if isinstance(expression, Arithmetic):
        yield from operands(expression.left)
        yield from operands(expression.right)
    else:
        yield expression


def map_operands(expression: Expression, change: Callable[[Term | Aggregate], Expression]) -> Expression:
    if isinstance(expression, Arithmetic):
        left, right = map_operands(expression.left, change), map_operands(expression.right, change)
        return Arithmetic(expression.operator, left, right)
    return change(expression)


def terms_of(leaf: Atom | Equal | Call | Compare) -> tuple[Term, ...]:
    """Not those inside an aggregate."""
    match leaf:
        case Atom() | Equal():
            return leaf.head, leaf.tail
        case Call():
            return leaf.terms
        case Compare():
            sides = (*operands(leaf.left), *operands(leaf.right))
            return tuple(operand for operand in sides if not isinstance(operand, Aggregate))


def subformulas(formula: Formula) -> Iterator[Formula | Aggregate | Term]:
    """The formula and all within it, in the order written. That includes the operands of a comparison."""
    pending: list[Formula | Aggregate | Term] = [formula]
    while pending:
        yield (current := pending.pop())
        match current:
            case Atom():
                pass
            case And(parts) | Or(parts):
                pending.extend(reversed(parts))
            case Implies(premise, conclusion):
                pending += [conclusion, premise]
            case Not() | Exists() | Forall() | Aggregate():
                pending.append(current.body)
            case Compare(_, left, right):
                pending.extend(reversed([*operands(left), *operands(right)]))
            case Equal() | Call() | Constant() | Parameter() | Variable():
                pass
            case _:
                assert_never(current)


def is_first_order(formula: Formula) -> bool:
    """Whether its only conditions are binary atoms and equalities."""
    return not any(isinstance(part, Call | Compare) for part in subformulas(formula))


def map_links(formula: Formula, change: Callable[[Atom | Equal], Formula]) -> Formula:
    """A first-order formula, with each atom and equality replaced."""
    match formula:
        case Atom() | Equal():
            return change(formula)
        case Call() | Compare():
            return formula
        case And(parts) | Or(parts):
            return evolve(formula, parts=tuple(map_links(part, change) for part in parts))
        case Implies(premise, conclusion):
            return Implies(map_links(premise, change), map_links(conclusion, change))
        case Not(body) | Exists(_, body) | Forall(_, body):
            return evolve(formula, body=map_links(body, change))


def free_variables(formula: Formula) -> tuple[Variable, ...]:
    """The variables that nothing in `formula` binds, in order of first appearance."""
    bound: set[Variable] = set()
    seen: dict[Variable, None] = {}
    for part in subformulas(formula):
        if isinstance(part, Atom | Equal | Call):
            for term in terms_of(part):
                if isinstance(term, Variable):
                    seen[term] = None
        elif isinstance(part, Variable):
            seen[part] = None
        elif isinstance(part, Exists | Forall | Aggregate):
            bound.update(part.variables)
    # The parser refuses shadowing, so no name is both bound and free.
    return tuple(variable for variable in seen if variable not in bound)
