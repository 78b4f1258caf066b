"""A fuzzy model meeting a graph: the probability of each absent link, a row at a time, on demand.

Every link gets the calibrator's rough estimate, which is the same from both ends. All that it puts above a threshold
go through the whole network. So do the next best of a row, to put them in order, but they stay below 0.01.
"""

import copy
import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from folq.backends.cache import ArrayCache
from folq.backends.devices.arrays import arrays_of
from folq.backends.devices.tensors import as_rows
from folq.backends.evidence import Evidence
from folq.backends.fuzzy.calibrator import Calibrator
from folq.backends.fuzzy.ends import Table
from folq.backends.fuzzy.evidence import EvidenceFinder
from folq.backends.fuzzy.features import FeatureExtractor
from folq.backends.fuzzy.plausibility import Plausibility
from folq.backends.fuzzy.predictor import Learned
from folq.backends.fuzzy.walks import choose_candidates
from folq.backends.protocol import Rows, Scores
from folq.backends.text.store import EntityTexts
from folq.errors import ModelError
from folq.graph.directions import directed, inverse, relation_of
from folq.graph.edges import Edges
from folq.graph.sets import Ids
from folq.graph.types import Types

_CACHE_MEGABYTES = 384  # For each of rows, priors and offsets.
_LEAST_LOG_ODDS, _MOST_LOG_ODDS = -25.0, 6.9  # No prediction is impossible, and none shows as 1.000.
_THRESHOLD, _MOST_BELOW_THRESHOLD = math.log(1e-3), math.log(0.01)
_CANDIDATES = 128  # And as many again as the row has stored targets.
_TARGETS_AT_ONCE = 1 << 15


