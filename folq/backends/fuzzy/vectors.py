"""ComplEx (Trouillon et al., 2016): a triple scores Re <head, relation, conj(tail)>.

A vector holds its real parts, then its imaginary parts. Each direction of a relation has its own.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from folq.graph.edges import Edges

_INFERENCE_ROUNDS = 2  # The second reaches new entities whose neighbours are all new.


def product(left: Tensor, right: Tensor, conjugate_left: bool = False) -> Tensor:
    (a, b), (c, d) = left.chunk(2, -1), right.chunk(2, -1)
    sign = -1 if conjugate_left else 1
    return torch.cat([(a * c).addcmul_(b, d, value=-sign), (a * d).addcmul_(b, c, value=sign)], -1)


def products_with(table: Tensor) -> Callable[[Tensor], Tensor]:
    """The function `queries @ table.T`, on the CPU. oneDNN on a table packed once takes half the time or less."""
    if not torch.backends.mkldnn.is_available():
        return lambda queries: queries @ table.T
    packed = torch.ops.mkldnn._reorder_linear_weight(table, 32)
    return lambda queries: torch.ops.mkldnn._linear_pointwise(queries, packed, None, "none", [], "")


def with_new_entities(entities: Tensor, relations: Tensor, edges: Edges) -> Tensor:
    """The table extended to all the entities of `edges`. A new one stands where its neighbours' links point."""
    known = len(entities)
    if edges.entity_count == known:
        return entities
    table = torch.cat([entities, entities.new_zeros(edges.entity_count - known, entities.shape[1])])
    first = int(edges.group_sources.searchsorted(known))
    groups, neighbours = edges.groups.take(slice(first, None)).pairs()
    owners = torch.from_numpy(edges.group_sources[first + groups] - known)
    inward = relations[edges.group_relations[first + groups] ^ 1]
    for _ in range(_INFERENCE_ROUNDS):
        pull = torch.zeros_like(table[known:]).index_add_(0, owners, product(table[neighbours], inward))
        table[known:] = torch.nn.functional.normalize(pull) * entities.norm(dim=1).median()
    return table
