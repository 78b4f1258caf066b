"""An evaluation with what it takes to judge it: baselines, the split by missing links, and calibration."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from folq.backends.devices.process_group import current_group
from folq.backends.model import Model
from folq.backends.protocol import Rows, Scores
from folq.engine.evaluators import evaluator_for
from folq.engine.exact import answer_sets
from folq.evaluation.hardness import frequency_baseline, missing_links
from folq.evaluation.metrics import Metrics, Reliability, Stratum
from folq.evaluation.protocol import answer_weights, metrics_of, ranks_of, with_queries
from folq.evaluation.ranking import Ranks
from folq.evaluation.reliability import calibration, top_predictions
from folq.evaluation.sampler import Queries, sample
from folq.evaluation.shapes import NEGATION_SHAPES
from folq.graph.edges import Edges
from folq.graph.graph import Graph
from folq.graph.sets import Mask

_QUERIES_AT_ONCE = 256
_MOST_LINKS = 3  # In a shape.

type _ByShape = dict[str, Metrics]
_Predictions = list[tuple[Scores, Mask]]


def measure_in_detail(
    model: Model,
    graph: Graph,
    stored: Edges,
    full: Edges,
    sets: Sequence[Queries],
    union: str,
    beam: int | None,
    caution: float,
) -> tuple[_ByShape, dict[str, _ByShape], dict[int, Stratum], dict[str, Reliability]]:
    """`full` has the facts that count as true."""
    evaluator = evaluator_for(model, graph, stored, beam, caution)
    measured: dict[str, _ByShape] = {"model": {}, "traversal": {}, "frequency": {}}
    predictions: dict[str, _Predictions] = defaultdict(list)
    # By missing links: the answers' weight, then each weighted reciprocal rank.
    strata = np.zeros((_MOST_LINKS + 1, 1 + len(measured)))

    def examine(queries: Queries) -> tuple[Ranks, _Predictions]:
        """For each hard answer, the links that it needs and its three ranks."""
        scores, found = evaluator.scores(queries.batch(union)), _Predictions()
        if model.backend.gives_probabilities:
            scores = _noting_predictions(queries, scores, stored, full, found)
        parts = queries.parts(_QUERIES_AT_ONCE)
        guesses = frequency_baseline(graph, stored).scores(queries.batch())
        traversed = np.concatenate([_traversal_ranks(part, stored) for part in parts])
        needs = np.concatenate([missing_links(part.batch(), part.answers, full, stored) for part in parts])
        return np.stack([needs, ranks_of(queries, scores), traversed, ranks_of(queries, guesses)]), found

    def predict(queries: Queries) -> _Predictions:
        scores, found = evaluator.scores(queries.batch(union)), _Predictions()
        deque(_noting_predictions(queries, scores, stored, full, found), 0)
        return found

    for queries in sets:
        tables, found = zip(*current_group().over_parts(queries, examine), strict=True)
        needs, *all_ranks = np.concatenate(tables, axis=1)
        if model.backend.gives_probabilities:
            drawn = sample(queries.shape, min(len(queries), _unselected(queries.shape)), np.random.default_rng(0), full)
            predictions[_kind(queries.shape)] += chain(*found)
            predictions[f"{_kind(queries.shape)}, any"] += chain(*current_group().over_parts(drawn, predict))
        for by_shape, ranks in zip(measured.values(), all_ranks, strict=True):
            by_shape[queries.shape] = metrics_of(queries, ranks)
        for column, ranks in enumerate((np.ones(len(needs)), *all_ranks)):
            strata[:, column] += np.bincount(needs.astype(np.int64), answer_weights(queries) / ranks, len(strata))
    by_missing_links = {
        count: Stratum(weight / len(sets), *(total / weight for total in totals))
        for count, (weight, *totals) in enumerate(strata.tolist())
        if weight
    }
    calibrations = {
        kind: calibration(*map(np.concatenate, zip(*found, strict=True))) for kind, found in predictions.items()
    }
    return measured.pop("model"), measured, by_missing_links, calibrations


def _unselected(shape: str) -> int:
    """How many queries to draw with no regard to hard answers. Having one for certain makes predictions come true."""
    return 4000 if shape == "1p" else 200


def _kind(shape: str) -> str:
    return "one hop" if shape == "1p" else "negation" if shape in NEGATION_SHAPES else "multi-hop"


def _noting_predictions(
    queries: Queries, chunks: Iterator[Rows], stored: Edges, full: Edges, found: _Predictions
) -> Iterator[Rows]:
    for part, scores in with_queries(queries, chunks):
        found.append(top_predictions(scores, answer_sets(part.batch(), stored), answer_sets(part.batch(), full)))
        yield scores


def _traversal_ranks(queries: Queries, stored: Edges) -> Ranks:
    """Scores are 1 or 0, so the ranks follow from counting."""
    found = answer_sets(queries.batch(), stored)
    owners, answers = queries.answers.pairs()
    wrong = found.without(queries.easy).without(queries.answers).counts[owners]
    rivals = (stored.entity_count - queries.easy.counts - queries.answers.counts)[owners]
    return np.where(found.has(owners, answers), 1 + wrong / 2, 1 + wrong + (rivals - wrong) / 2)
