"""With no model: the stored facts alone. Where they are certain, a known row scores 1 and there are no others."""

from collections.abc import Iterator, Sequence

import numpy as np

from folq.backends.protocol import Batch, Scores
from folq.compiler.conjuncts import needs_absence
from folq.compiler.plan import Plan, Step
from folq.engine.evaluators.base import Evaluator, Group
from folq.engine.exact import answer_rows, answer_sets, first_of_each
from folq.engine.grounding import Grounding
from folq.engine.probability import Estimates
from folq.engine.top_k import TopK
from folq.engine.uncertain import UncertainLineage
from folq.graph.sets import Ids
from folq.language.syntax import Variable

_ANSWER = Variable("(answer)")


class SparseEvaluator(Evaluator):
    why_approximate = "some scores are estimated from sampled worlds, to within 0.03"

    def scores(self, batch: Batch) -> Iterator[Scores]:
        scores = np.zeros((len(batch), self.stored.entity_count), np.float32)
        if not self.graph.split_confidences:
            if batch.roots:
                scores[answer_sets(batch, self.stored).pairs()] = 1
        else:
            plans = [(Step(_ANSWER, root),) for root in batch.roots]
            for own, constants in zip(scores, batch.ids.tolist(), strict=True):
                lineage = UncertainLineage(self._facts, constants, self._caution)
                rows = _with_possible(np.empty((0, 1), np.int64), plans, [_ANSWER], lineage)
                own[rows[:, 0]] = self._count(rows, plans, [_ANSWER], lineage).probabilities
        yield scores

    def top_k(self, groups: Sequence[Group], count: int) -> Iterator[TopK]:
        for group in groups:
            for constants, (known, _) in zip(group.ids.tolist(), group.known, strict=True):
                if self.is_certain(group.program, constants):
                    yield TopK(np.ones(len(known), np.float32), known[:0], np.empty(0, np.float32), float(len(known)))
                else:
                    yield self._weighed(group, constants, known)

    def _weighed(self, group: Group, constants: Sequence[int], known: Ids) -> TopK:
        """Every possible row is scored, however few are asked for."""
        program, rows = group.program, known
        lineage = UncertainLineage(self._facts, constants, self._caution)
        if any(map(needs_absence, program.conjuncts)):
            rows = _with_possible(known, program.plans, program.answers, lineage)
        probabilities, is_exact = self._count(rows, program.plans, program.answers, lineage)
        scores = probabilities.astype(np.float32)
        others = len(known) + scores[len(known) :].nonzero()[0]
        return TopK(scores[: len(known)], rows[others], scores[others], float(probabilities.sum()), not is_exact.all())

    def _count(
        self, rows: Ids, plans: Sequence[Plan], answers: Sequence[Variable], lineage: UncertainLineage
    ) -> Estimates:
        grounding = Grounding(lineage, self._facts)
        return grounding.count(grounding.of_rows(plans, answers, rows))


def _with_possible(known: Ids, plans: Sequence[Plan], answers: Sequence[Variable], lineage: UncertainLineage) -> Ids:
    """The known rows in their order, and then those that only uncertain facts refute."""
    rows = np.concatenate([known, *answer_rows(plans, answers, lineage.traversal)])
    return rows[np.sort(first_of_each(rows))]
