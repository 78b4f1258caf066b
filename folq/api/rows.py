"""Choosing and ordering one query's rows, from what is known and what a model scores."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from folq.api.answers import Answers
from folq.backends.exact import answer_rows
from folq.backends.protocol import Scores
from folq.compiler.conjuncts import needs_absence
from folq.compiler.program import Program
from folq.graph.graph import Graph
from folq.graph.sets import Ids, Mask, distinct_rows

DEFAULT_PREDICTIONS = 10


@frozen
class Selection:
    top: int | None
    new_only: bool
    min_score: float | None

    def passes(self, scores: Scores) -> Mask:
        # In double precision, as the user sees scores.
        return np.ones(len(scores), bool) if self.min_score is None else scores >= np.float64(self.min_score)


def ranked_rows(
    program: Program, ids: Sequence[int], graph: Graph, scores: Scores | None, selection: Selection
) -> Answers:
    """`scores` has one for each entity, or is None where there is no model."""
    known, by_absence = _known_rows(program, ids, graph)
    own = np.ones(len(known), np.float32) if scores is None else scores[known[:, 0]]
    order = np.argsort(-own, kind="stable")
    order = order[selection.passes(own[order])][: 0 if selection.new_only else selection.top]
    rows, own, by_absence, notes = known[order], own[order], by_absence[order], []
    if scores is not None:
        eligible = np.isfinite(scores)
        if program.plans and not eligible.all():
            notes.append(
                f"the model has never seen {(~eligible).sum():,} of the graph's entities, and cannot predict them"
            )
        eligible[known[:, 0]] = False
        count = DEFAULT_PREDICTIONS if selection.top is None else selection.top - len(rows)
        new = _best(scores, _unrefuted(program, ids, graph, eligible & selection.passes(scores)), count, graph)
        rows, own = np.concatenate([rows, new[:, None]]), np.concatenate([own, scores[new]])
        by_absence = np.concatenate([by_absence, np.zeros(len(new), bool)])
    is_known = np.arange(len(rows)) < len(order)
    return Answers(program.columns, graph.entity_names, rows, own, is_known, by_absence, tuple(notes))


def _known_rows(program: Program, ids: Sequence[int], graph: Graph) -> tuple[Ids, Mask]:
    """The distinct exact rows in order of name, and which of them no conjunct proves without an absent fact."""
    found = answer_rows(program.plans, program.answers, ids, graph.edges())
    parts = sorted(zip(map(needs_absence, program.conjuncts), found, strict=True), key=lambda part: part[0])
    rows = np.concatenate([np.empty((0, len(program.answers)), np.int64), *(part for _, part in parts)])
    by_absence = np.array([flag for flag, _ in parts], bool).repeat([len(part) for _, part in parts] or 0)
    first = distinct_rows(list(graph.entity_names.sort_keys[rows].T) or [np.zeros(len(rows), np.int64)])[0]
    return rows[first], by_absence[first]


def _unrefuted(program: Program, ids: Sequence[int], graph: Graph, eligible: Mask) -> Ids:
    if program.unrefuted is not None:
        possible = np.zeros(len(eligible), bool)
        for rows in answer_rows(program.unrefuted, program.answers, ids, graph.edges()):
            possible[rows[:, 0]] = True
        eligible = eligible & possible
    return eligible.nonzero()[0]


def _best(scores: Scores, candidates: Ids, count: int, graph: Graph) -> Ids:
    if 0 < count < len(candidates):
        own = scores[candidates]
        candidates = candidates[own >= np.partition(own, -count)[-count]]  # With all that tie at the cut.
    candidates = candidates[: None if count else 0]
    return candidates[np.lexsort((graph.entity_names.sort_keys[candidates], -scores[candidates]))][:count]
