"""Scoring every entity at the paper's size, against the plain transcription.

    python benchmarks/ranking.py

The plain models take one query at a time, as the authors' evaluation does.
"""

import numpy as np
import torch
from plain import PLAIN, fill
from timing import finish, meets, random_graph, side_by_side

from folq.backends.registry import backend_class
from folq.evaluation.sampler import sample
from folq.io.formats.betae import STRUCTURES
from folq.training.embedding.recipes import paper_recipe

BARS = {"cyle": (150, 30), "bidag": (15, 3)}  # Batched, and one query.
SHAPES, BATCH = ("1p", "2p", "2i"), 256


@torch.no_grad()
def compare(name, graph):
    sizes, counts = paper_recipe(name, graph).sizes, (len(graph.entities), 2 * len(graph.relations))
    plain, ours = PLAIN[name](*counts, **sizes).eval(), backend_class(name)(*counts, **sizes).eval()
    sets = [sample(shape, BATCH, np.random.default_rng(0), graph.edges()) for shape in SHAPES]
    everyone = torch.arange(counts[0])[None]
    times = side_by_side(
        3,
        plain=lambda: [plain(fill(STRUCTURES[q.shape], iter(torch.as_tensor(q.ids[:1]).T)), everyone) for q in sets],
        batched=lambda: [ours.score([queries.batch()]) for queries in sets],
        single=lambda: [ours.score([queries.take(slice(1)).batch()]) for queries in sets],
    )
    each = {label: time / len(sets) for label, time in times.items()}
    yield meets(f"{name}, batched, a query", each["plain"], each["batched"] / BATCH, BARS[name][0])
    yield meets(f"{name}, one query", each["plain"], each["single"], BARS[name][1])


if __name__ == "__main__":
    graph = random_graph()
    finish(result for name in BARS for result in compare(name, graph))
