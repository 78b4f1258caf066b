"""Correcting sum-product scores, by counting the models of their lineage, in the rows that meet a fact twice."""

from collections.abc import Sequence

import numpy as np

from folq.backends.protocol import Scores
from folq.compiler.plan import Plan
from folq.engine.search.lineage import SearchGrounding
from folq.engine.search.repeats import repeating_rows
from folq.engine.search.scores import Search
from folq.graph.sets import Ids
from folq.language.syntax import Variable

_NOTABLE = 0.01
_BEAMS_IF_SHARED, _BEAMS_OTHERWISE = 16, 2
"""How many rows are corrected. Where no variable is fixed they share most of their lineage, and each costs little."""
_CHEAP_CELLS = 1 << 19


def refined(search: Search, plans: tuple[Plan, ...], answers: Sequence[Variable], rows: Ids, scores: Scores) -> Scores:
    """`scores` for `rows`, which is [rows, answers], with the highest corrected. `search` notes any that are not."""
    doubtful = (repeating_rows(plans, search.constants, answers, rows) & (scores > 0) & (scores < 1)).nonzero()[0]
    if not len(doubtful):
        return scores
    count = _how_many(search, plans, scores[doubtful])
    if len(doubtful) > count:
        search.leave_out()
        doubtful = doubtful[scores[doubtful] >= np.partition(scores[doubtful], -count)[-count]]
        doubtful = doubtful[np.lexsort((*search.order[rows[doubtful]].T[::-1], -scores[doubtful]))[:count]]
    grounding = SearchGrounding(search)
    probabilities, is_exact = grounding.count(grounding.of_rows(plans, answers, rows[doubtful]))
    if not is_exact.all():
        search.leave_out()
    scores = scores.copy()
    scores[doubtful] = probabilities
    return scores


def _how_many(search: Search, plans: Sequence[Plan], scores: Scores) -> int:
    width = search.width_at()
    least: int = max(_BEAMS_OTHERWISE * width, _CHEAP_CELLS // search.entity_count**2)
    if all(len(plan) == 1 and plan[0].values.is_tree for plan in plans):
        return max(least, min(_BEAMS_IF_SHARED * width, int(np.count_nonzero(scores >= _NOTABLE))))
    return least
