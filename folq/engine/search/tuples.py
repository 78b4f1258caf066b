"""Scoring whole rows, for a plan with any number of answer variables."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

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
    columns, total = dict(zip(answers, rows.T, strict=True)), np.ones(len(rows), np.float32)
    zeros = np.zeros(len(rows), np.int64)
    for step in plan:
        read = {variable: column for variable, column in columns.items() if variable in step.values.inputs}
        bindings, entities = Bindings(len(rows), dict(read.items())), columns[step.variable] if step.variable else zeros
        first, kinds = distinct_rows([search.order[column] for column in read.values()] or [zeros])
        reach = min(len(first), _GIVEN_ROWS_BREADTH * search.breadth())
        if len(beyond := (kinds >= reach).nonzero()[0]):
            search.approximate.add(0)
            total[beyond] *= search.traversal.contains(step.values, bindings.take(beyond), entities[beyond])
        for chunk in search.chunks(reach):
            inside = ((kinds >= chunk[0]) & (kinds <= chunk[-1])).nonzero()[0]
            scores = search.scores(step.values, bindings.take(first[chunk]))
            total[inside] *= scores[kinds[inside] - chunk[0], entities[inside]]
    return total


@frozen(eq=False)
class _Partial:
    """Rows with a column for every answer variable. Those that are not yet fixed hold 0."""

    rows: Ids
    scores: Scores
    priorities: Scores

    def take(self, places: Ids) -> _Partial:
        return _Partial(self.rows[places], self.scores[places], self.priorities[places])

    def joined(self, other: _Partial) -> _Partial:
        rows = np.concatenate([self.rows, other.rows])
        return _Partial(rows, np.append(self.scores, other.scores), np.append(self.priorities, other.priorities))


def best_rows(search: Search, plan: Plan, answers: Sequence[Variable], count: int) -> tuple[Ids, Scores, float]:
    """The plan's `count` best rows, their scores, and the sum of all the scores below 1 that were met.

    Only the last step depends on `count`, so it changes no score.
    """
    frontier, mass = _Partial(np.zeros((1, len(answers)), np.int64), *np.ones((2, 1), np.float32)), 0.0
    for step in plan:
        is_last = step is plan[-1]
        most = count if is_last else search.breadth()
        # Stored beginnings would fill a single beam, and leave no room for predicted ones.
        certain = uncertain = frontier.take(np.empty(0, np.int64))
        for chunk in search.chunks(len(frontier.rows)):
            before = frontier.take(chunk)
            bindings = Bindings(len(chunk), dict(zip(answers, before.rows.T, strict=True)))
            scores = search.scores(step.values, bindings) * before.scores[:, None]
            priorities = scores if is_last else _guided(search, step, bindings, scores)
            column, doubtful = answers.index(step.variable), priorities * (priorities < 1)
            if is_last:
                mass += float(doubtful.sum(dtype=np.float64))
                uncertain = _extend(search, uncertain, before, column, scores, priorities, most)[0]
                continue
            uncertain, some_lost = _extend(search, uncertain, before, column, scores, doubtful, most)
            certain, others_lost = _extend(search, certain, before, column, scores, priorities - doubtful, most)
            if some_lost or others_lost:
                search.approximate.add(0)
        frontier = certain.joined(uncertain)
    return frontier.rows, frontier.scores, mass


def _guided(search: Search, step: Step, bindings: Bindings, scores: Scores) -> Scores:
    """The scores so far, times a guess at what the later steps will add."""
    for part in step.values.parts if isinstance(step.values, Intersect) else [step.values]:
        if is_guide(part):
            scores = scores * np.maximum(search.scores(part.candidates, bindings), np.float32(1e-12))
    return scores


def _extend(
    search: Search, kept: _Partial, before: _Partial, column: int, scores: Scores, priorities: Scores, most: int
) -> tuple[_Partial, bool]:
    """The `most` best of `kept` and of the rows that fill `column` of one `before`, and whether there were more."""
    places = HOST.leading(priorities.reshape(1, -1), most + 1, ABOVE_ZERO)[1]
    owners, entities = np.divmod(places, priorities.shape[1])
    rows = before.rows[owners]
    rows[:, column] = entities
    found = kept.joined(_Partial(rows, scores[owners, entities], priorities[owners, entities]))
    order = np.lexsort((*search.order[found.rows].T[::-1], -found.priorities))
    return found.take(order[:most]), len(order) > most
