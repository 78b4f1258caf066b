"""The abstract syntax. Spans serve error messages and take no part in equality."""

from collections.abc import Callable, Iterator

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


type Formula = Atom | Equal | Not | And | Or | Implies | Exists | Forall


def subformulas(formula: Formula) -> Iterator[Formula]:
    """The formula and all within it, in the order written."""
    pending = [formula]
    while pending:
        yield (current := pending.pop())
        match current:
            case And(parts) | Or(parts):
                pending.extend(reversed(parts))
            case Implies(premise, conclusion):
                pending += [conclusion, premise]
            case Not() | Exists() | Forall():
                pending.append(current.body)


def map_links(formula: Formula, change: Callable[[Atom | Equal], Formula]) -> Formula:
    """With each atom and equality replaced."""
    match formula:
        case Atom() | Equal():
            return change(formula)
        case And(parts) | Or(parts):
            return evolve(formula, parts=tuple(map_links(part, change) for part in parts))
        case Implies(premise, conclusion):
            return Implies(map_links(premise, change), map_links(conclusion, change))
        case Not(body) | Exists(_, body) | Forall(_, body):
            return evolve(formula, body=map_links(body, change))


def free_variables(formula: Formula) -> tuple[Variable, ...]:
    """The variables that no quantifier in `formula` binds, in order of first appearance."""
    bound: set[Variable] = set()
    seen: dict[Variable, None] = {}
    for part in subformulas(formula):
        if isinstance(part, Atom | Equal):
            seen.update((term, None) for term in (part.head, part.tail) if isinstance(term, Variable))
        elif isinstance(part, Exists | Forall):
            bound.update(part.variables)
    # The parser refuses shadowing, so no name is both bound and free.
    return tuple(variable for variable in seen if variable not in bound)
