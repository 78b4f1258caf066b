"""Streamed answers and batches, against whole rows of scores and single queries."""

import numpy as np
import pytest

import folq
from folq.backends.devices.arrays import FINITE, HOST
from folq.backends.devices.host import Arrays
from folq.engine.top_k import top_k
from folq.graph.edges import Edges
from folq.graph.sets import Sets


@pytest.mark.parametrize("seed", range(40))
def test_a_stream_gives_what_sorting_whole_rows_would(seed):
    rng = np.random.default_rng(seed)
    width, count, levels = rng.choice([1, 40, 9000]), int(rng.choice([0, 1, 7, 10**5])), rng.choice([2, 10**6])
    scores, order = rng.integers(levels, size=(5, width)).astype(np.float32), rng.permutation(width)
    scores[rng.random(scores.shape) < 0.1] = -np.inf
    known, refused = (rng.random(scores.shape) < rng.choice([0, 0.3, 0.99], (5, 1)) for _ in range(2))
    blocks = np.split(scores.copy(), np.unique(rng.integers(1, width + 1, 4))[:-1], axis=1)

    def admit(rows, columns):
        return np.where(refused[rows, columns], -1, order[columns])

    for row, found in enumerate(top_k(blocks, Sets.from_pairs(*known.nonzero(), 5), count, FINITE, admit)):
        ranked = np.lexsort((order, -scores[row]))
        best = ranked[(np.isfinite(scores[row]) & ~known[row] & ~refused[row])[ranked]][:count]
        assert (found.others[:, 0].tolist(), found.other_scores.tolist()) == (best.tolist(), scores[row, best].tolist())
        assert found.known_scores.tolist() == scores[row, known[row]].tolist()


def test_leading_values_are_few():
    scores = np.random.default_rng(0).random((3, 50_000), np.float32)
    assert 30 <= len(HOST.leading(scores, 10, FINITE)[0]) < 40


@pytest.mark.parametrize("name", [None, "cyle", "fuzzy"])
def test_batches_in_small_blocks_equal_single_queries(name, world, request, monkeypatch):
    model = name and request.getfixturevalue(name)
    queries = [query for drawn in folq.sample(world, count=4).values() for query in drawn]
    queries += [folq.query(f"not speaks({country}, ?L)") for country in ("Peru", "Chile", "India")]
    queries += [folq.query("speaks(Peru, ?L) and not speaks(Peru, ?L)")] * 3
    options = {"top": 5, "new_only": bool(name)}
    singly = [query.answer(world, model, **options) for query in queries]
    monkeypatch.setattr(Arrays, "cells_at_once", 20 * len(world.entities))
    for ours, theirs in zip(folq.answer_all(queries, world, model, **options), singly, strict=True):
        assert [(row.entity, row.known) for row in ours] == [(row.entity, row.known) for row in theirs]
        assert [row.score for row in ours] == pytest.approx([row.score for row in theirs], abs=1e-5)
        assert (ours.notes, ours.approximate) == (theirs.notes, theirs.approximate)


def test_many_groups_are_found_as_few_are():
    rng = np.random.default_rng(0)
    edges = Edges(rng.integers([300, 5, 300], size=(900, 3)), 300, 5)
    sources, relations = np.divmod(np.arange(3000), 10)
    groups, found = edges.group(sources, relations)
    assert found.sum() == len(edges.groups)
    assert (edges.group_sources[groups[found]] == sources[found]).all()
    assert (edges.group_relations[groups[found]] == relations[found]).all()
