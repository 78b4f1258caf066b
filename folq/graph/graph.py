"""A knowledge graph: names, types and descriptions, and facts in splits, each with its confidence."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from folq.errors import DataError, check_choice
from folq.graph.aliases import caseless
from folq.graph.directions import directed, relation_of
from folq.graph.edges import Edges, renumber
from folq.graph.sets import EXTENSION_SHARE, Floats, Ids, Mask, distinct_rows
from folq.graph.types import Types
from folq.graph.values import plain_all
from folq.graph.vocabulary import Vocabulary

type Triple = tuple[str, str, Any]
SPLITS = ("train", "valid", "test")


class Extent(NamedTuple):
    """How far a graph had grown. Names and `train` facts are only ever appended, so this identifies its state."""

    entities: int
    relations: int
    train: int


class Graph:
    """Queries see the facts of all splits; training sees only `train`."""

    def __init__(
        self,
        entities: Vocabulary,
        relations: Vocabulary,
        splits: Mapping[str, Ids],
        published: Path | None = None,
        confidences: Mapping[str, Floats] | None = None,
    ) -> None:
        """Each split is [facts, 3] of ids. `published` is a folder with benchmark queries over these ids.

        `confidences` has one for each fact of a split. A split that it lacks is certain.
        """
        self.entity_names, self.relation_names = entities, relations
        self.published = published
        self.entity_types = Types()
        self.descriptions: Mapping[str, str] = {}
        """The text that describes each entity, relation or type that has one."""
        self.notes: tuple[str, ...] = ()
        """What was read and what was not."""
        self.file: Path | None = None
        """Where it was opened from, or last saved."""
        self.splits, self.split_confidences = _distinct(splits, confidences or {})
        self._edges: dict[tuple[str, ...], Edges] = {}
        self._edge_confidences: dict[tuple[str, ...], Floats] = {}
        self._first_held_out: Ids | None = None
        """`valid` and `test` before any `extend`, which may move facts from them to `train`."""
        self._last_restored: tuple[Extent, Graph] | None = None

    @classmethod
    def of_distinct(
        cls, entities: Vocabulary, relations: Vocabulary, splits: dict[str, Ids], confidences: dict[str, Floats]
    ) -> Self:
        """For facts that are known not to repeat, which spares a sort."""
        graph = cls(entities, relations, {"train": splits["train"][:0]})
        graph.splits, graph.split_confidences = splits, confidences
        return graph

    def __getstate__(self) -> dict[str, Any]:
        """A copy builds its own indexes."""
        return {**vars(self), "_edges": {}, "_edge_confidences": {}, "_last_restored": None}

    @property
    def labels(self) -> dict[str, str]:
        """The label shown for each entity or relation that has one."""
        return {name: labels[0] for name, labels in self.entity_names.aliases.labels.items()}

    @property
    def entities(self) -> tuple[str, ...]:
        return self.entity_names.names

    @property
    def relations(self) -> tuple[str, ...]:
        return self.relation_names.names

    @property
    def types(self) -> dict[str, tuple[str, ...]]:
        """The entities of each type."""
        names, members = self.entity_types.names.names, self.entity_types.members
        return {name: tuple(self.entity_names.spell(members.row(number))) for number, name in enumerate(names)}

    def __len__(self) -> int:
        return sum(map(len, self.splits.values()))

    def __repr__(self) -> str:
        return f"<folq.Graph: {len(self):,} facts, {len(self.entities):,} entities, {len(self.relations):,} relations>"

    def triples(self, *splits: str) -> Iterator[Triple]:
        """The distinct facts as (head, relation, tail) names and values: of all splits, or of those named."""
        entities, relations = plain_all(list(self.entities)), self.relations
        for head, relation, tail in self.facts(*splits).tolist():
            yield entities[head], relations[relation], entities[tail]

    def find(self, text: str, limit: int = 10) -> list[str]:
        """Entities whose name or label contains `text` in any case, or else whose description does, or else like it."""
        names, wanted = self.entity_names, caseless(text)
        described = (name for name, own in self.descriptions.items() if name in names.ids and wanted in caseless(own))
        return names.containing(text, limit) or list(islice(described, max(limit, 0))) or names.near(text, limit)

    def unlinked(self) -> Ids:
        """The entities that have no facts."""
        return np.flatnonzero(np.bincount(self.facts()[:, ::2].ravel(), minlength=len(self.entities)) == 0)

    def facts(self, *splits: str) -> Ids:
        """[facts, 3] ids of all splits, or of those named. A split that the graph lacks is empty."""
        return np.concatenate([np.empty((0, 3), np.int64), *(self.splits[split] for split in self._present(splits))])

    def confidences(self, *splits: str) -> Floats:
        """One for each fact, in the order of `triples` and `facts`. A fact that was given none has 1."""
        return _joined({split: self.splits[split] for split in self._present(splits)}, self.split_confidences)

    def edges(self, *splits: str) -> Edges:
        """The index over `facts(*splits)`, built on first use."""
        key = self._present(splits)
        if key not in self._edges:
            self._edges[key] = Edges(self.facts(*splits), len(self.entities), len(self.relations))
        return self._edges[key]

    def edge_confidences(self, *splits: str) -> Floats:
        """One for each edge, in the order of `edges(*splits).groups.values`."""
        key, edges = self._present(splits), self.edges(*splits)
        if key not in self._edge_confidences:
            (heads, relations, tails), confidences = self.facts(*splits).T, self.confidences(*splits)
            by_edge = np.ones(len(edges.groups.values))
            by_edge[edges.positions(heads, directed(relations), tails)] = confidences
            by_edge[edges.positions(tails, directed(relations, backward=True), heads)] = confidences
            self._edge_confidences[key] = by_edge
        return self._edge_confidences[key]

    def has_facts(self, facts: Ids) -> Mask:
        """Whether each of [n, 3] facts is stored."""
        return _are_stored(facts, self.edges())

    def confidences_of(self, facts: Ids) -> Floats:
        """Of [n, 3] facts, all of which are stored."""
        if not self.split_confidences:
            return np.ones(len(facts))
        heads, relations, tails = facts.T
        return self.edge_confidences()[self.edges().positions(heads, directed(relations), tails)]

    def with_splits(self, splits: Mapping[str, Ids]) -> Graph:
        """Some or all of the same facts, divided and ordered anew."""
        confidences = {split: self.confidences_of(facts) for split, facts in splits.items()}
        graph = Graph(self.entity_names, self.relation_names, splits, self.published, confidences)
        graph.entity_types, graph.descriptions = self.entity_types, self.descriptions
        return graph

    def restricted(self, entities: Ids, relations: Ids) -> Graph:
        """The graph over these names alone, numbered in this order, with each split's facts sorted."""
        entity_ids, relation_ids = _places(entities, len(self.entities)), _places(relations, len(self.relations))
        splits, confidences = {}, {}
        for split, facts in self.splits.items():
            facts = renumber(facts, entity_ids, relation_ids)
            splits[split] = facts = facts[distinct_rows(list(facts.T))[0]]
            confidences[split] = self.confidences_of(renumber(facts, entities, relations))
        relation_names = Vocabulary(self.relation_names.spell(relations), self.relation_names.aliases)
        graph = Graph(Vocabulary(self.entity_names.spell(entities)), relation_names, splits, confidences=confidences)
        graph.entity_types, graph.descriptions = self.entity_types.renumbered(entity_ids), self.descriptions
        return graph

    def extend(self, other: Graph) -> None:
        """Add another graph's names, types and descriptions, and its facts to `train`."""
        if self._first_held_out is None:
            self._first_held_out = self.facts("valid", "test")
        edges = self.edges() if len(other) <= EXTENSION_SHARE * len(self) else None
        self.entity_names = self.entity_names.extended(other.entities)
        self.relation_names = self.relation_names.extended(other.relations)
        entity_ids, relation_ids = self.entity_names.lookup(other.entities), self.relation_names.lookup(other.relations)
        self.entity_types = self.entity_types.union(other.entity_types.renumbered(entity_ids))
        if other.descriptions:
            self.descriptions = {**other.descriptions, **self.descriptions}
        facts, confidences = renumber(other.facts(), entity_ids, relation_ids), other.confidences()
        before = len(self.splits["train"])
        stored = None if edges is None else _are_stored(facts, edges)
        if stored is None or (stored.any() and (len(self.splits) > 1 or self.split_confidences)):
            self._append(facts, confidences)  # A repeat may leave another split, or gain confidence.
            self.splits, self.split_confidences = _distinct(self.splits, self.split_confidences)
            self._edges = {}
        else:
            self._append(facts[~stored], confidences[~stored])
            sizes = len(self.entities), len(self.relations)
            self._edges = {
                key: old.extended(facts[~stored], *sizes) for key, old in self._edges.items() if "train" in key
            }
        self._edge_confidences = {}
        if len(self.splits["train"]) != before:
            self.published = None  # Their answers no longer describe this graph.

    def _append(self, facts: Ids, confidences: Floats) -> None:
        if "train" in self.split_confidences or (confidences < 1).any():
            train = np.concatenate([self.confidences("train"), confidences])
            self.split_confidences = {**self.split_confidences, "train": train}
        self.splits = {**self.splits, "train": np.concatenate([self.splits["train"], facts])}

    @property
    def extent(self) -> Extent:
        return Extent(len(self.entity_names), len(self.relation_names), len(self.splits["train"]))

    def as_of(self, extent: Extent) -> Graph:
        """A graph with the names and facts that this one had at `extent`, under the same ids."""
        if extent == self.extent or self._first_held_out is None:
            return self
        restored = self._last_restored
        if restored is None or restored[0] != extent:
            entities = Vocabulary(self.entities[: extent.entities], self.entity_names.aliases)
            relations = Vocabulary(self.relations[: extent.relations], self.relation_names.aliases)
            splits = {"train": self.splits["train"][: extent.train], "valid": self._first_held_out}
            confidences = {split: self.confidences_of(facts) for split, facts in splits.items()}
            restored = self._last_restored = extent, Graph(entities, relations, splits, confidences=confidences)
        return restored[1]

    def _present(self, splits: tuple[str, ...]) -> tuple[str, ...]:
        for split in splits:
            check_choice("split", split, SPLITS, DataError)
        return tuple(split for split in splits or SPLITS if split in self.splits)