class PredictedLinks:
    """It takes and gives the graph's ids, and computes in the model's, so that the graph's order cannot matter."""

    def __init__(
        self,
        learned: Learned,
        calibrator: Calibrator,
        stored: Edges,
        entity_ids: Ids,
        relation_ids: Ids,
        types: Types,
        texts: EntityTexts | None = None,
    ) -> None:
        """The ids are the model's for each of the graph's names, or -1. In `texts`, those with -1 come last."""
        self._learned, self._stored = learned, stored
        known, directions = len(learned.entity_vectors), len(learned.relation_vectors)
        self._entities = np.where(entity_ids < 0, known + (entity_ids < 0).cumsum() - 1, entity_ids)
        self._relations = directed(relation_ids[:, None], np.arange(2)).ravel()
        self._aligned = np.array_equal(self._entities, np.arange(max(known, len(entity_ids))))
        if not (self._aligned and np.array_equal(self._relations, np.arange(directions))):
            entity_count = known + int((entity_ids < 0).sum())
            stored = stored.renumbered(self._entities, relation_ids, entity_count, relation_of(directions))
        self._extractor = FeatureExtractor(learned, calibrator.features, stored, texts)
        self._calibrator = copy.deepcopy(calibrator).cpu()  # Only the vectors' products are worth a device.
        self._plausibility = Plausibility(stored, types.renumbered(self._entities))
        self._rows, self._priors, self._offsets = (ArrayCache(_CACHE_MEGABYTES) for _ in range(3))
        self._nothing = as_rows(torch.zeros(len(entity_ids), device=learned.entity_vectors.device))
        self.arrays = arrays_of(self._nothing)

    def vectors(self) -> Scores:
        return self._extractor.table.numpy()[self._entities]

    def source_prior(self, relation: int) -> Rows:
        if (own := int(self._relations[relation])) < 0:
            return self._nothing
        if (prior := self._priors.get(own)) is None:
            prior = self._extractor.ends.prior(np.arange(self._extractor.edges.entity_count), own)
            prior = self._priors.keep(own, self._for_graph(prior * np.exp(self._plausibility.penalties(own))))
        return prior

    def rows(self, sources: Ids, relations: Ids) -> Iterator[Rows]:
        keys = list(zip(self._entities[sources].tolist(), self._relations[relations].tolist(), strict=True))
        for start in range(0, len(keys), self._extractor.rows_at_once):
            wanted = keys[start : start + self._extractor.rows_at_once]
            rows = {key: self._nothing if key[1] < 0 else self._rows.get(key) for key in wanted}
            if lacking := [key for key, row in rows.items() if row is None]:
                for key, row in zip(lacking, self.predict(*np.array(lacking).T.copy()), strict=True):
                    rows[key] = self._rows.keep(key, self._for_graph(row))
            yield from (rows[key] for key in wanted)

    def evidence(self, head: int, relation: int, tail: int) -> list[Evidence]:
        return self._finder.find(head, relation, tail)

    @cached_property
    def _finder(self) -> EvidenceFinder:
        vectors = self._extractor.table.numpy()
        if text := self._extractor.text:  # Entities are then alike by their texts too.
            vectors = np.hstack([torch.nn.functional.normalize(self._extractor.table).numpy(), text.unit_topics])
        return EvidenceFinder(self._learned, vectors, self._stored, self._entities, self._relations)

    @torch.inference_mode()
    def predict(self, sources: Ids, relations: Ids) -> Scores:
        """[rows, entities], in the model's ids and with no cache, for at most `rows_at_once` rows."""
        extractor, calibrator = self._extractor, self._calibrator
        slope, gain, shift = map(float, calibrator.rough_weights())
        odds = extractor.scores(sources, relations, slope).numpy()
        if extractor.text:
            odds += extractor.text.scores(sources, relations, float(calibrator.text_weight)).numpy()
        own_offsets = calibrator.offsets(extractor.roles(sources, relations)).numpy() + np.float32(shift)
        runs = list(pairwise([0, *(np.diff(relations).nonzero()[0] + 1).tolist(), len(relations)]))
        for start, end in runs:
            relation = int(relations[start])
            odds[start:end] += self._target_offsets(inverse(relation))
            own_offsets[start:end] += self._plausibility.penalties(relation, sources[start:end])
        odds += own_offsets[:, None]
        extractor.rule_out(odds, sources, relations)

        wanted = _CANDIDATES + extractor.edges.follow(sources, relations).counts
        links = extractor.walk(choose_candidates, sources, relations, odds, gain, _THRESHOLD, wanted)
        owners, targets, _ = links
        refined = calibrator(extractor.describe(sources, relations, links)).numpy()
        for start, end in runs:
            relation, own = int(relations[start]), slice(*owners.searchsorted([start, end]))
            refined[own] += self._plausibility.penalties(relation, sources[owners[own]])
            refined[own] += self._plausibility.penalties(inverse(relation), targets[own])
        capped = -np.logaddexp(-refined, -_MOST_BELOW_THRESHOLD)
        odds[owners, targets] = np.where(odds[owners, targets] > _THRESHOLD, refined, capped)

        probabilities: Tensor = torch.from_numpy(odds).clamp_(_LEAST_LOG_ODDS, _MOST_LOG_ODDS).sigmoid_()
        if probabilities.sum().isnan():
            raise ModelError("the fuzzy model gives NaN scores", hint="It has diverged. Train it again.")
        return probabilities.numpy()

    @property
    def rows_at_once(self) -> int:
        return self._extractor.rows_at_once

    def _for_graph(self, row: Table) -> Rows:
        """A copy in the graph's order, on the model's device."""
        return self.arrays.to_device(row.copy() if self._aligned else row.take(self._entities))

    def _target_offsets(self, relation: int) -> Table:
        """For every entity, as a source of the relation."""
        if (offsets := self._offsets.get(relation)) is None:
            everyone = np.arange(self._extractor.edges.entity_count)
            parts = np.split(everyone, everyone[_TARGETS_AT_ONCE::_TARGETS_AT_ONCE])  # Each fits in a CPU's cache.
            learned = torch.cat([self._calibrator.offsets(self._extractor.roles(part, relation)) for part in parts])
            offsets = self._offsets.keep(relation, learned.numpy() + self._plausibility.penalties(relation))
        return np.asarray(offsets)
