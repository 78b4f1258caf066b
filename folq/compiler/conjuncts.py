"""What a normal form is made of, and what can be read from it."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import assert_never, cast

from attrs import evolve, field, frozen

from folq.errors import Span
from folq.language.syntax import (
    Aggregate,
    And,
    Atom,
    Call,
    Compare,
    Constant,
    Equal,
    Exists,
    Formula,
    Name,
    Not,
    Or,
    Term,
    Variable,
    map_operands,
    terms_of,
)


@frozen(cache_hash=True)
class Conjunct:
    """True when some entities, put for `variables`, make every literal true."""

    variables: tuple[Variable, ...]
    literals: tuple[LogicalLiteral, ...]

    @cached_property
    def free(self) -> frozenset[Variable]:
        return frozenset().union(*map(variables_of, self.literals)).difference(self.variables)

    @cached_property
    def size(self) -> int:
        """The number of atoms, counting a shared sub-query each time it is used."""
        return sum(sum(scope.size for scope in scopes_of(item)) or 1 for item in self.literals)


@frozen(cache_hash=True)
class Excluded:
    """True when `body` is false: a negated atom, or a whole `not exists`."""

    body: Conjunct
    span: Span | None = field(default=None, eq=False, repr=False)


@frozen(cache_hash=True)
class Aggregation:
    """`result` is `function` over the distinct bindings of `variables` that make any alternative true."""

    result: Variable
    function: str
    variables: tuple[Variable, ...]
    alternatives: tuple[Conjunct, ...]
    span: Span | None = field(default=None, eq=False, repr=False)

    @cached_property
    def outer(self) -> frozenset[Variable]:
        return frozenset().union(*(conjunct.free for conjunct in self.alternatives)).difference(self.variables)


@frozen(cache_hash=True)
class Predicate:
    """A relation that rules define. One with a `role` is a working table of their evaluation."""

    name: str
    arity: int
    repeat: str = ""
    role: str = ""
    written: Name = field(default=Constant(""), eq=False, repr=False)


@frozen(cache_hash=True)
class Derived:
    """An atom whose relation is defined by rules."""

    predicate: Predicate
    terms: tuple[Term, ...]
    span: Span | None = field(default=None, eq=False, repr=False)


type Leaf = Atom | Equal | Call | Compare | Derived
type LogicalLiteral = Leaf | Excluded | Aggregation


def variables_of(literal: LogicalLiteral) -> frozenset[Variable]:
    if isinstance(literal, Atom):
        return frozenset([term for term in (literal.head, literal.tail) if isinstance(term, Variable)])
    if isinstance(literal, Compare):
        return literal.variables
    if isinstance(literal, Excluded):
        return literal.body.free
    if isinstance(literal, Aggregation):
        return literal.outer | {literal.result}
    return frozenset(term for term in leaf_terms(literal) if isinstance(term, Variable))


def leaf_terms(leaf: Leaf) -> tuple[Term, ...]:
    return leaf.terms if isinstance(leaf, Derived) else terms_of(leaf)


def scopes_of(literal: LogicalLiteral) -> tuple[Conjunct, ...]:
    """The conjuncts directly inside it."""
    if isinstance(literal, Excluded):
        return (literal.body,)
    return literal.alternatives if isinstance(literal, Aggregation) else ()


def all_literals(conjunct: Conjunct) -> Iterator[LogicalLiteral]:
    """At every depth, in the order written."""
    for literal in conjunct.literals:
        yield literal
        for scope in scopes_of(literal):
            yield from all_literals(scope)


def map_terms(literal: LogicalLiteral, change: Callable[[Term], Term]) -> LogicalLiteral:
    """With every term replaced, binders too. Those must stay variables."""
    match literal:
        case Atom():
            return Atom(literal.relation, change(literal.head), change(literal.tail), literal.span)
        case Equal():
            return Equal(change(literal.head), change(literal.tail), literal.span)
        case Call() | Derived():
            return evolve(literal, terms=tuple(map(change, literal.terms)))
        case Compare(operator, left, right):
            left, right = (map_operands(side, lambda term: change(cast(Term, term))) for side in (left, right))
            return Compare(operator, left, right, literal.span)
        case Excluded(body):
            return Excluded(map_conjunct(body, change), literal.span)
        case Aggregation(result, function, variables, alternatives):
            result, *binders = (cast(Variable, change(variable)) for variable in (result, *variables))
            alternatives = tuple(map_conjunct(conjunct, change) for conjunct in alternatives)
            return Aggregation(result, function, tuple(binders), alternatives, literal.span)
        case _:
            assert_never(literal)


def map_conjunct(conjunct: Conjunct, change: Callable[[Term], Term]) -> Conjunct:
    variables = tuple(cast(Variable, change(variable)) for variable in conjunct.variables)
    return Conjunct(variables, tuple(map_terms(literal, change) for literal in conjunct.literals))


def as_formula(conjunct: Conjunct) -> Formula:
    parts = tuple(map(literal_formula, conjunct.literals))
    body = parts[0] if len(parts) == 1 else And(parts)
    return Exists(conjunct.variables, body) if conjunct.variables else body


def literal_formula(literal: LogicalLiteral) -> Formula:
    match literal:
        case Atom() | Equal() | Call() | Compare():
            return literal
        case Excluded(body):
            return Not(as_formula(body))
        case Derived(predicate, terms):
            return Call(predicate.written, terms, predicate.repeat, literal.span)
        case Aggregation(result, function, variables, alternatives):
            return Compare("=", result, Aggregate(function, variables, Or(tuple(map(as_formula, alternatives)))))
        case _:
            assert_never(literal)


def needs_absence(conjunct: Conjunct, positive: bool = True) -> bool:
    """Whether adding a fact could make the conjunct false."""
    return any(
        needs_absence(item.body, not positive) if isinstance(item, Excluded) else not positive
        for item in conjunct.literals
        if not isinstance(item, Equal)
    )


def optimistic(conjunct: Conjunct, positive: bool = True) -> Conjunct:
    """Grant every atom that would help. A row that still fails is refuted by the stored facts."""
    literals = tuple(
        Excluded(optimistic(item.body, not positive)) if isinstance(item, Excluded) else item
        for item in conjunct.literals
        if not (positive and isinstance(item, Atom))
    )
    return Conjunct(conjunct.variables, literals)
