"""`folq.load`, and the graph that it gives."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from folq.errors import DataError, UnknownName
from folq.evaluation.splits import are_among, choose_held_out, in_name_order
from folq.graph import graph as core
from folq.graph.arguments import holds_values
from folq.graph.builder import GraphBuilder
from folq.graph.directions import directed
from folq.graph.sets import Ids
from folq.graph.terms import IS_ITSELF, as_term
from folq.graph.values import Value, cell_name, cell_text, name_of_plain
from folq.graph.vocabulary import Vocabulary
from folq.io import loading, saved
from folq.io.formats.objects import read_object
from folq.io.tables.columns import Choice
from folq.io.tables.reading import TableOptions
from folq.render.describing import describe_graph, describe_name
from folq.render.finding import Found
from folq.render.tables import Page


class Graph(core.Graph):
    """Made by `folq.load`. Queries see the facts of all splits; training sees only `train`."""

    split_from: core.Graph | None = None
    """For the test part that `split` gives: both parts, so that an evaluation has the facts that were trained on."""

    @classmethod
    def from_names(cls, splits: Mapping[str, Sequence[Sequence[str]]]) -> Graph:
        builder = GraphBuilder()
        for split, triples in splits.items():
            builder.add_triples(triples)
            builder.end_split(split)
        return load(builder.build())

    def _repr_html_(self) -> str:
        return self.describe()._repr_html_()

    def describe(self, name: str | None = None, *, all: bool = False) -> Page:
        """The graph's size, types and commonest relations or, given a name, that entity, relation or type.

        `all` lists every relation and type, however many there are.
        """
        return describe_graph(self, all) if name is None else describe_name(self, name, all)

    def find(self, text: str, limit: int = 10) -> list[str]:
        """Entities whose name or label contains `text` in any case, or else whose description does, or else like it."""
        return Found(super().find(text, limit), self)

    def types_of(self, entity: str) -> list[str]:
        """The types of the entity with this full name."""
        if entity not in self.entity_names.ids:
            raise UnknownName(f"the graph has no entity {entity!r:.200}", hint="kg.find(...) gives full names.")
        return self.entity_types.of(self.entity_names.ids[entity])

    def confidence(self, head: str, relation: str, tail: str | Value) -> float:
        """Of a fact as `triples` gives it: 1 unless it was given a lower one, and 0 if it is not stored."""
        name = name_of_plain(tail) or cell_text(tail)
        ends = self.entity_names.lookup([head, cell_name(name, None) if self._is_attribute(relation) else name])
        fact = np.array([[ends[0], *self.relation_names.lookup([relation]), ends[1]]])
        return float(self.confidences_of(fact)[0]) if fact.min() >= 0 and self.has_facts(fact)[0] else 0.0

    def to_ntriples(self) -> str:
        """All facts, under the terms that `Query.to_sparql` uses, for loading into an RDF store."""
        has_literals = self.entity_names.aliases.has_literals
        entities = [as_term(name, has_literals) for name in self.entities]
        relations = [as_term(name, has_literals, is_relation=True) for name in self.relations]
        lines = [f"{entities[h]} {relations[r]} {entities[t]} .\n" for h, r, t in self.facts().tolist()]
        lines += [f"{entities[entity]} {IS_ITSELF} {entities[entity]} .\n" for entity in self.unlinked()]
        return "".join(lines)

    def split(self, share: float = 0.1, relations: Iterable[str] | None = None, seed: int = 0) -> tuple[Graph, Graph]:
        """A graph to train on, and one to evaluate on with a random `share` of all facts, or of those `relations`.

        A fact is held out together with its mirror or inverse. Every entity and relation keeps a fact to train on.
        """
        if not (isinstance(share, Real) and 0 < share < 1):
            raise DataError(f"the share to hold out must lie between 0 and 1, not {share!r}")
        if not (isinstance(seed, Integral) and seed >= 0):
            raise DataError(f"seed must be a whole number, 0 or more, not {seed!r}")
        chosen = None if relations is None else relation_ids(self, relations)
        facts = self.facts()
        held_out = choose_held_out(in_name_order(self, facts), np.random.default_rng(seed), len(facts), share, chosen)
        if not len(held_out):
            raise DataError("there are too few facts to hold any out", hint="Choose a larger share, or more relations.")
        rest = facts[~are_among(facts, held_out)]
        train = load(self.with_splits({"train": rest}))
        test = load(self.with_splits({"train": facts[:0], "test": held_out}))
        train.published = test.published = None  # Their queries are for another split.
        test.split_from = self.with_splits({"train": rest, "test": held_out})
        test.split_from.published = None
        return train, test

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write one file that `folq.load` opens at once. Only this graph's own file is replaced unasked."""
        target = Path(path).expanduser().resolve()
        if target.exists() and target != self.file and not overwrite:
            raise DataError(f"{path} already exists", hint="Choose another name, or pass overwrite=True.")
        saved.write_graph(target, self)
        self.file = target

    def add(self, triples: Any) -> None:
        """Add triples or a DataFrame to `train`, by their full names. If any is malformed, none is added.

        A fourth item is the fact's confidence. In a relation whose tails are all values, a number or date is a value.
        """
        builder = GraphBuilder(cache(self._is_attribute) if self.entity_names.has_values else None)
        read_object(triples, TableOptions(), builder)
        self.extend(builder.build())

    def _is_attribute(self, relation: str) -> bool:
        ids = self.relation_names.ids
        return relation in ids and holds_values(self, directed(ids[relation], backward=True))


def relation_ids(graph: core.Graph, names: Iterable[str]) -> Ids:
    """Of one relation or several, each spelt in any way that a query could spell it."""
    return relation_ids_in(graph.relation_names, names, "graph")


def relation_ids_in(known: Vocabulary, names: Iterable[str], owner: str) -> Ids:
    found = []
    for name in [names] if isinstance(names, str) else names:
        matches = known.matches(str(name))
        if len(matches) != 1:
            choices = ", ".join(matches or known.near(str(name), 5) or known.names[:10])
            raise UnknownName(f"{name!r:.200} does not name one relation of the {owner}", hint=f"Try: {choices}.")
        found.append(matches[0])
    return known.lookup(found)


def load(
    source: Any = None,
    *,
    header: bool | None = None,
    columns: Choice | None = None,
    labels: Any = None,
    label_column: str | int | None = None,
    nodes: Any = None,
    descriptions: Any = None,
    confidence: str | int | None = None,
) -> Graph:
    """Read a graph from a file, several files, a folder, a known name, triples, a DataFrame or a networkx graph.

    A folder holds `train`, and optionally `valid`, `test` and `labels`. The names are `world`, `FB15k`, `FB15k-237`
    and `NELL995`. `header` settles whether a table's first row is a header, and `columns` which are its head,
    relation and tail. `labels` is a file, DataFrame or mapping, or a list of them, with the labels in `label_column`.
    `nodes` is a table with a row for each entity: its label, type, description and attributes. `descriptions` gives
    names their texts, and `confidence` is the column that holds each fact's confidence.
    """
    options = header, columns, labels, label_column, nodes, descriptions, confidence
    if isinstance(source, Graph) and all(option is None for option in options):
        return source  # Every query comes this way.
    graph = loading.load(
        source,
        header=header,
        columns=columns,
        labels=labels,
        label_column=label_column,
        nodes=nodes,
        descriptions=descriptions,
        confidence=confidence,
    )
    if isinstance(graph, Graph):
        return graph
    public = object.__new__(Graph)
    vars(public).update(vars(graph))
    return public
