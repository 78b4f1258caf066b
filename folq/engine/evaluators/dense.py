"""With a link scorer: a search over a probability for every entity.

It gives 0 to exactly the rows that certain facts refute, or that it did not reach.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from attrs import evolve

from folq.backends.devices.arrays import ABOVE_ZERO
from folq.backends.protocol import Batch, LinkScorer, Rows, Scores, roots_of
from folq.compiler.plan import Node, Step
from folq.compiler.program import Program
from folq.engine.evaluators.base import Evaluator, Group, known_entities
from folq.engine.exact import Known, batch_bindings, in_parts, suits_batching
from folq.engine.relations import Relations
from folq.engine.search.factoring import factored
from folq.engine.search.lineage import SearchLineage
from folq.engine.search.links import ScoredLinks
from folq.engine.search.refinement import refined
from folq.engine.search.repeats import may_repeat
from folq.engine.search.scores import QUERY, Search, Setting, choose_beam
from folq.engine.search.tuples import best_tuples
from folq.engine.top_k import TopK, top_k
from folq.graph.graph import Graph
from folq.language.syntax import Variable

_MOST_AT_ONCE = 256
_ANSWER = Variable("(answer)")


class DenseEvaluator(Evaluator):
    counts_repeats = True
    """Whether rows that may meet a fact twice have their lineage counted."""

    def __init__(
        self, graph: Graph, stored: Relations, scorer: LinkScorer, beam: int | None, caution: float = 1
    ) -> None:
        super().__init__(graph, stored, caution)
        self._arrays = scorer.arrays
        self._order = graph.entity_names.sort_keys
        width, least_score = choose_beam(beam, stored.entity_count)
        self._setting = Setting(ScoredLinks(self._facts, scorer), self._order, width, least_score, caution)
        self.why_approximate = (
            f"some scores are estimates, or a beam of {width} limited the predictions; a wider one may change them"
        )

    def scores(self, batch: Batch) -> Iterator[Rows]:
        return (scores for scores, _ in self.search_batch(batch))

    def top_k(self, groups: Sequence[Group], count: int) -> Iterator[TopK]:
        for group in groups:
            if len(group.program.answers) == 1:
                yield from self._best_entities(group, count)
                continue
            search = Search(self._setting, group.ids[0].tolist())
            if group.program.answers:
                yield best_tuples(search, group.program, group.known[0], count)
            else:
                yield _belief(search, group.program, group.known[0])

    def lineage(self, program: Program, constants: Sequence[int]) -> SearchLineage:
        return SearchLineage(Search(self._setting, constants))

    def search_batch(self, batch: Batch) -> Iterator[tuple[Rows, set[int]]]:
        """`scores`, each with the numbers of its rows that are approximate."""
        size = 1
        if suits_batching(batch.roots):
            size = min(_MOST_AT_ONCE, max(1, self._arrays.cells_at_once // self.stored.entity_count))
        for part in batch.parts(size):
            yield from in_parts(part, self._search_together)

    def _search_together(self, batch: Batch) -> tuple[Rows, set[int]]:
        """Queries run as the rows of one search, so that their links are scored together."""
        root = factored(batch.roots)
        searches = [Search(self._setting, constants) for constants in batch.ids.tolist()]
        if len(batch) == 1:  # With no column that varies, a part that recurs is computed once.
            scores = searches[0].scores(root) + 0
        else:
            together = Search(self._setting, ())
            scores = together.scores(root, batch_bindings(batch).fixing(QUERY, np.arange(len(batch)))) + 0
            for number, search in enumerate(searches):
                search.leave_out(together.left_out[number])
        for number, search in enumerate(searches):
            if self.counts_repeats and may_repeat(((Step(_ANSWER, root),),), search.constants):
                scores[number] = self._arrays.to_device(
                    _refined_row(search, root, self._arrays.to_numpy(scores[number]))
                )
        return scores, {number for number, search in enumerate(searches) if search.is_approximate()}

    def _best_entities(self, group: Group, count: int) -> Iterator[TopK]:
        done = 0
        for scores, approximate in self.search_batch(group.batch):
            known = known_entities(group.known[done : done + len(scores)])
            done += len(scores)
            totals = self._arrays.sums(scores).tolist()  # Before `top_k` overwrites them.
            best = top_k([scores], known, count, ABOVE_ZERO, lambda _, columns: self._order[columns])
            for number, found in enumerate(best):
                yield evolve(found, estimated_count=totals[number], approximate=number in approximate)


def _refined_row(search: Search, root: Node, scores: Scores) -> Scores:
    return refined(search, ((Step(_ANSWER, root),),), [_ANSWER], np.arange(len(scores))[:, None], scores)


def _belief(search: Search, program: Program, known: Known) -> TopK:
    """A yes/no question has one row, of no columns."""
    root, row = factored(roots_of(program.plans)), np.empty((1, 0), np.int64)
    belief = refined(search, ((Step(None, root),),), (), row, search.arrays.to_numpy(search.scores(root)[0, :1]))
    predictions = 1 if not len(known.rows) and belief[0] > 0 else 0
    others = row[:predictions]
    return TopK(belief[: len(known.rows)], others, belief[:predictions], float(belief[0]), search.is_approximate())
