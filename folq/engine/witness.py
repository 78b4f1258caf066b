"""The best proofs in a row's lineage: the values and links that make the row an answer."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple, assert_never

import numpy as np
from attrs import Factory, frozen

from folq.compiler.conjuncts import Excluded, LogicalLiteral
from folq.engine.lineage import AllOf, AnyOf, Claims, Lineage, NoneOf
from folq.engine.negation import cautious_complement
from folq.graph.sets import Ids
from folq.language.syntax import Atom, Term

_MOST_TRIED, _MOST_UNFOLDED = 8, 100
"""Alternatives of one `or`, beyond those asked for; and `or`s in all, after which no more are tried than needed."""


class Factor(NamedTuple):
    literal: LogicalLiteral
    probability: float
    """An atom's, or that of what a `not` excludes."""
    score: float
    fact: Hashable
    """What it is about, so that a fact that is used twice counts once."""


@frozen
class Witness:
    values: dict[Term, int] = Factory(dict)
    factors: tuple[Factor, ...] = ()

    @cached_property
    def score(self) -> float:
        """0 if it needs one fact to be both true and false."""
        affirmed = {factor.fact: factor.score for factor in self.factors if isinstance(factor.literal, Atom)}
        denied = {factor.fact: factor.score for factor in self.factors if isinstance(factor.literal, Excluded)}
        return prod([*affirmed.values(), *denied.values()]) if affirmed.keys().isdisjoint(denied) else 0

    def joined(self, other: Witness) -> Witness:
        return Witness(self.values | other.values, self.factors + other.factors)


def best_witnesses(lineage: Lineage, claims: Sequence[Claims], order: Ids, count: int) -> list[Witness]:
    """Best first, for single claims that score above 0. Of equals, those with the entities first in `order`."""
    found = _BranchAndBound(lineage, order, count).of_all(claims)
    if not any(witness.score for witness in found):  # The best parts contradict each other, and lesser ones may not.
        found = _BranchAndBound(lineage, order, count + _MOST_TRIED).of_all(claims)
    return found[:count]


class _BranchAndBound:
    def __init__(self, lineage: Lineage, order: Ids, count: int) -> None:
        self._lineage, self._order, self._count = lineage, order, count
        self._unfolded = 0

    def of_all(self, claims: Iterable[Claims]) -> list[Witness]:
        found = [Witness()]
        for claim in claims:
            own = self._of_one(claim)
            found = self._best([first.joined(second) for first in found for second in own])
        return found

    def _of_one(self, claim: Claims) -> list[Witness]:
        named = Witness(dict.fromkeys(claim.terms, int(claim.entities[0])))
        match gate := self._lineage.unfold(claim):
            case AllOf(parts):
                found = self.of_all(parts)
            case NoneOf(excluded):
                found = [Witness(factors=(self._absence(claim, excluded),))]
            case AnyOf():
                found = self._of_any(claim, gate)
            case _:
                assert_never(gate)
        return list(map(named.joined, found))

    def _absence(self, claim: Claims, excluded: Claims) -> Factor:
        literal = claim.node.literal
        assert isinstance(literal, Excluded)
        probability = float(self._lineage.probabilities(excluded)[0])
        fact: Hashable = literal
        if probability and not literal.body.variables and list(map(type, literal.body.literals)) == [Atom]:
            fact = next(factor.fact for witness in self._of_one(excluded) for factor in witness.factors)
        return Factor(literal, probability, cautious_complement(probability, self._lineage.caution), fact)

    def _of_any(self, claim: Claims, gate: AnyOf) -> list[Witness]:
        self._unfolded += 1
        bounds = self._lineage.premise_bounds(gate) * gate.link_probabilities
        ranked = np.lexsort((self._order[gate.premises.entities], -bounds))
        found: list[Witness] = []
        for place in ranked[: self._count + _MOST_TRIED].tolist():
            if len(found) == self._count and (bounds[place] <= found[-1].score or self._unfolded > _MOST_UNFOLDED):
                break
            chosen = gate.take(np.array([place]))
            link = Witness(factors=_link_factors(claim, chosen))
            found = self._best(found + [witness.joined(link) for witness in self._of_one(chosen.premises)])
        return found

    def _best(self, witnesses: Sequence[Witness]) -> list[Witness]:
        return sorted(witnesses, key=lambda witness: -witness.score)[: self._count]


def _link_factors(claim: Claims, chosen: AnyOf) -> tuple[Factor, ...]:
    if chosen.links is None:
        return ()
    assert claim.node.literal is not None
    probability = float(chosen.link_probabilities[0])
    return (Factor(claim.node.literal, probability, probability, tuple(chosen.links.facts()[0].tolist())),)
