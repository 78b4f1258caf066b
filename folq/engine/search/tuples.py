"""Finding and scoring whole rows, for a query with several answer variables."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from folq.backends.devices.arrays import ABOVE_ZERO, HOST
from folq.backends.devices.host import BELOW_ONE
from folq.backends.protocol import Scores
from folq.compiler.conjuncts import Conjunct
from folq.compiler.lowering import lower
from folq.compiler.plan import Anchor, Intersect, Plan, Project, Ref, Step, walk
from folq.compiler.program import Program
from folq.engine.exact import Known, first_of_each
from folq.engine.lineage import claims_of
from folq.engine.search.refinement import refined
from folq.engine.search.scores import Search, any_of, is_guide
from folq.engine.top_k import TopK
from folq.engine.traversal import ONE_ROW, Bindings
from folq.graph.directions import inverse
from folq.graph.sets import Ids, Mask, Sets, distinct_rows
from folq.language.syntax import Variable

_LIKELY_CELLS, _UNLIKELY_CELLS = 1 << 26, 1 << 24
"""The links that may be predicted from the sources that are likely to lead to a row, and from the others."""
_LIKELY, _NEGLIGIBLE = 0.5, 0.01
_FEWEST_FOUND = 1024


def best_tuples(search: Search, program: Program, known: Known, count: int) -> TopK:
    """Only the rows beyond the first `_FEWEST_FOUND` depend on `count`, so it changes no score."""
    answers = program.answers
    plans = tuple(_from_smaller_side(search, program, conjunct) for conjunct in program.conjuncts)
    always = max(_FEWEST_FOUND, search.breadth())
    found = [_best_rows(search, plan, answers, known.rows, max(count, always)) for plan in plans]
    rows = np.concatenate([known.rows, *(own.rows[:always] for own, _ in found)])
    rows = rows[np.sort(first_of_each(rows))]
    always_found = len(rows)
    rows = np.concatenate([rows, *(own.rows[always:] for own, _ in found)])
    rows = rows[np.sort(first_of_each(rows))]

    old, new = slice(len(known.rows)), slice(len(known.rows), None)
    scores = np.ones(len(rows), np.float32)
    is_doubted = known.by_absence | bool(search.links.stored.graph.split_confidences)
    scores[old][is_doubted] = _known_scores(
        search, plans, answers, known.rows[is_doubted], known.by_absence[is_doubted]
    )
    by_plan = [own.scores for own, _ in found]
    if len(plans) > 1:
        by_plan = [_scores(search, plan, answers, rows[new]) for plan in plans]
    scores[new] = any_of(by_plan) if plans else 0
    scores[:always_found] = refined(search, plans, answers, rows[:always_found], scores[:always_found])

    counted = sum(float(own[: always_found - len(known.rows)].sum(dtype=np.float64)) for own in by_plan)
    estimate = float(scores[:always_found].sum(dtype=np.float64)) + max(0, sum(mass for _, mass in found) - counted)
    possible = len(known.rows) + scores[new].nonzero()[0]
    return TopK(scores[old], rows[possible], scores[possible], estimate, search.is_approximate())


def _from_smaller_side(search: Search, program: Program, conjunct: Conjunct) -> Plan:
    """Of the plans that start from each answer variable, the one whose first step has fewest stored values."""
    answers = sorted(program.answers, key=lambda variable: variable.name)
    plans = [lower(conjunct, [*answers[first:], *answers[:first]], program.slots) for first in range(len(answers))]
    return min(plans, key=lambda plan: float(search.traversal.estimate(plan[0].values, ONE_ROW)[0]))


def _scores(search: Search, plan: Plan, answers: Sequence[Variable], rows: Ids) -> Scores:
    return reduce(np.multiply, map(search.score_claims, claims_of(plan, answers, rows)))


def _affordable(search: Search, steps: Sequence[Step], cells: int) -> int:
    """For how many rows these steps can be run, if that may predict `cells` links."""
    hops = [node for step in steps for node in walk(step.values) if isinstance(node, Project)]
    sources = sum(1 if isinstance(hop.source, Anchor | Ref) else search.width_at(hop) for hop in hops)
    if len(steps) > 1 or not all(step.values.is_tree for step in steps):
        sources *= search.breadth()
    return max(search.breadth(), cells // search.entity_count // max(1, sources))


def _known_scores(
    search: Search, plans: Sequence[Plan], answers: Sequence[Variable], rows: Ids, by_absence: Mask
) -> Scores:
    """A row that there is no time for scores as with no model and, if it needs an absence, no more than the rest."""
    if not len(rows):
        return np.empty(0, np.float32)
    is_reached = np.ones(len(rows), bool)
    for plan in plans:
        read = [answers.index(step.variable) for step in plan[:-1] if step.variable]
        _, kinds = distinct_rows(list(search.order[rows[:, read]].T))
        is_reached &= kinds < _affordable(search, plan[-1:], _LIKELY_CELLS)
    scores = np.empty(len(rows), np.float32)
    scores[is_reached] = any_of([_scores(search, plan, answers, rows[is_reached]) for plan in plans])
    if not is_reached.all():
        search.leave_out()
        by_plan = (map(search.stored_probabilities, claims_of(plan, answers, rows[~is_reached])) for plan in plans)
        stored = reduce(np.maximum, (reduce(np.multiply, steps) for steps in by_plan))
        most = np.where(by_absence[~is_reached], scores[is_reached].min(initial=BELOW_ONE), 1)
        scores[~is_reached] = np.minimum(stored, most)
    return scores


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

    def bindings(self, answers: Sequence[Variable]) -> Bindings:
        return Bindings(len(self.rows), dict(zip(answers, self.rows.T, strict=True)))

    def scored(self, search: Search, step: Step, answers: Sequence[Variable]) -> Scores:
        """[rows, entities]: the scores so far, with each entity for the step's variable."""
        scores: Scores = search.arrays.to_numpy(search.scores(step.values, self.bindings(answers)))
        return scores * self.scores[:, None]


