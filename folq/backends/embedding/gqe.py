"""GQE (Hamilton et al., 2018), as the BetaE benchmark has it. A state is one point, [n, d]."""

from torch import Tensor, nn

from folq.backends.embedding.base import Embedding
from folq.backends.embedding.bidag import BiDAG
from folq.backends.embedding.layers import attend, mlp
from folq.compiler.plan import Anchor, Intersect, Project


class GQE(Embedding):
    operators = frozenset({Anchor, Project, Intersect})
    distance = BiDAG.distance  # L1

    def __init__(self, entity_count: int, direction_count: int, dim: int, gamma: float) -> None:
        super().__init__(entity_count, 1, dim, gamma)
        self.relations = self.table(direction_count, dim)
        self.attention = mlp(dim, dim, dim, activation=nn.ReLU)

    def anchor(self, entities: Tensor) -> Tensor:
        return self.entities(entities)

    def project(self, states: Tensor, relations: Tensor) -> Tensor:
        return states + self.relations(relations)

    def intersect(self, branches: Tensor) -> Tensor:
        return attend(self.attention(branches), branches)
