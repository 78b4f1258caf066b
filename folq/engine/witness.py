"""The best proof in a row's lineage: the values and links that gave the row its score."""

from collections.abc import Mapping, Sequence
from typing import assert_never

import numpy as np

from folq.compiler.conjuncts import LogicalLiteral
from folq.compiler.plan import Plan
from folq.engine.lineage import AllOf, AnyOf, Claims, Lineage, NoneOf
from folq.engine.traversal import ONE_ROW
from folq.graph.sets import Ids
from folq.language.syntax import Term, Variable


def claims_of(plan: Plan, row: Mapping[Variable, int]) -> list[Claims]:
    """What each step must give for `plan` to give `row`."""
    claims, fixed = [], ONE_ROW
    first = np.zeros(1, np.int64)
    for step in plan:
        if step.variable is None:
            claims.append(Claims(step.values, fixed, first, first))
        else:
            entity = np.array([row[step.variable]])
            claims.append(Claims(step.values, fixed, first, entity, (step.variable,)))
            fixed = fixed.fixing(step.variable, entity)
    return claims


class Witness:
    """For single claims that score above 0. Of equal alternatives it takes the entity that is first in `order`."""

    def __init__(self, lineage: Lineage, claims: Sequence[Claims], order: Ids) -> None:
        self._lineage, self._order = lineage, order
        self.values: dict[Term, int] = {}
        self.probabilities: list[tuple[LogicalLiteral, float]] = []
        """Each atom's, and that of what each `not` excludes."""
        for claim in claims:
            self._follow(claim)

    def _follow(self, claim: Claims) -> None:
        self.values.update(dict.fromkeys(claim.terms, int(claim.entities[0])))
        match gate := self._lineage.unfold(claim):
            case AllOf(parts):
                for part in parts:
                    self._follow(part)
            case NoneOf(excluded):
                self._note(claim, self._lineage.scores(excluded)[0])
            case AnyOf(_, premises, premise_scores, links):
                scores = premise_scores.astype(np.float64)
                if links is not None:
                    scores *= links.probabilities
                best = np.lexsort((self._order[premises.entities], -scores))[:1]
                self._follow(premises.take(best))
                if links is not None:
                    self._note(claim, links.probabilities[best[0]])
            case _:
                assert_never(gate)

    def _note(self, claim: Claims, probability: np.float32) -> None:
        assert claim.node.literal is not None
        self.probabilities.append((claim.node.literal, float(probability)))
