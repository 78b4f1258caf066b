"""The GPU path against the CPU's, on a simulated GPU. `benchmarks/devices.py` checks a real one."""

from importlib.util import find_spec

import numpy as np
import pytest
import torch
from simulated_gpu import simulated_gpu
from test_training import RING, same_weights, train

import folq
from folq.backends.devices.arrays import ABOVE_ZERO, arrays_of
from folq.backends.embedding.gqe import GQE
from folq.training.embedding import learner, pools
from folq.training.fuzzy.learner import VectorLearner

EMBEDDINGS = ["bidag", "cyle", "gqe", "query2box", "betae", "cone"]
SMALL = {"batch_size": 512, "precision": "fp32", "validate": False}


def test_the_simulation_keeps_the_rules():
    with simulated_gpu() as gpu:
        there = torch.ones(2, device="cuda") * 2
        for mistake in (
            there.numpy,
            lambda: there + torch.ones(2),
            lambda: torch.ones(3)[there.long()],
            lambda: there.index_fill_(0, torch.tensor([0]), 2),
        ):
            with pytest.raises(AssertionError):
                mistake()
        assert gpu.waits == 0
        assert (there.sum().item(), there[there > 0].cpu().numpy().tolist(), gpu.waits) == (4, [2, 2], 3)
        there[np.array([0])] = 5
        assert gpu.waits == 4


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
        monkeypatch.setenv("FOLQ_CUDA_GRAPHS", "0")
        replays = gpu.replays
        assert same_weights(replayed, train(RING, "cyle", **options))
    assert gpu.replays == replays >= 16


def test_dropout_follows_the_seed_whether_replayed_or_not(monkeypatch):
    options = SMALL | {"steps": 6, "sizes": {"dim": 8, "hidden": 8, "dropout": 0.5}, "device": "cuda"}
    models = []
    for setting in "10":
        monkeypatch.setenv("FOLQ_CUDA_GRAPHS", setting)
        with simulated_gpu() as gpu:  # Each has a generator in another state.
            before = gpu.generator.get_state()
            models.append(train(RING, "cone", **options).backend.cpu().state_dict())
            assert torch.equal(gpu.generator.get_state(), before)
        assert bool(gpu.replays) == (setting == "1")
    torch.testing.assert_close(*models, rtol=0, atol=0)


@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
@pytest.mark.parametrize("name", ["bidag", "cyle"])
def test_a_modern_card_replays_steps_with_triton_and_bf16(name):
    options = {"steps": 6, "batch_size": 512, "validate": False, "sizes": {"dim": 8}}
    with simulated_gpu(modern=True) as gpu:
        on_gpu = train(RING, name, device="cuda", **options)
    assert on_gpu.training["precision"] == "bf16"
    assert min(gpu.launches, gpu.bf16_products, gpu.replays) > 0
    on_cpu = train(RING, name, precision="fp32", **options)
    ours, theirs = (folq.query("next(n0, ?X)").scores(RING, model) for model in (on_cpu, on_gpu))
    assert np.linalg.norm(theirs - ours) < 0.05 * np.linalg.norm(ours)  # bf16 has 8 bits, and Adam magnifies errors.


def test_zeros_are_left_out_where_subnormal_numbers_are_flushed():
    rows = torch.tensor([[0, 0.5, 0]])
    torch.set_flush_denormal(True)
    try:
        assert arrays_of(rows).leading(rows, 3, ABOVE_ZERO)[1].tolist() == [1]
    finally:
        torch.set_flush_denormal(False)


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
