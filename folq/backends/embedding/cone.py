"""ConE (Zhang et al., 2021). A state is [n, 2, d]: an axis in [-π, π] and a half-aperture in [0, π]."""

from collections.abc import Sequence
from math import pi
from typing import Any

import torch
from torch import Tensor, nn

from folq.backends.embedding.cyle import INSIDE_WEIGHT, Sectors
from folq.backends.embedding.interpreter import Value, join
from folq.backends.embedding.layers import Shrink, attend, mlp
from folq.backends.kernels.distance import Distance
from folq.backends.kernels.simd import where_less, with_sign_of


def cone_term(query: Any, entity: Any) -> Any:
    """sin(max(δ - b, 0) / 2) + λ sin(min(δ, b) / 2). Angles arrive halved, as cosines and sines."""
    cos_a, sin_a, cos_b, sin_b = query
    cos_delta, sin_delta = entity[0] * cos_a + entity[1] * sin_a, entity[1] * cos_a - entity[0] * sin_a
    beyond = abs(sin_delta) * cos_b - abs(cos_delta) * sin_b
    return where_less(beyond, 0.0, INSIDE_WEIGHT * abs(sin_delta), beyond + INSIDE_WEIGHT * sin_b)


def cone_slopes(query: Any, entity: Any, weight: Any) -> Any:
    cos_a, sin_a, cos_b, sin_b = query
    cos_v, sin_v = entity
    cos_delta, sin_delta = cos_v * cos_a + sin_v * sin_a, sin_v * cos_a - cos_v * sin_a
    beyond = abs(sin_delta) * cos_b - abs(cos_delta) * sin_b
    outside = where_less(beyond, 0.0, 0.0, weight)
    by_sin = with_sign_of(where_less(beyond, 0.0, INSIDE_WEIGHT * weight, weight * cos_b), sin_delta)
    by_cos = with_sign_of(-outside * sin_b, cos_delta)
    to_cos_a, to_sin_a = by_cos * cos_v + by_sin * sin_v, by_cos * sin_v - by_sin * cos_v
    to_query = (to_cos_a, to_sin_a, outside * abs(sin_delta), outside * (INSIDE_WEIGHT - abs(cos_delta)))
    return to_query, (by_cos * cos_a - by_sin * sin_a, by_cos * sin_a + by_sin * cos_a)


def _halved(angles: Tensor) -> Tensor:
    """[n, k, d] to [n, 2k, d]: the cosine and the sine of each half angle."""
    return torch.stack([(angles / 2).cos(), (angles / 2).sin()], dim=2).flatten(1, 2)


class ConE(Sectors):
    distance = Distance(cone_term, cone_slopes, query_channels=4, entity_channels=2)

    def __init__(
        self, entity_count: int, direction_count: int, dim: int, gamma: float, hidden: int, dropout: float = 0.0
    ) -> None:
        super().__init__(entity_count, 1, dim, gamma)
        self.relations = self.table(direction_count, 2 * dim)
        self.projection = mlp(2 * dim, hidden, hidden, 2 * dim, activation=nn.ReLU)
        self.attention = mlp(2 * dim, dim, dim, activation=nn.ReLU)
        self.shrink = Shrink(2 * dim, dim)
        self.dropout = nn.Dropout(dropout)

    def angles(self, rows: Tensor) -> Tensor:
        return pi * torch.tanh(rows / self.rho)

    def anchor(self, entities: Tensor) -> Tensor:
        axis = self.angles(self.entities(entities))
        return torch.stack([axis, torch.zeros_like(axis)], dim=1)

    def project(self, states: Tensor, relations: Tensor) -> Tensor:
        x, y = self.projection(states.flatten(1) + self.angles(self.relations(relations))).float().chunk(2, dim=1)
        return torch.stack([pi * x.tanh(), pi / 2 * (1 + torch.tanh(2 * y))], dim=1)

    def intersect(self, branches: Tensor) -> Tensor:
        axes, apertures = branches.unbind(2)
        edges = torch.cat([axes - apertures, axes + apertures], dim=2)
        x, y = attend(self.attention(edges).unsqueeze(2), torch.stack([axes.cos(), axes.sin()], dim=2)).unbind(1)
        axis = torch.atan2(y, torch.where(x.abs() < 1e-3, 1e-3, x))
        return torch.stack([axis, self.shrink(self.dropout(apertures), edges)], dim=1)

    def query_channels(self, roots: Sequence[Value]) -> Tensor:
        return _halved(join([root.states for root in roots]))

    def entity_channels(self, rows: Tensor) -> Tensor:
        return _halved(self.angles(rows).unsqueeze(1))
