"""A trained backend together with the names it was trained on."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from attrs import Factory, define, evolve, field, frozen

from folq.backends.devices.arrays import FINITE, arrays_of
from folq.backends.protocol import Backend, Batch, LinkPredictor, LinkScorer, Rows, Scores
from folq.compiler.plan import Anchor, Project, walk
from folq.engine.packing import packed
from folq.engine.search.batches import score_batches
from folq.engine.top_k import Shortlist, shortlists
from folq.errors import ModelError
from folq.graph.edges import Edges
from folq.graph.graph import Graph
from folq.graph.sets import Ids, Mask, Sets
from folq.graph.vocabulary import Vocabulary
lazy from folq.backends.storage import Contents, save_model

_SCORES_AT_ONCE = 1 << 22
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 16, 1024  # Queries. With fewer, reading the entity table would dominate.


@frozen(eq=False)
class _Match:
    """A graph's names beside a model's. An id is -1 where the other side lacks the name."""

    ids: Ids
    back: Ids
    unseen: Ids
    is_identity: bool

    @classmethod
    def of(cls, theirs: Vocabulary, own: Vocabulary) -> _Match:
        if theirs.names == own.names:
            return cls(ids := np.arange(len(own)), ids, ids[:0], True)
        ids, back = own.lookup(theirs.names), np.full(len(own), -1)
        back[ids[ids >= 0]] = (ids >= 0).nonzero()[0]
        return cls(ids, back, (ids < 0).nonzero()[0], False)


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
    _matches: WeakKeyDictionary[Vocabulary, _Match] = field(factory=WeakKeyDictionary, init=False)
    _last_links: tuple[Edges, LinkScorer] | None = field(default=None, init=False)

    def __repr__(self) -> str:
        return f"<folq.Model {self.name}: {len(self.entity_names):,} entities, {len(self.relation_names):,} relations>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with empty caches."""
        return Model, tuple(self.contents)

    @property
    def contents(self) -> Contents:
        return Contents(*(getattr(self, name) for name in Contents._fields))

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write a self-contained folder. `overwrite` replaces a model that is there, and nothing else."""

        save_model(self.contents, folder, overwrite)

    def entity_ids(self, graph: Graph) -> Ids:
        """The model's id for each of the graph's entities, or -1 where it has never seen one."""
        return self._match(graph.entity_names, self.entity_names).ids

    def unseen_entities(self, graph: Graph) -> Ids:
        return self._match(graph.entity_names, self.entity_names).unseen

    def relation_ids(self, graph: Graph) -> Ids:
        return self._match(graph.relation_names, self.relation_names).ids

    @property
    def searches(self) -> bool:
        """Whether it predicts single links, and so has proofs, scores from 0 to 1 and a use for new facts."""
        return hasattr(self.backend, "link_scorer")

    def links(self, graph: Graph, stored: Edges) -> LinkScorer:
        """Only the last graph's are kept, with their caches."""
        assert isinstance(self.backend, LinkPredictor)
        last = self._last_links
        if last is None or last[0] is not stored:
            links = self.backend.link_scorer(stored, self.entity_ids(graph), self.relation_ids(graph))
            self._last_links = last = stored, links
        return last[1]

    def score(self, batches: Sequence[Batch], graph: Graph, stored: Edges, beam: int | None = None) -> Iterator[Rows]:
        """[queries, the graph's entities], a bounded number of queries at a time.

        A model that does not search must know every constant, and gives -inf to entities that it has never seen.
        """
        if isinstance(self.backend, LinkPredictor):
            yield from score_batches(batches, stored, graph.entity_names.sort_keys, self.links(graph, stored), beam)
            return
        match = self._match(graph.entity_names, self.entity_names)
        width = max(len(match.ids), len(self.entity_names))
        translated = [self._translate(batch, graph) for batch in batches]
        for chunk in _chunks(translated, min(_MOST_AT_ONCE, max(_FEWEST_AT_ONCE, _SCORES_AT_ONCE // width))):
            scores = self._checked(self.backend.score(chunk, stored))
            if not match.is_identity:
                scores = arrays_of(scores).columns(scores, match.ids.clip(min=0))
                scores[:, match.unseen] = -np.inf
            yield scores

    def shortlists(
        self, batches: Sequence[Batch], graph: Graph, known: Sets, count: int, is_possible: Callable[[Ids, Ids], Mask]
    ) -> list[Shortlist]:
        """For a model that does not search: each query's best entities among those that are possible and not known."""
        assert not isinstance(self.backend, LinkPredictor)
        match, order = self._match(graph.entity_names, self.entity_names), graph.entity_names.sort_keys

        def admit(queries: Ids, columns: Ids) -> Ids:
            entities = match.back[columns]
            return np.where((entities >= 0) & is_possible(queries, entities.clip(min=0)), order[entities], -1)

        blocks = map(self._checked, self.backend.score_blocks([self._translate(batch, graph) for batch in batches]))
        best = shortlists(blocks, Sets.packed(match.ids[known.members()], known.counts), count, FINITE, admit)
        return best if match.is_identity else [evolve(found, others=match.back[found.others]) for found in best]

    def set_sizes(self, batch: Batch, graph: Graph) -> Scores | None:
        """If the backend has one, a figure for each query that grows with its number of answers."""
        measure = getattr(self.backend, "set_sizes", None) if len(batch.roots) == 1 else None
        sizes = measure(self._translate(batch, graph)) if measure else None
        return None if sizes is None else np.asarray(sizes.cpu())

    def _checked(self, scores: Rows) -> Rows:
        if math.isnan(scores.max()):
            raise ModelError(f"the {self.name} model gives NaN scores", hint="It has diverged. Train it again.")
        return scores

    def _match(self, theirs: Vocabulary, own: Vocabulary) -> _Match:
        if theirs not in self._matches:
            self._matches[theirs] = _Match.of(theirs, own)
        return self._matches[theirs]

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
    for chunk in packed(((len(batch), len(batch.roots)) for batch in batches), capacity):
        yield [Batch(batches[number].roots, batches[number].ids[rows]) for number, rows in chunk]
