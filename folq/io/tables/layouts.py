"""The known layouts of a table of facts, and the usual names of its columns. All names are as `fold` leaves them."""

from collections.abc import Collection, Sequence
from itertools import product

from attrs import frozen

from folq.io.tables.columns import first_place, fold, is_number
from folq.io.tables.table import Table


@frozen
class Layout:
    """A program's or a publisher's own table. Any column that it does not name is a property of the edge."""

    name: str
    head: str
    tail: str
    relations: tuple[str, ...] = ()
    """The columns that may hold the relation. The earliest wins; with none, the table is an edge list."""
    needs_relation: bool = False
    """Whether the names of head and tail alone are too common to tell the layout."""
    blank_is_edge: bool = False
    """Whether a row may leave its relation blank."""
    is_loose: bool = False
    """Whether a line that starts with `#`, and a row without a head or a tail, are ignored."""
    undirected_mark: str = ""
    """A relation that starts with it holds both ways."""
    node_columns: tuple[str, ...] = ()
    """The columns with the label and type of the head, then those of the tail."""


KGTK = Layout(
    "KGTK", "node1", "node2", ("label",), needs_relation=True, blank_is_edge=True, is_loose=True, undirected_mark="_"
)
APOC = Layout("APOC", "_start", "_end", ("_type",), needs_relation=True)
NETWORKX = Layout("", "(source)", "(target)")
"""Edges with attributes, as networkx and the graph formats have them."""
GEPHI = Layout("Gephi", "source", "target", ("kind", "label"), blank_is_edge=True)
"""Told by its `Type` column, which holds directions."""
LAYOUTS = (
    Layout("Neptune", "~from", "~to", ("~label",), blank_is_edge=True),
    Layout("Neo4j", ":startid", ":endid", (":type",)),
    APOC,
    KGTK,
    Layout("KGTK", "node1", "node2", ("predicate", "relation", "relationship"), needs_relation=True, is_loose=True),
    Layout("KGX", "subject", "object", ("predicate",), needs_relation=True),
    Layout("Hetionet", "source", "target", ("metaedge",), needs_relation=True),
    Layout("PrimeKG", "xindex", "yindex", ("relation",), node_columns=("xname", "xtype", "yname", "ytype")),
    Layout("STRING", "protein1", "protein2", ("mode",)),
    Layout("Pathway Commons", "participanta", "participantb", ("interactiontype",)),
    NETWORKX,
    Layout("", "h", "t", ("r",), needs_relation=True),
    Layout("", "s", "o", ("p",), needs_relation=True),
)

_ENDS = (
    ("head", "tail"),
    ("subject", "object"),
    ("source", "target"),
    ("src", "dst"),
    ("entity1", "entity2"),
    ("node1", "node2"),
)
_FROM_TO = ("from", "to")
_VAGUE_ENDS = (_FROM_TO, ("origin", "destination"), ("source", "destination"), ("start", "end"))
"""Beside another pair, these are dates or places."""
_END_SUFFIXES = ("", "id", "entity", "node", "nodeid", "name")
_RELATION_STEMS = ("predicate", "relation", "relationship", "rel")
RELATIONS = (*map("".join, product(_RELATION_STEMS, ("", "type", "id", "name"))), "edgetype", "edgelabel", "_type")
_VAGUE_RELATIONS = ("type", "label")
_RIVALS = ("kind", "verb", "pred", "interaction")
LIKELY_RELATIONS = (*_RIVALS, "edge", "link", "property", "attribute")
"""These hold the relation only where no other column could."""
_PROPERTIES = ("", "id", "~id", "_id", "index", "weight", "score", "confidence", "count", "distance", "time", "date")
WEIGHTS = (
    *("weight", "score", "count", "distance", "dist", "value", "rating", "strength", "cost", "length"),
    *("frequency", "amount", "capacity", "timestamp"),
)


@frozen
class Columns:
    head: int
    relation: int | None
    """None in an edge list."""
    tail: int

    @classmethod
    def in_order(cls, places: Sequence[int]) -> Columns:
        return cls(places[0], places[1] if len(places) == 3 else None, places[-1])

    @property
    def places(self) -> list[int]:
        return [place for place in (self.head, self.relation, self.tail) if place is not None]


def find_layout(names: Sequence[str]) -> Layout | None:
    folded = list(map(fold, names))
    for layout in LAYOUTS:
        has_ends = folded.count(layout.head) == folded.count(layout.tail) == 1
        if has_ends and (not layout.needs_relation or any(folded.count(name) == 1 for name in layout.relations)):
            return layout
    return None


