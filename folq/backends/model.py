"""A trained backend together with the names it was trained on."""

import os
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from attrs import Factory, define, field, frozen

from folq.backends.protocol import Backend, Batch, LinkBackend, LinkScorer, Scores
from folq.compiler.plan import Anchor, Project, walk
from folq.errors import ModelError
from folq.graph.directions import directed, is_backward, relation_of
from folq.graph.edges import Edges
from folq.graph.graph import Graph
from folq.graph.sets import Ids
from folq.graph.vocabulary import Vocabulary
lazy from folq.backends.storage import Contents, save_model


@frozen(eq=False)
class Alignment:
    """A graph's names beside a model's. An id is -1 where the other side lacks the name."""

    model_ids: Ids
    """For each of the graph's names."""
    graph_ids: Ids
    unseen: Ids
    """The graph's ids for the names that the model lacks."""
    is_identity: bool

    @classmethod
    def of(cls, in_graph: Vocabulary, in_model: Vocabulary) -> Alignment:
        if in_graph.names == in_model.names:
            ids = np.arange(len(in_model))
            return cls(ids, ids, ids[:0], True)
        model_ids = in_model.lookup(in_graph.names)
        seen = model_ids >= 0
        graph_ids = np.full(len(in_model), -1)
        graph_ids[model_ids[seen]] = seen.nonzero()[0]
        return cls(model_ids, graph_ids, (~seen).nonzero()[0], False)


@define(eq=False, repr=False)
class Model:
    """It meets a graph by name, never by id."""

    name: str
    backend: Backend
    sizes: dict[str, Any]
    entity_names: Vocabulary
    relation_names: Vocabulary
    held_out: Ids
    """The facts, in the model's ids, that were kept from training to validate a graph with no `valid` split."""
    training: dict[str, Any] = Factory(dict)
    """How it was trained, and its validation history."""
    seen: dict[str, Ids] = Factory(dict)
    """For `train` and `valid`, the sorted digests of the facts that it learned from. Empty if it does not know."""
    _alignments: WeakKeyDictionary[Vocabulary, Alignment] = field(factory=WeakKeyDictionary, init=False)
    _last_scorer: tuple[Edges, LinkScorer] | None = field(default=None, init=False)

    def __repr__(self) -> str:
        return f"<folq.Model {self.name}: {len(self.entity_names):,} entities, {len(self.relation_names):,} relations>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with empty caches."""
        return type(self), tuple(self.contents)

    @property
    def contents(self) -> Contents:
        return Contents(*(getattr(self, name) for name in Contents._fields))

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a self-contained folder. `overwrite` replaces a model that is there, and nothing else."""
        save_model(self.contents, folder, overwrite)

    def vectors(self, kg: Graph) -> Scores:
        """[entities, numbers], in the order of `kg.entities`.

        A fuzzy model places an entity that it has never seen by its facts. An embedding model gives it NaN.
        """
        if not isinstance(kg, Graph):
            raise ModelError(f"vectors needs a graph, not a {type(kg).__name__}", hint="Pass what folq.load returns.")
        return self.backend.vectors(kg.edges(), self.entity_ids(kg), self.relation_ids(kg))

    def before_held_out(self) -> Self:
        """The model as it was before it learned `held_out`, so that those facts can measure it."""
        backend = self.backend.before_held_out()
        return self if backend is self.backend else type(self)(*self.contents._replace(backend=backend))

    def entity_alignment(self, graph: Graph) -> Alignment:
        return self._align(graph.entity_names, self.entity_names)

    def entity_ids(self, graph: Graph) -> Ids:
        """The model's id for each of the graph's entities, or -1 where it has never seen one."""
        return self.entity_alignment(graph).model_ids

    def relation_ids(self, graph: Graph) -> Ids:
        return self._align(graph.relation_names, self.relation_names).model_ids

    def translate(self, batch: Batch, graph: Graph) -> Batch:
        """From the graph's ids to the model's."""
        ids = batch.ids.copy()
        for node in (node for root in batch.roots for node in walk(root)):
            if isinstance(node, Anchor):
                ids[:, node.slot] = self.entity_ids(graph)[batch.ids[:, node.slot]]
            elif isinstance(node, Project):
                written = batch.ids[:, node.slot]
                ids[:, node.slot] = directed(self.relation_ids(graph)[relation_of(written)], is_backward(written))
        return Batch(batch.roots, ids)

    def link_scorer(self, backend: LinkBackend, graph: Graph, stored: Edges) -> LinkScorer:
        """`backend` is its own. Only the last graph's scorer is kept, with its caches."""
        last = self._last_scorer
        if last is None or last[0] is not stored:
            ids = self.entity_ids(graph), self.relation_ids(graph)
            scorer = backend.link_scorer(stored, *ids, graph.entity_types, graph)
            self._last_scorer = last = stored, scorer
        return last[1]

    def set_sizes(self, batch: Batch, graph: Graph) -> Scores | None:
        """If the backend has one, a figure for each query that grows with its number of answers."""
        sizes = self.backend.set_sizes(self.translate(batch, graph)) if len(batch.roots) == 1 else None
        return None if sizes is None else np.asarray(sizes.cpu())

    def _align(self, in_graph: Vocabulary, in_model: Vocabulary) -> Alignment:
        if in_graph not in self._alignments:
            self._alignments[in_graph] = Alignment.of(in_graph, in_model)
        return self._alignments[in_graph]
