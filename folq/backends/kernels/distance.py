"""A distance that is a sum over coordinates, computed without a [queries, candidates, d] tensor."""

import os
from collections.abc import Callable
from functools import cache, cached_property
from importlib.util import find_spec
from shutil import which
from typing import Any

import numpy as np
import torch
from attrs import frozen
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.checkpoint import checkpoint

from folq.backends.kernels.compiled import CompiledPairs, Passes, compile_passes
from folq.backends.kernels.lanes import WIDTH
from folq.backends.kernels.launch import kernel_threads
from folq.backends.kernels.loops import Loops, build_loops

_TILE_ELEMENTS = 1 << 24


@frozen(eq=False)
class Distance:
    """`term(query, entity)` is one coordinate's share, from a tuple of channels of each.

    `slopes(query, entity, weight)` is `weight` times its gradient, as two such tuples. Both are module-level
    functions that use only what `lanes` offers.
    """

    term: Callable[..., Any]
    slopes: Callable[..., Any]
    query_channels: int
    entity_channels: int

    def plain(self, queries: Tensor, entities: Tensor) -> Tensor:
        """The definition: [..., channels, d] against [..., channels, d], broadcasting."""
        return self.term(queries.unbind(-2), entities.unbind(-2)).sum(-1)

    def __call__(self, queries: Tensor, entities: Tensor, chosen: Tensor | None = None) -> Tensor:
        """[n, channels, d] against [m, channels, d], giving [n, m]; or against the rows `chosen` [n, k]."""
        queries, entities = queries.float(), entities.float()
        if queries.is_cuda and _can_compile_for(queries.device):
            return CompiledPairs.apply(self.passes, queries.contiguous(), entities.contiguous(), chosen)
        if queries.device.type != "cpu":
            return self.tiled(queries, entities, chosen)
        if spare := -queries.shape[2] % WIDTH:
            blank = self.plain(
                queries.new_zeros(self.query_channels, spare), queries.new_zeros(self.entity_channels, spare)
            )
            return self(pad(queries, (0, spare)), pad(entities, (0, spare)), chosen) - blank
        if chosen is None:
            return _AllPairs.apply(self.loops, queries.contiguous(), entities.contiguous())
        return _ListedPairs.apply(self.loops, queries.contiguous(), entities.contiguous(), chosen)

    def tiled(self, queries: Tensor, entities: Tensor, chosen: Tensor | None = None) -> Tensor:
        """For any device: the definition on tiles of bounded size, recomputed for the backward pass."""
        width, count = queries.shape[2], len(entities) if chosen is None else chosen.shape[1]
        columns = min(count, max(1, _TILE_ELEMENTS // width))
        rows = max(1, _TILE_ELEMENTS // (columns * width))
        strips = []
        for i in range(0, len(queries), rows):
            tiles = [
                checkpoint(
                    self._tile,
                    queries[i : i + rows],
                    entities[j : j + columns] if chosen is None else entities,
                    None if chosen is None else chosen[i : i + rows, j : j + columns],
                    use_reentrant=False,
                    preserve_rng_state=False,
                )
                for j in range(0, count, columns)
            ]
            strips.append(torch.cat(tiles, dim=1))
        return torch.cat(strips)

    def _tile(self, queries: Tensor, entities: Tensor, chosen: Tensor | None) -> Tensor:
        return self.plain(queries[:, None], entities if chosen is None else entities[chosen])

    @cached_property
    def passes(self) -> Passes:
        return compile_passes(self.term, self.slopes)

    @cached_property
    def loops(self) -> Loops:
        return build_loops(self.term, self.slopes, self.query_channels, self.entity_channels)


@cache
def _can_compile_for(device: torch.device) -> bool:
    """Triton needs a card of 2017 or later, and a C compiler for its launcher."""
    has_compiler = any(map(which, (os.environ.get("CC", "gcc"), "clang")))
    return has_compiler and find_spec("triton") is not None and torch.cuda.get_device_capability(device)[0] >= 7


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def _backward(loop: Callable[..., None], queries: Tensor, entities: Tensor, *rest: Tensor) -> tuple[Tensor, Tensor]:
    with kernel_threads() as threads:
        query_grads, entity_grad = queries.new_zeros(threads, *queries.shape), torch.zeros_like(entities)
        loop(*_arrays(queries, entities, *rest, query_grads, entity_grad))
    return query_grads.sum(0), entity_grad


class _AllPairs(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, loops: Loops, queries: Tensor, entities: Tensor) -> Tensor:
        context.loops = loops
        context.save_for_backward(queries, entities)
        out = queries.new_empty(len(queries), len(entities))
        with kernel_threads() as threads:
            loops.all_forward(*_arrays(queries, entities, out), threads)
        return out

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[None, Tensor, Tensor]:
        return None, *_backward(context.loops.all_backward, *context.saved_tensors, upstream)


class _ListedPairs(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, loops: Loops, queries: Tensor, entities: Tensor, chosen: Tensor) -> Tensor:
        if chosen.numel() and not (chosen.min() >= 0 and chosen.max() < len(entities)):
            raise IndexError("a chosen entity is outside the table")
        columns, order = chosen.flatten().sort(stable=True)
        rows = order // chosen.shape[1]
        context.loops = loops
        context.save_for_backward(queries, entities, rows, columns, order)
        out = np.empty(len(order), np.float32)
        with kernel_threads():
            loops.listed_forward(*_arrays(queries, entities, rows, columns), out)
        return queries.new_empty(len(order)).index_copy_(0, order, torch.from_numpy(out)).view(chosen.shape)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[None, Tensor, Tensor, None]:
        *saved, order = context.saved_tensors
        return None, *_backward(context.loops.listed_backward, *saved, upstream.flatten()[order]), None
