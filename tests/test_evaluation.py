import numpy as np
import pytest
from attrs import evolve

import folq
from folq.backends.devices.arrays import HOST
from folq.backends.protocol import Exact, LinkBackend, QueryBackend
from folq.engine.evaluators import evaluator_for, neural
from folq.evaluation.protocol import measure
from folq.evaluation.ranking import filtered_ranks
from folq.evaluation.sampler import Queries
from folq.evaluation.shapes import POSITIVE_SHAPES, SHAPES
from folq.graph.sets import Sets


class Fixed(QueryBackend):
    operators = Exact.operators

    def __init__(self, row):
        self.row = np.array(row, np.float32)

    def score(self, batches):
        return np.tile(self.row, (sum(map(len, batches)), 1))

    def score_blocks(self, batches):
        return np.array_split(self.score(batches), 2, axis=1)


class StoredOnly(LinkBackend):
    """Predicts nothing, so that only the facts that it is shown can score."""

    arrays = HOST

    def link_scorer(self, stored, *_):
        self.nothing = np.zeros(stored.entity_count, np.float32)
        return self

    def rows(self, sources, relations):
        return (self.nothing for _ in sources)

    def source_prior(self, relation):
        return self.nothing


def test_ranks_skip_other_answers_and_take_the_middle_of_a_tie():
    scores = np.array([[9, 8, 7, 5, 5, 5, 1], [0, 0, 0, 0, 0, 0, -np.inf]], np.float32)
    ranks = filtered_ranks(scores, hard=Sets.from_lists([[1, 3], [6]]), easy=Sets.from_lists([[0], [0, 1]]))
    assert ranks.tolist() == [1, 3, 5]


def test_answers_are_averaged_within_a_query_first():
    graph = folq.load([(a, "r", b) for a, b in zip("abcd", "bcde", strict=True)])
    model = folq.Model("fixed", Fixed([5, 4, 3, 2, 1]), {}, graph.entity_names, graph.relation_names, None)
    queries = Queries.of("1p", np.zeros((2, 2), np.int64), Sets.from_lists([[0, 1, 3], [4]]))  # Ranks 1, 1, 2 and 5.
    metrics = measure(evaluator_for(model, graph, graph.edges()), [queries])["1p"]
    assert [metrics.mrr, metrics.hits1, metrics.hits3, metrics.hits10] == pytest.approx(
        [(2.5 / 3 + 0.2) / 2, 1 / 3, 0.5, 1]
    )


def test_a_constant_model_scores_chance(world, cyle):
    result = folq.evaluate(evolve(cyle, backend=Fixed(np.zeros(len(world.entities)))), world)
    assert (list(result), result.split) == (list(SHAPES), "valid")
    assert result.positive.mrr == pytest.approx(2 / len(world.entities), rel=0.1)
    assert result.positive.mrr == pytest.approx(np.mean([result[shape].mrr for shape in POSITIVE_SHAPES]))
    assert result.positive.hits10 == result.negation.hits10 == 0


def test_the_evaluated_split_is_never_stored(world, cyle):
    assert folq.evaluate(evolve(cyle, backend=StoredOnly()), world)["1p"].hits10 == 0
    with pytest.raises(folq.DataError, match="cannot count as stored"):
        folq.evaluate(cyle, world, "valid", stored="train+valid")
    with pytest.raises(folq.DataError, match="no test facts"):
        folq.evaluate(cyle, world, "test")


def test_nan_is_an_error_not_a_rank(world, cyle):
    with pytest.raises(folq.ModelError, match="NaN"):
        folq.evaluate(evolve(cyle, backend=Fixed([np.nan, *range(len(world.entities) - 1)])), world)


def test_results_depend_on_neither_file_order_nor_chunk_size(world, cyle, monkeypatch):
    expected = folq.evaluate(cyle, world)
    monkeypatch.setattr(neural, "_MOST_AT_ONCE", 77)
    shuffled = folq.evaluate(cyle, list(world.triples())[::-1])
    assert [m.mrr for m in shuffled.values()] == pytest.approx([m.mrr for m in expected.values()], rel=1e-3)


def test_de_morgan_changes_only_the_unions(world, cyle):
    dnf, de_morgan = folq.evaluate(cyle, world), folq.evaluate(cyle, world, union="de-morgan")
    assert [shape for shape in dnf if dnf[shape] != de_morgan[shape]] == ["2u", "up"]


def test_another_graph_is_refused(cyle):
    with pytest.raises(folq.ModelError, match="never seen any of the graph's facts"):
        folq.evaluate(cyle, [("Peru", "borders", "Atlantis")])
    splits = {"train": [("Peru", "borders", "Atlantis")], "test": [("Atlantis", "borders", "Peru")]}
    with pytest.raises(folq.ModelError, match="never seen 1 of the graph's entities, such as 'Atlantis'"):
        folq.evaluate(cyle, folq.Graph.from_names(splits))
