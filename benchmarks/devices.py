"""CUDA against the CPU for every backend: scores, gradients, models and checkpoints both ways, and update times.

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
from timing import finish, meets, random_graph
from update import seconds_per_update

import folq
from folq.backends.registry import registered
from folq.training.evaluation import supported_shapes
from folq.training.feed import Feed
from folq.training.losses import batch_loss
from folq.training.recipes import default_recipe, paper_recipe
from folq.training.run import Run

UPDATES = {"cyle": (512, 0.003), "bidag": (2048, 0.006)}  # The batch, and the bar in seconds on an H100.


def gradients(backend, recipe, graph, device):
    backend, rng = deepcopy(backend).to(device), np.random.default_rng(0)
    shares = {shape: 1 for shape in recipe.shares if shape in supported_shapes(backend.operators)}
    batch_loss(backend, Feed(graph, shares, rng).draw(64), recipe, rng).backward()
    return torch.cat([p.grad.to_dense().cpu().flatten() for p in backend.parameters() if p.grad is not None])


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
    print(f"{name:<10} relative errors:", "; ".join(f"{label} {error:.1e}" for label, error in errors.items()))
    return all(error < 1e-2 for error in errors.values())


def fast_enough(name, graph, device):
    batch_size, bar = UPDATES[name]
    times = seconds_per_update(name, graph, 10, batch_size, torch.device(device))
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
