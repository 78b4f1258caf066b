"""Labels from a two-column file, a node table, KGTK or a mapping."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from folq.errors import DataError
from folq.graph.builder import GraphBuilder
from folq.io.tables.columns import fold, listed, place_of
from folq.io.tables.records import as_name
from folq.io.tables.table import Table

_IDS = ("node1", "~id", ":id", "id", "nodeid", "entityid", "qid", "iri", "uri", "entity", "node", "key")
# Neptune's ~label and Neo4j's :LABEL are the node's type.
_LABELS = ("node2", "name", "label", "rdfs:label", "title")
_KGTK_TEXT = re.compile(r"""(['"])(.*)\1(?:@([\w-]+))?""", re.DOTALL)
_HOW_TO_CHOOSE = 'Choose the labels\' column with label_column="NAME" or --label-column NAME.'

type Label = tuple[str, str, bool]
"""A name, its label, and whether to show this one before others."""


def is_labels_header(cells: Sequence[str], label_column: str | int | None) -> bool:
    folded = set(map(fold, cells))
    return not folded.isdisjoint(_IDS) or (isinstance(label_column, str) and fold(label_column) in folded)


def add_labels(labels: Iterator[Label], source: str, into: GraphBuilder) -> None:
    used = unused = 0
    for name, label, preferred in labels:
        if label and (name in into.entities or name in into.relations):
            into.add_label(name, label, preferred)
            used += 1
        else:
            unused += bool(label)
    if not used:
        hint = "Its id column, or else its first, must hold names as the facts spell them."
        raise DataError(f"{source} has no label for any name in the graph", hint=hint)
    into.notes.append(
        f"{source}: {used:,} labels" + (f"; {unused:,} more are for names with no facts" if unused else "")
    )


def mapping_labels(labels: Mapping[Any, Any]) -> Iterator[Label]:
    for key, value in labels.items():
        if (name := as_name(key)) is None or (label := as_name(value)) is None:
            raise DataError(f"labels must map names to text, not {key!r:.60} to {value!r:.60}")
        yield name, label, False


def table_labels(table: Table, label_column: str | int | None) -> Iterator[Label]:
    if not table.sample:
        return
    folded = list(map(fold, table.names or [""] * len(table.sample[0])))
    key = next((folded.index(name) for name in _IDS if name in folded), 0)
    if label_column is not None:
        value = place_of(label_column, table.names or folded)
    else:
        other = 1 - key if len(folded) == 2 and folded[1 - key] not in ("~label", ":label") else None
        value = next((folded.index(name) for name in _LABELS if name in folded), other)
    if value is None:
        shown = listed(table.names or table.sample[0])
        raise DataError(f"{table.source}: cannot tell which column holds the labels: {shown}", hint=_HOW_TO_CHOOSE)
    if folded[value] == "node2" and "label" in folded:
        for _, columns in table.chunks([key, folded.index("label"), value]):
            yield from (_kgtk_label(name, text) for name, kind, text in zip(*columns, strict=True) if kind == "label")
    else:
        for _, columns in table.chunks([key, value]):
            yield from ((name, label, False) for name, label in zip(*columns, strict=True))


def _kgtk_label(name: str, text: str) -> Label:
    """KGTK writes `'it\\'s'@en`."""
    if (match := _KGTK_TEXT.fullmatch(text)) is None:
        return name, text, False
    return name, re.sub(r"""\\(['"|\\])""", r"\1", match[2]), match[3] == "en"
