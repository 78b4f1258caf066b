"""Each query's best entities, from a stream of blocks of scores. No query's whole row is ever held."""

from collections.abc import Callable, Iterable

import numpy as np
from attrs import frozen

from folq.backends.devices.arrays import arrays_of, best_of_each
from folq.backends.protocol import Rows, Scores
from folq.graph.sets import Ids, Sets

type Admit = Callable[[Ids, Ids], Ids]
"""For queries and columns: the number that settles a tie, or -1 where the pair may not be predicted."""

type _Found = tuple[Ids, Ids, Ids, Scores]
"""Queries, columns, ties and scores."""

_WIDENING = 8


@frozen(eq=False)
class Shortlist:
    """One query's scores for its known rows, and other rows among which are its best predictions."""

    known: Scores
    others: Ids
    """[rows, answer variables]"""
    scores: Scores
    estimated_count: float | None = None
    approximate: bool = False


def shortlists(blocks: Iterable[Rows], known: Sets, count: int, least: np.float32, admit: Admit) -> list[Shortlist]:
    """The `count` best that score `least` or more. `blocks` are [queries, consecutive columns], and are overwritten.

    A known column of -1 has no score, and gets -inf.
    """
    holders, held = known.pairs()
    known_scores, floors, start = np.full(len(held), -np.inf, np.float32), np.full(len(known), least), 0
    by_column = held.argsort()
    ordered = held[by_column]
    found: list[_Found] = [(held[:0], held[:0], held[:0], known_scores[:0])]
    for block in blocks:
        inside = by_column[slice(*ordered.searchsorted([start, start + block.shape[1]]))]
        known_scores[inside] = arrays_of(block).to_numpy(block[holders[inside], held[inside] - start])
        block[holders[inside], held[inside] - start] = -np.inf
        found += _admitted(block, start, count, floors, admit) if count else []
        start += block.shape[1]
        if sum(len(part[0]) for part in found) > 1.5 * count * len(known):
            found = [_best(found, count)]
            owners, _, _, scores = found[0]
            sizes = np.bincount(owners, minlength=len(known))
            floors[sizes == count] = scores[sizes.cumsum()[sizes == count] - 1]
    owners, columns, _, scores = _best(found, count)
    ends = np.bincount(owners, minlength=len(known)).cumsum()[:-1]
    parts = np.split(known_scores, known.counts.cumsum()[:-1]), np.split(columns[:, None], ends), np.split(scores, ends)
    return list(map(Shortlist, *parts))


def _admitted(block: Rows, start: int, count: int, floors: Scores, admit: Admit) -> list[_Found]:
    """The block's best. A query whose best are refused looks deeper."""
    found, active, depth = [], np.arange(len(block)), count + count // 2
    while len(active):
        local, columns, scores = arrays_of(block).leading(block, depth, floors[active])
        ties = admit(active[local], start + columns)
        seen, passed = (np.bincount(rows, minlength=len(active)) for rows in (local, local[ties >= 0]))
        is_short = (seen >= depth) & (passed < count)
        kept = (ties >= 0) & ~is_short[local]
        found.append((active[local[kept]], start + columns[kept], ties[kept], scores[kept]))
        block, active, depth = block[is_short.nonzero()[0]], active[is_short], _WIDENING * depth
    return found


def _best(found: list[_Found], count: int) -> _Found:
    owners, columns, ties, scores = map(np.concatenate, zip(*found, strict=True))
    best = best_of_each(owners, scores, ties, count)
    return owners[best], columns[best], ties[best], scores[best]
