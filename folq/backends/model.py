"""A trained backend together with the names it was trained on."""

import os
from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from attrs import Factory, define, field, fields

from folq.backends.protocol import Backend, Batch, LinkPredictor, Links, Scores
from folq.backends.search.batches import score_batches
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
    backend: Backend | LinkPredictor
    sizes: dict[str, Any]
    entity_names: Vocabulary
    relation_names: Vocabulary
    held_out: Ids
    """The facts, in the model's ids, that were kept from training to validate a graph with no `valid` split."""
    training: dict[str, Any] = Factory(dict)
    """How it was trained, and its validation history."""
    _ids_for: WeakKeyDictionary[Vocabulary, Ids] = field(factory=WeakKeyDictionary, init=False)
    _last_links: tuple[Edges, Links] | None = field(default=None, init=False)

    def __repr__(self) -> str:
        return f"<folq.Model {self.name}: {len(self.entity_names):,} entities, {len(self.relation_names):,} relations>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with empty caches."""
        return Model, tuple(getattr(self, attribute.name) for attribute in fields(Model) if attribute.init)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a self-contained folder. `overwrite` replaces a model that is there, and nothing else."""
        from folq.backends.storage import save_model

        save_model(self, folder, overwrite)

    def entity_ids(self, graph: Graph) -> Ids:
        """The model's id for each of the graph's entities, or -1 where it has never seen one."""
        return self._ids(graph.entity_names, self.entity_names)

    def relation_ids(self, graph: Graph) -> Ids:
        return self._ids(graph.relation_names, self.relation_names)

    @property
    def searches(self) -> bool:
        """Whether it predicts single links, and so has proofs, scores from 0 to 1 and a use for new facts."""
        return hasattr(self.backend, "links")

    def links(self, graph: Graph, stored: Edges) -> Links:
        """Only the last graph's are kept, with their caches."""
        assert isinstance(self.backend, LinkPredictor)
        last = self._last_links
        if last is None or last[0] is not stored:
            links = self.backend.links(stored, self.entity_ids(graph), self.relation_ids(graph))
            self._last_links = last = stored, links
        return last[1]

    def score(self, batches: Sequence[Batch], graph: Graph, stored: Edges, beam: int | None = None) -> Iterator[Scores]:
        """[queries, the graph's entities], a bounded number of queries at a time.

        A model that does not search must know every constant, and gives -inf to entities that it has never seen.
        """
        if isinstance(self.backend, LinkPredictor):
            yield from score_batches(batches, stored, graph.entity_names.sort_keys, self.links(graph, stored), beam)
            return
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

    def set_sizes(self, batch: Batch, graph: Graph) -> Scores | None:
        """If the backend has one, a figure for each query that grows with its number of answers."""
        measure = getattr(self.backend, "set_sizes", None) if len(batch.roots) == 1 else None
        sizes = measure(self._translate(batch, graph)) if measure else None
        return None if sizes is None else np.asarray(sizes.cpu())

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
