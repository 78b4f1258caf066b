"""One training update at the paper's size, folq against the plain transcription, in one run.

    python benchmarks/update.py

All draw their batches alike, with 512 queries and 128 negatives for each, from a random graph of FB15k-237's sizes.
Memory is how far the peak of a fresh process grows once the graph is loaded.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count
from multiprocessing import get_context

import torch
from attrs import evolve
from plain import PLAIN, fill, margin_loss
from timing import finish, meets, peak_megabytes, random_graph, side_by_side

from folq.backends.devices.hardware import has_fast_bf16
from folq.backends.registry import backend_class
from folq.evaluation.shapes import NEGATION_SHAPES, SHAPES
from folq.io.formats.betae import STRUCTURES
from folq.training.embedding.batches import BatchLoader
from folq.training.embedding.learner import Learner
from folq.training.embedding.pools import QuerySampler
from folq.training.embedding.recipes import paper_recipe

BARS = {"cyle": {"bf16": 16, "fp32": 8}, "bidag": {"bf16": 7, "fp32": 2.5}}
CPU = torch.device("cpu")


def updates_timed(device):
    """CylE's schedule repeats every three. On a GPU they are enough to take in the drawing of a pool of queries."""
    return 3 if device == CPU else 255


def plain_updater(name, counts, sampler, device):
    model, loader, steps = (
        PLAIN[name](*counts, **sampler.recipe.sizes).to(device),
        BatchLoader(sampler, device),
        count(),
    )
    optimiser = torch.optim.Adam(model.parameters(), lr=sampler.recipe.learning_rate)

    def update():
        lesson, scores = loader.at(next(steps)), []
        candidates = torch.cat([lesson.positives, lesson.negatives], 1).split([size for _, size in lesson.layout])
        for (shape, _), batch, own in zip(lesson.layout, lesson.batches(), candidates, strict=True):
            scores.append(model(fill(STRUCTURES[shape], iter(batch.ids.T)), own))
        optimiser.zero_grad()
        (loss := margin_loss(torch.cat(scores), lesson.weights)).backward()
        optimiser.step()
        return loss

    return update


def updater(name, kind, graph, batch_size=512, device=CPU):
    """A function that makes some updates, and waits for the device to finish them."""
    recipe = evolve(paper_recipe(name, graph), batch_size=batch_size)
    counts = len(graph.entities), 2 * len(graph.relations)
    sampler = QuerySampler(
        graph, recipe, [shape for shape in SHAPES if name == "cyle" or shape not in NEGATION_SHAPES], seed=0, steps=255
    )
    if kind == "plain":
        update = plain_updater(name, counts, sampler, device)
    else:
        update = partial(
            Learner(backend_class(name)(*counts, **recipe.sizes).to(device), sampler, kind == "bf16").step, 0.1
        )
    return lambda: sum(update().detach() for _ in range(updates_timed(device))).item()


def seconds_per_update(name, graph, rounds, batch_size=512, device=CPU):
    kinds = ["plain", "fp32", *["bf16"] * has_fast_bf16(device)]
    times = side_by_side(rounds, **{kind: updater(name, kind, graph, batch_size, device) for kind in kinds})
    return {kind: time / updates_timed(device) for kind, time in times.items()}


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
