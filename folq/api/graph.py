"""`folq.load`, and the graph that it gives."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from folq.errors import DataError
from folq.graph import graph as core
from folq.graph.builder import GraphBuilder
from folq.graph.terms import IS_ITSELF, as_term
from folq.io import loading, saved
from folq.io.formats.objects import read_object
from folq.io.tables.columns import Choice
from folq.io.tables.reading import TableOptions
from folq.render.describing import describe_graph, describe_name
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

    def describe(self, name: str | None = None) -> Page:
        """The graph's size and commonest relations or, given a name, that entity's or relation's facts."""
        return describe_graph(self) if name is None else describe_name(self, name)

    def to_ntriples(self) -> str:
        """All facts, under the terms that `Query.to_sparql` uses, for loading into an RDF store."""
        has_literals = self.entity_names.aliases.has_literals
        entities = [as_term(name, has_literals) for name in self.entities]
        relations = [as_term(name, has_literals, is_relation=True) for name in self.relations]
        facts = self.facts()
        lines = [f"{entities[h]} {relations[r]} {entities[t]} .\n" for h, r, t in facts.tolist()]
        alone = np.flatnonzero(np.bincount(facts[:, ::2].ravel(), minlength=len(entities)) == 0)
        return "".join(lines + [f"{entities[entity]} {IS_ITSELF} {entities[entity]} .\n" for entity in alone])

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write one file that `folq.load` opens at once. Only this graph's own file is replaced unasked."""
        target = Path(path).expanduser().resolve()
        if target.exists() and target != self.file and not overwrite:
            raise DataError(f"{path} already exists", hint="Choose another name, or pass overwrite=True.")
        saved.write_graph(target, self)
        self.file = target

    def add(self, triples: Any) -> None:
        """Add triples or a DataFrame to `train`, by their full names. If any is malformed, none is added."""
        read_object(triples, TableOptions(), builder := GraphBuilder())
        builder.end_split("train")
        self.extend(builder.build())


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
    """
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
