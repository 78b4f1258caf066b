"""Where readers put what they read. Names become ids at once, so that memory holds each name only once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count

import numpy as np

from folq.errors import DataError
from folq.graph.aliases import Aliases
from folq.graph.sets import Ids

EDGE = "edge"
"""The relation of an edge list."""


class Collector:
    def __init__(self) -> None:
        self.entities: dict[str, int] = defaultdict(count().__next__)
        self.relations: dict[str, int] = defaultdict(count().__next__)
        self.labels: dict[str, list[str]] = defaultdict(list)
        self.prefixes: dict[str, list[str]] = defaultdict(list)
        self.rdf_files = 0
        self.notes: list[str] = []
        """What was read and what was not, for `folq info`."""
        self._chunks: list[Ids] = []
        self._spaces: dict[str, str] = {}

    def add(self, heads: Sequence[str], relations: Iterable[str], tails: Sequence[str]) -> None:
        ends = [""] * (2 * len(heads))  # Side by side, so that ids follow the order of first appearance.
        ends[::2], ends[1::2] = heads, tails
        facts = np.empty((len(heads), 3), np.int64)
        facts[:, ::2] = np.fromiter(map(self.entities.__getitem__, ends), np.int64, len(ends)).reshape(-1, 2)
        facts[:, 1] = np.fromiter(map(self.relations.__getitem__, relations), np.int64, len(heads))
        self._chunks.append(facts)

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

    def take(self) -> Ids:
        """The facts added since the last call."""
        chunks, self._chunks = self._chunks, []
        return np.concatenate([np.empty((0, 3), np.int64), *chunks])

    def aliases(self) -> Aliases:
        used = {name: labels for name, labels in self.labels.items() if name in self.entities or name in self.relations}
        return Aliases(
            {name: labels for name, labels in used.items() if labels}, dict(self.prefixes), self.rdf_files > 0
        )
