"""`folq.load`, and the graph that it gives."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from folq.errors import DataError, UnknownName
from folq.graph import graph as core
from folq.graph.arguments import holds_values
from folq.graph.builder import GraphBuilder
from folq.graph.directions import directed
from folq.graph.terms import IS_ITSELF, as_term
from folq.graph.values import Value, cell_name, cell_text, name_of_plain
from folq.io import loading, saved
from folq.io.formats.objects import read_object
from folq.io.tables.columns import Choice
from folq.io.tables.reading import TableOptions
from folq.render.describing import describe_graph, describe_name
from folq.render.finding import Found
from folq.render.tables import Page


class Graph(core.Graph):
    """Made by `folq.load`. Queries see the facts of all splits; training sees only `train`."""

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
