"""How many missing links an answer needs, and a baseline that shows what a figure is worth."""

from collections.abc import Iterator
from itertools import groupby
from typing import assert_never

import numpy as np

from folq.backends.devices.arrays import HOST
from folq.backends.evidence import Evidence
from folq.backends.protocol import Batch, Scores
from folq.engine.evaluators.dense import DenseEvaluator
from folq.engine.exact import batch_bindings, in_parts
from folq.engine.lineage import AllOf, AnyOf, Claims, Lineage, NoneOf
from folq.engine.relations import Relations
from folq.engine.traversal import Traversal
from folq.graph.directions import inverse
from folq.graph.graph import Graph
from folq.graph.sets import Ids, Sets, distinct_rows

_NO_PROOF = np.iinfo(np.int64).max


def missing_links(batch: Batch, answers: Sets, full: Relations, stored: Relations) -> Ids:
    """For each answer in order, the fewest links that `stored` lacks on any proof of it in `full`. 0 if it has none."""

    def count(part: Batch) -> Ids:
        lineage = Lineage(Traversal(full))
        owners, entities = answers.take(part.ids[:, -1]).pairs()
        fewest = np.full(len(entities), _NO_PROOF)
        for root in part.roots:
            claims = Claims(root, batch_bindings(part), owners, entities)
            proved = lineage.scores(claims) > 0
            fewest[proved] = np.minimum(fewest[proved], _fewest_missing(claims.take(proved), lineage, stored))
        return np.where(fewest == _NO_PROOF, 0, fewest)

    numbered = Batch(batch.roots, np.column_stack([batch.ids, np.arange(len(batch))]))
    return np.concatenate(in_parts(numbered, count))


def _fewest_missing(claims: Claims, lineage: Lineage, stored: Relations) -> Ids:
    """The lineage, read with a sum for `and` and a minimum for `or`. An absence needs no link."""
    nothing = np.zeros(len(claims.entities), np.int64)
    match gate := lineage.unfold(claims):
        case AllOf(parts):
            return sum((_fewest_missing(part, lineage, stored) for part in parts), nothing)
        case NoneOf():
            return nothing
        case AnyOf(supported, premises, _, links, _):
            asked, kinds = distinct_rows([premises.owners, premises.entities])  # Many proofs share a premise.
            counts = _fewest_missing(premises.take(asked), lineage, stored)[kinds]
            if links is not None:
                counts += ~stored.has(links.sources, links.relations, links.targets)
            fewest = np.full(len(claims.entities), _NO_PROOF)
            np.minimum.at(fewest, supported, counts)
            return fewest
        case _:
            assert_never(gate)


def frequency_baseline(graph: Graph, stored: Relations) -> DenseEvaluator:
    # The frequency is the same from every source, so the best source is beam enough.
    baseline = DenseEvaluator(graph, stored, _FrequencyScorer(stored), beam=1)
    baseline.counts_repeats = False  # It only ranks, and counting would take longer than most models do.
    return baseline


class _FrequencyScorer:
    """Whatever the source, a target is as likely as its share of the relation's stored facts."""

    arrays = HOST

    def __init__(self, stored: Relations) -> None:
        self._stored, self._even = stored, np.ones(stored.entity_count, np.float32)

    def rows(self, sources: Ids, relations: Ids) -> Iterator[Scores]:
        for relation, repeats in groupby(relations.tolist()):
            targets, holders = self._stored.adjacency(inverse(relation))
            counts = holders.counts
            row = np.full(len(self._even), 0.1 / (counts.sum() + 1), np.float32)
            row[targets] = counts / (counts.sum() + 1)
            yield from (row for _ in repeats)

    def source_prior(self, relation: int) -> Scores:
        return self._even

    def evidence(self, head: int, relation: int, tail: int) -> list[Evidence]:
        return []
