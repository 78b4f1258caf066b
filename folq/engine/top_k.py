"""Each query's best entities, from a stream of blocks of scores. No query's whole row is ever held."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from attrs import frozen

from folq.backends.devices.arrays import arrays_of, best_of_each
from folq.backends.protocol import Rows, Scores
from folq.graph.sets import Ids, Sets

type Admit = Callable[[Ids, Ids], Ids]
"""For queries and columns: the number that breaks a tie, or -1 where the pair may not be predicted."""

_WIDENING = 8


@frozen(eq=False)
class TopK:
    """One query's scores for its known rows, and other rows among which are its best predictions."""

    known_scores: Scores
    others: Ids
    """[rows, answer variables]"""
    other_scores: Scores
    estimated_count: float | None = None
    approximate: bool = False


class _Candidates(NamedTuple):
    queries: Ids
    columns: Ids
    ties: Ids
    scores: Scores

    def take(self, places: Ids) -> _Candidates:
        return _Candidates(self.queries[places], self.columns[places], self.ties[places], self.scores[places])


def top_k(blocks: Iterable[Rows], known: Sets, count: int, least: np.float32, admit: Admit) -> list[TopK]:
    """The `count` best that score `least` or more. `blocks` are [queries, consecutive columns], and are overwritten.

    A known column of -1 has no score, and gets -inf.
    """
    known_queries, known_columns = known.pairs()
    known_scores = np.full(len(known_columns), -np.inf, np.float32)
    by_column = known_columns.argsort()
    sorted_columns = known_columns[by_column]
    floors = np.full(len(known), least)
    nothing = np.empty(0, np.int64)
    found = [_Candidates(nothing, nothing, nothing, known_scores[:0])]
    start = 0
    for block in blocks:
        # Read the known rows' scores, then take them out of the running.
        inside = by_column[slice(*sorted_columns.searchsorted([start, start + block.shape[1]]))]
        cells = known_queries[inside], known_columns[inside] - start
        known_scores[inside] = arrays_of(block).to_numpy(block[cells])
        block[cells] = -np.inf

        if count:
            found += _best_admitted(block, start, count, floors, admit)
        if sum(len(part.scores) for part in found) > 1.5 * count * len(known):
            found = [_best(found, count)]
            # A query that has its `count` needs nothing below the last of them.
            sizes = np.bincount(found[0].queries, minlength=len(known))
            floors[sizes == count] = found[0].scores[sizes.cumsum()[sizes == count] - 1]
        start += block.shape[1]

    best = _best(found, count)
    ends = np.bincount(best.queries, minlength=len(known)).cumsum()[:-1]
    known_scores_by_query = np.split(known_scores, known.counts.cumsum()[:-1])
    return list(map(TopK, known_scores_by_query, np.split(best.columns[:, None], ends), np.split(best.scores, ends)))


def _best_admitted(block: Rows, start: int, count: int, floors: Scores, admit: Admit) -> Iterator[_Candidates]:
    """At least the `count` best of each query in the block. A query whose best are refused looks deeper."""
    active = np.arange(len(block))
    depth = count + count // 2
    while len(active):
        rows, columns, scores = arrays_of(block).leading(block, depth, floors[active])
        seen = _Candidates(active[rows], start + columns, admit(active[rows], start + columns), scores)
        is_admitted = seen.ties >= 0
        may_have_more = np.bincount(rows, minlength=len(active)) >= depth
        must_deepen = may_have_more & (np.bincount(rows[is_admitted], minlength=len(active)) < count)
        yield seen.take((is_admitted & ~must_deepen[rows]).nonzero()[0])

        block, active = block[must_deepen.nonzero()[0]], active[must_deepen]
        depth *= _WIDENING


def _best(found: list[_Candidates], count: int) -> _Candidates:
    """Query by query, best first."""
    merged = _Candidates(*map(np.concatenate, zip(*found, strict=True)))
    return merged.take(best_of_each(merged.queries, merged.scores, merged.ties, count))
