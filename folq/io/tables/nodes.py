"""Tables with a row for each entity: its id, label, types, description and attributes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress

from attrs import frozen

from folq.errors import DataError
from folq.graph.builder import GraphBuilder
from folq.io.tables import kgtk
from folq.io.tables.cells import Attribute, find_attribute, find_totals, split_lists
from folq.io.tables.columns import first_place, fold, is_number, listed, parse_heading, place_of
from folq.io.tables.layouts import columns_by_name, find_layout, first_edge_place
from folq.io.tables.table import Table

_SURE_IDS = ("node1", "~id", ":id", "_id", "nodeindex", "stringproteinid", "id", "@id", "nodeid", "entityid")
_LIKELY_IDS = ("qid", "iri", "uri", "entity", "node", "key")
IDS = (*_SURE_IDS, *_LIKELY_IDS)
LABELS = ("name", "label", "rdfs:label", "title", "nodename", "preferredname")
_TOOL_TYPES = {":label": ";", "~label": ";", "_labels": ":"}
"""With what each of them separates several types."""
_TYPES = ("type", "kind", "category", "nodetype", "entitytype", "rdf:type", "@type")
_LIKELY_DESCRIPTIONS = ("desc", "definition", "abstract", "summary", "annotation")
"""These serve as descriptions, and stay relations too."""


@frozen
class NodeColumns:
    key: int
    labels: Sequence[int]
    """A row's label is the first of these that it fills."""
    types: Sequence[int]
    description: int | None
    others: Sequence[int]
    is_kgtk: bool


def is_nodes_header(cells: Sequence[str], label_column: str | int | None) -> bool:
    known = {*IDS, *LABELS, *_TOOL_TYPES, *_TYPES, "description"}
    if isinstance(label_column, str):
        known.add(fold(label_column))
    return not known.isdisjoint(map(fold, cells))


def find_node_columns(table: Table, label: int | None, into: GraphBuilder) -> NodeColumns:
    """`label` is the column that the user chose for the labels."""
    own = table.used_places()
    if end := first_edge_place(table):
        own = [place for place in own if place < end]
    folded = [name if place in own and name != ":ignore" else "" for place, name in enumerate(table.folded)]
    if folded.count(":id") > 1:
        raise DataError(f"{table.source}: an id made of several columns", hint="Join them into one :ID column.")
    key = first_place(_SURE_IDS, folded)
    if key is None:
        key = _likely_key(table, own, into)
    folded[key] = ""

    def places(names: Sequence[str]) -> list[int]:
        return [place for name in names for place in own if folded[place] == name and place != label]

    labels = places(LABELS) if label is None else [label]
    tool_types = places(list(_TOOL_TYPES))
    types = tool_types or places(_TYPES)
    description = first_place(("description", *_LIKELY_DESCRIPTIONS), folded)
    taken = {*labels[:1], *tool_types, *types[:1], *places(["description"])[:1]}
    others = [place for place in own if folded[place] and place not in taken]
    return NodeColumns(key, labels, types, description, others, _is_kgtk(table, labels))


def _likely_key(table: Table, own: Sequence[int], into: GraphBuilder) -> int:
    """Of a few likely columns, the first that holds the graph's names and tells the rows apart."""
    first = own[:1]
    if table.names and not table.folded[own[0]] and all(map(str.isdecimal, table.values(own[0]))):
        first = [*own[1:2], own[0]]  # The first may only count the rows, as pandas does.
    places = (first_place(_LIKELY_IDS, table.folded), *first, first_place(LABELS, table.folded))
    candidates = [place for place in places if place is not None]

    def fitness(place: int) -> tuple[bool, bool]:
        values = table.values(place)
        return any(value in into.entities for value in values), len(values) == len(table.sample)

    return max(candidates, key=fitness)


def _is_kgtk(table: Table, labels: Sequence[int]) -> bool:
    """Its node files are told by their labels, all of which are quoted."""
    cells = table.values(labels[0]) if labels else set()
    languages = [kgtk.unquote(cell)[1] for cell in cells]
    return bool(cells) and None not in languages and (any(languages) or table.headings[labels[0]] == "label")


def check_nodes_header(table: Table, into: GraphBuilder) -> None:
    """Refuse a table of edges, and one whose first row is a node."""
    folded = table.folded
    has_key = first_place((*IDS, *LABELS), folded) is not None
    layout = find_layout(table.headings)
    if (layout and not first_edge_place(table)) or (not has_key and columns_by_name(table, table.used_places())):
        hint = "Give it as the source, and a table with a row for each entity as nodes= or --nodes."
        raise DataError(f"{table.source} is a table of facts, not of nodes: {table.first_row()}", hint=hint)
    if table.names and is_nodes_header(table.names, None):
        return
    key = table.headings[table.used_places()[0]]
    recurs = any(name in table.values(place) for place, name in enumerate(table.headings))
    if not table.names or recurs or is_number(key) or key in into.entities:
        hint = "Add a first row that names its columns, such as id,name,type. Labels alone go in labels= or --labels."
        raise DataError(f"{table.source}: a table of nodes needs a header, not {table.first_row()}", hint=hint)


