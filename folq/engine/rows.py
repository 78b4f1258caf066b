"""Choosing and ordering one query's rows, from what is known and what an evaluator scores."""

from typing import NamedTuple

import numpy as np
from attrs import frozen

from folq.backends.protocol import Scores
from folq.engine.columns import Columns, SortKey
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
    order_by: tuple[SortKey, ...] = ()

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
    known: Known, scored: TopK, selection: Selection, columns: Columns, are_probabilities: bool
) -> tuple[RankedRows, int]:
    """The selected rows, and how many known ones `top` left out. `order_by` sorts predictions once they are chosen."""
    is_whole = selection == Selection(None, False, None) and not len(scored.others)
    if is_whole and (scored.known_scores == 1).all():  # As exact rows are, however many.
        return RankedRows(known.rows, scored.known_scores, np.ones(len(known.rows), bool), known.by_absence), 0
    wanted = np.empty(0, np.int64)
    if not selection.new_only:
        by_score = np.argsort(-scored.known_scores, kind="stable")
        wanted = by_score[selection.passes(scored.known_scores[by_score])]
        if selection.order_by:
            wanted = wanted[columns.order(known.rows[wanted], scored.known_scores[wanted], selection.order_by)]
    old = wanted[: selection.top]

    new = selection.passes(scored.other_scores).nonzero()[0]
    if are_probabilities and selection.top is None and selection.min_score is None and scored.others.shape[1]:
        new = new[scored.other_scores[new] >= LEAST_PLAUSIBLE]
    if len(new):
        room = DEFAULT_PREDICTIONS if selection.top is None else selection.top - len(old)
        keys: list[Ids | Scores] = [-scored.other_scores[new], *columns.name_order(scored.others[new])]
        new = new[np.lexsort(keys[::-1])][:room]
        if selection.order_by:
            new = new[columns.order(scored.others[new], scored.other_scores[new], selection.order_by)]

    rows = RankedRows(
        np.concatenate([known.rows.take(old, axis=0), scored.others[new]]),
        np.concatenate([scored.known_scores[old], scored.other_scores[new]]),
        np.arange(len(old) + len(new)) < len(old),
        np.concatenate([known.by_absence[old], np.zeros(len(new), bool)]),
    )
    return rows, len(wanted) - len(old)
