import numpy as np
import pytest

import folq
from folq.api.sampling import spell
from folq.evaluation.sampler import sample
from folq.evaluation.shapes import NEGATION_SHAPES, SHAPES
from folq.evaluation.splits import choose_held_out, with_valid
from folq.graph.edges import Edges


@pytest.mark.parametrize("shape", SHAPES)
def test_held_out_queries_follow_the_benchmarks_rules(world, shape):
    rng = np.random.default_rng(0)
    graph = with_valid(world, choose_held_out(world.facts(), rng, 2000, share=0.2))
    small = folq.Graph(graph.entity_names, graph.relation_names, {"train": graph.facts("train")})
    queries = sample(shape, 30, rng, graph.edges(), small.edges())
    assert len({tuple(ids) for ids in queries.ids}) == 30
    for row, ids in enumerate(queries.ids):
        query = folq.query(spell(shape, ids, graph))
        easy, full = ({answer.entity for answer in query.answer(g)} for g in (small, graph))
        assert set(graph.entity_names.spell(queries.easy.row(row))) == easy
        assert set(graph.entity_names.spell(queries.answers.row(row))) == full - easy
        assert 0 < len(full - easy) <= 100
        assert bool(easy - full) == (shape in NEGATION_SHAPES)


def test_no_chain_turns_back_and_no_branch_repeats(world):
    rng = np.random.default_rng(0)
    paths, pairs = (sample(shape, 2000, rng, world.edges()).ids for shape in ("3p", "2i"))
    assert len(paths) == len(pairs) == 2000
    assert (paths[:, 1:3] != paths[:, 2:4] ^ 1).all()
    assert (pairs[:, :2] != pairs[:, 2:]).any(axis=1).all()


def test_one_hop_queries_are_all_enumerated(world):
    expected = {(h, r, "out") for h, r, _ in world.triples()} | {(t, r, "in") for _, r, t in world.triples()}
    assert len(sample("1p", 10**6, np.random.default_rng(0), world.edges())) == len(expected)


@pytest.mark.parametrize(("entities", "facts"), [(40, 0), (40, 3), (40, 2000), (2_000_000, 3000)])
def test_many_edges_tested_at_once_are_found_as_in_a_set(entities, facts):
    rng = np.random.default_rng(0)
    stored, others = (rng.integers([entities, 3, entities], size=(count, 3)) for count in (facts, 20_000))
    asked = np.concatenate([stored, others, stored[:, ::-1], stored ^ [0, 0, 1]])
    known, edges = set(map(tuple, stored.tolist())), Edges(stored, entities, 3)
    expected, (heads, relations, tails) = [tuple(fact) in known for fact in asked.tolist()], asked.T
    assert edges.has(heads, 2 * relations, tails).tolist() == expected
    assert edges.has(tails, 2 * relations + 1, heads).tolist() == expected


def test_a_shape_that_the_graph_lacks_comes_back_empty():
    drawn = folq.sample([("hub", "r", f"leaf {i}") for i in range(30)], count=3)
    assert {shape: len(queries) for shape, queries in drawn.items() if queries} == dict.fromkeys(
        ["1p", "2i", "3i", "ip", "2u", "up"], 3
    )


def test_sampled_text_keeps_awkward_names_as_names():
    names = ["X", "Z", "and", 'a "b"', "r1(a, X)", "?Y"]
    graph = folq.load(
        [(a, r, b) for i, a in enumerate(names) for r, b in (("not", names[i - 1]), ("r2", names[i - 2]))]
    )
    queries = [query for drawn in folq.sample(graph, count=5).values() for query in drawn]
    assert len(queries) > 40
    assert all(query.columns == ("Y",) and query.answer(graph) for query in queries)
