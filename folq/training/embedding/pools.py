"""The queries that training runs on, a pool of them for each thousand steps or so."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from attrs import frozen
from numpy.typing import NDArray

from folq.evaluation.sampler import Queries, one_hop, sample
from folq.graph.edges import Edges
from folq.graph.graph import Graph
from folq.graph.sets import Ids, Sets
from folq.io.formats.betae import read_queries
from folq.training.embedding.recipes import Recipe

# A quarter of these brings a query's repeats so close together that a short run loses 0.6 MRR.
_USES_PER_POOL, _MOST_STEPS_PER_POOL = 1 << 19, 1020
_ROUNDED_QUERIES = 1024  # Shares are met to one query in so many, however small the batch.
# Over a sampled query, each with new positives and negatives. Drawing costs this much less. A run too short for a
# teacher has quick steps, and so makes more passes over the shapes that are costly to draw.
_PASSES, _PASSES_IN_HASTE = 3, 6
_GRAPHS = 4  # With guesses, for each pool.
_SPARE_QUERIES = 64
_PATHS, _CYCLE = ("1p", "2p", "3p"), 3  # In stages, the second of every three steps has no paths.


@frozen(eq=False)
class PseudoLabels:
    """Facts that the graph may lack, [n, 3], and the chance that each is true."""

    facts: Ids
    chances: NDArray[np.float32]

    def boosted(self, draws: float) -> PseudoLabels:
        """With the chance of coming true at least once in so many draws."""
        return PseudoLabels(self.facts, 1 - (1 - self.chances) ** draws)


@frozen(eq=False)
class QueryPool:
    """Queries of all shapes in one table, and which of them each step takes."""

    shapes: tuple[str, ...]
    ids: Ids
    """[queries, slots], padded to the widest shape."""
    answers: Sets
    """In 32 bits: they are most of a pool."""
    order: Ids
    """[steps, batch size]: rows of the table, shape after shape."""
    counts: Ids
    """[steps, shapes]"""

    @classmethod
    def of(cls, by_shape: Sequence[Queries], uses: Sequence[Ids], counts: Ids) -> QueryPool:
        """`uses` has each shape's rows in the order in which steps take them."""
        width = max(queries.ids.shape[1] for queries in by_shape)
        firsts = np.cumsum([0, *map(len, by_shape)])
        ids = np.concatenate([np.pad(queries.ids, [(0, 0), (0, width - queries.ids.shape[1])]) for queries in by_shape])
        kinds = np.tile(np.arange(len(by_shape)), len(counts)).repeat(counts.ravel())
        order = np.empty(len(kinds), np.int64)
        for kind, rows in enumerate(uses):
            order[kinds == kind] = firsts[kind] + rows
        members: Any = np.concatenate([queries.answers.members() for queries in by_shape], dtype=np.int32)
        answers = Sets.packed(members, np.concatenate([queries.answers.counts for queries in by_shape]))
        return cls(tuple(queries.shape for queries in by_shape), ids, answers, order.reshape(len(counts), -1), counts)


