"""CylE: sets as cylinder sectors (Nguyen et al., 2023), following the authors' released code.

A state is [n, 3, d]: per coordinate an axis in [-π, π], a half-aperture in [0, π] and a height.
"""

from collections.abc import Sequence
from math import pi
from typing import Any

import torch
from torch import Tensor, nn

from folq.backends.embedding.base import Embedding
from folq.backends.embedding.interpreter import Value, interpret, join
from folq.backends.embedding.layers import attend, mlp
from folq.backends.kernels.distance import Distance
from folq.backends.kernels.simd import where_less, with_sign_of
from folq.backends.protocol import Batch
from folq.compiler.plan import Anchor, Complement, Intersect, Project
from folq.errors import ModelError, check_choice

INSIDE_WEIGHT = 0.02  # λ
_ACTIVATIONS: dict[str, type[nn.Module]] = {"silu": nn.SiLU, "relu": nn.ReLU}


def cylinder_term(query: Any, entity: Any) -> Any:
    """(1 - cos max(δ - b, 0)) + λ(1 - cos min(δ, b)) + |Δt|, for angle δ to the axis and half-aperture b.

    Angles arrive as cosines and sines, so the inner loop has no trigonometry.
    """
    cos_a, sin_a, cos_b, sin_b, height = query
    cos_v, sin_v, entity_height = entity
    cos_delta, sin_delta = cos_v * cos_a + sin_v * sin_a, sin_v * cos_a - cos_v * sin_a
    inside = INSIDE_WEIGHT - INSIDE_WEIGHT * cos_delta
    outside = 1 + INSIDE_WEIGHT - INSIDE_WEIGHT * cos_b - cos_delta * cos_b - abs(sin_delta) * sin_b
    return where_less(cos_b, cos_delta, inside, outside) + abs(entity_height - height)


def cylinder_slopes(query: Any, entity: Any, weight: Any) -> Any:
    cos_a, sin_a, cos_b, sin_b, height = query
    cos_v, sin_v, entity_height = entity
    cos_delta, sin_delta = cos_v * cos_a + sin_v * sin_a, sin_v * cos_a - cos_v * sin_a
    outside = where_less(cos_b, cos_delta, 0.0, -weight)
    by_cos = where_less(cos_b, cos_delta, -INSIDE_WEIGHT * weight, -weight * cos_b)
    by_sin = with_sign_of(outside * sin_b, sin_delta)
    by_height = with_sign_of(weight, entity_height - height)
    to_axis = (by_cos * cos_v + by_sin * sin_v, by_cos * sin_v - by_sin * cos_v)
    to_aperture = (outside * (cos_delta + INSIDE_WEIGHT), outside * abs(sin_delta))
    to_entity = (by_cos * cos_a - by_sin * sin_a, by_cos * sin_a + by_sin * cos_a, by_height)
    return (to_axis[0], to_axis[1], to_aperture[0], to_aperture[1], -by_height), to_entity


class _EntityChannels(torch.autograd.Function):
    """Entity rows to cos a, sin a and height, in place. Autograd would allocate a dozen tables for it."""

    @staticmethod
    def forward(context: Any, rows: Tensor, rho: float) -> Tensor:
        raw_axis, raw_height = rows.chunk(2, dim=1)
        channels = rows.new_empty(len(rows), 3, raw_axis.shape[1])
        cos, sin, height = channels.unbind(1)
        axis = torch.div(raw_axis, rho).tanh_().mul_(pi)
        torch.cos(axis, out=cos)
        torch.sin(axis, out=sin)
        torch.tanh(raw_height, out=height).mul_(pi)
        context.rho = rho
        context.save_for_backward(axis, channels)
        return channels

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
        axis, channels = context.saved_tensors
        (cos, sin, height), (by_cos, by_sin, by_height) = channels.unbind(1), upstream.unbind(1)
        gradient = axis.new_empty(len(axis), 2 * axis.shape[1])
        to_axis, to_height = gradient.chunk(2, dim=1)
        # The slope of y = π tanh x is π - y² / π. The height's half is scratch space until its turn.
        torch.mul(by_sin, cos, out=to_height).addcmul_(by_cos, sin, value=-1)
        torch.mul(axis, axis, out=to_axis).sub_(pi**2).mul_(to_height).mul_(-1 / (pi * context.rho))
        torch.mul(height, height, out=to_height).sub_(pi**2).mul_(by_height).mul_(-1 / pi)
        return gradient, None


