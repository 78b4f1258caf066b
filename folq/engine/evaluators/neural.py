"""With a query embedding: the backend scores whole queries, and the stored facts strike out what they refute.

The model must know every constant. An entity that it has never seen scores -inf.
"""

import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from attrs import evolve

from folq.backends.devices.arrays import FINITE, arrays_of
from folq.backends.model import Model
from folq.backends.protocol import Batch, QueryBackend, Rows, roots_of
from folq.compiler.program import Program
from folq.engine.evaluators.base import Evaluator, Group, known_entities
from folq.engine.exact import contains
from folq.engine.relations import Relations
from folq.engine.top_k import TopK, top_k
from folq.errors import ModelError
from folq.graph.graph import Graph
from folq.graph.sets import Ids, Mask, Sets

_SCORES_AT_ONCE = 1 << 22
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 16, 1024  # Disjuncts. With fewer, reading the entity table would dominate.
_NOTHING = TopK(np.empty(0, np.float32), np.empty((0, 1), np.int64), np.empty(0, np.float32))


class NeuralEvaluator(Evaluator):
    def __init__(self, graph: Graph, stored: Relations, model: Model, backend: QueryBackend) -> None:
        super().__init__(graph, stored)
        self._model, self._backend = model, backend
        self._entities = model.entity_alignment(graph)
        self.why_no_proofs = (
            f"{model.name} ranks by distance between vectors, so its predictions have no proof. "
            "The fuzzy model explains each of its own."
        )

    def grouping_key(self, program: Program) -> Hashable:
        return None if program.unrefuted is None else roots_of(program.unrefuted)

    def scores(self, batch: Batch) -> Iterator[Rows]:
        if not batch.roots:  # A contradiction.
            yield np.full((len(batch), len(self.graph.entities)), -np.inf, np.float32)
            return
        width = max(len(self.graph.entities), len(self._model.entity_names))
        disjuncts = min(_MOST_AT_ONCE, max(_FEWEST_AT_ONCE, _SCORES_AT_ONCE // width))
        for part in self._model.translate(batch, self.graph).parts(math.ceil(disjuncts / len(batch.roots))):
            scores = self._checked(self._backend.score([part]))
            if not self._entities.is_identity:
                scores = arrays_of(scores).columns(scores, self._entities.model_ids.clip(min=0))
                scores[:, self._entities.unseen] = -np.inf
            yield scores

    def top_k(self, groups: Sequence[Group], count: int) -> Iterator[TopK]:
        satisfiable = [group for group in groups if group.program.plans]
        best = iter(self._best_entities(satisfiable, count) if satisfiable else ())
        for group in groups:
            for _ in group.known:
                yield next(best) if group.program.plans else _NOTHING

    def _best_entities(self, groups: Sequence[Group], count: int) -> list[TopK]:
        """All groups are embedded together. The blocks' columns are the model's ids."""
        model_ids, graph_ids = self._entities.model_ids, self._entities.graph_ids

        def admit(queries: Ids, columns: Ids) -> Ids:
            entities = graph_ids[columns]
            is_possible = (entities >= 0) & self._is_unrefuted(groups, queries, entities.clip(min=0))
            return np.where(is_possible, self.graph.entity_names.sort_keys[entities], -1)

        known = known_entities([rows for group in groups for rows in group.known])
        blocks = self._backend.score_blocks([self._model.translate(group.batch, self.graph) for group in groups])
        known_columns = Sets.packed(model_ids[known.members()], known.counts)
        best = top_k(map(self._checked, blocks), known_columns, count, FINITE, admit)
        if self._entities.is_identity:
            return best
        return [evolve(found, others=graph_ids[found.others]) for found in best]

    def _is_unrefuted(self, groups: Sequence[Group], queries: Ids, entities: Ids) -> Mask:
        """Whether added facts could make each entity an answer to its query. Queries are numbered across groups."""
        possible = np.ones(len(queries), bool)
        first = 0
        for group in groups:
            if group.program.unrefuted is not None:
                own = ((queries >= first) & (queries < first + len(group.ids))).nonzero()[0]
                batch = Batch(roots_of(group.program.unrefuted), group.ids[queries[own] - first])
                possible[own] = contains(batch, entities[own], self.stored)
            first += len(group.ids)
        return possible

    def _checked(self, scores: Rows) -> Rows:
        if math.isnan(scores.max()):
            hint = "It has diverged. Train it again."
            raise ModelError(f"the {self._model.name} model gives NaN scores", hint=hint)
        return scores
