"""Reading a graph: what is read from its sources, in which order, and with which options."""

from collections.abc import Sequence
from typing import Any

from attrs import evolve

from folq.errors import DataError
from folq.graph.builder import GraphBuilder
from folq.graph.graph import SPLITS, Graph
from folq.io.readers import is_network, is_table, read_fact_parts, read_literal_parts, read_node_parts, read_text_parts
from folq.io.sources import Contents, is_path
from folq.io.tables.columns import Choice
from folq.io.tables.reading import TableOptions


def load(
    source: Any,
    *,
    header: bool | None,
    columns: Choice | None,
    labels: Any,
    label_column: str | int | None,
    nodes: Any,
    descriptions: Any,
    confidence: str | int | None,
) -> Graph:
    """Takes the arguments of `folq.load`. One that is given replaces a folder's file of that name."""
    options = TableOptions(header, columns, confidence=confidence)
    contents = Contents()
    if source is not None:
        contents.add_source(source)
    given = {"labels": labels, "nodes": nodes, "descriptions": descriptions}
    asked_for = [role for role in given if given[role] is not None]
    for role in asked_for:
        contents.others[role] = list(given[role]) if isinstance(given[role], list | tuple) else [given[role]]
    _check_options(options, contents)
    labelled = None if label_column is None else _owner_of_label_column(contents, asked_for)
    if contents.whole is not None and not any([*contents.splits.values(), *contents.others.values()]):
        contents.whole.notes += tuple(contents.notes)
        return contents.whole

    def options_for(role: str) -> TableOptions:
        own_column = label_column if role == labelled else None
        return evolve(options, label_column=own_column, needs_confidence=role == "train")

    into = GraphBuilder() if contents.whole is None else GraphBuilder.from_graph(contents.whole)
    for split in SPLITS:
        read_fact_parts(contents.splits[split], options_for(split), into)
        into.end_split(split)
    read_node_parts(contents.open("nodes"), options_for("nodes"), into)
    read_literal_parts(contents.open("literals"), options, into)
    if not into.entities:
        where = source if is_path(source) else "the source"
        raise DataError(f"{where} has no facts", hint="A graph needs at least one (head, relation, tail).")
    for role in ("labels", "descriptions"):
        if role in asked_for or role == labelled:
            read_text_parts(role, contents.open(role), options_for(role), into)
            continue
        for found in contents.others[role]:
            try:
                read_text_parts(role, contents.open(role, [found]), options_for(role), into)
            except DataError as error:  # Nobody asked for it, and it may be something else.
                into.notes.append(f"not read: {error.message}")
    into.notes += contents.notes
    graph = into.build()
    if contents.whole is not None and len(graph) > len(contents.whole):
        graph.published = None  # Their answers no longer describe this graph.
    return graph


def _check_options(options: TableOptions, contents: Contents) -> None:
    """An option that nothing would use is a mistake."""
    parts = contents.splits["train"]
    if options.columns is not None and not parts:
        raise DataError("the source has no columns to choose", hint="Leave them out.")
    if options.confidence is not None and not any(is_table(part) or is_network(part) for part in parts):
        raise DataError("the source has no column of confidences to choose", hint="Leave it out.")


def _owner_of_label_column(contents: Contents, asked_for: Sequence[str]) -> str:
    for role in (*asked_for, "labels", "nodes"):
        if role != "descriptions" and contents.others[role]:
            return role
    if any(map(is_network, contents.splits["train"])):
        return "train"
    raise DataError("label_column needs labels or nodes", hint="Give their file with labels= or --labels.")
