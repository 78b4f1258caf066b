"""Link prediction: each held-out fact is ranked from both its ends, with the other true facts filtered out."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from folq.backends.devices.arrays import arrays_of
from folq.backends.protocol import Scores
from folq.engine.evaluators.base import Evaluator
from folq.evaluation.metrics import LinkMetrics
from folq.evaluation.protocol import with_queries
from folq.evaluation.ranking import Ranks, filtered_ranks
from folq.evaluation.sampler import Queries
from folq.graph.directions import directed, inverse
from folq.graph.edges import Edges
from folq.graph.sets import Ids, Mask, Sets, distinct

_LEAST_OTHER_SOURCES = 200


def measure_relation(evaluator: Evaluator, known: Edges, facts: Ids, can_ask: Mask) -> LinkMetrics:
    """`facts` are the held-out ones of one relation, and `known` has every true fact.

    `can_ask` marks the entities that the evaluator can take as a source. From any other end, a fact is a miss.
    """
    heads, relations, tails = facts.T
    forward = directed(int(relations[0]))
    sides = [(forward, heads, tails), (inverse(forward), tails, heads)]
    # Average precision covers all pairs from the side with fewer entities. It comes last, so its rows are cached.
    sides.sort(key=lambda side: -len(known.adjacency(side[0])[0]))
    ranks = []
    for relation, sources, targets in sides:
        asked = can_ask[sources]
        queries = _one_hop(known, relation, sources[asked], targets[asked])
        found, true_scores = _rank(evaluator, queries)
        ranks += [found, np.full(len(facts) - len(found), np.inf)]
    precisions = _precisions(evaluator, known, relation, queries.ids[:, 0], true_scores, can_ask)
    all_ranks = np.concatenate(ranks)
    mrr, hits1, hits3, hits10 = (float(g.mean()) for g in (1 / all_ranks, *(all_ranks <= k for k in (1, 3, 10))))
    return LinkMetrics(mrr, hits1, hits3, hits10, len(all_ranks), float(precisions.sum() / len(facts)), len(facts))


def _one_hop(known: Edges, relation: int, sources: Ids, targets: Ids) -> Queries:
    """A query for each distinct source, whose other true targets are filtered out."""
    rows = distinct(sources)
    relations = np.full(len(rows), relation)
    held_out = Sets.from_pairs(rows.searchsorted(sources), targets, len(rows))
    return Queries("1p", np.stack([rows, relations], axis=1), held_out, known.follow(rows, relations))


def _scored(evaluator: Evaluator, queries: Queries) -> Iterator[tuple[Queries, Scores]]:
    for part, scores in with_queries(queries, evaluator.scores(queries.batch()) if len(queries) else ()):
        yield part, arrays_of(scores).to_numpy(scores)


def _rank(evaluator: Evaluator, queries: Queries) -> tuple[Ranks, Scores]:
    """The rank and the score of each answer."""
    ranks, own = [np.empty(0)], [np.empty(0, np.float32)]
    for part, scores in _scored(evaluator, queries):
        own.append(scores[part.answers.pairs()])
        ranks.append(filtered_ranks(scores, part.answers, part.easy))
    return np.concatenate(ranks), np.concatenate(own)


def _precisions(
    evaluator: Evaluator, known: Edges, relation: int, sources: Ids, true_scores: Scores, can_ask: Mask
) -> NDArray[np.float64]:
    """For each held-out fact, the share of the absent pairs that score as much or more which are held-out facts.

    `sources` are those of the held-out facts. If the relation has many more, a sample stands for the others.
    """
    thresholds = np.sort(true_scores)
    if not len(thresholds):
        return np.empty(0)
    others = np.setdiff1d(known.adjacency(relation)[0], sources)
    others = others[can_ask[others]]
    drawn = np.random.default_rng(0).permutation(others)[: max(_LEAST_OTHER_SOURCES, len(sources))]
    false_counts = np.zeros(len(thresholds) + 1)  # By the number of thresholds that they reach.
    for rows, weight in ((sources, 1), (drawn, len(others) / max(1, len(drawn)))):
        for part, scores in _scored(evaluator, _one_hop(known, relation, rows, rows)):
            scores[part.easy.pairs()] = np.nan
            reached = thresholds.searchsorted(scores[scores >= thresholds[0]], side="right")
            false_counts += weight * np.bincount(reached, minlength=len(false_counts))
    false_above = false_counts[::-1].cumsum()[::-1][1:]
    true_above = len(thresholds) - thresholds.searchsorted(thresholds)
    return np.asarray(true_above / (true_above + false_above))
