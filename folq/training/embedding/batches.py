"""Each step's batch, drawn on the device from a pool of queries that lies there."""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch import Tensor

from folq.backends.devices.hardware import is_host, upload
from folq.backends.devices.process_group import current_group
from folq.backends.embedding.interpreter import Placed
from folq.backends.kernels.launch import cached_kernel, kernel_threads
from folq.backends.protocol import roots_of
from folq.evaluation.shapes import template
from folq.training.embedding.pools import QueryPool, QuerySampler
from folq.training.embedding.recipes import Recipe
from folq.training.rng import StepRng, is_among, is_repeat

_POOLS_AHEAD = 2
_DRAWS_AT_ONCE, _MOST_STEPS_AT_ONCE = 1 << 18, 32  # Drawn for one step alone, most of the cost is in the calls.


class TrainingBatch(NamedTuple):
    """This process's share of a batch. The layout decides the size of every tensor."""

    layout: tuple[tuple[str, int], ...]
    """The shapes in order, and how many queries each has."""
    ids: Tensor
    weights: Tensor
    """Each query's part in the loss. Over the whole process group they sum to 1."""
    positives: Tensor
    """[queries, k]"""
    negatives: Tensor
    """[queries, m] for the margin loss, and otherwise [m], sorted."""
    ignored: Tensor | None = None
    """[queries, m]: the shared negatives that are answers or repeats."""

    def batches(self) -> list[Placed]:
        parts = zip(self.layout, self.ids.split([count for _, count in self.layout]), strict=True)
        return [Placed(roots_of(template(shape, "dnf").plans), ids) for (shape, _), ids in parts]


class DevicePool:
    """A query pool's arrays on a device."""

    def __init__(self, pool: QueryPool, device: torch.device) -> None:
        self.host = pool
        arrays = pool.ids, pool.order, pool.answers.values, pool.answers.starts, pool.answers.counts
        self.ids, self.order, self.answers, self.starts, self.counts = (upload(array, device) for array in arrays)

    @cached_property
    def keys(self) -> Tensor:
        """Row and answer in one number, sorted."""
        return torch.repeat_interleave(self.counts, output_size=len(self.answers)) << 32 | self.answers


class _OwnNegatives:
    """For the margin loss. They may be answers: the filter in the papers' released code never matches."""

    def __init__(self, recipe: Recipe, entity_count: int) -> None:
        self.recipe, self.entity_count = recipe, entity_count
        self.draws_per_query = recipe.negatives

    def draw(self, rng: StepRng, positives: Tensor, answer_counts: Tensor) -> tuple[Tensor, Tensor]:
        """The queries' weights and the negatives, for several steps."""
        return (answer_counts + 4).rsqrt(), rng.below(self.entity_count, *answer_counts.shape, self.recipe.negatives)

    def share(self, pool: DevicePool, rows: Tensor, negatives: Tensor) -> tuple[Tensor, Tensor | None]:
        """The negatives for this process's `rows` of one step, and which of them to ignore."""
        return negatives[current_group().share], None


class _SharedNegatives:
    """For the softmax loss: one sorted list for the whole batch, in which each query ignores its answers."""

    def __init__(self, recipe: Recipe, entity_count: int) -> None:
        self.entity_count = entity_count
        self.draws_per_query = recipe.positives
        self._count = min(entity_count, recipe.negatives)
        self._most_borrowed = int(recipe.borrowed_share * self._count) if self._count < entity_count else 0
        self._column_of = np.full(entity_count, -1, np.int32)

    def draw(self, rng: StepRng, positives: Tensor, answer_counts: Tensor) -> tuple[Tensor, Tensor]:
        borrowed = rng.shuffled(positives[..., 0])[:, : self._most_borrowed]
        others = rng.distinct(self.entity_count, len(positives), self._count - borrowed.shape[1])
        return torch.ones(answer_counts.shape, device=rng.device), torch.cat([borrowed, others], 1).sort().values

    def share(self, pool: DevicePool, rows: Tensor, negatives: Tensor) -> tuple[Tensor, Tensor | None]:
        repeats = is_repeat(negatives)
        if not is_host(negatives.device):
            return negatives, is_among(pool.keys, rows[:, None] << 32 | negatives) | repeats
        # A CPU does better to look up the few answers than to search for every negative.
        ignored = np.tile(repeats.numpy(), (len(rows), 1))
        answers = pool.host.answers.take(rows.numpy())
        with kernel_threads():
            _mark(answers.values, answers.starts, answers.counts, negatives.numpy(), self._column_of, ignored)
        return negatives, torch.from_numpy(ignored)


