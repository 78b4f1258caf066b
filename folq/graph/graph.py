"""A knowledge graph: names, and facts in splits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from folq.errors import DataError, check_choice
from folq.graph.edges import Edges
from folq.graph.memory import checked_triples
from folq.graph.sets import Ids, distinct_rows
from folq.graph.vocabulary import Vocabulary

Triple = tuple[str, str, str]
SPLITS = ("train", "valid", "test")


class Graph:
    """Made by `folq.load`. Queries see the facts of all splits; training sees only `train`."""

    def __init__(
        self, entities: Vocabulary, relations: Vocabulary, splits: Mapping[str, Ids], published: Path | None = None
    ) -> None:
        """Each split is [facts, 3] of ids. `published` is a folder with benchmark queries over these ids."""
        self.entity_names, self.relation_names, self.published = entities, relations, published
        self._store(splits)

    @classmethod
    def from_names(cls, splits: Mapping[str, Sequence[Sequence[str]]]) -> "Graph":
        graph = cls(Vocabulary(), Vocabulary(), {"train": np.empty((0, 3), np.int64)})
        graph._store({split: graph._number(triples) for split, triples in splits.items()})
        return graph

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
        """Entity names that contain `text` in any case or, if there are none, that are spelt like it."""
        return self.entity_names.containing(text)[:limit] or self.entity_names.near(text, limit)

    def add(self, triples: Iterable[Sequence[Any]]) -> None:
        """Add facts to `train`. If any of them is malformed, none is added."""
        added, before = self._number(checked_triples(triples)), len(self.splits["train"])
        self._store({**self.splits, "train": np.concatenate([self.splits["train"], added])})
        if len(self.splits["train"]) != before:
            self.published = None  # Their answers no longer describe this graph.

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

    def _number(self, triples: Sequence[Sequence[str]]) -> Ids:
        names = list(chain.from_iterable(triples))
        relations = names[1::3]
        del names[1::3]
        self.entity_names = self.entity_names.extended(names)
        self.relation_names = self.relation_names.extended(relations)
        ends = self.entity_names.lookup(names)
        return np.stack([ends[::2], self.relation_names.lookup(relations), ends[1::2]], axis=1)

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
