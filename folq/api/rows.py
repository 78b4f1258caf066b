"""Choosing and ordering one query's rows, from what is known and what a model scores."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from attrs import frozen

from folq.api.answers import Answers
from folq.api.notes import likely_slips, unseen_names
from folq.api.proofs import Prover
from folq.backends.exact import answer_rows
from folq.backends.model import Model
from folq.backends.protocol import Scores, roots_of
from folq.backends.search.scores import Search
from folq.backends.search.tuples import best_rows, score_rows
from folq.compiler.conjuncts import needs_absence
from folq.compiler.program import Program
from folq.graph.graph import Graph
from folq.graph.sets import Ids, Mask, distinct_rows, leading

DEFAULT_PREDICTIONS = 10


@frozen
class Selection:
    top: int | None
    new_only: bool
    min_score: float | None

    @property
    def most_predictions(self) -> int:
        return DEFAULT_PREDICTIONS if self.top is None else self.top

    def passes(self, scores: Scores) -> Mask:
        # In double precision, as the user sees scores.
        return np.ones(len(scores), bool) if self.min_score is None else scores >= np.float64(self.min_score)


@frozen(eq=False)
class _Scored:
    """The known rows' scores, and other rows among which are the best predictions."""

    known: Scores
    others: Ids
    scores: Scores
    estimated_count: float | None


def ranked_rows(
    program: Program,
    ids: Sequence[int],
    graph: Graph,
    selection: Selection,
    model: Model | None = None,
    scorer: Scores | Search | None = None,
) -> Answers:
    """`scorer` is the model's search or, if it does not search, its score for each entity."""
    known, by_absence = _known_rows(program, ids, graph)
    searched = isinstance(scorer, Search)
    if isinstance(scorer, Search):
        scored, new_search = _searched(program, scorer, known, by_absence, selection), scorer.again()
    else:
        new_search = partial(Search, graph.edges(), ids, graph.entity_names.sort_keys)
        if scorer is None:
            scored = _Scored(np.ones(len(known), np.float32), known[:0], np.empty(0, np.float32), float(len(known)))
        else:
            scored = _from_entities(scorer, known, np.isfinite(scorer) & _unrefuted(program, ids, graph), None)
    order = np.argsort(-scored.known, kind="stable")
    wanted = order[selection.passes(scored.known[order])][: 0 if selection.new_only else None]
    order = wanted[: selection.top]
    notes = [] if len(known) else list(dict.fromkeys(likely_slips(program, ids, graph)))
    if len(order) < len(wanted):
        notes.append(f"top={selection.top} left out {len(wanted) - len(order):,} stored rows")
    notes += unseen_names(program, ids, graph, model) if model else []
    if isinstance(scorer, Search) and scorer.approximate:
        notes.append(f"approximate: a beam of {scorer.beam} limited the predictions; a wider one may change scores")
    new = _best(scored, selection, selection.most_predictions - (len(order) if selection.top else 0), graph)
    unexplained = model.name if model and not searched else None
    return Answers(
        program.columns,
        graph.entity_names,
        np.concatenate([known[order], scored.others[new]]),
        np.concatenate([scored.known[order], scored.scores[new]]),
        np.arange(len(order) + len(new)) < len(order),
        np.concatenate([by_absence[order], np.zeros(len(new), bool)]),
        Prover(program, graph.entity_names, graph.relation_names, new_search, unexplained),
        tuple(notes),
        isinstance(scorer, Search) and scorer.approximate,
        scored.estimated_count,
    )


def _known_rows(program: Program, ids: Sequence[int], graph: Graph) -> tuple[Ids, Mask]:
    """The distinct exact rows in order of name, and which of them no conjunct proves without an absent fact."""
    found = answer_rows(program.plans, program.answers, ids, graph.edges())
    parts = sorted(zip(map(needs_absence, program.conjuncts), found, strict=True), key=lambda part: part[0])
    rows = np.concatenate([np.empty((0, len(program.answers)), np.int64), *(part for _, part in parts)])
    by_absence = np.array([flag for flag, _ in parts], bool).repeat([len(part) for _, part in parts] or 0)
    first = _first_of_each(graph.entity_names.sort_keys[rows])
    return rows[first], by_absence[first]


def _first_of_each(rows: Ids) -> Ids:
    return distinct_rows(list(rows.T) or [np.zeros(len(rows), np.int64)])[0]


def _searched(program: Program, search: Search, known: Ids, by_absence: Mask, selection: Selection) -> _Scored:
    """A search gives 0 to exactly the rows that stored facts refute, or that it did not reach."""
    if len(program.answers) == 1:
        scores = search.union(roots_of(program.plans))
        return _from_entities(scores, known, scores > 0, float(scores.sum(dtype=np.float64)))
    if not program.answers:
        belief = search.union(roots_of(program.plans))[:1]
        unknown = int(not len(known) and belief[0] > 0)
        return _Scored(belief[: len(known)], np.empty((unknown, 0), np.int64), belief[:unknown], float(belief[0]))
    own, doubted = np.where(by_absence, 0, 1).astype(np.float32), by_absence.nonzero()[0]
    rows, scores_of, masses = [known], [np.full(len(known), np.inf, np.float32)], [0.0]
    for plan in program.plans:
        own[doubted] = np.maximum(own[doubted], score_rows(search, plan, program.answers, known[doubted]))
        found, scores, mass = best_rows(search, plan, program.answers, selection.most_predictions + len(known))
        rows, scores_of, masses = [*rows, found], [*scores_of, scores], [*masses, mass]
    all_rows, scores = np.concatenate(rows), np.concatenate(scores_of)
    order = np.argsort(-scores, kind="stable")
    best = order[_first_of_each(all_rows[order])]
    best = best[best >= len(known)]
    return _Scored(own, all_rows[best], scores[best], max(float(own.sum()), float((own == 1).sum()) + max(masses)))


def _from_entities(scores: Scores, known: Ids, eligible: Mask, estimated_count: float | None) -> _Scored:
    eligible[known[:, 0]] = False
    others = eligible.nonzero()[0]
    return _Scored(scores[known[:, 0]], others[:, None], scores[others], estimated_count)


def _unrefuted(program: Program, ids: Sequence[int], graph: Graph) -> Mask:
    possible = np.full(len(graph.entities), program.unrefuted is None)
    for rows in answer_rows(program.unrefuted or (), program.answers, ids, graph.edges()):
        possible[rows[:, 0]] = True
    return possible


def _best(scored: _Scored, selection: Selection, count: int, graph: Graph) -> Ids:
    """The places of the best `count` predictions."""
    places = selection.passes(scored.scores).nonzero()[0][: None if count else 0]
    places = places[leading(scored.scores[places], count)]
    names = graph.entity_names.sort_keys[scored.others[places]]
    return places[np.lexsort((*names.T[::-1], -scored.scores[places]))][:count]
