"""Plug-ins, and code that assumes no device."""

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

import folq
from folq.backends import registry
from folq.backends.bidag import BiDAG
from folq.backends.embedding import Embedding
from folq.backends.registry import backend_class
from folq.compiler.plan import Anchor, Project
from folq.training.evaluation import supported_shapes
from folq.training.feed import Feed
from folq.training.losses import batch_loss
from folq.training.recipes import default_recipe, paper_recipe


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


def one_loss(name, paper, world, device):
    recipe = paper_recipe(name, world) if paper else default_recipe(name, world, 1)
    backend, rng = backend_class(name), np.random.default_rng(0)
    torch.manual_seed(0)
    with torch.device(device if device == "meta" else "cpu"):
        model = backend(len(world.entities), 16, **{key: min(value, 8) for key, value in recipe.sizes.items()})
    shares = {shape: 1 for shape in recipe.shares if shape in supported_shapes(model.operators)}
    loss = batch_loss(model if device == "meta" else model.to(device), Feed(world, shares, rng).draw(20), recipe, rng)
    loss.backward()
    return loss, [parameter.grad for parameter in model.parameters() if parameter.grad is not None]


@pytest.mark.parametrize("name", ["bidag", "cyle"])
@pytest.mark.parametrize("paper", [False, True])
def test_a_step_makes_no_tensor_on_a_fixed_device(name, paper, world):
    with FakeTensorMode(allow_non_fake_inputs=True):  # Unlike plain meta tensors, these refuse to mix devices.
        loss, gradients = one_loss(name, paper, world, "meta")
    assert {tensor.device.type for tensor in [loss, *gradients]} == {"meta"}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("name", ["bidag", "cyle"])
@pytest.mark.parametrize("paper", [False, True])
def test_cuda_agrees_with_the_cpu(name, paper, world):
    on_cuda, on_cpu = (one_loss(name, paper, world, device) for device in ("cuda", "cpu"))
    torch.testing.assert_close(on_cuda, on_cpu, check_device=False, atol=1e-3, rtol=1e-3)