def first_edge_place(table: Table) -> int:
    """In APOC's export of a whole graph, the columns before this one belong to the nodes. Any other table has 0."""
    if find_layout(table.headings) is not APOC or not {"_id", "_labels"} <= set(table.folded):
        return 0
    return min(map(table.folded.index, (APOC.head, APOC.tail, *APOC.relations)))


def is_facts_header(cells: Sequence[str]) -> bool:
    """Whether a row has a known layout, or usual names for two of head, relation and tail."""
    folded = list(map(fold, cells))
    heads, tails = _find_ends(folded)
    has_relation = not set(folded).isdisjoint((*RELATIONS, *_VAGUE_RELATIONS))
    return [bool(heads), has_relation, bool(tails)].count(True) >= 2 or find_layout(cells) is not None


def are_usual_ends(head: str, tail: str) -> bool:
    return (fold(head), fold(tail)) in (*_ENDS, _FROM_TO, *((layout.head, layout.tail) for layout in LAYOUTS))


def names_an_end(folded: Sequence[str]) -> bool:
    return any(_find_ends(folded))


def names_both_ends(folded: Sequence[str]) -> bool:
    return all(_find_ends(folded))


def relation_named(names: Sequence[str]) -> int | None:
    """The column with a usual name for the relation, unless two could be it."""
    folded = list(map(fold, names))
    place = first_place((*RELATIONS, *_VAGUE_RELATIONS), folded)
    if place is None or folded.count(folded[place]) > 1 or (folded[place] == "type" and "label" in folded):
        return None
    return place


def columns_of_layout(layout: Layout, table: Table, free: Collection[int]) -> Columns:
    """`free` are the columns that have no other job."""
    folded = table.folded
    filled = [name if place in free and table.values(place) else "" for place, name in enumerate(folded)]
    if layout is GEPHI:  # It exports a `Label` column even if that is empty.
        relation = first_place((*RELATIONS, *layout.relations, *LIKELY_RELATIONS), filled)
    else:
        relation = first_place(layout.relations, folded)
    if relation is None:
        relation = relation_named(filled)
    return Columns(folded.index(layout.head), relation, folded.index(layout.tail))


def columns_by_name(table: Table, free: Collection[int]) -> Columns | None:
    """By the usual names, if they leave no doubt."""
    folded = [name if place in free else "" for place, name in enumerate(table.folded)]
    heads, tails = _find_ends(folded)
    relation = relation_named(folded)
    rest = [place for place in free if place not in (*heads, relation, *tails) and folded[place] not in _PROPERTIES]
    if relation is not None and len(heads) + len(rest) + len(tails) == 2:
        heads = heads or [rest.pop(0)]
        tails = tails or [rest.pop(0)]
    if len(heads) != 1 or len(tails) != 1:
        return None
    if relation is not None:
        has_rival = folded[relation] in _VAGUE_RELATIONS and any(folded[place] in _RIVALS for place in rest)
        return None if has_rival else Columns(heads[0], relation, tails[0])
    numeric = [place for place in rest if all(map(is_number, table.values(place)))]
    rest = [place for place in rest if place not in numeric or folded[place] not in WEIGHTS]
    match rest:
        case []:
            return Columns(heads[0], None, tails[0])
        case [only] if folded[only] in LIKELY_RELATIONS or (heads[0] < only < tails[0] and only not in numeric):
            return Columns(heads[0], only, tails[0])
        case _:
            return None


def _find_ends(folded: Sequence[str]) -> tuple[list[int], list[int]]:
    """The columns that could be the head, and those that could be the tail. A matching pair beats lone names."""
    heads, tails = _end_places(folded, _ENDS)
    pairs = [pair for ends in _ENDS if (pair := _find_pair(folded, *ends))]
    # Alone, `source` more likely says where a fact is from.
    if all(folded[place] == "source" for place in (*heads, *tails)):
        pairs = [pair for ends in _VAGUE_ENDS if (pair := _find_pair(folded, *ends))][:1]
    if len(pairs) == 1:
        return [pairs[0][0]], [pairs[0][1]]
    return _end_places(folded, (*_ENDS, _FROM_TO))


def _find_pair(folded: Sequence[str], head: str, tail: str) -> tuple[int, int] | None:
    for suffix in _END_SUFFIXES:
        if folded.count(head + suffix) == folded.count(tail + suffix) == 1:
            return folded.index(head + suffix), folded.index(tail + suffix)
    return None


def _end_places(folded: Sequence[str], ends: Sequence[tuple[str, str]]) -> tuple[list[int], list[int]]:
    heads = {head + suffix for head, _ in ends for suffix in _END_SUFFIXES}
    tails = {tail + suffix for _, tail in ends for suffix in _END_SUFFIXES}
    return (
        [place for place, name in enumerate(folded) if name in heads],
        [place for place, name in enumerate(folded) if name in tails],
    )
