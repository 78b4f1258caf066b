"""A fuzzy model meeting a graph: the probability of each absent link, a row at a time, on demand."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch

from folq.backends.cache import ArrayCache
from folq.backends.devices.arrays import arrays_of
from folq.backends.devices.hardware import upload
from folq.backends.devices.tensors import as_rows
from folq.backends.evidence import Evidence
from folq.backends.fuzzy.evidence import EvidenceFinder
from folq.backends.fuzzy.features import FeatureExtractor
from folq.backends.fuzzy.predictor import LinkPredictor
from folq.backends.protocol import Rows
from folq.errors import ModelError
from folq.graph.directions import directed, relation_of
from folq.graph.edges import Edges
from folq.graph.sets import Ids

_CACHE_MEGABYTES = 384  # For each of rows, priors and offsets.
_LEAST_LOG_ODDS, _MOST_LOG_ODDS = -25.0, 6.9  # No prediction is impossible, and none shows as 1.000.
_TARGETS_AT_ONCE = 1 << 15


class PredictedLinks:
    """It takes and gives the graph's ids, and computes in the model's, so that the graph's order cannot matter."""

    def __init__(self, predictor: LinkPredictor, stored: Edges, entity_ids: Ids, relation_ids: Ids) -> None:
        """The ids are the model's for each of the graph's names, or -1."""
        self._predictor, self._stored = predictor, stored
        known, directions = len(predictor.entity_vectors), len(predictor.relation_vectors)
        self._entities = np.where(entity_ids < 0, known + (entity_ids < 0).cumsum() - 1, entity_ids)
        self._relations = directed(relation_ids[:, None], np.arange(2)).ravel()
        self._aligned = np.array_equal(self._entities, np.arange(max(known, len(entity_ids))))
        if not (self._aligned and np.array_equal(self._relations, np.arange(directions))):
            entity_count = known + int((entity_ids < 0).sum())
            stored = stored.renumbered(self._entities, relation_ids, entity_count, relation_of(directions))
        self._extractor, self._calibrator = FeatureExtractor(predictor, stored), predictor.calibrator
        self._device = predictor.entity_vectors.device
        self._rows, self._priors, self._offsets = (ArrayCache(_CACHE_MEGABYTES) for _ in range(3))
        self._nothing = as_rows(torch.zeros(len(entity_ids), device=self._device))
        self.arrays = arrays_of(self._nothing)
        self._columns = self.arrays.to_device(self._entities)

    def source_prior(self, relation: int) -> Rows:
        if (own := int(self._relations[relation])) < 0:
            return self._nothing
        if (prior := self._priors.get(own)) is None:
            prior = self._priors.keep(
                own, self._in_graph_order(self.arrays.to_device(self._extractor.source_prior(own)))
            )
        return prior

    def rows(self, sources: Ids, relations: Ids) -> Iterator[Rows]:
        keys = list(zip(self._entities[sources].tolist(), self._relations[relations].tolist(), strict=True))
        for start in range(0, len(keys), self._extractor.rows_at_once):
            wanted = keys[start : start + self._extractor.rows_at_once]
            rows = {key: self._nothing if key[1] < 0 else self._rows.get(key) for key in wanted}
            if lacking := [key for key, row in rows.items() if row is None]:
                for key, row in zip(lacking, self._predict(*np.array(lacking).T.copy()), strict=True):
                    rows[key] = self._rows.keep(key, self._in_graph_order(row))
            yield from (rows[key] for key in wanted)

    def evidence(self, head: int, relation: int, tail: int) -> list[Evidence]:
        return self._finder.find(head, relation, tail)

    @cached_property
    def _finder(self) -> EvidenceFinder:
        vectors = self._extractor._table.numpy()
        return EvidenceFinder(self._predictor, vectors, self._stored, self._entities, self._relations)

    def _in_graph_order(self, row: Rows) -> Rows:
        """Always a copy."""
        return row + 0 if self._aligned else self.arrays.columns(row, self._columns)

    @torch.no_grad()
    def _predict(self, sources: Ids, relations: Ids) -> Rows:
        rows = self._extractor.describe(sources, relations)
        about, pairs, relation_ids, owners, candidates = (
            upload(array, self._device)
            for array in (rows.sources.numpy(), rows.pairs.numpy(), relations, rows.owners, rows.candidates)
        )
        offsets, slopes = self._calibrator.line(about, relation_ids)
        odds = rows.log_shares.mul_(slopes[:, None]).add_(offsets[:, None])
        for start, end in pairwise([0, *(np.diff(relations).nonzero()[0] + 1).tolist(), len(relations)]):
            odds[start:end] += self._target_offsets(int(relations[start]))
        odds[owners, candidates] = self._calibrator.candidates(about, relation_ids, owners, pairs)
        if odds.sum().isnan():
            raise ModelError("the fuzzy model gives NaN scores", hint="It has diverged. Train it again.")
        return as_rows(odds.clamp_(_LEAST_LOG_ODDS, _MOST_LOG_ODDS).sigmoid_())

    def _target_offsets(self, relation: int) -> torch.Tensor:
        if (offsets := self._offsets.get(relation)) is None:
            everyone = np.arange(self._extractor.edges.entity_count)
            parts = np.split(everyone, everyone[_TARGETS_AT_ONCE::_TARGETS_AT_ONCE])  # Each fits in a CPU's cache.
            features = (
                upload(self._extractor.describe_targets(relation, part).numpy(), self._device) for part in parts
            )
            offsets = self._offsets.keep(relation, torch.cat(list(map(self._calibrator.target_offsets, features))))
        return offsets
