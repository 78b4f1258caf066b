"""Reading the facts in a table whose columns have their jobs."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress

from attrs import define

from folq.errors import DataError
from folq.graph.builder import GraphBuilder
from folq.io.tables.columns import first_place, listed, parse_heading
from folq.io.tables.flags import Effect, read_confidences, read_effects
from folq.io.tables.layouts import first_edge_place
from folq.io.tables.roles import Roles
from folq.io.tables.table import Table

_UNDIRECTED_TITLES = ("# undirected graph", "% sym ")
"""How SNAP and KONECT say, above an edge list, that it holds both ways."""
_OUTCOMES = {
    Effect.FALSE: "marked false and left out",
    Effect.BOTH_WAYS: "undirected and stored both ways",
    Effect.REVERSED: "stored from tail to head",
}


@define
class _Rows:
    """Some rows, column by column."""

    numbers: Sequence[int]
    cells: dict[int, list[str]]

    def keep(self, wanted: Sequence[bool]) -> None:
        self.numbers = list(compress(self.numbers, wanted))
        self.cells = {place: list(compress(column, wanted)) for place, column in self.cells.items()}


def add_facts(table: Table, roles: Roles, edge: str, into: GraphBuilder) -> None:
    """`edge` names the relation if the table has none."""
    node_places = _node_places(table, roles)
    names = roles.columns.places
    values = [place for place in (*roles.flags, roles.confidence, *node_places) if place is not None]
    counts: Counter[str] = Counter()
    for numbers, cells in table.chunks(names, values):
        rows = _Rows(numbers, dict(zip((*names, *values), cells, strict=True)))
        _drop_or_refuse_gaps(table, roles, rows, edge, counts)
        _check_id_spaces(table, roles, rows, into)
        _add_rows(table, roles, rows, edge, counts, into)
        for end, label, kind in zip(names[::2], node_places[::2], node_places[1::2], strict=False):
            _describe(rows.cells[end], rows.cells[label], rows.cells[kind], into)
    unread = [place for place in roles.unread if place not in node_places]
    into.notes.append(_note(table, roles, edge, unread, counts))


def _node_places(table: Table, roles: Roles) -> list[int]:
    """The columns with the label and type of the head, then those of the tail. Either all are there, or none."""
    places = [first_place([name], table.folded) for name in roles.layout.node_columns]
    found = [place for place in places if place is not None and place not in roles.columns.places]
    return found if len(found) == len(places) and roles.columns.relation is not None else []


def _describe(names: Sequence[str], labels: Sequence[str], types: Sequence[str], into: GraphBuilder) -> None:
    for name, label, kind in zip(names, labels, types, strict=True):
        if name not in into.labels:  # Every fact of a node repeats them.
            into.add_label(name, label)
            into.add_type(name, kind)


def _drop_or_refuse_gaps(table: Table, roles: Roles, rows: _Rows, edge: str, counts: Counter[str]) -> None:
    layout, columns = roles.layout, roles.columns
    if all("" not in rows.cells[place] for place in columns.places):
        return
    ends = list(zip(rows.cells[columns.head], rows.cells[columns.tail], strict=True))
    if first_edge_place(table):  # The other rows are APOC's nodes.
        rows.keep(list(map(any, ends)))
    if layout.is_loose:
        rows.keep(list(map(all, ends)))
        counts["without a head or a tail and left out"] += len(ends) - len(rows.numbers)
    if layout.blank_is_edge and columns.relation is not None:
        rows.cells[columns.relation] = [relation or edge for relation in rows.cells[columns.relation]]
    for number, *cells in zip(rows.numbers, *map(rows.cells.__getitem__, columns.places), strict=True):
        if not all(cells):
            hint = "Each row is one fact, and needs a name in each of these columns."
            raise DataError(f"{table.where(number)}: a head, relation or tail is missing ({listed(cells)})", hint=hint)


def _check_id_spaces(table: Table, roles: Roles, rows: _Rows, into: GraphBuilder) -> None:
    for place in (roles.columns.head, roles.columns.tail):
        if space := parse_heading(table.headings[place]).id_space:
            into.check_space(space, rows.cells[place], table.source)


def _add_rows(table: Table, roles: Roles, rows: _Rows, edge: str, counts: Counter[str], into: GraphBuilder) -> None:
    columns = roles.columns
    heads = rows.cells[columns.head]
    tails = rows.cells[columns.tail]
    relations = [edge] * len(heads) if columns.relation is None else rows.cells[columns.relation]
    confidences = None
    if roles.confidence is not None:
        confidences = read_confidences(table, roles.confidence, rows.numbers, rows.cells[roles.confidence])
    effects = _effects(table, roles, rows, relations)
    if not effects:
        into.add(heads, relations, tails, confidences)
        counts["rows"] += len(heads)
        return
    facts = []
    for row, effect in enumerate(effects):
        confidence = 1.0 if confidences is None else confidences[row]
        if effect in (Effect.NONE, Effect.BOTH_WAYS):
            facts.append((heads[row], relations[row], tails[row], confidence))
        if effect in (Effect.REVERSED, Effect.BOTH_WAYS):
            facts.append((tails[row], relations[row], heads[row], confidence))
    if facts:
        *names, kept_confidences = zip(*facts, strict=True)
        into.add(names[0], names[1], names[2], None if confidences is None else kept_confidences)
    counts["rows"] += len(heads)
    counts.update({_OUTCOMES[effect]: effects.count(effect) for effect in _OUTCOMES})


def _effects(table: Table, roles: Roles, rows: _Rows, relations: Sequence[str]) -> list[Effect]:
    """The strongest effect on each row, or nothing if the table has no way to mark one."""
    effects = [read_effects(table, place, flag, rows.numbers, rows.cells[place]) for place, flag in roles.flags.items()]
    if (mark := roles.layout.undirected_mark) and any(relation.startswith(mark) for relation in set(relations)):
        effects.append([Effect.BOTH_WAYS if relation.startswith(mark) else Effect.NONE for relation in relations])
    if any(title.casefold().startswith(_UNDIRECTED_TITLES) for title in table.titles):
        effects.append([Effect.BOTH_WAYS] * len(relations))
    strongest = list(map(max, zip(*effects, strict=True)))
    return strongest if any(strongest) else []


def _note(table: Table, roles: Roles, edge: str, unread: Sequence[int], counts: Counter[str]) -> str:
    columns = roles.columns
    places = {"head": columns.head, "relation": columns.relation, "tail": columns.tail, "confidence": roles.confidence}
    layout = f" in {roles.layout.name}'s layout" if roles.layout.name else ""
    parts = [f"{table.source}: {counts.pop('rows', 0):,} rows{layout}"]
    parts.append(", ".join(f"{role} = {table.title(place)}" for role, place in places.items() if place is not None))
    if table.titles:
        parts.append(f"skipped above: {listed(table.titles)}")
    if columns.relation is None:
        parts.append(f"an edge list, read as the relation {edge!r}")
    if roles.flags:
        parts.append(f"rows marked by {', '.join(map(table.title, roles.flags))}")
    parts += [f"{count:,} {outcome}" for outcome, count in counts.items() if count]
    if unread:
        parts.append(f"not read: {', '.join(map(table.title, unread))}")
    return "; ".join(parts)
