"""Where readers put what they read, and names become ids."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
lazy import pyarrow

from folq.errors import DataError
from folq.graph.aliases import Aliases
from folq.graph.graph import Graph
from folq.graph.sets import Ids
from folq.graph.vocabulary import Vocabulary

EDGE = "edge"
"""The relation of an edge list."""
_NAMES_IN_CACHE = 100_000  # A larger dictionary outgrows the processor's cache, and a look-up takes ten times as long.


def _numbers(ids: dict[str, int], names: Iterable[str], size: int) -> Ids:
    return np.fromiter(map(ids.__getitem__, names), np.int64, size)


class GraphBuilder:
    def __init__(self) -> None:
        self.entities: dict[str, int] = defaultdict(count().__next__)
        self.relations: dict[str, int] = defaultdict(count().__next__)
        self.labels: dict[str, list[str]] = defaultdict(list)
        self.prefixes: dict[str, list[str]] = defaultdict(list)
        self.rdf_files = 0
        self.notes: list[str] = []
        """What was read and what was not, for `folq info`."""
        self.splits: dict[str, Ids] = {}
        self._published: Path | None = None
        self._ends: list[Ids] = []
        self._relations: list[Ids] = []
        self._waiting: list[Any] = []
        self._spaces: dict[str, str] = {}

    @classmethod
    def from_graph(cls, graph: Graph) -> GraphBuilder:
        """Holds all that the graph does, under the same ids."""
        builder, aliases = cls(), graph.entity_names.aliases
        _numbers(builder.entities, graph.entities, len(graph.entities))
        _numbers(builder.relations, graph.relations, len(graph.relations))
        builder.labels.update((name, list(labels)) for name, labels in aliases.labels.items())
        builder.prefixes.update((prefix, list(iris)) for prefix, iris in aliases.prefixes.items())
        builder.rdf_files = int(aliases.has_literals)
        builder.notes = list(graph.notes)
        builder.splits = dict(graph.splits)
        builder._published = graph.published
        return builder

    def add(self, heads: Sequence[str], relations: Iterable[str], tails: Sequence[str]) -> None:
        if not heads:
            return
        ends = [""] * (2 * len(heads))  # Side by side, so that ids follow the order of first appearance.
        ends[::2], ends[1::2] = heads, tails
        self._relations.append(_numbers(self.relations, relations, len(heads)))
        if len(self.entities) < _NAMES_IN_CACHE:
            self._ends.append(_numbers(self.entities, ends, len(ends)))
            return

        try:
            self._waiting.append(pyarrow.array(ends, pyarrow.large_string()))
        except UnicodeEncodeError:  # Half a surrogate pair, which Arrow cannot hold.
            self._number_waiting()
            self._ends.append(_numbers(self.entities, ends, len(ends)))

    def add_triples(self, triples: Sequence[Sequence[str]]) -> None:
        if triples:
            self.add(*zip(*triples, strict=True))

    def add_entity(self, name: str) -> None:
        self.entities[name]

    def add_label(self, name: str, label: str, preferred: bool = False) -> None:
        if label and label not in (labels := self.labels[name]):
            labels.insert(0 if preferred else len(labels), label)

    def check_space(self, space: str, names: Iterable[str], where: str) -> None:
        """Neo4j numbers each kind of node on its own. Taking person 1 for film 1 would invent facts."""
        for name in names:
            if self._spaces.setdefault(name, space) != space:
                problem = f"{where}: the id {name!r} is both a {self._spaces[name]} and a {space}"
                raise DataError(problem, hint="Export ids that are unique across all kinds of node.")

    def end_split(self, split: str) -> None:
        """The facts added since the last call are this split."""
        self._number_waiting()
        ends, relations = (np.concatenate([np.empty(0, np.int64), *parts]) for parts in (self._ends, self._relations))
        self._ends, self._relations = [], []
        self.splits[split] = np.stack([ends[::2], relations, ends[1::2]], axis=1)

    def _number_waiting(self) -> None:
        """Arrow finds the distinct names, so that the dictionary is asked only once for each."""
        if self._waiting:
            chunks, self._waiting = pyarrow.chunked_array(self._waiting).dictionary_encode().chunks, []
            names = chunks[-1].dictionary.to_pylist()
            numbers = _numbers(self.entities, names, len(names))
            self._ends += [numbers[chunk.indices.to_numpy()] for chunk in chunks]

    def build(self) -> Graph:
        used = {name: labels for name, labels in self.labels.items() if name in self.entities or name in self.relations}
        aliases = Aliases(
            {name: labels for name, labels in used.items() if labels}, dict(self.prefixes), self.rdf_files > 0
        )
        graph = Graph(
            Vocabulary(self.entities, aliases), Vocabulary(self.relations, aliases), self.splits, self._published
        )
        if repeats := sum(map(len, self.splits.values())) - len(graph):
            self.notes.append(f"{repeats:,} duplicate facts were merged")
        graph.notes = tuple(self.notes)
        return graph
