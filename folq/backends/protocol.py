"""What a backend is. A model holds one, and the engine runs plans on it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, Self

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from folq.backends.evidence import Evidence, MinedRule
from folq.compiler.plan import Anchor, Complement, Each, Everything, Intersect, Node, Plan, Project, Ref, Same, Whether
from folq.graph.edges import Edges
from folq.graph.graph import Graph
from folq.graph.sets import Ids
from folq.graph.types import Types

type Scores = NDArray[np.float32]
type Rows = Any
"""Scores where their model is: a numpy array or, on an accelerator, a tensor."""


@frozen(eq=False)
class Batch:
    """Queries with one answer variable that differ only in their constants.

    Each answers the union of `roots`. `ids` is [queries, slots]: entities, and directed relations.
    """

    roots: tuple[Node, ...]
    ids: Ids

    def __len__(self) -> int:
        return len(self.ids)

    def parts(self, size: int) -> Iterator[Batch]:
        return (Batch(self.roots, self.ids[start : start + size]) for start in range(0, len(self), size))


def roots_of(plans: Sequence[Plan]) -> tuple[Node, ...]:
    return tuple(step.values for (step,) in plans)


class LinkScorer(Protocol):
    """The probabilities of the links that are not stored. Ids are the graph's, and relations are directed."""

    arrays: Any
    """The `Arrays` of the device that its rows are on."""

    def rows(self, sources: Ids, relations: Ids) -> Iterator[Rows]:
        """For each source and relation, the probability of every target, below 1. Stored targets may have any."""

    def source_prior(self, relation: int) -> Rows:
        """How much each entity is worth trying as a source. 0 only if all its probabilities are."""

    def evidence(self, head: int, relation: int, tail: int) -> list[Evidence]:
        """What raises the probability of one absent fact, best first. This relation is undirected."""


class Backend:
    """All that the rest of folq may know of a backend."""

    operators: frozenset[type]
    """The plan operators that it implements. It is given no plan that uses another."""
    gives_probabilities = False
    is_inductive = False
    """Whether it can score names that it was not trained on."""
    has_beam = False

    @property
    def caveat(self) -> str:
        """What a reader of any of its results should know, if anything."""
        return ""

    def choose_evaluator[T](self, dense: Callable[[LinkBackend], T], neural: Callable[[QueryBackend], T]) -> T:
        """Hand itself to the one of the engine's evaluators that can run it."""
        raise NotImplementedError

    def set_sizes(self, batch: Batch) -> Rows | None:
        """If it has one, a figure for each query that grows with the number of answers. The batch has one root."""
        return None

    @classmethod
    def upgrade(cls, version: int, sizes: dict[str, Any], tensors: dict[str, Any]) -> None:
        """Bring what a file of that format version holds up to date, in place."""

    def before_held_out(self) -> Self:
        """Itself as it was before it learned the facts that training held out, if it ever did."""
        return self

    def vectors(self, stored: Edges, entity_ids: Ids, relation_ids: Ids) -> Scores:
        """A row for each of a graph's entities. The ids are the model's for each of the graph's names, or -1."""
        raise NotImplementedError

    def path_rules(self) -> list[MinedRule] | None:
        """In its own ids, if it is of a kind that mines them."""
        return None


class LinkBackend(Backend):
    """It scores single links, which the engine's search combines."""

    operators = frozenset({Anchor, Ref, Everything, Project, Complement, Same, Whether, Intersect, Each})
    gives_probabilities = True
    is_inductive = True
    has_beam = True

    def choose_evaluator[T](self, dense: Callable[[LinkBackend], T], neural: Callable[[QueryBackend], T]) -> T:
        return dense(self)

    def link_scorer(
        self, stored: Edges, entity_ids: Ids, relation_ids: Ids, types: Types, graph: Graph | None = None
    ) -> LinkScorer:
        """The ids are the model's for each of the graph's names, or -1 where it has never seen one.

        A model that has learned from text needs the `graph`, for the text of those entities.
        """
        raise NotImplementedError


class QueryBackend(Backend):
    """It scores whole queries, in its own ids, and consults no facts."""

    def choose_evaluator[T](self, dense: Callable[[LinkBackend], T], neural: Callable[[QueryBackend], T]) -> T:
        return neural(self)

    def score(self, batches: Sequence[Batch]) -> Rows:
        """[queries, entities] for the batches' queries in order; higher is better."""
        raise NotImplementedError

    def score_blocks(self, batches: Sequence[Batch]) -> Iterator[Rows]:
        """The same scores, for a run of entities at a time."""
        raise NotImplementedError


class Exact:
    """What can be asked with no model."""

    operators = frozenset({Anchor, Ref, Everything, Project, Complement, Same, Whether, Intersect, Each})
