"""A knowledge graph: names, and facts in splits."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from folq.errors import DataError, check_choice
from folq.graph.collector import EDGE, Collector
from folq.graph.edges import Edges, renumber
from folq.graph.sets import Ids, distinct_rows
from folq.graph.vocabulary import Vocabulary
from folq.io import saved
from folq.io.formats.objects import read_object
from folq.io.formats.rdf import as_term
from folq.render.describing import describe_graph, describe_name
from folq.render.tables import Page

type Triple = tuple[str, str, str]
SPLITS = ("train", "valid", "test")


class Graph:
    """Made by `folq.load`. Queries see the facts of all splits; training sees only `train`."""

    def __init__(
        self, entities: Vocabulary, relations: Vocabulary, splits: Mapping[str, Ids], published: Path | None = None
    ) -> None:
        """Each split is [facts, 3] of ids. `published` is a folder with benchmark queries over these ids."""
        self.entity_names, self.relation_names, self.published = entities, relations, published
        self.notes: tuple[str, ...] = ()
        """What was read and what was not."""
        self._file: Path | None = None
        self._store(splits)

    @classmethod
    def from_names(cls, splits: Mapping[str, Sequence[Sequence[str]]]) -> Graph:
        into, numbered = Collector(), {}
        for split, triples in splits.items():
            into.add_triples(triples)
            numbered[split] = into.take()
        return cls.collected(into, numbered)

    @classmethod
    def collected(cls, read: Collector, splits: Mapping[str, Ids], published: Path | None = None) -> Graph:
        aliases = read.aliases()
        graph = cls(Vocabulary(read.entities, aliases), Vocabulary(read.relations, aliases), splits, published)
        repeats = sum(map(len, splits.values())) - len(graph)
        graph.notes = (*read.notes, *([f"{repeats:,} duplicate facts were merged"] if repeats else []))
        return graph

    @classmethod
    def open(cls, path: Path) -> Graph:
        entities, relations, splits = saved.read_graph(path, SPLITS)
        graph = cls(entities, relations, {"train": splits["train"][:0]})
        graph.splits, graph._file = splits, path.resolve()  # They were saved distinct.
        return graph

    def pour(self, into: Collector) -> dict[str, Ids]:
        """Start an empty collector from this graph, under the same ids."""
        aliases = self.entity_names.aliases
        for numbers, names in ((into.entities, self.entities), (into.relations, self.relations)):
            for name in names:
                numbers[name]
        into.labels.update((name, list(labels)) for name, labels in aliases.labels.items())
        into.prefixes.update((prefix, list(iris)) for prefix, iris in aliases.prefixes.items())
        into.rdf_files, into.notes = int(aliases.has_literals), list(self.notes)
        return self.splits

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

    def _repr_html_(self) -> str:
        return self.describe()._repr_html_()

    def describe(self, name: str | None = None) -> Page:
        """The graph's size and commonest relations or, given a name, that entity's or relation's facts."""
        return describe_graph(self) if name is None else describe_name(self, name)

    def to_ntriples(self) -> str:
        """All facts, under the terms that `Query.to_sparql` uses, for loading into an RDF store."""
        has_literals = self.entity_names.aliases.has_literals
        entities = [as_term(name, has_literals) for name in self.entities]
        relations = [as_term(name, has_literals, is_relation=True) for name in self.relations]
        return "".join(f"{entities[h]} {relations[r]} {entities[t]} .\n" for h, r, t in self.facts().tolist())

    def triples(self, *splits: str) -> Iterator[Triple]:
        """The distinct facts as (head, relation, tail) names: of all splits, or of those named."""
        entities, relations = self.entities, self.relations
        for head, relation, tail in self.facts(*splits).tolist():
            yield entities[head], relations[relation], entities[tail]

    def find(self, text: str, limit: int = 10) -> list[str]:
        """Entities whose name or label contains `text` in any case or, if there are none, is spelt like it."""
        return self.entity_names.find(text, limit)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write one file that `folq.load` opens at once. Only this graph's own file is replaced unasked."""
        target = Path(path).expanduser().resolve()
        if target.exists() and target != self._file and not overwrite:
            raise DataError(f"{path} already exists", hint="Choose another name, or pass overwrite=True.")
        saved.write_graph(target, self.entity_names, self.relation_names, self.splits)
        self._file = target

    def add(self, triples: Any) -> None:
        """Add triples or a DataFrame to `train`, by their full names. If any is malformed, none is added."""
        read_object(triples, None, EDGE, read := Collector())
        self.entity_names = self.entity_names.extended(read.entities)
        self.relation_names = self.relation_names.extended(read.relations)
        added = renumber(
            read.take(), self.entity_names.lookup(read.entities), self.relation_names.lookup(read.relations)
        )
        before = len(self.splits["train"])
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
