"""CUDA against the CPU for every backend: scores, ranks, gradients, checkpoints both ways, and update times.

    python benchmarks/devices.py [DEVICE]

The device is `cuda` by default. With `cpu`, the script checks itself.
"""

import signal
import sys
import tempfile
from copy import deepcopy
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from attrs import evolve
from timing import finish, meets, random_graph
from torch.nn.utils import parameters_to_vector
from update import CPU, seconds_per_update

import folq
from folq.backends.devices.hardware import seeded
from folq.backends.registry import backend_class, registered
from folq.evaluation.protocol import supported_shapes
from folq.training.embedding.batches import BatchLoader, TrainingBatch
from folq.training.embedding.learner import Learner
from folq.training.embedding.losses import backpropagate
from folq.training.embedding.pools import QuerySampler
from folq.training.embedding.recipes import default_recipe, paper_recipe
from folq.training.run import Run

UPDATES = {"cyle": (512, 0.003), "bidag": (2048, 0.006)}  # The batch, and the bar in seconds on an H100.


def gradients(backend, recipe, graph, device):
    """Of one lesson, drawn on the CPU because each device has its own random numbers."""
    feed = QuerySampler(graph, evolve(recipe, batch_size=64), supported_shapes(backend.operators), seed=0, steps=12)
    lesson = TrainingBatch._make(
        part.to(device) if torch.is_tensor(part) else part for part in BatchLoader(feed, CPU).at(0)
    )
    backpropagate(backend := deepcopy(backend).to(device), lesson, recipe)
    return torch.cat([p.grad.cpu().flatten() for p in backend.parameters() if p.grad is not None])


def after_steps(name, graph, device, replays):
    """The change that some steps make to a model, with CUDA graphs or without."""
    recipe = default_recipe(name, graph, 1)
    with seeded(0):
        backend = backend_class(name)(len(graph.entities), 2 * len(graph.relations), **recipe.sizes).to(device)
    learner = Learner(
        backend, QuerySampler(graph, recipe, supported_shapes(backend.operators), seed=0, steps=12), bf16=False
    )
    before = parameters_to_vector(backend.parameters()).detach()
    with patch.object(learner, "_replay", learner._replay if replays else None):
        for step in range(12):
            learner.step((1 + step) / 1000)
    assert not (replays and learner._replay) or learner._replay._recordings, "a step waits for the device"
    return parameters_to_vector(backend.parameters()).detach() - before


def stopped_and_resumed(graph, name, folder, first, second):
    options = {"steps": 30, "out": folder, "resume": True, "validate": False, "progress": False}
    offer = Run.offer_checkpoint

    def interrupting(*arguments, **settings):
        signal.raise_signal(signal.SIGINT)
        offer(*arguments, **settings)

    try:
        with patch.object(Run, "offer_checkpoint", interrupting):
            folq.train(graph, name, device=first, **options)
    except KeyboardInterrupt:
        return folq.train(graph, name, device=second, **options)
    raise AssertionError("the run was not interrupted")


def agrees(name, graph, device):
    errors = {}
    with tempfile.TemporaryDirectory() as scratch:
        for number, (first, second) in enumerate([("cpu", device), (device, "cpu")]):
            stopped_and_resumed(graph, name, folder := Path(scratch, str(number)), first, second)
            models = [folq.load_model(folder, place) for place in ("cpu", device)]
            drawn = folq.sample(graph, supported_shapes(models[0].backend.operators))
            ours, theirs = (np.array([query.scores(graph, model) for (query,) in drawn.values()]) for model in models)
            errors[f"scores, {first} then {second}"] = np.linalg.norm(ours - theirs) / np.linalg.norm(ours)
    if not models[0].searches:
        for label, recipe in (("default", default_recipe(name, graph, 1)), ("paper", paper_recipe(name, graph))):
            ours, theirs = (gradients(models[0].backend, recipe, graph, place) for place in ("cpu", device))
            errors[f"{label} gradients"] = float((ours - theirs).norm() / ours.norm())
        ours, theirs = (after_steps(name, graph, device, replays) for replays in (False, True))
        errors["replayed steps"] = float((ours - theirs).norm() / ours.norm())
    ours, theirs = (folq.evaluate(model, graph, per_shape=10, detailed=False).positive.mrr for model in models)
    errors["MRR"] = abs(ours - theirs) / ours
    print(f"{name:<10} relative errors:", "; ".join(f"{label} {error:.1e}" for label, error in errors.items()))
    return all(error < 1e-2 for error in errors.values())


def fast_enough(name, graph, device):
    batch_size, bar = UPDATES[name]
    times = seconds_per_update(name, graph, 2, batch_size, torch.device(device))
    plain = times.pop("plain")
    yield meets(f"{name}: a plain update, and ours", plain, min(times.values()), bar=5)
    yield meets(f"{name}: the bar for an H100, and ours", bar, min(times.values()), bar=1)


def main(device):
    world = folq.load("world")
    yield from (agrees(name, world, device) for name in registered() if name != "exact")
    if device != "cpu":
        graph = random_graph()
        yield from (result for name in UPDATES for result in fast_enough(name, graph, device))


if __name__ == "__main__":
    finish(main(sys.argv[1] if sys.argv[1:] else "cuda"))
