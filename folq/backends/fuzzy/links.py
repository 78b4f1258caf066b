"""A fuzzy model meeting a graph: the probability of each absent link, a row at a time, on demand."""

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import torch

from folq.backends.cache import ArrayCache
from folq.backends.fuzzy.evidence import Evidence
from folq.backends.protocol import Scores
from folq.errors import ModelError
from folq.graph.edges import Edges
from folq.graph.sets import Ids

if TYPE_CHECKING:
    from folq.backends.fuzzy.backend import Fuzzy

_ROW_CACHE_MEGABYTES, _OFFSET_CACHE_MEGABYTES = 384, 128
_LEAST_LOG_ODDS, _MOST_LOG_ODDS = -25.0, 6.9  # No prediction is impossible, and none shows as 1.000.


class PredictedLinks:
    """It takes and gives the graph's ids, and computes in the model's, so that the graph's order cannot matter."""

    def __init__(self, backend: "Fuzzy", stored: Edges, entity_ids: Ids, relation_ids: Ids) -> None:
        """The ids are the model's for each of the graph's names, or -1."""
        known, directions = len(backend.entity_vectors), len(backend.relation_vectors)
        self._entities = np.where(entity_ids < 0, known + (entity_ids < 0).cumsum() - 1, entity_ids)
        self._relations = (2 * relation_ids[:, None] + np.arange(2)).ravel()
        self._aligned = np.array_equal(self._entities, np.arange(max(known, len(entity_ids))))
        if not (self._aligned and np.array_equal(self._relations, np.arange(directions))):
            stored = stored.renumbered(
                self._entities, relation_ids, known + int((entity_ids < 0).sum()), directions // 2
            )
        self._evidence, self._calibrator = Evidence(backend, stored), copy.deepcopy(backend.calibrator).cpu()
        self._rows, self._offsets = ArrayCache(_ROW_CACHE_MEGABYTES), ArrayCache(_OFFSET_CACHE_MEGABYTES)
        self._nothing = np.zeros(len(entity_ids), np.float32)

    def promise(self, relation: int) -> Scores:
        own = int(self._relations[relation])
        return self._nothing if own < 0 else self._evidence.promise(own).take(self._entities)

    def rows(self, sources: Ids, relations: Ids) -> Iterator[Scores]:
        keys = list(zip(self._entities[sources].tolist(), self._relations[relations].tolist(), strict=True))
        for start in range(0, len(keys), self._evidence.rows_at_once):
            wanted = keys[start : start + self._evidence.rows_at_once]
            rows = {key: self._nothing if key[1] < 0 else self._rows.get(key) for key in wanted}
            if lacking := [key for key, row in rows.items() if row is None]:
                for key, row in zip(lacking, self._predict(*np.array(lacking).T.copy()), strict=True):
                    rows[key] = self._rows.keep(key, row.copy() if self._aligned else row.take(self._entities))
            yield from (rows[key] for key in wanted)  # type: ignore[misc]

    @torch.no_grad()
    def _predict(self, sources: Ids, relations: Ids) -> Scores:
        rows, relation_ids = self._evidence.describe(sources, relations), torch.from_numpy(relations)
        offsets, slopes = self._calibrator.line(rows.sources, relation_ids)
        odds = rows.log_shares
        for row, relation, offset, slope in zip(
            odds, relations.tolist(), offsets.tolist(), slopes.tolist(), strict=True
        ):
            np.add(row.numpy() * slope + offset, self._target_offsets(relation), out=row.numpy())
        likely = self._calibrator.candidates(rows.sources, relation_ids, torch.from_numpy(rows.owners), rows.pairs)
        odds[rows.owners, rows.candidates] = likely
        if odds.sum().isnan():
            raise ModelError("the fuzzy model gives NaN scores", hint="It has diverged. Train it again.")
        return odds.clamp_(_LEAST_LOG_ODDS, _MOST_LOG_ODDS).sigmoid_().numpy()

    def _target_offsets(self, relation: int) -> Scores:
        if (offsets := self._offsets.get(relation)) is None:
            roles = self._evidence.roles(relation ^ 1, np.arange(self._evidence.edges.entity_count))
            computed = self._calibrator.target_offsets(roles, torch.full((len(roles),), relation))
            offsets = self._offsets.keep(relation, computed.numpy())
        return offsets
