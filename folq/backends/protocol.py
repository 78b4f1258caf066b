"""What a backend is, and the one check of what it can answer."""

from collections.abc import Sequence
from typing import ClassVar, Protocol

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from folq.compiler.plan import Node, Plan
from folq.graph.edges import Edges
from folq.graph.sets import Ids

Scores = NDArray[np.float32]


@frozen(eq=False)
class Batch:
    """Queries with one answer variable that differ only in their constants.

    Each answers the union of `roots`. `ids` is [queries, slots]: entities, and directed relations.
    """

    roots: tuple[Node, ...]
    ids: Ids

    def __len__(self) -> int:
        return len(self.ids)


def roots_of(plans: Sequence[Plan]) -> tuple[Node, ...]:
    return tuple(step.values for (step,) in plans)


class Backend(Protocol):
    operators: ClassVar[frozenset[type]]
    """The plan operators it implements. It is given no plan that uses another."""

    def score(self, batches: Sequence[Batch], stored: Edges) -> Scores:
        """[queries, entities] for the batches' queries in order; higher is better."""
        ...
