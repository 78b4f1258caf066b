"""Each step's batch, drawn on the device from a stock of queries that lies there."""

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
from folq.training.rng import StepRng, is_among, is_repeat

_STOCKS_AHEAD = 2
_DRAWS_AT_ONCE, _MOST_STEPS_AT_ONCE = 1 << 18, 32  # Drawn for one step alone, most of the cost is in the calls.


class TrainingBatch(NamedTuple):
    """This process's share of a batch. The layout decides the size of every tensor."""

    layout: tuple[tuple[str, int], ...]
    """The shapes in order, and how many queries each has."""
    ids: Tensor
    weights: Tensor
    """Each query's part in the loss. Over the whole team they sum to 1."""
    positives: Tensor
    """[queries, k]"""
    negatives: Tensor
    """[queries, m] under a paper's recipe, and otherwise [m], sorted."""
    ignored: Tensor | None = None
    """[queries, m]: the shared negatives that are answers or repeats."""

    def batches(self) -> list[Placed]:
        parts = zip(self.layout, self.ids.split([count for _, count in self.layout]), strict=True)
        return [Placed(roots_of(template(shape, "dnf").plans), ids) for (shape, _), ids in parts]


class _Draw(NamedTuple):
    """A step's whole batch."""

    rows: Tensor
    ids: Tensor
    weights: Tensor
    positives: Tensor
    negatives: Tensor


class DevicePool:
    """A stock on a device."""

    def __init__(self, stock: QueryPool, device: torch.device) -> None:
        self.stock, answers = stock, stock.answers
        arrays = stock.ids, stock.order, answers.values, answers.starts, answers.counts
        self.ids, self.order, self.answers, self.starts, self.counts = (upload(array, device) for array in arrays)

    @cached_property
    def keys(self) -> Tensor:
        """Row and answer in one number, sorted."""
        return torch.repeat_interleave(self.counts, output_size=len(self.answers)) << 32 | self.answers


class BatchLoader:
    def __init__(self, feed: QuerySampler, device: torch.device) -> None:
        self.feed, self.device, self.dice = feed, device, StepRng(feed.seed, device)
        self._shelved: tuple[int, DevicePool] | None = None
        draws = feed.recipe.batch_size * (feed.recipe.negatives if feed.recipe.paper else feed.recipe.positives)
        self._steps_at_once = min(_MOST_STEPS_AT_ONCE, max(1, _DRAWS_AT_ONCE // draws))
        self._drawn: tuple[int, list[_Draw]] | None = None
        self._coming: dict[int, Future[QueryPool]] = {}
        self._workers = ThreadPoolExecutor(_STOCKS_AHEAD)
        self._column_of = np.full(feed.edges.entity_count, -1, np.int32)

    def at(self, step: int) -> TrainingBatch:
        number, place = divmod(step, self.feed.steps_per_stock)
        shelf, late = self._shelf(number), place % self._steps_at_once
        if self._drawn is None or self._drawn[0] != step - late:
            self.dice.turn_to(step - late)
            self._drawn = step - late, self._draw(shelf, shelf.order[place - late :][: self._steps_at_once])
        *own, negatives = self._drawn[1][late]
        rows, ids, weights, positives = (tensor[current_group().share] for tensor in own)
        counts = current_group().own_counts(shelf.stock.counts[place])
        layout = tuple((shape, size) for shape, size in zip(shelf.stock.shapes, counts.tolist(), strict=True) if size)
        if self.feed.recipe.paper:
            return TrainingBatch(layout, ids, weights, positives, negatives[current_group().share])
        return TrainingBatch(layout, ids, weights, positives, negatives, self._ignored(shelf, rows, negatives))

    def _draw(self, shelf: DevicePool, rows: Tensor) -> list[_Draw]:
        """`rows` is [steps, batch size]."""
        recipe, count, dice, sizes = self.feed.recipe, self.feed.edges.entity_count, self.dice, shelf.counts[rows]
        positives = shelf.answers.take(dice.within(shelf.starts[rows], sizes, recipe.positives)).long()
        if recipe.paper:  # Negatives may be answers: the filter in the released code never matches.
            weights, negatives = (sizes + 4).rsqrt(), dice.below(count, *rows.shape, recipe.negatives)
        else:
            weights, size = torch.ones(rows.shape, device=self.device), min(count, recipe.negatives)
            borrowed = dice.shuffled(positives[..., 0])[:, : int(recipe.borrowed_share * size) * (size < count)]
            others = dice.distinct(count, len(rows), size - borrowed.shape[1])
            negatives = torch.cat([borrowed, others], 1).sort().values
        return list(map(_Draw, rows, shelf.ids[rows], weights / weights.sum(1, keepdim=True), positives, negatives))

    def _ignored(self, shelf: DevicePool, rows: Tensor, negatives: Tensor) -> Tensor:
        repeats = is_repeat(negatives)
        if not is_host(self.device):
            return is_among(shelf.keys, rows[:, None] << 32 | negatives) | repeats
        # A CPU does better to look up the few answers than to search for every negative.
        ignored = np.tile(repeats.numpy(), (len(rows), 1))
        answers = shelf.stock.answers
        with kernel_threads():
            _mark(
                answers.values,
                answers.starts,
                answers.counts,
                rows.contiguous().numpy(),
                negatives.numpy(),
                self._column_of,
                ignored,
            )
        return torch.from_numpy(ignored)

    def _shelf(self, number: int) -> DevicePool:
        if self._shelved is None or self._shelved[0] != number:
            self._shelved, coming = None, self._coming.pop(number, None)
            self._shelved = number, DevicePool(coming.result() if coming else self.feed.stock(number), self.device)
            # An accelerator leaves the cores idle, and would stand still while a stock is drawn.
            for later in range(number + 1, number + 1 + _STOCKS_AHEAD * (not is_host(self.device))):
                if later not in self._coming:
                    self._coming[later] = self._workers.submit(self.feed.stock, later)
        return self._shelved[1]


@cached_kernel
def _mark(answers: Any, starts: Any, counts: Any, rows: Any, negatives: Any, column_of: Any, ignored: Any) -> None:
    """Each row's answers among the negatives. `column_of` ends as it began, at -1."""
    for column in range(len(negatives) - 1, -1, -1):
        column_of[negatives[column]] = column
    for row in prange(len(rows)):
        for answer in answers[starts[rows[row]] : starts[rows[row]] + counts[rows[row]]]:
            if column_of[answer] >= 0:
                ignored[row, column_of[answer]] = True
    for negative in negatives:
        column_of[negative] = -1
