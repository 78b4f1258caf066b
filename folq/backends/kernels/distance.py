"""A distance that is a sum over coordinates, computed without a [queries, candidates, d] tensor."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any

import torch
from attrs import frozen
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.checkpoint import checkpoint

from folq.backends.devices.fallback import FastPath
from folq.backends.devices.hardware import is_host
from folq.backends.kernels.launch import kernel_threads
from folq.backends.kernels.loops import Loops, build_loops
from folq.backends.kernels.simd import WIDTH
lazy from folq.backends.kernels.gpu import launch_backward, launch_forward

TRITON = FastPath("Triton's kernels", "FOLQ_TRITON")
_TILE_ELEMENTS = 1 << 24


@frozen(eq=False)
class Distance:
    """`term(query, entity)` is one coordinate's share, from a tuple of channels of each.

    `slopes(query, entity, weight)` is `weight` times its gradient, as two such tuples. Both are module-level
    functions that use only what `simd` offers.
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
        queries, entities = queries.float().contiguous(), entities.float().contiguous()
        if queries.is_cuda and TRITON.is_on and _has_triton_for(queries.device):
            with _trying_triton():
                return _GpuPairs.apply(self, queries, entities, None if chosen is None else chosen.contiguous())
        if is_host(queries.device) and chosen is None:
            return self._with_simd(queries, entities)
        return self.tiled(queries, entities, chosen)

    def paired(self, queries: Tensor, entities: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        """On a CPU, for each p: query `rows[p]` against entity `columns[p]`. It is quickest with sorted columns."""
        for listed, table in ((rows, queries), (columns, entities)):
            if len(listed) and not (listed.min() >= 0 and listed.max() < len(table)):
                raise IndexError("a chosen row is outside its table")
        return self._with_simd(queries.float().contiguous(), entities.float().contiguous(), rows, columns)

    def _with_simd(self, queries: Tensor, entities: Tensor, *pairs: Tensor) -> Tensor:
        """The coordinates are padded with zeros to whole vectors, and what those add is taken off again."""
        spare = -queries.shape[2] % WIDTH
        if not spare:
            return _CpuPairs.apply(self.loops, queries, entities, *pairs)
        added = self.plain(*(side.new_zeros(side.shape[1], spare) for side in (queries, entities)))
        return _CpuPairs.apply(self.loops, pad(queries, (0, spare)), pad(entities, (0, spare)), *pairs) - added

    def tiled(self, queries: Tensor, entities: Tensor, chosen: Tensor | None = None) -> Tensor:
        """For any device: the definition on tiles of bounded size, recomputed for the backward pass."""
        pairs = max(1, _TILE_ELEMENTS // queries.shape[2])
        columns = min(pairs, len(entities) if chosen is None else chosen.shape[1])
        rows = pairs // columns
        tile = partial(checkpoint, self._tile, use_reentrant=False, preserve_rng_state=False)
        if chosen is None:
            strips = [[tile(part, block, None) for block in entities.split(columns)] for part in queries.split(rows)]
        else:
            parts = zip(queries.split(rows), chosen.split(rows), strict=True)
            strips = [[tile(part, entities, block) for block in ids.split(columns, dim=1)] for part, ids in parts]
        return torch.cat([torch.cat(tiles, dim=1) for tiles in strips])

    def _tile(self, queries: Tensor, entities: Tensor, chosen: Tensor | None) -> Tensor:
        return self.plain(queries[:, None], entities if chosen is None else entities[chosen])

    @cached_property
    def loops(self) -> Loops:
        return build_loops(self.term, self.slopes, self.query_channels, self.entity_channels)


def _has_triton_for(device: torch.device) -> bool:
    """Triton needs a card of 2020 or later."""
    return torch.cuda.get_device_capability(device)[0] >= 8 and find_spec("triton") is not None


@contextmanager
def _trying_triton() -> Iterator[None]:
    """If Triton cannot build or launch a kernel, the code after the block runs in its place."""
    try:
        yield
    except Exception as error:  # It may come from Triton, the C compiler, the file system or the driver.
        if isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error):
            raise  # The plain path needs more.
        TRITON.give_up(error)


class _GpuPairs(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, distance: Distance, queries: Tensor, entities: Tensor, chosen: Tensor | None) -> Tensor:
        context.distance = distance
        context.save_for_backward(queries, entities, chosen)
        return launch_forward(distance.term, queries, entities, chosen)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        queries, entities, chosen = context.saved_tensors
        if TRITON.is_on:
            with _trying_triton():
                return None, *launch_backward(context.distance.slopes, queries, entities, chosen, upstream), None
        inputs = queries.detach().requires_grad_(), entities.detach().requires_grad_()
        with torch.enable_grad():
            return None, *torch.autograd.grad(context.distance.tiled(*inputs, chosen), inputs, upstream), None


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class _CpuPairs(torch.autograd.Function):
    """Every query against every entity, or only the `pairs`: their rows, then their columns."""

    @staticmethod
    def forward(context: Any, loops: Loops, queries: Tensor, entities: Tensor, *pairs: Tensor) -> Tensor:
        context.loop = loops.listed_backward if pairs else loops.all_backward
        context.save_for_backward(queries, entities, *pairs)
        out = queries.new_empty(pairs[0].shape if pairs else (len(queries), len(entities)))
        with kernel_threads() as threads:
            if pairs:
                loops.listed_forward(*_arrays(queries, entities, *pairs, out))
            else:
                loops.all_forward(*_arrays(queries, entities, out), threads)
        return out

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        queries, entities, *pairs = context.saved_tensors
        entity_grad = torch.zeros_like(entities)
        with kernel_threads() as threads:
            query_grads = queries.new_zeros(threads, *queries.shape)
            context.loop(*_arrays(queries, entities, *pairs, upstream, query_grads, entity_grad))
        return None, query_grads.sum(0), entity_grad, *(None for _ in pairs)