class Sectors(Embedding):
    """What CylE has from ConE. A state's first channel is the axis, and its second the half-aperture."""

    operators = frozenset({Anchor, Project, Intersect, Complement})

    def __init__(self, entity_count: int, entity_channels: int, dim: int, gamma: float) -> None:
        super().__init__(entity_count, entity_channels, dim, gamma)
        self.scale = nn.Parameter(torch.tensor([self.rho / 2]))  # μ, which only the code has.

    def complement(self, states: Tensor) -> Tensor:
        """Face the other way and cover the rest of the circle. A height stays."""
        axis, aperture, *height = states.unbind(1)
        return torch.stack([torch.where(axis < 0, axis + pi, axis - pi), pi - aperture, *height], dim=1)

    def similarity(self, distances: Tensor) -> Tensor:
        return self.gamma - self.scale * distances

    @torch.no_grad()
    def set_sizes(self, batch: Batch) -> Tensor:
        (root,) = interpret(self, [batch], self.scale.device)
        return root.states[:, 1].sum(1)


class CylE(Sectors):
    distance = Distance(cylinder_term, cylinder_slopes, query_channels=5, entity_channels=3)

    def __init__(
        self, entity_count: int, direction_count: int, dim: int, gamma: float, hidden: int, activation: str = "silu"
    ) -> None:
        super().__init__(entity_count, 2, dim, gamma)
        check_choice("activation", activation, _ACTIVATIONS, ModelError)
        self.relations = self.table(direction_count, 3 * dim)
        self.projection = mlp(3 * dim, hidden, hidden, 3 * dim, activation=_ACTIVATIONS[activation])
        self.attention = mlp(3 * dim, 2 * dim, dim, activation=_ACTIVATIONS[activation])

    @torch.no_grad()
    def init_near_identity(self) -> None:
        """Begin with a projection that passes axis and height on, as f(x) - f(-x) = x for SiLU and ReLU."""
        dim = self.relations.embedding_dim // 3
        layers = [part for part in self.projection if isinstance(part, nn.Linear)]
        if layers[0].out_features < 4 * dim:
            return
        for layer in layers:
            layer.weight *= 0.3
            layer.bias.zero_()
        axis, _, height = torch.eye(3 * dim).chunk(3)
        split = torch.cat([axis, height, -axis, -height])
        layers[0].weight[: 4 * dim] += split
        layers[1].weight[: 4 * dim, : 4 * dim] += split @ split.T
        layers[2].weight[:, : 4 * dim] += split.T / pi
        layers[2].bias[dim : 2 * dim] = -1  # Narrow apertures.
        self.entities.weight *= 0.5
        self.relations.weight *= 0.3
        self.scale.fill_(1.3 * self.rho)

    def squash(self, rows: Tensor, channels: int) -> Tensor:
        """Table rows to [n, channels, d] in (-π, π). Heights come last and alone are not divided by ρ."""
        stretch = rows.new_ones(channels, 1)
        stretch[:-1].fill_(1 / self.rho)
        return pi * torch.tanh(rows.unflatten(1, (channels, -1)) * stretch)

    def anchor(self, entities: Tensor) -> Tensor:
        axis, height = self.squash(self.entities(entities), 2).unbind(1)
        return torch.stack([axis, torch.zeros_like(axis), height], dim=1)

    def project(self, states: Tensor, relations: Tensor) -> Tensor:
        moved = states + self.squash(self.relations(relations), 3)
        x, y, z = self.projection(moved.flatten(1)).float().chunk(3, dim=1)
        return torch.stack([pi * x.tanh(), pi / 2 * (1 + torch.tanh(2 * y)), pi * z.tanh()], dim=1)

    def intersect(self, branches: Tensor) -> Tensor:
        """A weighted mean per coordinate. That of the axes is arithmetic, not circular, as published."""
        return attend(self.attention(branches.flatten(2)).unsqueeze(2), branches)

    def query_channels(self, roots: Sequence[Value]) -> Tensor:
        axis, aperture, height = join([root.states for root in roots]).unbind(1)
        return torch.stack([axis.cos(), axis.sin(), aperture.cos(), aperture.sin(), height], dim=1)

    def entity_channels(self, rows: Tensor) -> Tensor:
        return _EntityChannels.apply(rows, self.rho)
