"""One training update at the paper's size, folq against the plain transcription, in one run.

    python benchmarks/update.py

All draw their batches alike, with 512 queries and 128 negatives for each, from a random graph of FB15k-237's sizes.
Memory is how far the peak of a fresh process grows once the graph is loaded.
"""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import torch
from attrs import evolve
from plain import PLAIN, fill, margin_loss
from timing import finish, meets, peak_megabytes, random_graph, side_by_side

from folq.backends.hardware import has_fast_bf16
from folq.backends.registry import backend_class
from folq.graph.betae import STRUCTURES
from folq.training.evaluation import supported_shapes
from folq.training.feed import Feed
from folq.training.learner import Learner
from folq.training.recipes import paper_recipe

BARS = {"cyle": {"bf16": 16, "fp32": 8}, "bidag": {"bf16": 7, "fp32": 2.5}}
CYCLE = 3  # CylE's schedule repeats every three updates.
CPU = torch.device("cpu")


def plain_updater(name, counts, learner, device):
    model, rng = PLAIN[name](*counts, **learner.recipe.sizes).to(device), learner.rng
    optimiser = torch.optim.Adam(model.parameters(), lr=learner.recipe.learning_rate)

    def update():
        batch, scores = learner.next_batch(), []
        for part in batch:
            negatives = rng.integers(counts[0], size=(len(part), learner.recipe.negatives))
            candidates = torch.as_tensor(np.concatenate([part.answers.choose(rng), negatives], axis=1))
            scores.append(model(fill(STRUCTURES[part.shape], iter(torch.as_tensor(part.ids).T)), candidates))
        optimiser.zero_grad()
        loss = margin_loss(torch.cat(scores), torch.as_tensor(np.concatenate([p.answers.counts for p in batch])))
        loss.backward()
        optimiser.step()
        return loss

    def on_device():
        with device:
            return update()

    return update if device == CPU else on_device


def updater(name, kind, graph, batch_size=512, device=CPU):
    """A function that makes one cycle of updates, and waits for the device to finish them."""
    recipe, rng = evolve(paper_recipe(name, graph), batch_size=batch_size), np.random.default_rng(0)
    counts = len(graph.entities), 2 * len(graph.relations)
    with torch.device("meta" if kind == "plain" else device):  # The plain model takes only its batches.
        backend = backend_class(name)(*counts, **recipe.sizes)
    shares = {shape: share for shape, share in recipe.shares.items() if shape in supported_shapes(backend.operators)}
    learner = Learner(backend, recipe, Feed(graph, shares, rng), rng, bf16=kind == "bf16")
    update = plain_updater(name, counts, learner, device) if kind == "plain" else lambda: learner.step(0.1)
    return lambda: sum(update().detach() for _ in range(CYCLE)).item()


def seconds_per_update(name, graph, rounds, batch_size=512, device=CPU):
    kinds = ["plain", "fp32", *["bf16"] * has_fast_bf16(device)]
    times = side_by_side(rounds, **{kind: updater(name, kind, graph, batch_size, device) for kind in kinds})
    return {kind: time / CYCLE for kind, time in times.items()}


def megabytes(kind):
    graph, before = random_graph(), peak_megabytes()
    updater("cyle", kind, graph)()
    return peak_megabytes() - before


def main():
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        yield meets("cyle, memory", *pool.map(megabytes, ["plain", "bf16" if has_fast_bf16(CPU) else "fp32"]), 3, "MB")
    graph = random_graph()
    for name, bars in BARS.items():
        times = seconds_per_update(name, graph, rounds=3)
        yield from (meets(f"{name}, {kind}", times["plain"], times[kind], bars[kind]) for kind in bars if kind in times)


if __name__ == "__main__":
    finish(main())
