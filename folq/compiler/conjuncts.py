"""What a normal form is made of, and what can be read from it."""

from functools import cached_property

from attrs import field, frozen

from folq.errors import Span
from folq.language.syntax import And, Atom, Equal, Exists, Formula, Not, Variable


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
        return sum(item.body.size if isinstance(item, Excluded) else 1 for item in self.literals)


@frozen(cache_hash=True)
class Excluded:
    """True when `body` is false: a negated atom, or a whole `not exists`."""

    body: Conjunct
    span: Span | None = field(default=None, eq=False, repr=False)


type LogicalLiteral = Atom | Equal | Excluded


def variables_of(literal: LogicalLiteral) -> frozenset[Variable]:
    if isinstance(literal, Excluded):
        return literal.body.free
    return frozenset(term for term in (literal.head, literal.tail) if isinstance(term, Variable))


def as_formula(conjunct: Conjunct) -> Formula:
    parts = tuple(Not(as_formula(item.body)) if isinstance(item, Excluded) else item for item in conjunct.literals)
    body = parts[0] if len(parts) == 1 else And(parts)
    return Exists(conjunct.variables, body) if conjunct.variables else body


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
