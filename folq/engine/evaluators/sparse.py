"""With no model: what the stored facts prove scores 1, and nothing is predicted."""

from collections.abc import Iterator, Sequence

import numpy as np

from folq.backends.protocol import Batch, Scores
from folq.engine.evaluators.base import Evaluator, Group
from folq.engine.exact import answer_sets
from folq.engine.top_k import TopK


class SparseEvaluator(Evaluator):
    def scores(self, batch: Batch) -> Iterator[Scores]:
        scores = np.zeros((len(batch), self.stored.entity_count), np.float32)
        if batch.roots:
            scores[answer_sets(batch, self.stored).pairs()] = 1
        yield scores

    def top_k(self, groups: Sequence[Group], count: int) -> Iterator[TopK]:
        for group in groups:
            for rows, _ in group.known:
                yield TopK(np.ones(len(rows), np.float32), rows[:0], np.empty(0, np.float32), float(len(rows)))
