"""What a step of the vectors learns from: some stored links, and the entities that its softmax runs over."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from folq.backends.devices.hardware import is_host, upload
from folq.graph.directions import relation_of
from folq.graph.edges import Edges
from folq.training.fuzzy.recipe import FuzzyRecipe
from folq.training.rng import StepRng, is_among, is_repeat

_FOCUSED_SHARE, _MOST_FOCUS = 0.1, 4  # Of a batch; and times their usual share.


class LinkBatch(NamedTuple):
    columns: Tensor
    """The softmax's entities, sorted: those of the batch, and random ones."""
    corrections: Tensor
    """For each column, minus the log of its chance of being there."""
    sources: Tensor
    """[rows], as places in `columns`."""
    relations: Tensor
    targets: Tensor
    """[rows, positives], as places in `columns`."""


class LinkSampler:
    def __init__(self, edges: Edges, recipe: FuzzyRecipe, size: int, rng: StepRng) -> None:
        self._recipe, self._size, self._rng = recipe, size, rng
        chances = edges.groups.counts**recipe.emphasis
        chances /= chances.sum()
        is_focused = np.isin(relation_of(edges.group_relations), recipe.focus)
        if is_focused.any():
            chances[is_focused] *= np.clip(_FOCUSED_SHARE / chances[is_focused].sum(), 1, _MOST_FOCUS)
            chances /= chances.sum()
        cumulative = (chances * 2.0**48).astype(np.int64).cumsum()
        self._total = int(cumulative[-1])
        self._cumulative = upload(cumulative, rng.device)
        fields = edges.group_sources, edges.group_relations, edges.groups.starts, edges.groups.counts
        self._groups = upload(np.stack(fields, 1), rng.device)
        self._targets = upload(edges.groups.values, rng.device)

        groups, targets = edges.groups.pairs()
        for_each_target = chances * (1 - (1 - 1 / edges.groups.counts) ** recipe.positives)
        as_target = np.bincount(targets, for_each_target[groups], edges.entity_count)
        as_source = np.bincount(edges.group_sources, chances, edges.entity_count)
        self._chance_of_absence = upload(np.exp(-size * (as_target + as_source)).astype(np.float32), rng.device)

    def draw(self, step: int) -> LinkBatch:
        rng = self._rng
        rng.turn_to(step)
        groups = torch.searchsorted(self._cumulative, rng.below(self._total, self._size), right=True)
        sources, relations, starts, counts = self._groups[groups].T.contiguous()
        targets = self._targets.take(rng.within(starts, counts, self._recipe.positives))
        columns, corrections = self._columns(torch.cat([sources, targets.flatten()]).sort().values)
        sources, targets = torch.searchsorted(columns, sources), torch.searchsorted(columns, targets)
        return LinkBatch(columns, corrections, sources, relations, targets)

    def _columns(self, needed: Tensor) -> tuple[Tensor, Tensor]:
        """Each of the sorted `needed` once, filled up with random entities; and their corrections."""
        count = len(self._chance_of_absence)
        repeats = is_repeat(needed)
        distinct = len(needed) - repeats.sum()
        # Few different widths, because oneDNN compiles a product anew for each. Off the host, room for any batch.
        room = int(distinct) if is_host(self._rng.device) else len(needed)
        width = min(count, max(self._recipe.columns, 1024 * (2 + room // 1024)))
        extra = self._rng.shuffled(self._rng.distinct(count, width))
        is_spare = torch.cat([repeats, is_among(needed, extra)]).int()
        columns = torch.cat([needed, extra])[is_spare.argsort(stable=True)[:width]].sort().values
        passed_over = (count - width) / (count - distinct).clamp(min=1)
        return columns, -torch.log1p(-passed_over * self._chance_of_absence[columns])
