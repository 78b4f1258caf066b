"""Plug-ins."""

import pytest

import folq
from folq.backends import registry
from folq.backends.embedding.base import Embedding
from folq.backends.embedding.bidag import BiDAG
from folq.compiler.plan import Anchor, Project


class TransE(Embedding):
    operators = frozenset({Anchor, Project})
    distance = BiDAG.distance

    def __init__(self, entity_count, direction_count, dim, gamma):
        super().__init__(entity_count, 1, dim, gamma)
        self.relations = self.table(direction_count, dim)

    def anchor(self, entities):
        return self.entities(entities)

    def project(self, states, relations):
        return states + self.relations(relations)


def test_a_plug_in_trains_saves_answers_and_refuses(tmp_path, monkeypatch, world):
    monkeypatch.setattr(registry, "_IN_THIS_PROCESS", {})
    folq.register_backend("transe", TransE)
    with pytest.raises(folq.ModelError, match="built-in"):
        folq.register_backend("fuzzy", TransE)

    folq.train(world, "transe", steps=3, progress=False).save(tmp_path / "model")
    model = folq.load_model(tmp_path / "model")
    assert len(folq.query("speaks(Brazil, ?L)").answer(world, model)) == 11
    assert list(folq.evaluate(model, world)) == ["1p", "2p", "3p", "2u", "up"]
    with pytest.raises(folq.UnsupportedQuery, match=r'(?s)Intersect.*"exact", "fuzzy", "bidag", "cyle", "gqe"'):
        folq.query("speaks(Brazil, ?L) and speaks(Peru, ?L)").answer(world, model)
