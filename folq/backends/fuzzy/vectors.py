"""ComplEx (Trouillon et al., 2016): a triple scores Re <head, relation, conj(tail)>.

A vector holds its real parts, then its imaginary parts. Each direction of a relation has its own.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from folq.graph.directions import inverse
from folq.graph.edges import Edges
from folq.graph.sets import Sets

_PEER_SHARE, _LEAN, _LEAN_WITHOUT_PEERS = 0.7, 0.2, 0.5
_ROWS_AT_ONCE = 1 << 16
_INFERENCE_ROUNDS = 2  # The second reaches new entities whose neighbours are all new.
_PRIVATE_OPERATOR_ERRORS = AttributeError, RuntimeError  # Any build of torch may drop or change its oneDNN operators.


def product(left: Tensor, right: Tensor, conjugate_left: bool = False) -> Tensor:
    (a, b), (c, d) = left.chunk(2, -1), right.chunk(2, -1)
    sign = -1 if conjugate_left else 1
    return torch.cat([(a * c).addcmul_(b, d, value=-sign), (a * d).addcmul_(b, c, value=sign)], -1)


def products_with(table: Tensor) -> Callable[[Tensor], Tensor]:
    """The function `queries @ table.T`. On a CPU, oneDNN with a table packed once takes half the time or less."""
    packed = []
    if table.is_cpu and torch.backends.mkldnn.is_available():
        with suppress(*_PRIVATE_OPERATOR_ERRORS):
            packed = [torch.ops.mkldnn._reorder_linear_weight(part, 32) for part in table.split(_ROWS_AT_ONCE)]

    def products(queries: Tensor) -> Tensor:
        if packed:
            with suppress(*_PRIVATE_OPERATOR_ERRORS):
                return _packed_products(queries, packed, len(table))
        return queries @ table.T

    return products


def _packed_products(queries: Tensor, packed: list[Tensor], count: int) -> Tensor:
    blocks = (torch.ops.mkldnn._linear_pointwise(queries, part, None, "none", [], "") for part in packed)
    if len(packed) == 1:
        return next(blocks)
    # numpy fills huge pages on one thread. Fresh pages under torch's threads cost more than the arithmetic.
    out = np.empty((len(queries), count), np.float32)
    for start, block in zip(range(0, count, _ROWS_AT_ONCE), blocks, strict=True):
        out[:, start : start + _ROWS_AT_ONCE] = block.numpy()
    return torch.from_numpy(out)


def softmax_in_place(scores: Tensor, log: bool = False) -> Tensor:
    """Of each row. Only a CPU overwrites `scores`, as fresh pages are slow there."""
    softmax = torch.log_softmax if log else torch.softmax
    return softmax(scores, 1, out=scores if scores.is_cpu else None)


def sums_over(table: Tensor, sets: Sets, weights: Tensor | None = None) -> Tensor:
    """Each set's sum of rows of `table`, which `weights` scales. The rows are never gathered."""
    members, starts = torch.tensor(sets.members()), torch.from_numpy(sets.counts.cumsum() - sets.counts)
    scale = None if weights is None else weights[members]
    return torch.nn.functional.embedding_bag(members, table, starts, mode="sum", per_sample_weights=scale)


def with_new_entities(entities: Tensor, relations: Tensor, edges: Edges) -> Tensor:
    """The table extended to all the entities of `edges`.

    A new entity stands mostly among its peers: the known entities that have a fact in common with it. It leans
    only a little to where its neighbours' links point, as a vector that stood there would outscore every other.
    """
    known, count = len(entities), edges.entity_count - len(entities)
    if not count:
        return entities
    table = torch.cat([entities, entities.new_zeros(count, entities.shape[1])])
    groups = np.arange(edges.group_sources.searchsorted(known), len(edges.groups))
    owners, inward = edges.group_sources[groups] - known, inverse(edges.group_relations[groups])
    links, neighbours = edges.groups.take(groups).pairs()
    shared, which = np.unique(edges.group(neighbours, inward[links])[0], return_inverse=True)
    peers, is_known = edges.groups.take(shared), (torch.arange(len(table)) < known).float()
    sizes = sums_over(is_known[:, None], peers)
    own_peers = Sets.from_pairs(owners[links], which, count)
    informative = sums_over(sizes.sign(), own_peers)
    centres = sums_over(sums_over(table, peers) / sizes.clamp(min=1), own_peers) / informative.clamp(min=1)
    lean = torch.where(informative > 0, _LEAN, _LEAN_WITHOUT_PEERS) * entities.norm(dim=1).median()
    for _ in range(_INFERENCE_ROUNDS):
        pulls = product(sums_over(table, edges.groups.take(groups)), relations[inward])
        pull = torch.zeros_like(centres).index_add_(0, torch.from_numpy(owners), pulls)
        table[known:] = _PEER_SHARE * centres + lean * torch.nn.functional.normalize(pull)
    return table
