"""The GPU kernels of every distance: one driver for each pass, compiled by Triton around the distance's formula.

Tensors are contiguous fp32, [rows, channels, d]. A program works on a tile of [queries, entities, coordinates]
in registers, and writes only sums.
"""

import ast
import inspect
import linecache
from functools import cache
from textwrap import dedent
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from folq.backends.kernels import simd

_COORDINATES = 32  # One for each thread of a warp.
_QUERIES, _ENTITIES = 8, 16


@triton.jit
def _where_less(a: tl.tensor, b: tl.tensor, then: tl.tensor, otherwise: tl.tensor) -> tl.tensor:
    return tl.where(a < b, then, otherwise)


@triton.jit
def _with_sign_of(value: tl.tensor, signed: tl.tensor) -> tl.tensor:
    return tl.where(signed == 0, 0.0, tl.where(signed < 0, -value, value))


@triton.jit
def _abs(value: tl.tensor) -> tl.tensor:
    return tl.abs(value)


@cache
def _translated(formula: Any) -> Any:
    """The formula with Triton's meanings for its names, and without annotations, which Triton would evaluate."""
    meanings = {id(simd.where_less): _where_less, id(simd.with_sign_of): _with_sign_of}
    used, tree = inspect.getclosurevars(formula), ast.parse(dedent(inspect.getsource(formula)))
    names = {"__name__": formula.__module__, "abs": _abs, "tl": tl} | {
        name: tl.constexpr(value) if isinstance(value, int | float) else meanings.get(id(value), value)
        for name, value in {**used.globals, **used.nonlocals}.items()
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef):
            node.returns = None
    source, label = ast.unparse(tree) + "\n", f"<{formula.__module__}.{formula.__qualname__} for Triton>"
    linecache.cache[label] = len(source), None, source.splitlines(keepends=True), label  # Triton reads the source.
    exec(compile(source, label, "exec"), names)
    return triton.jit(names[formula.__name__])


@triton.jit
def _load(
    table: tl.tensor,
    rows: tl.tensor,
    coordinates: tl.tensor,
    mask: tl.tensor,
    width: tl.constexpr,
    channels: tl.constexpr,
) -> tl.tuple:
    values: tl.tuple = ()
    for channel in tl.static_range(channels):
        values = values + (tl.load(table + (rows * channels + channel) * width + coordinates, mask, 0.0),)  # noqa: RUF005
    return values


@triton.jit(do_not_specialize=["count", "columns"])
def forward_kernel(
    queries: tl.tensor,
    entities: tl.tensor,
    chosen: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    columns: tl.tensor,
    formula: tl.constexpr,
    width: tl.constexpr,
    query_channels: tl.constexpr,
    entity_channels: tl.constexpr,
    tall: tl.constexpr,
    wide: tl.constexpr,
    deep: tl.constexpr,
) -> None:
    # Neighbouring programs share their entities, which are then read from memory once.
    program = tl.program_id(0).to(tl.int64)
    strips = tl.cdiv(count, tall)
    i = program % strips * tall + tl.arange(0, tall)[:, None, None]
    j = program // strips * wide + tl.arange(0, wide)[None, :, None]
    rows, candidates = tl.minimum(i, count - 1), tl.minimum(j, columns - 1)
    if chosen is not None:
        candidates = tl.load(chosen + rows * columns + candidates)
    total = tl.zeros((tall, wide, deep), tl.float32)
    for start in range(0, width, deep):
        k = start + tl.arange(0, deep)[None, None, :]
        query = _load(queries, rows, k, k < width, width, query_channels)
        entity = _load(entities, candidates, k, k < width, width, entity_channels)
        total += tl.where(k < width, formula(query, entity), 0)
    tl.store(out + i * columns + j, tl.sum(total, 2, keep_dims=True), (i < count) & (j < columns))


@triton.jit(do_not_specialize=["columns"])
def backward_kernel(
    queries: tl.tensor,
    entities: tl.tensor,
    chosen: tl.tensor,
    upstream: tl.tensor,
    query_grad: tl.tensor,
    entity_grad: tl.tensor,
    columns: tl.tensor,
    formula: tl.constexpr,
    width: tl.constexpr,
    query_channels: tl.constexpr,
    entity_channels: tl.constexpr,
    wide: tl.constexpr,
    deep: tl.constexpr,
) -> None:
    """A program has some coordinates of one query. A pair with no gradient costs no traffic."""
    i, k = tl.program_id(0).to(tl.int64), tl.program_id(1) * deep + tl.arange(0, deep)[None, :]
    query = _load(queries, i, k, k < width, width, query_channels)
    totals = (tl.zeros((wide, deep), tl.float32),) * query_channels
    for start in range(0, columns, wide):
        j = start + tl.arange(0, wide).to(tl.int64)[:, None]
        weight = tl.load(upstream + i * columns + j, j < columns, 0.0)
        if chosen is not None:
            j = tl.load(chosen + i * columns + j, j < columns, 0)
        live = (weight != 0) & (k < width)
        to_query, to_entity = formula(query, _load(entities, j, k, live, width, entity_channels), weight)
        for channel in tl.static_range(entity_channels):
            places = entity_grad + (j * entity_channels + channel) * width + k
            tl.atomic_add(places, to_entity[channel], live, sem="relaxed")
        added: tl.tuple = ()
        for channel in tl.static_range(query_channels):
            added = added + (totals[channel] + tl.where(live, to_query[channel], 0),)  # noqa: RUF005
        totals = added
    for channel in tl.static_range(query_channels):
        total = tl.sum(totals[channel], 0, keep_dims=True)
        tl.store(query_grad + (i * query_channels + channel) * width + k, total, k < width)


def _constants(formula: Any, queries: Tensor, entities: Tensor) -> dict[str, Any]:
    return {
        "formula": _translated(formula),
        "width": queries.shape[2],
        "query_channels": queries.shape[1],
        "entity_channels": entities.shape[1],
        "wide": _ENTITIES,
        "deep": _COORDINATES,
        "enable_fp_fusion": True,  # Fused multiply-add, as on the CPU.
    }


def launch_forward(term: Any, queries: Tensor, entities: Tensor, chosen: Tensor | None) -> Tensor:
    count = len(queries)
    columns = len(entities) if chosen is None else chosen.shape[1]
    out = queries.new_empty(count, columns)
    tall = _QUERIES if chosen is None and count > 1 else 1
    kernel = forward_kernel[triton.cdiv(count, tall) * triton.cdiv(columns, _ENTITIES),]
    with torch.cuda.device_of(queries):
        kernel(queries, entities, chosen, out, count, columns, tall=tall, **_constants(term, queries, entities))
    return out


def launch_backward(
    slopes: Any, queries: Tensor, entities: Tensor, chosen: Tensor | None, upstream: Tensor
) -> tuple[Tensor, Tensor]:
    gradients = torch.empty_like(queries), torch.zeros_like(entities)
    constants = _constants(slopes, queries, entities)
    kernel = backward_kernel[len(queries), triton.cdiv(queries.shape[2], _COORDINATES)]
    with torch.cuda.device_of(queries):
        kernel(queries, entities, chosen, upstream.contiguous(), *gradients, upstream.shape[1], **constants)
    return gradients