def add_nodes(table: Table, label_column: str | int | None, into: GraphBuilder) -> None:
    label = None if label_column is None else place_of(label_column, table.headings)
    columns = find_node_columns(table, label, into)
    is_kgx = any(cell.startswith("biolink:") for place in columns.types for cell in table.values(place))
    attributes = [find_attribute(table, place, "|" if is_kgx or columns.is_kgtk else "") for place in columns.others]
    space = parse_heading(table.headings[columns.key]).id_space
    totals = find_totals(table, columns.key)
    count = 0
    for numbers, names, cells in node_rows(table, columns, columns.others, totals):
        if "" in names:
            problem = f"the id in {table.title(columns.key)} is missing"
            raise DataError(f"{table.where(numbers[names.index('')])}: {problem}", hint="Each row is one node.")
        if space:
            into.check_space(space, names, table.source)
        into.add_entities(names)
        describe_nodes(table, columns, names, cells, into)
        for attribute in attributes:
            owners, items = split_lists(names, cells[attribute.place], attribute.list_separator)
            items = attribute.rewritten(items)
            if columns.is_kgtk:
                items = [kgtk.unquote(item)[0] for item in items]
            if attribute.kind == "number":
                _check_numbers(table, attribute, dict(zip(names, numbers, strict=True)), owners, items)
            into.add_attributes(owners, attribute.relation, items, attribute.kind)
        count += len(names)
    into.notes.append(_note(table, columns, attributes, count, totals))


def _note(table: Table, columns: NodeColumns, attributes: Sequence[Attribute], count: int, totals: str | None) -> str:
    parts = [f"{table.source}: {count:,} nodes", roles_note(table, columns)]
    if totals:
        parts.append(f"the row {totals!r} was left out, since it sums the others")
    if table.titles:
        parts.append(f"skipped above: {listed(table.titles)}")
    if attributes:
        parts.append(f"relations: {listed([attribute.relation for attribute in attributes])}")
    for attribute in attributes:
        if attribute.strays:
            parts.append(f"names among the values of {attribute.relation!r}: {listed(attribute.strays[:3])}")
    unnamed = [place for place in table.used_places() if table.folded[place] in ("", ":ignore")]
    if unread := [table.title(place) for place in unnamed if place != columns.key]:
        parts.append(f"not read: {', '.join(unread)}")
    return "; ".join(parts)


def node_rows(
    table: Table, columns: NodeColumns, attributes: Sequence[int], ignored: str | None = None
) -> Iterator[tuple[Sequence[int], list[str], dict[int, list[str]]]]:
    """The numbers of some rows, their ids, and their cells by column. KGTK has comments, and APOC rows of edges."""
    described = [] if columns.description is None else [columns.description]
    places = list({*columns.labels, *columns.types, *described, *attributes})
    may_skip = columns.is_kgtk or first_edge_place(table) > 0
    for numbers, (names, *cells) in table.chunks([columns.key], places):
        if may_skip or (ignored and ignored in names):
            wanted = [name != ignored and not (may_skip and name[:1] in ("", "#")) for name in names]
            numbers = list(compress(numbers, wanted))
            names, *cells = (list(compress(column, wanted)) for column in (names, *cells))
        yield numbers, names, dict(zip(places, cells, strict=True))


def describe_nodes(
    table: Table, columns: NodeColumns, names: Sequence[str], cells: Mapping[int, list[str]], into: GraphBuilder
) -> None:
    """Add the labels, types and descriptions."""
    if columns.labels:
        labels = cells[columns.labels[0]]
        for place in columns.labels[1:]:
            labels = [label or other for label, other in zip(labels, cells[place], strict=True)]
        _add_texts(names, labels, columns.is_kgtk, into.add_label)
    if columns.description is not None:
        _add_texts(names, cells[columns.description], columns.is_kgtk, into.add_description)
    for place in columns.types:
        into.add_types(*split_lists(names, cells[place], _TOOL_TYPES.get(table.folded[place], ";|")))
    if node_type := parse_heading(table.headings[columns.key]).node_type:
        into.add_types(names, [node_type] * len(names))


def _add_texts(names: Sequence[str], cells: list[str], is_kgtk: bool, add: Callable[[str, str, bool], None]) -> None:
    for name, cell in zip(*split_lists(names, cells, "|" if is_kgtk else ""), strict=True):
        if is_kgtk:
            text, language = kgtk.unquote(cell)
            add(name, text, language == "en")
        else:
            add(name, cell, False)


def _check_numbers(
    table: Table, attribute: Attribute, rows: Mapping[str, int], owners: Sequence[str], items: Sequence[str]
) -> None:
    for owner, item in zip(owners, items, strict=True):
        try:
            float(item or 0)
        except ValueError:
            problem = f"{item!r:.60} in {table.title(attribute.place)} is not a number"
            raise DataError(f"{table.where(rows[owner])}: {problem}", hint="Correct it, or leave it empty.") from None


def roles_note(table: Table, columns: NodeColumns) -> str:
    roles = {"id": [columns.key], "label": columns.labels[:1], "type": columns.types}
    roles["description"] = [] if columns.description is None else [columns.description]
    return ", ".join(f"{role} = {table.title(place)}" for role, places in roles.items() for place in places)