class QuerySampler:
    """Published queries where the graph's folder has them, else drawn ones. The seed alone decides each pool.

    With `guesses`, every pool is drawn, from a few new graphs: the stored facts, and each guess by its chance.
    """

    def __init__(
        self,
        graph: Graph,
        recipe: Recipe,
        shapes: Sequence[str],
        seed: int,
        guesses: PseudoLabels | None = None,
        steps: float = math.inf,
    ) -> None:
        """Of the recipe's shapes it takes those among `shapes` that the graph has. A pool is for at most `steps`."""
        self.graph, self.recipe, self.seed, self.guesses = graph, recipe, seed, guesses
        self.edges = graph.edges("train")
        published = {} if guesses else read_queries(graph, "train") or {}
        self.is_published = bool(published)
        uses = _USES_PER_POOL // (4 if published else 1)  # Those do not repeat, and have many answers.
        self.steps_per_pool = _CYCLE * math.ceil(min(_MOST_STEPS_PER_POOL, uses / recipe.batch_size, steps) / _CYCLE)
        fixed = {shape: Queries.of(shape, ids, *answers) for shape, (ids, answers) in published.items()}
        if not (guesses or recipe.emphasis):
            fixed.setdefault("1p", one_hop(self.edges))
        rng = np.random.default_rng(seed)
        shapes = [shape for shape in recipe.shares if shape in shapes]
        self._fixed = {shape: own.take(rng.permutation(len(own))) for shape, own in fixed.items() if len(own)}
        # In a graph with very few queries of a shape, a later draw may find none.
        self._spares = {shape: sample(shape, _SPARE_QUERIES, rng, self.edges) for shape in shapes if shape not in fixed}
        self.shares = {
            shape: recipe.shares[shape] for shape in shapes if shape in self._fixed or self._spares.get(shape)
        }

    def pool(self, number: int) -> QueryPool:
        rng = np.random.default_rng([self.seed, number + 1])
        size = self.recipe.batch_size
        shares = self._shares()
        # Only a few roundings of the shares occur: each new size needs its own oneDNN product or CUDA graph.
        roundings = max(2, _ROUNDED_QUERIES // size)
        offsets = (rng.integers(roundings, size=(len(shares), 1)) + 0.5) / roundings
        ends: Ids = (size * shares.cumsum(1) + offsets).astype(np.int64)
        counts = np.diff(ends, prepend=0)
        graphs = [self._guessed_edges(self.guesses, rng) for _ in range(_GRAPHS)] if self.guesses else [self.edges]
        needs = dict(zip(self.shares, counts.sum(0).tolist(), strict=True))
        with ThreadPoolExecutor(torch.get_num_threads()) as cores:
            drawn = {
                shape: [
                    cores.submit(self._sample, shape, max(1, math.ceil(needed / len(graphs))), own, edges)
                    for own, edges in zip(rng.spawn(len(graphs)), graphs, strict=True)
                ]
                for shape, needed in needs.items()
                if shape not in self._fixed
            }
        by_shape, uses = [], []
        for (shape, needed), usual in zip(needs.items(), size * shares.sum(0), strict=True):
            if whole := self._fixed.get(shape):
                queries = whole.take((number * round(usual) + np.arange(min(max(1, needed), len(whole)))) % len(whole))
            else:
                parts = [task.result() for task in drawn.pop(shape)]
                queries = (Queries.concatenate(parts) if parts[1:] else parts[0]) or self._spares[shape]
            passes = np.tile(np.arange(len(queries)), (math.ceil(needed / len(queries)), 1))
            by_shape.append(queries)
            uses.append(rng.permuted(passes, axis=1).ravel()[:needed])
        return QueryPool.of(by_shape, uses, counts)

    def _shares(self) -> NDArray[np.float64]:
        """[steps, shapes]. Each row sums to 1."""
        shares = np.tile(np.array(list(self.shares.values()), float), (self.steps_per_pool, 1))
        if self.recipe.in_stages:
            wanted = np.isin(list(self.shares), _PATHS) != (np.arange(len(shares))[:, None] % _CYCLE == 1)
            shares *= wanted | ~wanted.any(1, keepdims=True)
        shares /= shares.sum(1, keepdims=True)
        return shares

    def _guessed_edges(self, guesses: PseudoLabels, rng: np.random.Generator) -> Edges:
        guessed = guesses.facts[rng.random(len(guesses.chances), np.float32) < guesses.chances]
        facts = np.concatenate([self.graph.facts("train"), guessed])
        return Edges(facts, self.edges.entity_count, len(self.graph.relations))

    def _sample(self, shape: str, uses: int, rng: np.random.Generator, edges: Edges) -> Queries:
        if shape != "1p":
            passes = _PASSES if self.guesses or shape in ("2i", "3i") else _PASSES_IN_HASTE
            return sample(shape, math.ceil(uses / passes), rng, edges)
        weights = edges.groups.counts**self.recipe.emphasis
        return one_hop(edges).take(rng.choice(len(weights), uses, p=weights / weights.sum()))
