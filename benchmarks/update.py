"""One training update at the paper's size, folq against the plain transcription, in one run.

    python benchmarks/update.py [DATA]

Both draw their batches from one feed, with 512 queries and 128 negatives for each. Without DATA the graph is
random, with FB15k-237's sizes. Exits with 1 if a ratio is below its bar. Run it on a quiet machine.
"""

import sys
from statistics import median
from time import perf_counter

import numpy as np
import torch
from attrs import evolve
from plain import PLAIN, fill, margin_loss

import folq
from folq.backends.hardware import has_fast_bf16
from folq.backends.registry import backend_class
from folq.graph.betae import STRUCTURES
from folq.training.evaluation import supported_shapes
from folq.training.feed import Feed
from folq.training.learner import Learner
from folq.training.recipes import paper_recipe

BF16 = has_fast_bf16(torch.device("cpu"))
BARS = {"cyle": 8, "bidag": 3 if BF16 else 2}
CYCLE = 3  # CylE's schedule repeats every three updates.
ROUNDS = 3


def random_graph():
    rng = np.random.default_rng(0)
    return folq.load(rng.integers([14_505, 237, 14_505], size=(272_115, 3)).tolist())


def plain_updater(name, sizes, learner):
    model, rng = PLAIN[name](*sizes, **learner.recipe.sizes), learner.rng
    optimiser = torch.optim.Adam(model.parameters(), lr=learner.recipe.learning_rate)

    def update():
        batch, scores = learner.next_batch(), []
        for part in batch:
            negatives = rng.integers(sizes[0], size=(len(part), learner.recipe.negatives))
            candidates = torch.as_tensor(np.concatenate([part.answers.choose(rng), negatives], axis=1))
            scores.append(model(fill(STRUCTURES[part.shape], iter(torch.as_tensor(part.ids).T)), candidates))
        optimiser.zero_grad()
        margin_loss(torch.cat(scores), torch.as_tensor(np.concatenate([p.answers.counts for p in batch]))).backward()
        optimiser.step()

    return update


def seconds_per_update(update):
    start = perf_counter()
    for _ in range(CYCLE):
        update()
    return (perf_counter() - start) / CYCLE


def compare(name, graph):
    recipe, rng, backend = (
        evolve(paper_recipe(name, graph), batch_size=512),
        np.random.default_rng(0),
        backend_class(name),
    )
    shapes, sizes = supported_shapes(backend.operators), (len(graph.entities), 2 * len(graph.relations))
    feed = Feed(graph, {shape: share for shape, share in recipe.shares.items() if shape in shapes}, rng)
    learners = {"fp32": Learner(backend(*sizes, **recipe.sizes), recipe, feed, rng, bf16=False)}
    if BF16:
        learners["bf16"] = Learner(backend(*sizes, **recipe.sizes), recipe, feed, rng, bf16=True)
    updaters = {"plain": plain_updater(name, sizes, learners["fp32"])}
    updaters |= {label: lambda learner=learner: learner.step(0.1) for label, learner in learners.items()}
    for update in updaters.values():
        update()  # Compiles the kernels and allocates the optimiser's state.
    rounds = [{label: seconds_per_update(update) for label, update in updaters.items()} for _ in range(ROUNDS)]
    seconds = {label: median(timings[label] for timings in rounds) for label in updaters}
    for label, time in seconds.items():
        print(f"{name:6} {label:6} {1000 * time:7.0f} ms {seconds['plain'] / time:6.1f}x", flush=True)
    ratio = seconds["plain"] / seconds["bf16" if BF16 else "fp32"]
    print(f"{name:6} {'meets' if ratio >= BARS[name] else 'MISSES'} its bar of {BARS[name]}x")
    return ratio >= BARS[name]


if __name__ == "__main__":
    graph = folq.load(sys.argv[1]) if len(sys.argv) > 1 else random_graph()
    sys.exit(0 if all([compare(name, graph) for name in BARS]) else 1)  # noqa: C419 (run both, whatever the first gives)
