"""A distance on a GPU. torch.compile fuses each pass into one kernel, so no [n, m, d] tensor is ever formed.

Each gradient has a function of its own: compiled together, they would store what they have in common.
"""

from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Passes(NamedTuple):
    forward: Callable[..., Tensor]
    to_queries: Callable[..., Tensor]
    to_entities: Callable[..., Tensor]


def compile_passes(term: Any, slopes: Any, backend: str = "inductor") -> Passes:
    def fuse(function: Any, formula: Any) -> Any:
        # torch keeps only 8 variants of one code object, so each distance gets a copy.
        own = FunctionType(function.__code__.replace(), function.__globals__)
        return partial(torch.compile(own, backend=backend, fullgraph=True, dynamic=True), formula)

    return Passes(fuse(_forward, term), fuse(_to_queries, slopes), fuse(_to_entities, slopes))


def _pairs(queries: Tensor, entities: Tensor, chosen: Tensor | None) -> tuple[Any, Any]:
    """Each side's channels, broadcasting to [n, m, d]."""
    return queries[:, None].unbind(2), (entities[None] if chosen is None else entities[chosen]).unbind(2)


def _forward(term: Any, queries: Tensor, entities: Tensor, chosen: Tensor | None) -> Tensor:
    return term(*_pairs(queries, entities, chosen)).sum(2)


def _to_queries(slopes: Any, queries: Tensor, entities: Tensor, chosen: Tensor | None, upstream: Tensor) -> Tensor:
    parts, _ = slopes(*_pairs(queries, entities, chosen), upstream[..., None])
    return torch.stack([part.sum(1).expand_as(queries[:, 0]) for part in parts], dim=1)


def _to_entities(slopes: Any, queries: Tensor, entities: Tensor, chosen: Tensor | None, upstream: Tensor) -> Tensor:
    _, parts = slopes(*_pairs(queries, entities, chosen), upstream[..., None])
    if chosen is None:
        return torch.stack([part.sum(0).expand_as(entities[:, 0]) for part in parts], dim=1)
    blank = torch.zeros_like(entities[:, 0])
    return torch.stack([blank.index_put((chosen,), part, accumulate=True) for part in parts], dim=1)


class CompiledPairs(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, passes: Passes, queries: Tensor, entities: Tensor, chosen: Tensor | None) -> Tensor:
        context.passes = passes
        context.save_for_backward(queries, entities, chosen)
        with torch.autocast(queries.device.type, enabled=False):
            return passes.forward(queries.detach(), entities.detach(), chosen)

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[None, Tensor, Tensor, None]:
        queries, entities, chosen = context.saved_tensors
        inputs = queries.detach(), entities.detach(), chosen, upstream.contiguous()
        return None, context.passes.to_queries(*inputs), context.passes.to_entities(*inputs), None
