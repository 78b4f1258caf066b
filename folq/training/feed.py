"""An endless supply of training batches."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from folq.graph.betae import read_queries
from folq.graph.edges import Edges
from folq.graph.graph import Graph
from folq.graph.sets import Ids
from folq.training.sampler import Queries, one_hop, sample

_POOL_SIZE = 16_384
_ROUNDED_QUERIES = 1024  # Shares are met to one query in so many, however small the batch.
_PASSES = 3  # Over a sampled pool, each with new positives and negatives. Drawing costs this much less.


@frozen(eq=False)
class Guesses:
    """Facts that the graph may lack, [n, 3], and the chance that each is true."""

    facts: Ids
    chances: NDArray[np.float32]

    def boosted(self, draws: float) -> "Guesses":
        """With the chance of coming true at least once in so many draws."""
        return Guesses(self.facts, 1 - (1 - self.chances) ** draws)


class Feed:
    """Shuffled pools of queries: the published ones where the graph's folder has them, else drawn as needed.

    With `guesses`, every pool is drawn, each from another graph: the stored facts, and each guess by its chance.
    """

    def __init__(
        self,
        graph: Graph,
        shares: Mapping[str, float],
        rng: np.random.Generator,
        emphasis: float = 0.0,
        guesses: Guesses | None = None,
    ) -> None:
        self.graph, self.edges, self.rng, self.guesses = graph, graph.edges("train"), rng, guesses
        self.emphasis = emphasis
        published = {} if guesses else read_queries(graph, "train") or {}
        self.is_published = bool(published)
        self._pools = {shape: Queries.of(shape, ids, *answers) for shape, (ids, answers) in published.items()}
        if not (guesses or emphasis):
            self._pools.setdefault("1p", one_hop(self.edges))
        self._fixed = set(self._pools)
        self._drawn_from: dict[str, tuple[int, Any]] = {}
        self._order: dict[str, Ids] = {shape: np.empty(0, np.int64) for shape in shares}
        # A shape that the graph is too sparse for is left out.
        self.shares = {shape: share for shape, share in shares.items() if self._refill(shape, _POOL_SIZE // 8)}

    def draw(self, size: int, shapes: tuple[str, ...] = ()) -> list[Queries]:
        """`size` queries, mixed by their shares. Only of `shapes`, if any of those exists."""
        chosen = [shape for shape in self.shares if shape in shapes] or list(self.shares)
        bounds = np.cumsum([0.0, *(self.shares[shape] for shape in chosen)])
        # Only a few roundings of the shares occur, because oneDNN compiles a product anew for each new size.
        roundings = max(2, _ROUNDED_QUERIES // size)
        counts = np.diff((size * (bounds / bounds[-1]) + (self.rng.integers(roundings) + 0.5) / roundings).astype(int))
        return [self._take(shape, count) for shape, count in zip(chosen, counts, strict=True) if count]

    def state(self) -> dict[str, Any]:
        """A pool is large, so this keeps the random state that drew it."""
        return {"drawn_from": self._drawn_from, "order": self._order, "random": self.rng.bit_generator.state}

    def restore(self, state: dict[str, Any]) -> None:
        self._drawn_from, self._order = state["drawn_from"], state["order"]
        for shape, (size, before) in self._drawn_from.items():
            self.rng.bit_generator.state = before
            self._pools[shape] = self._sample(shape, size)
        self.rng.bit_generator.state = state["random"]

    def _take(self, shape: str, count: int) -> Queries:
        if len(self._order[shape]) < count:
            self._refill(shape, max(_POOL_SIZE, count))
        rows, self._order[shape] = self._order[shape][:count], self._order[shape][count:]
        return self._pools[shape].take(rows)

    def _sample(self, shape: str, size: int) -> Queries:
        edges = self.edges
        if self.guesses:
            guessed = self.guesses.facts[self.rng.random(len(self.guesses.chances), np.float32) < self.guesses.chances]
            facts = np.concatenate([self.graph.facts("train"), guessed])
            edges = Edges(facts, edges.entity_count, len(self.graph.relations))
        if shape == "1p":
            weights = edges.groups.counts**self.emphasis
            return one_hop(edges).take(self.rng.choice(len(weights), size, p=weights / weights.sum()))
        return sample(shape, size, self.rng, edges)

    def _refill(self, shape: str, size: int) -> bool:
        if shape not in self._fixed:
            before = self.rng.bit_generator.state
            if len(fresh := self._sample(shape, size)):
                self._pools[shape], self._drawn_from[shape] = fresh, (size, before)
            elif shape not in self._pools:
                return False
        pool = len(self._pools[shape])
        # A small pool is used as often as a full one, so that it is not drawn again every few steps.
        passes = -(-_PASSES * size // pool)
        self._order[shape] = self.rng.permuted(np.tile(np.arange(pool), (passes, 1)), axis=1).ravel()
        return True
