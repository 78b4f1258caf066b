"""With a link scorer: a search over a score for every entity.

It gives 0 to exactly the rows that stored facts refute, or that it did not reach.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from attrs import evolve

from folq.backends.devices.arrays import ABOVE_ZERO
from folq.backends.protocol import Batch, LinkScorer, Rows, roots_of
from folq.compiler.program import Program
from folq.engine.evaluators.base import Evaluator, Group, known_entities
from folq.engine.exact import Known, batch_bindings, first_of_each, in_parts, suits_batching
from folq.engine.relations import Relations, ScoredRelations
from folq.engine.search.lineage import SearchLineage
from folq.engine.search.scores import QUERY, Search
from folq.engine.search.tuples import best_rows, score_rows
from folq.engine.top_k import TopK, top_k
from folq.graph.graph import Graph

_MOST_AT_ONCE = 256


class DenseEvaluator(Evaluator):
    def __init__(self, graph: Graph, stored: Relations, scorer: LinkScorer, beam: int | None) -> None:
        super().__init__(graph, stored)
        self._relations = ScoredRelations(stored, scorer)
        self._arrays = scorer.arrays
        self._order = graph.entity_names.sort_keys
        self._beam = beam

    def scores(self, batch: Batch) -> Iterator[Rows]:
        return (scores for scores, _ in self.search_batch(batch))

    def top_k(self, groups: Sequence[Group], count: int) -> Iterator[TopK]:
        for group in groups:
            if len(group.program.answers) == 1:
                yield from self._best_entities(group, count)
            elif group.program.answers:
                yield _best_tuples(self._search(group.ids[0].tolist()), group.program, group.known[0], count)
            else:
                yield _belief(self._search(group.ids[0].tolist()), group.program, group.known[0])

    def lineage(self, constants: Sequence[int]) -> SearchLineage:
        return SearchLineage(self._search(constants))

    def search_batch(self, batch: Batch) -> Iterator[tuple[Rows, set[int]]]:
        """`scores`, each with the numbers of its rows that the beam made approximate."""
        size = 1
        if suits_batching(batch.roots):
            size = min(_MOST_AT_ONCE, max(1, self._arrays.cells_at_once // self.stored.entity_count))
        for part in batch.parts(size):
            yield from in_parts(part, self._search_together)

    def _search_together(self, batch: Batch) -> tuple[Rows, set[int]]:
        """Queries run as the rows of one search, so that their links are scored together."""
        if len(batch) == 1:  # With no column that varies, a part that recurs is computed once.
            search = self._search(batch.ids[0].tolist())
            return search.union(batch.roots), search.approximate
        search = self._search(())
        return search.union(batch.roots, batch_bindings(batch).fixing(QUERY, np.arange(len(batch)))), search.approximate

    def _search(self, constants: Sequence[int]) -> Search:
        return Search(self._relations, constants, self._order, self._beam)

    def _best_entities(self, group: Group, count: int) -> Iterator[TopK]:
        done = 0
        for scores, approximate in self.search_batch(group.batch):
            known = known_entities(group.known[done : done + len(scores)])
            done += len(scores)
            totals = self._arrays.sums(scores).tolist()  # Before `top_k` overwrites them.
            best = top_k([scores], known, count, ABOVE_ZERO, lambda _, columns: self._order[columns])
            for number, found in enumerate(best):
                yield evolve(found, estimated_count=totals[number], approximate=number in approximate)


def _belief(search: Search, program: Program, known: Known) -> TopK:
    """A yes/no question has one row, of no columns."""
    belief = search.arrays.to_numpy(search.union(roots_of(program.plans))[0, :1])
    predictions = 1 if not len(known.rows) and belief[0] > 0 else 0
    others = np.empty((predictions, 0), np.int64)
    return TopK(belief[: len(known.rows)], others, belief[:predictions], float(belief[0]), bool(search.approximate))


def _best_tuples(search: Search, program: Program, known: Known, count: int) -> TopK:
    known_scores = np.where(known.by_absence, 0, 1).astype(np.float32)
    doubted = known.by_absence.nonzero()[0]
    # The known rows go in above every score, so that they displace their own copies among the plans' best.
    found_rows = [known.rows]
    found_scores = [np.full(len(known.rows), np.inf, np.float32)]
    uncertain_mass = 0.0
    for plan in program.plans:
        plan_scores = score_rows(search, plan, program.answers, known.rows[doubted])
        known_scores[doubted] = np.maximum(known_scores[doubted], plan_scores)
        rows, scores, mass = best_rows(search, plan, program.answers, count + len(known.rows))
        found_rows.append(rows)
        found_scores.append(scores)
        uncertain_mass = max(uncertain_mass, mass)

    rows, scores = np.concatenate(found_rows), np.concatenate(found_scores)
    by_score = np.argsort(-scores, kind="stable")
    best = by_score[first_of_each(rows[by_score])]
    new = best[best >= len(known.rows)]
    estimate = max(float(known_scores.sum()), float((known_scores == 1).sum()) + uncertain_mass)
    return TopK(known_scores, rows[new], scores[new], estimate, bool(search.approximate))
