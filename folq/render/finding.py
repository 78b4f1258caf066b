"""What a search of the names found."""

from collections.abc import Sequence

from folq.graph.graph import Graph
from folq.graph.vocabulary import Vocabulary
from folq.language.printing import quote
from folq.render.describing import filled_table, shortened, type_names
from folq.render.tables import Table

_FOUND_OF_EACH_KIND = 15
_COLUMNS = ("kind", "write", "label", "id", "type", "description")


class Found(list[str]):
    """Names of entities. They print as a table where they have labels, types or descriptions."""

    def __init__(self, names: Sequence[str], graph: Graph) -> None:
        super().__init__(names)
        self._rows = {name: _row(graph, graph.entity_names, "entity", name) for name in names}

    def __repr__(self) -> str:
        rows = [self._rows.get(name) for name in self]
        details = [(name, row[2], *row[4:]) for name, row in zip(self, rows, strict=True) if row]
        if len(details) < len(self) or not any(any(row[1:]) for row in details):
            return super().__repr__()
        return repr(_table(("name", "label", "type", "description"), details))


def find_any(graph: Graph, text: str, every_row: bool = False) -> Table | str:
    """The relations, types and entities that `text` finds. With no text, every relation and type."""
    entities, relations, types = graph.entity_names, graph.relation_names, graph.entity_types.names
    rows = []
    for kind, names in (("relation", relations), ("type", types), ("entity", entities)):
        limit = len(names) if every_row else _FOUND_OF_EACH_KIND
        if names is entities:
            found = graph.find(text, limit) if text else []
        else:
            found = names.find(text, limit) if text else list(names.names)
        rows += [_row(graph, names, kind, name) for name in found]
    return _table(_COLUMNS, rows) if rows else "no such name"


def _row(graph: Graph, names: Vocabulary, kind: str, name: str) -> tuple[str, ...]:
    readable, label = names.readable(name), names.aliases.label(name)
    has_label = name in names.aliases.labels
    return (
        kind if names.aliases.literal_text(name) is None else "literal",
        quote(readable),
        label if has_label else "",
        names.aliases.prefixed(name) if has_label else "",
        ", ".join(type_names(graph, names.ids[name])) if kind == "entity" else "",
        shortened(graph.descriptions.get(name, "")),
    )


def _table(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    return filled_table(dict(zip(titles, map(list, zip(*rows, strict=True)), strict=True)))
