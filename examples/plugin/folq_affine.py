"""A third-party backend: a set is a point, and a relation stretches and moves it.

`pip install .` in this folder registers it, as in `folq-train world --model affine --out model`.
"""

from torch import nn

import folq
from folq.backends.embedding import Embedding, attend
from folq.backends.kernels.distance import Distance
from folq.compiler.plan import Anchor, Intersect, Project


def squared_term(query, entity):
    """One coordinate's share of the distance. folq compiles it into a fused kernel."""
    return (entity[0] - query[0]) * (entity[0] - query[0])


def squared_slopes(query, entity, weight):
    """`weight` times the term's gradient: for the query's channels, then for the entity's."""
    slope = 2 * weight * (entity[0] - query[0])
    return (-slope,), (slope,)


class Affine(Embedding):
    operators = frozenset({Anchor, Project, Intersect})  # folq refuses a query that needs any other.
    distance = Distance(squared_term, squared_slopes, query_channels=1, entity_channels=1)

    def __init__(self, entity_count: int, direction_count: int, dim: int, gamma: float) -> None:
        super().__init__(entity_count, 1, dim, gamma)
        self.relations = self.table(direction_count, 2 * dim)
        self.attention = nn.Linear(dim, dim)

    def anchor(self, entities):
        return self.entities(entities)

    def project(self, states, relations):
        stretch, shift = self.relations(relations).chunk(2, dim=1)
        return states * (1 + stretch) + shift

    def intersect(self, branches):
        return attend(self.attention(branches), branches)


if __name__ == "__main__":
    folq.register_backend("affine", Affine)  # In place of installing it.
    model = folq.train("world", "affine", steps=300)
    print(folq.query("speaks(?Country, Portuguese)").answer("world", model, new_only=True))
