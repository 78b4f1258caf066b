"""Disjunctive normal form, one quantifier scope at a time.

One flat quantifier prefix is wrong for nested negation. So negation is pushed inward only as far as
`not exists`, whose body is normalised on its own and then stands in its parent as a literal.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from math import prod
from typing import Any, assert_never

from attrs import frozen
lazy import sympy

from folq import limits
from folq.compiler.conjuncts import Aggregation, Conjunct, Excluded, LogicalLiteral, map_terms, variables_of
from folq.errors import Span
from folq.language.syntax import (
    Aggregate,
    And,
    Atom,
    Call,
    Compare,
    Equal,
    Exists,
    Forall,
    Formula,
    Implies,
    Not,
    Or,
    Term,
    Variable,
    map_operands,
    operands,
)


@frozen
class _Junction:
    """A conjunction (`every`) or disjunction of literals, by number, and of junctions of the other kind."""

    every: bool
    parts: tuple[_Junction | int, ...]


type _Skeleton = _Junction | int
type _Signed = tuple[Formula, bool]
type _Renaming = Mapping[Term, Variable]


def normalise(formula: Formula, reserved: Iterable[str], de_morgan: bool = False) -> tuple[Conjunct, ...]:
    """Conjuncts whose disjunction is `formula`: none contradictory or subsumed, all in the order written.

    Bound variables are renamed apart from each other and from the `reserved` names. With `de_morgan`,
    `a or b` becomes `not (not a and not b)`, which leaves one conjunct.
    """
    return _Scope(set(reserved), de_morgan).conjuncts([(formula, True)], {})


class _Scope:
    """Collects the literals and the lifted variables of one scope."""

    def __init__(self, taken: set[str], de_morgan: bool) -> None:
        self.taken, self.de_morgan = taken, de_morgan
        self.variables: dict[Variable, int] = {}
        self.numbers: dict[LogicalLiteral, int] = {}

    def conjuncts(self, parts: Sequence[_Signed], renaming: _Renaming) -> tuple[Conjunct, ...]:
        skeleton = _join(True, [self.push(part, sign, renaming, None) for part, sign in parts])
        limits.CONJUNCTS.check(_count_conjuncts(skeleton))
        literals = list(self.numbers)
        products = [product for product in _products(skeleton) if not self.contradictory(product, literals)]
        conjuncts = []
        for product in _drop_subsumed(products):
            chosen = tuple(literals[number] for number in product)
            used = frozenset().union(*map(variables_of, chosen))
            conjuncts.append(
                Conjunct(tuple(sorted(used & self.variables.keys(), key=self.variables.__getitem__)), chosen)
            )
        limits.ATOMS.check(sum(conjunct.size for conjunct in conjuncts))
        return tuple(conjuncts)

    def push(self, formula: Formula, positive: bool, renaming: _Renaming, negation: Span | None) -> _Skeleton:
        """Move negation inward and lift `exists` out. `negation` is the span of a `not` just passed."""
        match formula:
            case Compare() if _has_aggregate(formula):
                if not positive:
                    return self.exclude([(formula, True)], renaming, negation or formula.span)
                return self.aggregations(formula, renaming)
            case Atom() | Equal() | Call() | Compare():
                link = map_terms(formula, lambda term: renaming.get(term, term)) if renaming else formula
                return self.number(link if positive else Excluded(Conjunct((), (link,)), negation or link.span))
            case Not(body, span):
                return self.push(body, not positive, renaming, span)
            case And(parts) | Or(parts):
                every = isinstance(formula, And) == positive
                return self.junction(every, [(part, positive) for part in parts], renaming)
            case Implies(premise, conclusion):
                return self.junction(not positive, [(premise, not positive), (conclusion, positive)], renaming)
            case Exists(variables, body) | Forall(variables, body):
                if isinstance(formula, Exists) != positive:
                    return self.exclude([(formula, not positive)], renaming, negation or variables[0].span)
                fresh: dict[Term, Variable] = {variable: self.lift(variable) for variable in variables}
                return self.push(body, positive, {**renaming, **fresh}, None)
            case _:
                assert_never(formula)

    def aggregations(self, comparison: Compare, renaming: _Renaming) -> _Skeleton:
        """Each aggregate becomes a literal that binds a new variable, and the comparison is made on those."""
        numbers: list[_Skeleton] = []

        def named(operand: Term | Aggregate) -> Term:
            if not isinstance(operand, Aggregate):
                return renaming.get(operand, operand)
            fresh: dict[Term, Variable] = {variable: self.rename(variable) for variable in operand.variables}
            inner = _Scope(self.taken, self.de_morgan).conjuncts([(operand.body, True)], {**renaming, **fresh})
            result = self.lift(Variable(operand.function.title(), operand.span))
            numbers.append(self.number(Aggregation(result, operand.function, (*fresh.values(),), inner, operand.span)))
            return result

        left, right = map_operands(comparison.left, named), map_operands(comparison.right, named)
        return _join(True, [*numbers, self.number(Compare(comparison.operator, left, right, comparison.span))])

    def junction(self, every: bool, parts: Sequence[_Signed], renaming: _Renaming) -> _Skeleton:
        if self.de_morgan and not every:
            return self.exclude([(part, not sign) for part, sign in parts], renaming, None)
        return _join(every, [self.push(part, sign, renaming, None) for part, sign in parts])

    def exclude(self, parts: Sequence[_Signed], renaming: _Renaming, span: Span | None) -> _Skeleton:
        """Deny a conjunction: each conjunct of its own normal form must fail."""
        inner = _Scope(self.taken, self.de_morgan).conjuncts(parts, renaming)
        return _join(True, [self.number(Excluded(conjunct, span)) for conjunct in inner])

    def rename(self, variable: Variable) -> Variable:
        return Variable(claim_name(variable.name, self.taken), variable.span)

    def lift(self, variable: Variable) -> Variable:
        fresh = self.rename(variable)
        self.variables[fresh] = len(self.variables)
        return fresh

    def number(self, literal: LogicalLiteral) -> int:
        return self.numbers.setdefault(literal, len(self.numbers))

    def contradictory(self, product: frozenset[int], literals: Sequence[LogicalLiteral]) -> bool:
        return any(
            all(self.numbers.get(denied) in product for denied in literal.body.literals)
            for number in product
            if isinstance(literal := literals[number], Excluded)
        )


def claim_name(name: str, taken: set[str]) -> str:
    """The name, or the first like it that is not taken. It is taken from then on."""
    spellings = (name if n == 1 else f"{name}_{n}" for n in count(1))
    taken.add(fresh := next(spelling for spelling in spellings if spelling not in taken))
    return fresh


def _has_aggregate(comparison: Compare) -> bool:
    return any(isinstance(operand, Aggregate) for operand in (*operands(comparison.left), *operands(comparison.right)))


def _join(every: bool, parts: Iterable[_Skeleton]) -> _Skeleton:
    flat: list[_Skeleton] = []
    for part in parts:
        flat.extend(part.parts if isinstance(part, _Junction) and part.every == every else [part])
    return flat[0] if len(flat) == 1 else _Junction(every, tuple(flat))


def _count_conjuncts(skeleton: _Skeleton) -> int:
    """Bound the size of the DNF without building it."""
    if isinstance(skeleton, int):
        return 1
    counts = map(_count_conjuncts, skeleton.parts)
    return prod(counts) if skeleton.every else sum(counts)


def _products(skeleton: _Skeleton) -> set[frozenset[int]]:
    """The DNF as sets of literals. sympy is slow to import, so it sees only what needs distributing."""
    if isinstance(skeleton, int):
        return {frozenset([skeleton])}
    if not skeleton.every:
        return set().union(*map(_products, skeleton.parts))
    if not _count_conjuncts(skeleton):  # A part is an empty `or`, which is false.
        return set()
    common = frozenset(part for part in skeleton.parts if isinstance(part, int))
    choices = tuple(part for part in skeleton.parts if isinstance(part, _Junction))
    if not choices:
        return {common}
    return {common | product for product in _distribute(_Junction(True, choices))}


def _distribute(skeleton: _Skeleton) -> list[frozenset[int]]:
    def expression(part: _Skeleton) -> Any:
        if isinstance(part, int):
            return sympy.Symbol(str(part))
        return (sympy.And if part.every else sympy.Or)(*map(expression, part.parts))

    expanded = sympy.to_dnf(expression(skeleton), simplify=False)
    return [frozenset(int(s.name) for s in product.free_symbols) for product in sympy.Or.make_args(expanded)]


def _drop_subsumed(products: list[frozenset[int]]) -> list[list[int]]:
    kept: list[frozenset[int]] = []
    for size in sorted(set(map(len, products))):
        kept += [p for p in products if len(p) == size and not any(map(p.issuperset, kept))]
    return sorted(map(sorted, kept))
