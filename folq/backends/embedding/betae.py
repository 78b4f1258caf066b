"""BetaE (Ren & Leskovec, 2020). A state is [n, 2, d]: α and β of a Beta distribution in each coordinate."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from folq.backends.embedding.base import Embedding
from folq.backends.embedding.interpreter import Value, join
from folq.backends.embedding.layers import attend, mlp
from folq.backends.kernels.distance import Distance
from folq.compiler.plan import Anchor, Complement, Intersect, Project


def divergence_term(query: Any, entity: Any) -> Any:
    """KL(entity ‖ query). Each side has its special functions applied already, so none is left here."""
    alpha, beta, log_norm = query
    mean_log, mean_log_rest, constant = entity
    return log_norm + constant - alpha * mean_log - beta * mean_log_rest


def divergence_slopes(query: Any, entity: Any, weight: Any) -> Any:
    same = 0.0 * query[2] + weight  # As wide as the other slopes.
    return (-weight * entity[0], -weight * entity[1], same), (-weight * query[0], -weight * query[1], same)


def _positive(rows: Tensor) -> Tensor:
    return (rows.float() + 1).clamp(0.05, 1e9).unflatten(1, (2, -1))


def _log_beta(alpha: Tensor, beta: Tensor) -> Tensor:
    return alpha.lgamma() + beta.lgamma() - (alpha + beta).lgamma()


class BetaE(Embedding):
    operators = frozenset({Anchor, Project, Intersect, Complement})
    distance = Distance(divergence_term, divergence_slopes, query_channels=3, entity_channels=3)

    def __init__(self, entity_count: int, direction_count: int, dim: int, gamma: float, hidden: int) -> None:
        super().__init__(entity_count, 2, dim, gamma)
        self.relations = self.table(direction_count, dim)
        self.projection = mlp(3 * dim, hidden, hidden, 2 * dim, activation=nn.ReLU)
        self.attention = mlp(2 * dim, 2 * dim, dim, activation=nn.ReLU)

    def anchor(self, entities: Tensor) -> Tensor:
        return _positive(self.entities(entities))

    def project(self, states: Tensor, relations: Tensor) -> Tensor:
        return _positive(self.projection(torch.cat([states.flatten(1), self.relations(relations)], dim=1)))

    def intersect(self, branches: Tensor) -> Tensor:
        return attend(self.attention(branches.flatten(2)).unsqueeze(2), branches)

    def complement(self, states: Tensor) -> Tensor:
        return 1 / states

    def query_channels(self, roots: Sequence[Value]) -> Tensor:
        alpha, beta = join([root.states for root in roots]).unbind(1)
        return torch.stack([alpha, beta, _log_beta(alpha, beta)], dim=1)

    def entity_channels(self, rows: Tensor) -> Tensor:
        alpha, beta = _positive(rows).unbind(1)
        both = (alpha + beta).digamma()
        mean_log, mean_log_rest = alpha.digamma() - both, beta.digamma() - both
        constant = alpha * mean_log + beta * mean_log_rest - _log_beta(alpha, beta)
        return torch.stack([mean_log, mean_log_rest, constant], dim=1)
