"""Query2Box (Ren et al., 2020). A state is [n, 2, d]: a box's centre, and its reach from there."""

from typing import Any

import torch
from torch import Tensor, nn

from folq.backends.embedding.base import Embedding
from folq.backends.embedding.layers import Shrink, attend, mlp
from folq.backends.kernels.distance import Distance
from folq.backends.kernels.simd import where_less, with_sign_of
from folq.compiler.plan import Anchor, Intersect, Project

INSIDE_WEIGHT = 0.02


def box_term(query: Any, entity: Any) -> Any:
    """max(D - o, 0) + λ|min(D, o)|, at distance D from the centre. The offset o is never clamped."""
    centre, offset = query
    apart = abs(entity[0] - centre)
    return where_less(apart, offset, INSIDE_WEIGHT * apart, apart - offset + INSIDE_WEIGHT * abs(offset))


def box_slopes(query: Any, entity: Any, weight: Any) -> Any:
    centre, offset = query
    apart = abs(entity[0] - centre)
    to_entity = with_sign_of(where_less(apart, offset, INSIDE_WEIGHT * weight, weight), entity[0] - centre)
    to_offset = where_less(apart, offset, 0.0, with_sign_of(INSIDE_WEIGHT * weight, offset) - weight)
    return (-to_entity, to_offset), (to_entity,)


class Query2Box(Embedding):
    operators = frozenset({Anchor, Project, Intersect})
    distance = Distance(box_term, box_slopes, query_channels=2, entity_channels=1)

    def __init__(self, entity_count: int, direction_count: int, dim: int, gamma: float) -> None:
        super().__init__(entity_count, 1, dim, gamma)
        self.relations = self.table(direction_count, 2 * dim)
        if not self.relations.weight.is_meta:  # Loading draws no values, and `abs_` would import torch's compiler.
            self.relations.weight.data[:, dim:].abs_()
        self.attention = mlp(dim, dim, dim, activation=nn.ReLU)
        self.shrink = Shrink(dim, dim)

    def anchor(self, entities: Tensor) -> Tensor:
        centre = self.entities(entities)
        return torch.stack([centre, torch.zeros_like(centre)], dim=1)

    def project(self, states: Tensor, relations: Tensor) -> Tensor:
        return states + self.relations(relations).view_as(states)

    def intersect(self, branches: Tensor) -> Tensor:
        centres, offsets = branches.unbind(2)
        return torch.stack([attend(self.attention(centres), centres), self.shrink(offsets, offsets)], dim=1)
