"""A knowledge graph: names, and facts in splits."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from folq.errors import DataError, check_choice
from folq.graph.edges import Edges, renumber
from folq.graph.sets import Ids, distinct_rows
from folq.graph.vocabulary import Vocabulary

type Triple = tuple[str, str, str]
SPLITS = ("train", "valid", "test")


class Extent(NamedTuple):
    """How far a graph had grown. Names and `train` facts are only ever appended, so this identifies its state."""

    entities: int
    relations: int
    train: int


class Graph:
    """Queries see the facts of all splits; training sees only `train`."""

    def __init__(
        self, entities: Vocabulary, relations: Vocabulary, splits: Mapping[str, Ids], published: Path | None = None
    ) -> None:
        """Each split is [facts, 3] of ids. `published` is a folder with benchmark queries over these ids."""
        self.entity_names, self.relation_names = entities, relations
        self.published = published
        self.notes: tuple[str, ...] = ()
        """What was read and what was not."""
        self.file: Path | None = None
        """Where it was opened from, or last saved."""
        self._first_held_out: Ids | None = None
        """`valid` and `test` before any `extend`, which may move facts from them to `train`."""
        self._last_restored: tuple[Extent, Graph] | None = None
        self._store(splits)

    @classmethod
    def of_distinct(cls, entities: Vocabulary, relations: Vocabulary, splits: dict[str, Ids]) -> Graph:
        """For facts that are known not to repeat, which spares a sort."""
        graph = cls(entities, relations, {"train": splits["train"][:0]})
        graph.splits = splits
        return graph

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

    def __len__(self) -> int:
        return sum(map(len, self.splits.values()))

    def __repr__(self) -> str:
        return f"<folq.Graph: {len(self):,} facts, {len(self.entities):,} entities, {len(self.relations):,} relations>"

    def triples(self, *splits: str) -> Iterator[Triple]:
        """The distinct facts as (head, relation, tail) names: of all splits, or of those named."""
        entities, relations = self.entities, self.relations
        for head, relation, tail in self.facts(*splits).tolist():
            yield entities[head], relations[relation], entities[tail]

    def find(self, text: str, limit: int = 10) -> list[str]:
        """Entities whose name or label contains `text` in any case or, if there are none, is spelt like it."""
        return self.entity_names.find(text, limit)

    def extend(self, other: Graph) -> None:
        """Add another graph's names, and its facts to `train`."""
        if self._first_held_out is None:
            self._first_held_out = self.facts("valid", "test")
        self.entity_names = self.entity_names.extended(other.entities)
        self.relation_names = self.relation_names.extended(other.relations)
        entity_ids, relation_ids = self.entity_names.lookup(other.entities), self.relation_names.lookup(other.relations)
        added = renumber(other.facts(), entity_ids, relation_ids)
        before = len(self.splits["train"])
        self._store({**self.splits, "train": np.concatenate([self.splits["train"], added])})
        if len(self.splits["train"]) != before:
            self.published = None  # Their answers no longer describe this graph.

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
            restored = self._last_restored = extent, Graph(entities, relations, splits)
        return restored[1]

    def facts(self, *splits: str) -> Ids:
        """[facts, 3] ids of all splits, or of those named. A split that the graph lacks is empty."""
        for split in splits:
            check_choice("split", split, SPLITS, DataError)
        chosen = [self.splits[split] for split in splits or SPLITS if split in self.splits]
        return np.concatenate([np.empty((0, 3), np.int64), *chosen])

    def edges(self, *splits: str) -> Edges:
        """The index over `facts(*splits)`, built on first use."""
        key = tuple(split for split in splits or SPLITS if split in self.splits)
        if key not in self._edges:
            self._edges[key] = Edges(self.facts(*splits), len(self.entities), len(self.relations))
        return self._edges[key]

    def _store(self, splits: Mapping[str, Ids]) -> None:
        """Keep each fact once, in its earliest split, so that nothing trained on is also held out."""
        present = [split for split in SPLITS if split in splits]
        facts = np.concatenate([splits[split] for split in present])
        owners = np.arange(len(present)).repeat([len(splits[split]) for split in present])
        first = np.zeros(len(facts), bool)
        first[distinct_rows(list(facts.T))[0]] = True
        kept = {split: facts[first & (owners == number)] for number, split in enumerate(present)}
        self.splits = {split: facts for split, facts in kept.items() if len(facts) or split == "train"}
        self._edges: dict[tuple[str, ...], Edges] = {}
