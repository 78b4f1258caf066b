"""Where readers put what they read, and names become ids."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, compress, count, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np
lazy import pyarrow

from folq.errors import DataError
from folq.graph import values
from folq.graph.aliases import Aliases
from folq.graph.graph import Graph
from folq.graph.sets import Floats, Ids
from folq.graph.types import Types
from folq.graph.vocabulary import Vocabulary

EDGE = "edge"
"""The relation of an edge list."""
_NAMES_IN_CACHE = 100_000  # A larger dictionary outgrows the processor's cache, and a look-up takes ten times as long.
_RDF_TYPE = ("http://www.w3.org/1999/02/22-rdf-syntax-ns#type", "rdf:type")
_MISSING = {"text": {""}, None: {"", "NaN"}, "number": {"", "NaN", "nan"}}  # `nan` is also a word, and a language.


def _ids(ids: dict[str, int], names: Iterable[str], size: int) -> Ids:
    return np.fromiter(map(ids.__getitem__, names), np.int64, size)


def _numbering() -> dict[str, int]:
    """Gives a name the next id when it is first looked up."""
    return defaultdict(count().__next__)


class GraphBuilder:
    """Facts and `add_entity` make entities. A label, type or description of any other name is left out."""

    def __init__(self, is_attribute: Callable[[str], bool] | None = None) -> None:
        """`is_attribute` says of a relation whether a tail that is spelt like a value is that value."""
        self.is_attribute = is_attribute
        self.relations = _numbering()
        self.labels: dict[str, tuple[str, ...]] = {}
        self.descriptions: dict[str, str] = {}
        self.prefixes: dict[str, list[str]] = defaultdict(list)
        self.rdf_files = 0
        self.notes: list[str] = []
        """What was read and what was not, for `folq info`."""
        self.splits: dict[str, Ids] = {}
        self._entities = _numbering()
        self._split_confidences: dict[str, Floats] = {}
        self._typed: list[str] = []
        self._types: list[str] = []
        self._published: Path | None = None
        self.spaces: dict[str, str] = {}
        """The id space that Neo4j's files put each name in."""
        # Millions of numbers would swamp the dictionary. Until `build`, a fact's tail ~i stands for the ith of these.
        self._number_cells: list[Floats] = []
        self._number_count = 0
        # The facts of the split that is being read, chunk by chunk.
        self._ends: list[Ids] = []
        self._waiting: list[Any] = []
        self._relations: list[Ids] = []
        self._confidences: list[Floats | None] = []

    @classmethod
    def from_graph(cls, graph: Graph) -> GraphBuilder:
        """Holds all that the graph does, under the same ids."""
        builder, aliases = cls(), graph.entity_names.aliases
        builder.add_entities(graph.entities)
        _ids(builder.relations, graph.relations, len(graph.relations))
        builder.labels.update((name, tuple(labels)) for name, labels in aliases.labels.items())
        builder.prefixes.update((prefix, list(iris)) for prefix, iris in aliases.prefixes.items())
        builder.descriptions = dict(graph.descriptions)
        types, entities = graph.entity_types.members.pairs()
        builder.add_types(graph.entity_names.spell(entities), graph.entity_types.names.spell(types))
        builder.rdf_files = int(aliases.has_literals)
        builder.notes = list(graph.notes)
        builder.splits = dict(graph.splits)
        builder._split_confidences = dict(graph.split_confidences)
        builder._published = graph.published
        return builder

    @property
    def entities(self) -> dict[str, int]:
        self._number_waiting()
        return self._entities

    def add(
        self, heads: Sequence[str], relations: Iterable[str], tails: Sequence[str], confidences: Any = None
    ) -> None:
        """`confidences` has a number from 0 to 1 for each fact. Without it, the facts are certain."""
        if not heads:
            return
        self._confidences.append(None if confidences is None else _checked(confidences, heads, tails))
        if self.is_attribute is not None:
            relations = list(islice(relations, len(heads)))
            pairs = zip(relations, tails, strict=True)
            tails = [values.cell_name(tail, None) if self.is_attribute(relation) else tail for relation, tail in pairs]
        ends = [""] * (2 * len(heads))  # Side by side, so that ids follow the order of first appearance.
        ends[::2], ends[1::2] = heads, tails
        self._relations.append(_ids(self.relations, relations, len(heads)))
        if len(self._entities) < _NAMES_IN_CACHE:
            self._ends.append(_ids(self._entities, ends, len(ends)))
            return
        try:
            self._waiting.append(pyarrow.array(ends, pyarrow.large_string()))
        except UnicodeEncodeError:  # Half a surrogate pair, which Arrow cannot hold.
            self._number_waiting()
            self._ends.append(_ids(self._entities, ends, len(ends)))

    def add_triples(self, triples: Sequence[Sequence[str]]) -> None:
        if triples:
            self.add(*zip(*triples, strict=True))

    def add_attributes(
        self, heads: Sequence[str], relation: str, cells: Sequence[Any], kind: str | None = None
    ) -> None:
        """One column of text or Python values. An empty cell is no fact, a number or date a value, and the rest names.

        `kind` is the column's declared type, if it has one: text, number or date.
        """
        texts = cells if set(map(type, cells)) == {str} else list(map(values.cell_text, cells))
        missing = _MISSING.get(kind, _MISSING["number"])
        if not missing.isdisjoint(texts):
            filled = [text not in missing for text in texts]
            heads, texts = list(compress(heads, filled)), list(compress(texts, filled))
        if not texts:
            return
        head_ids = _ids(self.entities, heads, len(texts))
        if kind in (None, "number") and (numbers := values.plain_numbers(texts)) is not None:
            tail_ids = ~np.arange(self._number_count, self._number_count + len(numbers))
            self._number_count += len(numbers)
            self._number_cells.append(numbers)
        else:
            tail_ids = _ids(self._entities, map(values.cell_name, texts, repeat(kind)), len(texts))
        self._ends.append(np.stack([head_ids, tail_ids], axis=1).ravel())
        self._relations.append(np.full(len(texts), self.relations[relation]))
        self._confidences.append(None)

    def add_entity(self, name: str) -> None:
        self.entities[name]

    def add_entities(self, names: Sequence[str]) -> None:
        _ids(self.entities, names, len(names))

    def add_label(self, name: str, label: str, preferred: bool = False) -> None:
        if label and label not in (labels := self.labels.get(name, ())):
            self.labels[name] = (label, *labels) if preferred else (*labels, label)

    def add_labels(self, names: Sequence[str], labels: Sequence[str]) -> None:
        for name, label in zip(names, labels, strict=True):
            if label and self.labels.setdefault(name, (label,))[0] != label:
                self.add_label(name, label)

    def add_type(self, name: str, type_name: str) -> None:
        self.add_types([name], [type_name])

    def add_types(self, names: Sequence[str], types: Sequence[str]) -> None:
        """An empty type is none. Repeat a name to give it several."""
        self._typed += compress(names, types)
        self._types += filter(None, types)

    def add_description(self, name: str, text: str, preferred: bool = False) -> None:
        """A name keeps its first description, unless a later one is preferred."""
        if text and (preferred or name not in self.descriptions):
            self.descriptions[name] = text

    def add_descriptions(self, names: Sequence[str], texts: Sequence[str]) -> None:
        for name, text in zip(names, texts, strict=True):
            self.add_description(name, text)

    def annotate_like(self, graph: Graph) -> None:
        """Take another graph's labels, types and descriptions, and none of its facts."""
        for name, labels in graph.entity_names.aliases.labels.items():
            self.add_labels([name] * len(labels), labels)
        self.add_descriptions(list(graph.descriptions), list(graph.descriptions.values()))
        types, entities = graph.entity_types.members.pairs()
        self.add_types(graph.entity_names.spell(entities), graph.entity_types.names.spell(types))

    def check_space(self, space: str, names: Iterable[str], where: str) -> None:
        """Neo4j numbers each kind of node on its own. Taking person 1 for film 1 would invent facts."""
        for name in names:
            if self.spaces.setdefault(name, space) != space:
                problem = f"{where}: the id {name!r} is both a {self.spaces[name]} and a {space}"
                raise DataError(problem, hint="Export ids that are unique across all kinds of node.")

    def end_split(self, split: str) -> None:
        """The facts added since the last call join this split."""
        self._number_waiting()
        ends, relations = (np.concatenate([np.empty(0, np.int64), *parts]) for parts in (self._ends, self._relations))
        facts, earlier = np.stack([ends[::2], relations, ends[1::2]], axis=1), self.splits.get(split)
        self.splits[split] = facts if earlier is None else np.concatenate([earlier, facts])
        parts = [self._split_confidences.get(split), *self._confidences]
        if any(part is not None for part in parts):
            sizes = [0 if earlier is None else len(earlier), *map(len, self._relations)]
            filled = [np.ones(size) if part is None else part for part, size in zip(parts, sizes, strict=True)]
            self._split_confidences[split] = np.concatenate(filled)
        self._ends, self._relations, self._confidences = [], [], []

    def _number_waiting(self) -> None:
        """Arrow finds the distinct names, so that the dictionary is asked only once for each."""
        if self._waiting:
            chunks, self._waiting = pyarrow.chunked_array(self._waiting).dictionary_encode().chunks, []
            names = chunks[-1].dictionary.to_pylist()
            numbers = _ids(self._entities, names, len(names))
            self._ends += [numbers[chunk.indices.to_numpy()] for chunk in chunks]

    def _name_numbers(self) -> list[str]:
        """Give the facts their numbers' ids. Returns the new names, which follow those of the dictionary."""
        if not self._number_cells:
            return []
        numbers, kinds = np.unique(np.concatenate(self._number_cells), return_inverse=True)
        names = values.number_names(numbers)
        named = {name: self._entities[name] for name in filter(values.is_value, self._entities)}
        ids = np.fromiter(map(named.get, names, repeat(-1)), np.int64, len(names))
        is_new = ids < 0
        ids[is_new] = len(self._entities) + np.arange(is_new.sum())
        for facts in self.splits.values():
            rows = np.flatnonzero(facts[:, 2] < 0)
            facts[rows, 2] = ids[kinds[~facts[rows, 2]]]
        return list(compress(names, is_new.tolist()))

    def _add_stated_types(self) -> None:
        """A fact of `rdf:type` gives a type too, unless that has no name, as an OWL restriction has none."""
        if relations := [self.relations[name] for name in _RDF_TYPE if name in self.relations]:
            names, facts = list(self._entities), np.concatenate(list(self.splits.values()))
            for head, _, tail in facts[np.isin(facts[:, 1], relations) & (facts[:, 2] >= 0)].tolist():
                if not names[tail].startswith(("_:", '"', "<<")):
                    self._typed.append(names[head])
                    self._types.append(names[tail])

    def build(self) -> Graph:
        """Facts that are in no split yet join `train`. This uses the builder up."""
        if self._relations or "train" not in self.splits:
            self.end_split("train")
        self._add_stated_types()
        type_ids = _numbering()
        types = _ids(type_ids, self._types, len(self._types))
        typed = np.fromiter(map(self._entities.get, self._typed, repeat(-1)), np.int64, len(self._typed))

        others = {*self.relations, *type_ids}

        def of_known[T](texts: dict[str, T]) -> dict[str, T]:
            return {name: text for name, text in texts.items() if name in self._entities or name in others}

        aliases = Aliases(of_known(self.labels), dict(self.prefixes), self.rdf_files > 0)
        entities = Vocabulary(chain(self._entities, self._name_numbers()), aliases)
        relations = Vocabulary(self.relations, aliases)
        descriptions = of_known(self.descriptions)
        self._entities.clear()  # In a large graph it takes more memory than the facts.
        graph = Graph(entities, relations, self.splits, self._published, self._split_confidences)
        graph.entity_types = Types.from_pairs(Vocabulary(type_ids, aliases), types, typed)
        graph.descriptions = descriptions
        if repeats := sum(map(len, self.splits.values())) - len(graph):
            self.notes.append(f"{repeats:,} duplicate facts were merged")
        graph.notes = tuple(self.notes)
        return graph


def _checked(confidences: Any, heads: Sequence[str], tails: Sequence[str]) -> Floats:
    numbers = np.array(confidences, np.float64).reshape(len(heads))
    if len(wrong := np.flatnonzero(~((numbers >= 0) & (numbers <= 1)))):
        fact = f"the fact from {heads[wrong[0]]!r:.60} to {tails[wrong[0]]!r:.60}"
        raise DataError(f"{fact} has the confidence {numbers[wrong[0]]}", hint="A confidence lies in 0 to 1.")
    return numbers