class BatchLoader:
    def __init__(self, sampler: QuerySampler, device: torch.device) -> None:
        self.sampler, self.device = sampler, device
        recipe = sampler.recipe
        kind = _OwnNegatives if recipe.loss == "margin" else _SharedNegatives
        self._negatives = kind(recipe, sampler.edges.entity_count)
        self._rng = StepRng(sampler.seed, device)
        draws = recipe.batch_size * self._negatives.draws_per_query
        self._steps_at_once = min(_MOST_STEPS_AT_ONCE, max(1, _DRAWS_AT_ONCE // draws))
        self._drawn: tuple[int, list[tuple[Tensor, ...]]] | None = None
        self._current: tuple[int, DevicePool] | None = None
        self._coming: dict[int, Future[QueryPool]] = {}
        self._workers = ThreadPoolExecutor(_POOLS_AHEAD)

    def at(self, step: int) -> TrainingBatch:
        number, place = divmod(step, self.sampler.steps_per_pool)
        pool = self._pool(number)
        late = place % self._steps_at_once
        if self._drawn is None or self._drawn[0] != step - late:
            self._rng.turn_to(step - late)
            self._drawn = step - late, self._draw(pool, pool.order[place - late :][: self._steps_at_once])
        *whole, negatives = self._drawn[1][late]
        rows, ids, weights, positives = (tensor[current_group().share] for tensor in whole)
        counts = current_group().own_counts(pool.host.counts[place]).tolist()
        layout = tuple((shape, size) for shape, size in zip(pool.host.shapes, counts, strict=True) if size)
        return TrainingBatch(layout, ids, weights, positives, *self._negatives.share(pool, rows, negatives))

    def _draw(self, pool: DevicePool, rows: Tensor) -> list[tuple[Tensor, ...]]:
        """For each step of the [steps, batch size] `rows`: those rows, ids, weights, positives and negatives."""
        counts = pool.counts[rows]
        positives = pool.answers.take(self._rng.within(pool.starts[rows], counts, self.sampler.recipe.positives)).long()
        weights, negatives = self._negatives.draw(self._rng, positives, counts)
        weights = weights / weights.sum(1, keepdim=True)
        return list(zip(rows, pool.ids[rows], weights, positives, negatives, strict=True))

    def _pool(self, number: int) -> DevicePool:
        if self._current is None or self._current[0] != number:
            self._current = None  # Frees the last pool before the next is drawn.
            coming = self._coming.pop(number, None)
            self._current = number, DevicePool(coming.result() if coming else self.sampler.pool(number), self.device)
            if not is_host(self.device):  # An accelerator leaves the cores idle, and would wait for each pool.
                for later in {number + ahead for ahead in range(1, _POOLS_AHEAD + 1)} - self._coming.keys():
                    self._coming[later] = self._workers.submit(self.sampler.pool, later)
        return self._current[1]


@cached_kernel
def _mark(answers: Any, starts: Any, counts: Any, negatives: Any, column_of: Any, ignored: Any) -> None:
    """Each row's answers among the negatives. `column_of` ends as it began, at -1."""
    for column in range(len(negatives) - 1, -1, -1):
        column_of[negatives[column]] = column
    for row in prange(len(starts)):
        for answer in answers[starts[row] : starts[row] + counts[row]]:
            if column_of[answer] >= 0:
                ignored[row, column_of[answer]] = True
    for negative in negatives:
        column_of[negative] = -1
