"""Choosing and ordering one query's rows, from what is known and what an evaluator scores."""

from typing import NamedTuple

import numpy as np
from attrs import frozen

from folq.backends.protocol import Scores
from folq.engine.exact import Known
from folq.engine.top_k import TopK
from folq.graph.sets import Ids, Mask

DEFAULT_PREDICTIONS = 10
LEAST_PLAUSIBLE = 1e-4
"""Unless `top` or `min_score` asks for them, predictions with a lower probability are not shown."""


@frozen
class Selection:
    top: int | None
    new_only: bool
    min_score: float | None

    @property
    def most_predictions(self) -> int:
        return DEFAULT_PREDICTIONS if self.top is None else self.top

    def passes(self, scores: Scores) -> Mask:
        # In double precision, as the user sees scores.
        return np.ones(len(scores), bool) if self.min_score is None else scores >= np.float64(self.min_score)


class RankedRows(NamedTuple):
    """Known rows, then predictions; each group by score, ties by name."""

    entities: Ids
    """[rows, answer variables]"""
    scores: Scores
    known: Mask
    by_absence: Mask

    def take(self, rows: slice) -> RankedRows:
        return RankedRows(self.entities[rows], self.scores[rows], self.known[rows], self.by_absence[rows])


def rank(
    known: Known, scored: TopK, selection: Selection, name_order: Ids, are_probabilities: bool
) -> tuple[RankedRows, int]:
    """The selected rows, and how many known ones `top` left out."""
    wanted = np.empty(0, np.int64)
    if not selection.new_only:
        by_score = np.argsort(-scored.known_scores, kind="stable")
        wanted = by_score[selection.passes(scored.known_scores[by_score])]
    old = wanted[: selection.top]

    new = selection.passes(scored.other_scores).nonzero()[0]
    if are_probabilities and selection.top is None and selection.min_score is None and scored.others.shape[1]:
        new = new[scored.other_scores[new] >= LEAST_PLAUSIBLE]
    if len(new):
        room = DEFAULT_PREDICTIONS if selection.top is None else selection.top - len(old)
        names = name_order[scored.others[new]]
        new = new[np.lexsort((*names.T[::-1], -scored.other_scores[new]))][:room]

    rows = RankedRows(
        np.concatenate([known.rows[old], scored.others[new]]),
        np.concatenate([scored.known_scores[old], scored.other_scores[new]]),
        np.arange(len(old) + len(new)) < len(old),
        np.concatenate([known.by_absence[old], np.zeros(len(new), bool)]),
    )
    return rows, len(wanted) - len(old)
