"""What all query-embedding backends share. A subclass supplies operators and a distance."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from folq.backends.devices.arrays import HOST
from folq.backends.devices.hardware import is_host
from folq.backends.devices.tensors import Tensors, as_rows
from folq.backends.embedding.interpreter import Placed, Value, interpret, join
from folq.backends.kernels.distance import Distance
from folq.backends.protocol import Batch, QueryBackend, Rows, Scores
from folq.graph.edges import Edges
from folq.graph.sets import Ids

_FLOATS_TRANSFORMED_AT_ONCE = 1 << 20


class Embedding(nn.Module, QueryBackend):
    """Built as `cls(entity_count, direction_count, **sizes)`; directions are relations and their inverses.

    The score of entity v is γ - distance(query, v). A union takes the best score of its disjuncts.
    """

    distance: ClassVar[Distance]

    def __init__(self, entity_count: int, entity_channels: int, dim: int, gamma: float) -> None:
        super().__init__()
        self.gamma, self.rho = gamma, (gamma + 2) / dim
        self.entities = self.table(entity_count, entity_channels * dim)
        self._kept: dict[object, Any] = {}

    def table(self, rows: int, width: int) -> nn.Embedding:
        """Starts uniform in ±ρ, where ρ = (γ + 2) / d."""
        return nn.Embedding.from_pretrained(torch.empty(rows, width).uniform_(-self.rho, self.rho), freeze=False)

    def init_near_identity(self) -> None:
        """Replace the published initial values with ones that learn sooner. The default recipe calls it."""

    def anchor(self, entities: Tensor) -> Tensor:
        """[n] ids to [n, ...] states."""
        raise NotImplementedError

    def project(self, states: Tensor, relations: Tensor) -> Tensor:
        """[n, ...] states and [n] directed relations to [n, ...] states."""
        raise NotImplementedError

    def intersect(self, branches: Tensor) -> Tensor:
        """[branches, n, ...] to [n, ...]."""
        raise NotImplementedError

    def complement(self, states: Tensor) -> Tensor:
        raise NotImplementedError

    def query_channels(self, roots: Sequence[Value]) -> Tensor:
        """The roots' states as the distance reads them: [n, channels, d]."""
        return join([root.states for root in roots]).flatten(1).unflatten(1, (self.distance.query_channels, -1))

    def entity_channels(self, rows: Tensor) -> Tensor:
        """Rows of the entity table as the distance reads them: [m, channels, d]."""
        return rows.unflatten(1, (self.distance.entity_channels, -1))

    def similarity(self, distances: Tensor) -> Tensor:
        return self.gamma - distances

    def embed(self, batches: Sequence[Batch | Placed]) -> Tensor:
        """[n, channels, d], with a row for each disjunct of each query."""
        return self.query_channels(interpret(self, batches, self.entities.weight.device))

    def scorer(self, batches: Sequence[Batch]) -> Callable[[Tensor], Tensor]:
        """From some entities' channels to [queries, those entities]."""
        queries, sizes = self.embed(batches), [len(batch) * len(batch.roots) for batch in batches]

        def score(entities: Tensor) -> Tensor:
            scores = self.similarity(self.distance(queries, entities))
            if all(len(batch.roots) == 1 for batch in batches):
                return scores
            parts = zip(batches, scores.split(sizes), strict=True)
            return join([part.unflatten(0, (len(batch.roots), -1)).amax(0) for batch, part in parts])

        return score

    @torch.no_grad()
    def score(self, batches: Sequence[Batch]) -> Rows:
        return as_rows(self.scorer(batches)(self.cached("entities", self._all_channels)))

    @torch.no_grad()
    def score_blocks(self, batches: Sequence[Batch]) -> Iterator[Rows]:
        entities, score = self.cached("entities", self._all_channels), self.scorer(batches)
        cells = (HOST if is_host(entities.device) else Tensors).cells_at_once // 2
        for block in entities.split(max(1, cells // sum(len(batch) * len(batch.roots) for batch in batches))):
            yield as_rows(score(block))

    def _all_channels(self) -> Tensor:
        table = self.entities.weight
        if type(self).entity_channels is Embedding.entity_channels:
            return self.entity_channels(table)
        # A block at a time, as a transformation may hold many temporaries of its input's size.
        size = max(1, _FLOATS_TRANSFORMED_AT_ONCE // table.shape[1])
        channels = table.new_empty(len(table), *self.entity_channels(table[:1]).shape[1:])
        for rows, block in zip(table.split(size), channels.split(size), strict=True):
            block.copy_(self.entity_channels(rows))
        return channels

    def vectors(self, stored: Edges, entity_ids: Ids, relation_ids: Ids) -> Scores:
        table = self.entities.weight.detach().cpu().numpy()[entity_ids]
        table[entity_ids < 0] = torch.nan
        return table

    def diagnostics(self, batches: Sequence[Batch]) -> dict[str, Any]:
        """Figures of its own, for the training history."""
        return {}

    def cached[T](self, key: object, derive: Callable[[], T]) -> T:
        """Something derived from the parameters alone: computed once, for as long as they are not training."""
        if self.training or torch.is_grad_enabled():
            return derive()
        if key not in self._kept:
            self._kept[key] = derive()
        return self._kept[key]

    def train(self, mode: bool = True) -> Self:
        self._kept = {}
        return super().train(mode)
