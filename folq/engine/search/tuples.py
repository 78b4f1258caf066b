"""Scoring whole rows, for a plan with several answer variables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from folq.backends.devices.arrays import ABOVE_ZERO, HOST
from folq.backends.protocol import Scores
from folq.compiler.plan import Intersect, Plan, Step
from folq.engine.search.scores import Search, is_guide
from folq.engine.traversal import Bindings
from folq.graph.sets import Ids, distinct_rows
from folq.language.syntax import Variable

_GIVEN_ROWS_BREADTH = 8  # Given rows are worth scoring, so more of them are than of a search's guesses.


def score_rows(search: Search, plan: Plan, answers: Sequence[Variable], rows: Ids) -> Scores:
    """The plan's score for each of `rows`, which is [rows, answers]."""
    bindings = Bindings(len(rows), dict(zip(answers, rows.T, strict=True)))
    total = np.ones(len(rows), np.float32)
    for step in plan:
        entities = rows[:, answers.index(step.variable)]
        # Rows that agree on what the step reads are of one kind, which is scored once.
        read = [search.order[bindings.columns[variable]] for variable in answers if variable in step.values.inputs]
        firsts, kinds = distinct_rows(read or [np.zeros(len(rows), np.int64)])
        reach = min(len(firsts), _GIVEN_ROWS_BREADTH * search.breadth())
        if len(beyond := (kinds >= reach).nonzero()[0]):
            search.approximate.add(0)
            total[beyond] *= search.traversal.contains(step.values, bindings.take(beyond), entities[beyond])
        for chunk in search.chunks(reach):
            inside = ((kinds >= chunk[0]) & (kinds <= chunk[-1])).nonzero()[0]
            scores = search.scores(step.values, bindings.take(firsts[chunk]))
            total[inside] *= scores[kinds[inside] - chunk[0], entities[inside]]
    return total


class _Beam(NamedTuple):
    """Rows with a column for every answer variable. Those that are not yet fixed hold 0."""

    rows: Ids
    scores: Scores
    priorities: Scores

    def take(self, places: Ids | slice) -> _Beam:
        return _Beam(self.rows[places], self.scores[places], self.priorities[places])

    def joined(self, other: _Beam) -> _Beam:
        rows = np.concatenate([self.rows, other.rows])
        return _Beam(rows, np.append(self.scores, other.scores), np.append(self.priorities, other.priorities))

    def extended(self, column: int, scores: Scores, priorities: Scores, count: int) -> _Beam:
        """At least the `count` best ways to fill `column` of a row. Both arrays are [rows, entities]."""
        _, places, _ = HOST.leading(priorities.reshape(1, -1), count, ABOVE_ZERO)
        owners, entities = np.divmod(places, priorities.shape[1])
        rows = self.rows[owners]
        rows[:, column] = entities
        return _Beam(rows, scores[owners, entities], priorities[owners, entities])

    def best(self, count: int, name_order: Ids) -> _Beam:
        return self.take(np.lexsort((*name_order[self.rows].T[::-1], -self.priorities))[:count])


def best_rows(search: Search, plan: Plan, answers: Sequence[Variable], count: int) -> tuple[Ids, Scores, float]:
    """The plan's `count` best rows, their scores, and the sum of all the scores below 1 that were met.

    Only the last step depends on `count`, so it changes no score.
    """
    beam = _Beam(np.zeros((1, len(answers)), np.int64), np.ones(1, np.float32), np.ones(1, np.float32))
    *earlier, last = plan
    for step in earlier:
        beam = _advance(search, step, answers, beam)
    best = beam.take(slice(0))
    mass = 0.0
    for part in map(beam.take, search.chunks(len(beam.rows))):
        scores = search.scores(last.values, _bindings(part, answers)) * part.scores[:, None]
        mass += float((scores * (scores < 1)).sum(dtype=np.float64))
        best = best.joined(part.extended(answers.index(last.variable), scores, scores, count)).best(count, search.order)
    return best.rows, best.scores, mass


def _advance(search: Search, step: Step, answers: Sequence[Variable], beam: _Beam) -> _Beam:
    """The best certain rows and the best uncertain ones. In one beam, the first would leave no room for the second."""
    column, width = answers.index(step.variable), search.breadth()
    kept = [beam.take(slice(0))] * 2
    for part in map(beam.take, search.chunks(len(beam.rows))):
        bindings = _bindings(part, answers)
        scores = search.scores(step.values, bindings) * part.scores[:, None]
        priorities = _guided(search, step, bindings, scores)
        uncertain = priorities * (priorities < 1)
        for kind, own in enumerate([priorities - uncertain, uncertain]):
            found = kept[kind].joined(part.extended(column, scores, own, width + 1))
            if len(found.rows) > width:
                search.approximate.add(0)
            kept[kind] = found.best(width, search.order)
    return kept[0].joined(kept[1])


def _bindings(beam: _Beam, answers: Sequence[Variable]) -> Bindings:
    return Bindings(len(beam.rows), dict(zip(answers, beam.rows.T, strict=True)))


def _guided(search: Search, step: Step, bindings: Bindings, scores: Scores) -> Scores:
    """The scores so far, times a guess at what the later steps will add."""
    for part in step.values.parts if isinstance(step.values, Intersect) else [step.values]:
        if is_guide(part):
            scores = scores * np.maximum(search.scores(part.candidates, bindings), np.float32(1e-12))
    return scores
