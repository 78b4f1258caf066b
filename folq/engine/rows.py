"""Choosing and ordering one query's rows, from what is known and what a model scores."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from attrs import frozen

from folq.api.answers import Answers
from folq.api.proofs import Prover
from folq.backends.model import Model
from folq.backends.protocol import Scores, roots_of
from folq.compiler.conjuncts import needs_absence
from folq.compiler.program import Program
from folq.engine.notes import likely_slips, unseen_names
from folq.engine.search.scores import Search, default_beam
from folq.engine.search.tuples import best_rows, score_rows
from folq.engine.top_k import Shortlist
from folq.graph.graph import Graph
from folq.graph.sets import Ids, Mask, distinct_rows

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


class Known(NamedTuple):
    """The distinct exact rows in order of name, and which of them no conjunct proves without an absent fact."""

    rows: Ids
    by_absence: Mask


def ranked_rows(
    program: Program,
    ids: Sequence[int],
    graph: Graph,
    selection: Selection,
    exact: Known,
    scored: Shortlist,
    model: Model | None,
    beam: int | None,
) -> Answers:
    known, by_absence = exact
    links = model.links(graph, graph.edges()) if model and model.searches else None
    new_search = partial(Search, graph.edges(), ids, graph.entity_names.sort_keys, links, beam)
    order = np.argsort(-scored.known, kind="stable")
    wanted = order[selection.passes(scored.known[order])][: 0 if selection.new_only else None]
    order = wanted[: selection.top]
    notes = [] if len(known) else list(dict.fromkeys(likely_slips(program, ids, graph)))
    if len(order) < len(wanted):
        notes.append(f"top={selection.top} left out {len(wanted) - len(order):,} stored rows")
    notes += unseen_names(program, ids, graph, model) if model else []
    if scored.approximate:
        width = beam or default_beam(len(graph.entities))
        notes.append(f"approximate: a beam of {width} limited the predictions; a wider one may change scores")
    new = _best(scored, selection, selection.most_predictions - (len(order) if selection.top else 0), graph)
    unexplained = model.name if model and not model.searches else None
    return Answers(
        program.columns,
        graph.entity_names,
        np.concatenate([known[order], scored.others[new]]),
        np.concatenate([scored.known[order], scored.scores[new]]),
        np.arange(len(order) + len(new)) < len(order),
        np.concatenate([by_absence[order], np.zeros(len(new), bool)]),
        Prover(program, graph.entity_names, graph.relation_names, new_search, unexplained),
        tuple(notes),
        scored.approximate,
        scored.estimated_count,
    )


def known_rows(program: Program, found: Sequence[Ids], graph: Graph) -> Known:
    """From each plan's distinct rows."""
    if len(found) == 1 and len(program.answers) == 1:
        rows = found[0][graph.entity_names.sort_keys[found[0][:, 0]].argsort()]
        return Known(rows, np.full(len(rows), needs_absence(program.conjuncts[0])))
    parts = sorted(zip(map(needs_absence, program.conjuncts), found, strict=True), key=lambda part: part[0])
    rows = np.concatenate([np.empty((0, len(program.answers)), np.int64), *(part for _, part in parts)])
    by_absence = np.array([flag for flag, _ in parts], bool).repeat([len(part) for _, part in parts] or 0)
    first = _first_of_each(graph.entity_names.sort_keys[rows])
    return Known(rows[first], by_absence[first])


def _first_of_each(rows: Ids) -> Ids:
    return distinct_rows(list(rows.T) or [np.zeros(len(rows), np.int64)])[0]


def searched_rows(program: Program, search: Search, exact: Known, selection: Selection) -> Shortlist:
    """For a query with no answer variable, or with several."""
    known, by_absence = exact
    if not program.answers:
        belief = search.arrays.to_numpy(search.union(roots_of(program.plans))[0, :1])
        unknown = int(not len(known) and belief[0] > 0)
        others = np.empty((unknown, 0), np.int64)
        return Shortlist(belief[: len(known)], others, belief[:unknown], float(belief[0]), bool(search.cut_short))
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
    estimate = max(float(own.sum()), float((own == 1).sum()) + max(masses))
    return Shortlist(own, all_rows[best], scores[best], estimate, bool(search.cut_short))


def _best(scored: Shortlist, selection: Selection, count: int, graph: Graph) -> Ids:
    """The places of the best `count` predictions."""
    places = selection.passes(scored.scores).nonzero()[0]
    names = graph.entity_names.sort_keys[scored.others[places]]
    return places[np.lexsort((*names.T[::-1], -scored.scores[places]))][:count]
