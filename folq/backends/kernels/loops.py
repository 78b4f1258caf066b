"""The CPU loops of every distance: one tiled driver, compiled by numba around the distance's formula.

Arrays are contiguous fp32, [rows, channels, d], with d a multiple of the SIMD width. Threads own disjoint
entities and their own copy of the queries' gradient, so nothing is raced and results repeat.
"""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import prange
from numba.extending import register_jitable

from folq.backends.kernels.launch import cached_kernel
from folq.backends.kernels.simd import WIDTH, accumulate, load, total, zeros

_TILE_FLOATS = 1 << 15  # Entities per tile fill 128 KiB, and stay in L2 while every query visits them.


class Loops(NamedTuple):
    all_forward: Callable[..., None]
    all_backward: Callable[..., None]
    listed_forward: Callable[..., None]
    listed_backward: Callable[..., None]


def build_loops(term: Any, slopes: Any, query_channels: int, entity_channels: int) -> Loops:
    for formula in (term, slopes):
        register_jitable(forceinline=True)(formula)
    # numba keys its cache on this file and on what a kernel closes over, so each closes over the other sources.
    sources = hashlib.sha256(b"".join(Path(inspect.getfile(f)).read_bytes() for f in (term, slopes, load.__wrapped__)))
    version = sources.hexdigest()

    def all_forward(queries: Any, entities: Any, out: Any, threads: int) -> None:
        _ = version
        count, width = len(queries), queries.shape[2]
        tile = max(1, _TILE_FLOATS // (entity_channels * width))
        for thread in prange(threads):
            first, last = thread * len(entities) // threads, (thread + 1) * len(entities) // threads
            for low in range(first, last, tile):
                high = min(low + tile, last)
                # Four queries share each load of an entity.
                for i in range(0, count - 3, 4):
                    for j in range(low, high):
                        a = b = c = d = zeros()
                        for k in range(0, width, WIDTH):
                            entity = load(entities, j, k, entity_channels)
                            a = a + term(load(queries, i, k, query_channels), entity)
                            b = b + term(load(queries, i + 1, k, query_channels), entity)
                            c = c + term(load(queries, i + 2, k, query_channels), entity)
                            d = d + term(load(queries, i + 3, k, query_channels), entity)
                        out[i, j], out[i + 1, j], out[i + 2, j], out[i + 3, j] = total(a), total(b), total(c), total(d)
                for i in range(count - count % 4, count):
                    for j in range(low, high):
                        a = zeros()
                        for k in range(0, width, WIDTH):
                            a = a + term(load(queries, i, k, query_channels), load(entities, j, k, entity_channels))
                        out[i, j] = total(a)

    def all_backward(queries: Any, entities: Any, upstream: Any, query_grads: Any, entity_grad: Any) -> None:
        """Pairs with no gradient are skipped. `query_grads` has one [queries, ...] per thread."""
        _ = version
        threads, width = len(query_grads), queries.shape[2]
        tile = max(1, _TILE_FLOATS // (entity_channels * width))
        for thread in prange(threads):
            query_grad, live = query_grads[thread], np.empty(tile, np.int64)
            first, last = thread * len(entities) // threads, (thread + 1) * len(entities) // threads
            for low in range(first, last, tile):
                for i in range(len(queries)):
                    count = 0
                    for j in range(low, min(low + tile, last)):  # With no branch to mispredict.
                        live[count] = j
                        count += upstream[i, j] != 0
                    for place in range(count):
                        j = live[place]
                        weight = upstream[i, j]
                        for k in range(0, width, WIDTH):
                            query, entity = load(queries, i, k, query_channels), load(entities, j, k, entity_channels)
                            to_query, to_entity = slopes(query, entity, weight)
                            accumulate(query_grad, i, k, to_query)
                            accumulate(entity_grad, j, k, to_entity)

    def listed_forward(queries: Any, entities: Any, rows: Any, columns: Any, out: Any) -> None:
        """Pair p is query `rows[p]` with entity `columns[p]`. Sorted by entity, the table is read once."""
        _ = version
        for p in prange(len(rows)):
            a = zeros()
            for k in range(0, queries.shape[2], WIDTH):
                a = a + term(load(queries, rows[p], k, query_channels), load(entities, columns[p], k, entity_channels))
            out[p] = total(a)

    def listed_backward(
        queries: Any, entities: Any, rows: Any, columns: Any, upstream: Any, query_grads: Any, entity_grad: Any
    ) -> None:
        _ = version
        threads = len(query_grads)
        for thread in prange(threads):
            query_grad = query_grads[thread]
            for p in range(len(rows)):
                i, j = rows[p], columns[p]
                if j * threads // len(entities) == thread:
                    for k in range(0, queries.shape[2], WIDTH):
                        query, entity = load(queries, i, k, query_channels), load(entities, j, k, entity_channels)
                        to_query, to_entity = slopes(query, entity, upstream[p])
                        accumulate(query_grad, i, k, to_query)
                        accumulate(entity_grad, j, k, to_entity)

    loops: tuple[Any, ...] = (all_forward, all_backward, listed_forward, listed_backward)
    for loop in loops:
        loop.__qualname__ = f"{loop.__name__}_{term.__name__}"  # One cache file for each distance.
    return Loops(*map(cached_kernel, loops))