def _are_stored(facts: Ids, edges: Edges) -> Mask:
    """The facts may have names that the index lacks."""
    stored = (facts < [edges.entity_count, relation_of(edges.direction_count), edges.entity_count]).all(axis=1)
    heads, relations, tails = facts[stored].T
    stored[stored.nonzero()[0]] = edges.has(heads, directed(relations), tails)
    return np.asarray(stored)


def _places(ids: Ids, count: int) -> Ids:
    """For each of `count` ids, its place among `ids`, or -1."""
    places = np.full(count, -1)
    places[ids] = np.arange(len(ids))
    return places


def _joined(splits: Mapping[str, Ids], confidences: Mapping[str, Floats]) -> Floats:
    parts = [confidences[split] if split in confidences else np.ones(len(facts)) for split, facts in splits.items()]
    return np.concatenate([np.empty(0), *parts])


def _distinct(splits: Mapping[str, Ids], confidences: Mapping[str, Floats]) -> tuple[dict[str, Ids], dict[str, Floats]]:
    """Keep each fact once, with its highest confidence, in its earliest split: nothing trained on is also held out."""
    splits = {split: splits[split] for split in SPLITS if split in splits}
    facts = np.concatenate(list(splits.values()))
    owners = np.arange(len(splits)).repeat(list(map(len, splits.values())))
    positions, kinds = distinct_rows(list(facts.T))
    first = np.zeros(len(facts), bool)
    first[positions] = True
    kept = {split: first & (owners == number) for number, split in enumerate(splits)}
    distinct = {split: facts[rows] for split, rows in kept.items() if rows.any() or split == "train"}
    if not any((given < 1).any() for given in confidences.values()):
        return distinct, {}
    highest = np.zeros(len(positions))
    np.maximum.at(highest, kinds, _joined(splits, confidences))
    by_split = {split: highest[kinds[rows]] for split, rows in kept.items()}
    return distinct, {split: own for split, own in by_split.items() if (own < 1).any()}
