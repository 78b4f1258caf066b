"""The GPU path against the CPU's, on a simulated GPU. `benchmarks/devices.py` checks a real one."""

import numpy as np
import pytest
import torch
from simulated_gpu import simulated_gpu
from test_training import RING, same_weights, train

import folq
from folq.backends.embedding.gqe import GQE
from folq.training.embedding import learner, pools
from folq.training.fuzzy.learner import VectorLearner

EMBEDDINGS = ["bidag", "cyle", "gqe", "query2box", "betae", "cone"]
SMALL = {"batch_size": 512, "precision": "fp32", "validate": False}


def test_the_simulation_keeps_the_rules():
    with simulated_gpu() as gpu:
        there = torch.ones(2, device="cuda") * 2
        for mistake in (lambda: there + torch.ones(2), there.numpy, lambda: torch.ones(3)[there.long()]):
            with pytest.raises(AssertionError):
                mistake()
        assert gpu.waits == 0
        assert (there.sum().item(), there[there > 0].cpu().numpy().tolist(), gpu.waits) == (4, [2, 2], 3)


@pytest.mark.parametrize(
    ("name", "preset"), [*((name, None) for name in [*EMBEDDINGS, "fuzzy"]), ("bidag", "paper"), ("cyle", "paper")]
)
def test_a_step_never_waits_and_gives_the_cpus_result(name, preset, monkeypatch):
    owner, waits = VectorLearner if name == "fuzzy" else learner.Learner, []
    options = SMALL | {"steps": 10, "preset": preset, "sizes": None if name == "fuzzy" else {"dim": 8}}
    monkeypatch.setattr(pools, "_MOST_STEPS_PER_POOL", 6)
    on_cpu, step = train(RING, name, **options), owner.step

    def watched(*arguments):
        before, loss = gpu.waits, step(*arguments)
        waits.append(gpu.waits - before)
        return loss

    monkeypatch.setattr(owner, "step", watched)
    with simulated_gpu() as gpu:
        on_gpu = train(RING, name, device="cuda", **options)
        assert next(on_gpu.backend.parameters()).is_cuda
    assert waits == [0] * 10
    assert gpu.replays >= 2 or name == "fuzzy"
    ours, theirs = (folq.query("next(n0, ?X)").scores(RING, model) for model in (on_cpu, on_gpu))
    np.testing.assert_allclose(theirs, ours, rtol=2e-3, atol=2e-3)


def test_a_replayed_step_equals_an_ordinary_one(monkeypatch):
    options = SMALL | {"steps": 24, "preset": "paper", "sizes": {"dim": 8, "hidden": 8}, "device": "cuda"}
    with simulated_gpu() as gpu:
        replayed = train(RING, "cyle", **options)
        monkeypatch.setattr(learner, "CudaGraphRunner", lambda _: None)
        assert same_weights(replayed, train(RING, "cyle", **options))
    assert gpu.replays >= 16


def test_a_backend_that_waits_is_not_recorded(monkeypatch):
    monkeypatch.setattr(GQE, "anchor", lambda model, entities: model.entities(entities) * (entities.max().item() >= 0))
    with simulated_gpu() as gpu:
        assert train(RING, "gqe", steps=8, device="cuda", **SMALL).training["recipe"]["steps"] == 8
    assert gpu.replays == 0


@pytest.mark.parametrize("name", ["fuzzy", "bidag", "cyle"])
def test_answers_and_metrics_equal_the_cpus(name, world, fuzzy, tmp_path):
    (fuzzy if name == "fuzzy" else train(world, name, steps=30, validate=False)).save(tmp_path)
    texts = [query.text for queries in folq.sample(world, count=2).values() for query in queries]
    texts += ["not speaks(Brazil, ?L)", "exists V: borders(?X, V) and not speaks(V, French) and borders(V, Peru)"]
    if name == "fuzzy":
        texts += ["borders(?A, Peru) and speaks(?A, ?B)", "borders(Peru, France)", "borders(?X, ?X)"]
        texts += ["exists A, B: borders(?X, A) and borders(A, B) and borders(B, ?X) and speaks(A, Dutch)"]

    def results(device):
        model = folq.load_model(tmp_path, device)
        answers = folq.answer_all(texts, world, model, new_only=True, top=3)
        proofs = [str(rows[0].why()) for rows in answers if len(rows)]
        scores = [row.score for rows in answers for row in rows]
        scores += folq.query(texts[3]).scores(world, model).tolist()
        metrics = folq.evaluate(model, world, shapes=["2p", "2in", "up"], per_shape=5).to_dict()
        return len(proofs), scores, metrics["shapes"], metrics["calibration"]

    with simulated_gpu():
        theirs = results("cuda")
    torch.testing.assert_close(theirs, results("cpu"), rtol=1e-3, atol=1e-3)
