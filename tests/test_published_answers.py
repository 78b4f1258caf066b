"""Exact answering against answers that other people computed."""

import numpy as np
import pytest

import folq
from folq.api.sampling import spell
from folq.engine.exact import answer_sets
from folq.evaluation.sampler import shape_batch
from folq.io.formats.betae import read_queries


def assert_same(ours, theirs):
    np.testing.assert_array_equal(ours.pairs(), theirs.pairs())


@pytest.mark.parametrize(("folder", "total"), [("WN18RR-QA", 18_356), ("NELL-betae", 69_021)])
def test_every_test_query_has_its_published_answers(data, folder, total):
    graph = folq.load(data / folder)
    published = read_queries(graph, "test")
    assert sum(len(ids) for ids, _ in published.values()) == total
    for shape, (ids, (easy, hard)) in published.items():
        stored = answer_sets(shape_batch(shape, ids), graph.edges("train", "valid"))
        assert_same(stored, easy)
        assert_same(answer_sets(shape_batch(shape, ids), graph.edges()).without(stored), hard)


@pytest.mark.parametrize("folder", ["WN18RR-QA", "NELL-betae"])
def test_the_same_holds_from_text_to_names(data, folder):
    graph = folq.load(data / folder)
    earlier = folq.Graph(graph.entity_names, graph.relation_names, {"train": graph.facts("train", "valid")})
    for shape, (ids, (easy, hard)) in read_queries(graph, "test").items():
        for row in range(0, len(ids), 10):
            query = folq.query(spell(shape, ids[row], graph), "de-morgan" if row % 20 else "dnf")
            stored = {answer.entity for answer in query.answer(earlier)}
            assert stored == set(graph.entity_names.spell(easy.row(row)))
            assert {a.entity for a in query.answer(graph)} - stored == set(graph.entity_names.spell(hard.row(row)))
