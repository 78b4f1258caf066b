"""What a backend is, and the one check of what it can answer."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from folq.compiler.plan import Anchor, Complement, Each, Everything, Intersect, Node, Plan, Project, Ref, Same, Whether
from folq.graph.edges import Edges
from folq.graph.sets import Ids

type Scores = NDArray[np.float32]
type Rows = Any
"""Scores where their model is: a numpy array or, on an accelerator, a tensor."""

SEARCH_OPERATORS = frozenset[type]({Anchor, Ref, Everything, Project, Complement, Same, Whether, Intersect, Each})
"""What the engine can run over a `LinkScorer`."""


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
    @property
    def operators(self) -> frozenset[type]:
        """The plan operators it implements. It is given no plan that uses another."""
        ...

    def score(self, batches: Sequence[Batch], stored: Edges) -> Rows:
        """[queries, entities] for the batches' queries in order; higher is better."""
        ...

    def score_blocks(self, batches: Sequence[Batch]) -> Iterator[Rows]:
        """The same scores, for a run of entities at a time."""
        ...


class LinkScorer(Protocol):
    """The probabilities of a graph's absent links. Ids are the graph's, and relations are directed.

    One whose rows are tensors has their `Arrays` as its attribute `arrays`.
    """

    def rows(self, sources: Ids, relations: Ids) -> Iterator[Rows]:
        """For each source and relation, the probability of every target. Stored targets may have any."""
        ...

    def source_prior(self, relation: int) -> Rows:
        """How much each entity is worth trying as a source. 0 only if all its probabilities are."""
        ...


@runtime_checkable
class LinkPredictor(Protocol):
    """A backend that predicts single links, and leaves whole queries to `folq.engine.search`."""

    operators: ClassVar[frozenset[type]]

    def link_scorer(self, stored: Edges, entity_ids: Ids, relation_ids: Ids) -> LinkScorer:
        """The ids are the model's for each of the graph's names, or -1 where it has never seen one."""
        ...
