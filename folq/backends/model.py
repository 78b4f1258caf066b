"""A trained backend together with the names it was trained on."""

import os
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from attrs import Factory, define, field

from folq.backends.protocol import Backend, Batch, Scores
from folq.compiler.plan import Anchor, Project, walk
from folq.errors import ModelError
from folq.graph.edges import Edges
from folq.graph.graph import Graph
from folq.graph.sets import Ids
from folq.graph.vocabulary import Vocabulary

_SCORES_AT_ONCE = 1 << 22
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 16, 1024  # Queries. With fewer, reading the entity table would dominate.


@define(eq=False, repr=False)
class Model:
    """Made by `folq.train` or `folq.load_model`. It meets a graph by name, never by id."""

    name: str
    backend: Backend
    sizes: dict[str, Any]
    entity_names: Vocabulary
    relation_names: Vocabulary
    held_out: Ids
    """The facts, in the model's ids, that were kept from training to validate a graph with no `valid` split."""
    training: dict[str, Any] = Factory(dict)
    """How it was trained, and its validation history."""
    _ids_for: WeakKeyDictionary[Vocabulary, Ids] = field(factory=WeakKeyDictionary, init=False)

    def __repr__(self) -> str:
        return f"<folq.Model {self.name}: {len(self.entity_names):,} entities, {len(self.relation_names):,} relations>"

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a self-contained folder. `overwrite` replaces a model that is there, and nothing else."""
        from folq.backends.storage import save_model

        save_model(self, folder, overwrite)

    def entity_ids(self, graph: Graph) -> Ids:
        """The model's id for each of the graph's entities, or -1 where it has never seen one."""
        return self._ids(graph.entity_names, self.entity_names)

    def relation_ids(self, graph: Graph) -> Ids:
        return self._ids(graph.relation_names, self.relation_names)

    def score(self, batches: Sequence[Batch], graph: Graph, stored: Edges) -> Iterator[Scores]:
        """[queries, the graph's entities], a bounded number of queries at a time. Unseen entities get -inf.

        The model must know every constant of the queries.
        """
        entity_ids = self.entity_ids(graph)
        aligned = np.array_equal(entity_ids, np.arange(len(self.entity_names)))
        width = max(len(entity_ids), len(self.entity_names))
        translated = [self._translate(batch, graph) for batch in batches]
        for chunk in _chunks(translated, min(_MOST_AT_ONCE, max(_FEWEST_AT_ONCE, _SCORES_AT_ONCE // width))):
            scores = self.backend.score(chunk, stored)
            if np.isnan(scores.max()):
                raise ModelError(f"the {self.name} model gives NaN scores", hint="It has diverged. Train it again.")
            if not aligned:
                scores = scores.take(entity_ids, axis=1)
                scores[:, entity_ids < 0] = -np.inf
            yield scores

    def _ids(self, theirs: Vocabulary, own: Vocabulary) -> Ids:
        if theirs not in self._ids_for:
            self._ids_for[theirs] = own.lookup(theirs.names)
        return self._ids_for[theirs]

    def _translate(self, batch: Batch, graph: Graph) -> Batch:
        ids = batch.ids.copy()
        for node in (node for root in batch.roots for node in walk(root)):
            if isinstance(node, Anchor):
                ids[:, node.slot] = self.entity_ids(graph)[batch.ids[:, node.slot]]
            elif isinstance(node, Project):
                relations, backward = np.divmod(batch.ids[:, node.slot], 2)
                ids[:, node.slot] = 2 * self.relation_ids(graph)[relations] + backward
        return Batch(batch.roots, ids)


def _chunks(batches: Sequence[Batch], capacity: int) -> Iterator[list[Batch]]:
    """Regroup queries, in order, so that a chunk has about `capacity` disjuncts."""
    chunk: list[Batch] = []
    room = capacity
    for batch in batches:
        start = 0
        while start < len(batch):
            chunk.append(part := Batch(batch.roots, batch.ids[start : start + max(1, room // len(batch.roots))]))
            start, room = start + len(part), room - len(part) * len(batch.roots)
            if room <= 0:
                yield chunk
                chunk, room = [], capacity
    if chunk:
        yield chunk