def _best_rows(search: Search, plan: Plan, answers: Sequence[Variable], known: Ids, count: int) -> tuple[_Beam, float]:
    """The plan's `count` best rows that are not known, and the sum of the scores of all such rows that were met."""
    beam = _Beam(np.zeros((1, len(answers)), np.int64), np.ones(1, np.float32), np.ones(1, np.float32))
    for number in range(len(plan) - 1):
        beam = _advance(search, plan[number], plan[number + 1 :], answers, beam)
    column = answers.index(plan[-1].variable)
    known_ends = _known_ends(beam.rows, known, column)
    best = beam.take(slice(0))
    mass = 0.0
    for chunk in search.chunks(len(beam.rows)):
        part = beam.take(chunk)
        scores = part.scored(search, plan[-1], answers)
        scores[known_ends.take(chunk).pairs()] = 0
        mass += float(scores.sum(dtype=np.float64))
        best = best.joined(part.extended(column, scores, scores, count)).best(count, search.order)
    return best, mass


def _known_ends(beginnings: Ids, known: Ids, column: int) -> Sets:
    """For each of `beginnings`, the values in `column` that make it a known row."""
    firsts, kinds = distinct_rows(list(np.delete(np.concatenate([known, beginnings]), column, axis=1).T))
    return Sets.from_pairs(kinds[: len(known)], known[:, column], len(firsts)).take(kinds[len(known) :])


def _advance(search: Search, step: Step, later: Sequence[Step], answers: Sequence[Variable], beam: _Beam) -> _Beam:
    """The best likely rows and the best unlikely ones. In one beam, the first would leave no room for the second."""
    column = answers.index(step.variable)
    widths = [_affordable(search, later, cells) for cells in (_LIKELY_CELLS, _UNLIKELY_CELLS)]
    kept = [beam.take(slice(0))] * 2
    mass = 0.0
    for part in map(beam.take, search.chunks(len(beam.rows))):
        scores = part.scored(search, step, answers)
        mass += float(scores.sum(dtype=np.float64))
        chances, priorities = _guided(search, step, part.bindings(answers), scores)
        for kind, is_own in enumerate([chances >= _LIKELY, chances < _LIKELY]):
            found = part.extended(column, scores, np.where(is_own, priorities, 0), widths[kind])
            kept[kind] = kept[kind].joined(found).best(widths[kind], search.order)
    likely, unlikely = kept
    is_wanted = (np.arange(len(unlikely.rows)) < search.breadth()) | (unlikely.scores >= _NEGLIGIBLE)
    beam = likely.joined(unlikely.take(is_wanted.nonzero()[0]))
    search.leave_out(mass - beam.scores.sum(dtype=np.float64))
    return beam


def _guided(search: Search, step: Step, bindings: Bindings, scores: Scores) -> tuple[Scores, Scores]:
    """The scores so far, times a guess at whether the later steps give a row; and that, times how many they may give.

    For the pairs of a relation, the guess is the predictions made backwards from the other side's best sources.
    """
    guide = Search(search.setting, search.constants)  # What it leaves out changes no score.
    prior = np.float32(1)
    for part in step.values.parts if isinstance(step.values, Intersect) else [step.values]:
        if is_guide(part):
            scores = scores * np.maximum(search.arrays.to_numpy(guide.scores(part.candidates, bindings)), 1e-12)
            if isinstance(part.candidates, Project):
                relation = inverse(int(search.traversal.directions(part.candidates, ONE_ROW)[0]))
                prior = np.maximum(search.arrays.to_numpy(search.links.scorer.source_prior(relation)), 1e-12)
    return scores, scores * prior
