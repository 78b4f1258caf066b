"""Which columns of a table hold the head, the relation and the tail."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from folq.errors import DataError

type Choice = Sequence[str | int] | Mapping[str, str | int] | str
"""What a user gives as `columns=`."""
type Sample = Sequence[Sequence[str]]

# Neptune, Neo4j's importer and its export, and KGTK. Their names settle the matter.
_OF_TOOLS = [
    names.split() for names in ("~from ~label ~to", ":startid :type :endid", "start type end", "node1 label node2")
]
_LETTERS = ["h", "r", "t"], ["s", "p", "o"]
_ENDS = (
    ("head", "tail"),
    ("subject", "object"),
    ("source", "target"),
    ("src", "dst"),
    ("entity1", "entity2"),
    ("node1", "node2"),
    ("from", "to"),
)
_END_SUFFIXES = ("", "id", "entity", "node", "nodeid", "name")
# KGX has both a predicate and a relation, and means the first.
_RELATIONS = (
    *(
        stem + suffix
        for stem in ("predicate", "relation", "relationship", "rel")
        for suffix in ("", "type", "id", "name")
    ),
    *("edgetype", "edgelabel", "type", "label"),
)
_LIKELY_RELATIONS = ("kind", "edge", "link", "verb", "pred", "property", "interaction")
_ATTRIBUTES = ("", "id", "~id", "index", "weight", "score", "confidence", "count", "distance", "time", "date")
_NEO4J = re.compile(r".*(:(?:START_ID|END_ID|TYPE|ID|LABEL))(?:\((.*)\))?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
_ENOUGH_ROWS = 20
HOW_TO_CHOOSE = (
    'Choose them with columns=("head", "relation", "tail") or --columns head,relation,tail: names, or positions from 0.'
)


class Columns(NamedTuple):
    head: int
    relation: int | None
    """None in an edge list."""
    tail: int


def fold(name: str) -> str:
    """A column's name without what varies between programs: case, spacing, and a type after a colon."""
    if match := _NEO4J.fullmatch(name):
        name = match[1]
    return re.sub(r'[#"?\s_-]|(?<=.):(string|int|long)$', "", name.casefold())


def id_space(name: str) -> str | None:
    """The `Person` of Neo4j's `:START_ID(Person)`."""
    return match[2] if (match := _NEO4J.fullmatch(name)) else None


def listed(cells: Sequence[str]) -> str:
    return ", ".join(f"{cell!r:.60}" for cell in cells[:24])


def parse_choice(choice: Choice | None) -> list[str | int] | None:
    """Head, relation and tail; or head and tail."""
    if choice is None:
        return None
    if isinstance(choice, Mapping) and set(choice) | {"relation"} == {"head", "relation", "tail"}:
        choice = [choice[role] for role in ("head", "relation", "tail") if role in choice]
    parts = [part.strip() for part in choice.split(",")] if isinstance(choice, str) else choice
    if not (isinstance(parts, list | tuple) and len(parts) in (2, 3) and all(type(p) in (str, int) for p in parts)):
        raise DataError(
            f"columns must be three columns, or two for an edge list, not {choice!r:.200}", hint=HOW_TO_CHOOSE
        )
    return list(parts)


def place_of(wanted: str | int, names: Sequence[str]) -> int | None:
    """By exact name, then as `fold` sees it, then by position."""
    for same in (lambda name: name == wanted, lambda name: fold(name) == fold(str(wanted))):
        places = [place for place, name in enumerate(names) if isinstance(wanted, str) and same(name)]
        if places:
            return places[0] if len(places) == 1 else None
    return int(wanted) if str(wanted).isdecimal() and int(wanted) < len(names) else None


def looks_like_header(cells: Sequence[str], choice: Sequence[str | int] | None) -> bool:
    if named := [part for part in choice or () if not str(part).isdecimal()]:
        return {fold(str(part)) for part in named} <= set(map(fold, cells))
    folded = list(map(fold, cells))
    known = (*_ends_named(folded), [name for name in folded if name in _RELATIONS])
    return sum(map(bool, known)) >= 2 or any(set(names) <= set(folded) for names in (*_OF_TOOLS, *_LETTERS))


def are_usual_ends(head: str, tail: str) -> bool:
    return (fold(head), fold(tail)) in (*_ENDS, *((names[0], names[2]) for names in _LETTERS))


def choose_columns(
    names: Sequence[str] | None, sample: Sample, choice: Sequence[str | int] | None, where: str
) -> Columns:
    """`names` is the header, if there is one. The rows of `sample` are as wide as the table."""
    shown = names or sample[0]
    if choice is not None:
        places = [place_of(part, names or [""] * len(shown)) for part in choice]
        if None in places or len(set(places)) < len(places):
            raise DataError(
                f"{where}: cannot find the columns {list(choice)} among {listed(shown)}", hint=HOW_TO_CHOOSE
            )
        return _in_order([place for place in places if place is not None])
    folded = list(map(fold, names or [""] * len(shown)))
    used = [place for place, name in enumerate(folded) if name or any(row[place] for row in sample)]
    found = _by_name(folded, used) if any(folded) else None
    if found is None and len(used) in (2, 3) and not any(_ends_named(folded)) and not _misordered(sample, used):
        found = _in_order(used)
    if found is None:
        problem = f"cannot tell which of its {len(used)} columns are head, relation and tail"
        nodes = "\nIf it is a table of nodes, give it as labels= or --labels, beside the table of edges."
        has_ids = not {"~id", ":id", "id"}.isdisjoint(map(fold, shown))
        raise DataError(f"{where}: {problem}: {listed(shown)}", hint=HOW_TO_CHOOSE + nodes * has_ids)
    return found


def relation_named(names: Sequence[str]) -> int | None:
    folded = list(map(fold, names))
    name = next((name for name in _RELATIONS if name in folded), None)
    unclear = name is None or folded.count(name) > 1 or (name == "type" and "label" in folded)
    return None if unclear else folded.index(str(name))


def _in_order(places: Sequence[int]) -> Columns:
    return Columns(places[0], places[1] if len(places) == 3 else None, places[-1])


def _ends_named(folded: Sequence[str]) -> list[list[int]]:
    """The columns that could be the head, and those that could be the tail."""
    usual = ({ends[side] + suffix for ends in _ENDS for suffix in _END_SUFFIXES} for side in (0, 1))
    return [[place for place, name in enumerate(folded) if name in names] for names in usual]


def _by_name(folded: list[str], used: list[int]) -> Columns | None:
    for names in (*_OF_TOOLS, *_LETTERS):
        if all(folded.count(name) == 1 for name in names) and (names != _OF_TOOLS[2] or not any(_ends_named(folded))):
            return Columns(*map(folded.index, names))
    heads, tails = _ends_named(folded)
    pairs = {
        ends: (folded.index(ends[0] + suffix), folded.index(ends[1] + suffix))
        for ends in (*_ENDS, ("~from", "~to"), (":startid", ":endid"))
        for suffix in _END_SUFFIXES[::-1]  # So that the plainest wins.
        if folded.count(ends[0] + suffix) == folded.count(ends[1] + suffix) == 1
    }
    if len(pairs) > 1:
        pairs.pop(("from", "to"), None)  # Beside another pair, these are dates.
    if len(pairs) == 1:
        heads, tails = ([place] for place in next(iter(pairs.values())))
    relation = relation_named(folded)
    rest = [place for place in used if place not in (*heads, relation, *tails) and folded[place] not in _ATTRIBUTES]
    if relation is not None and len(heads) + len(rest) + len(tails) == 2:
        heads = heads or [rest.pop(0)]
        tails = tails or [rest.pop(0)]
    if len(heads) != 1 or len(tails) != 1:
        return None
    if relation is None and rest:
        if len(rest) > 1 or not (heads[0] < rest[0] < tails[0] or folded[rest[0]] in _LIKELY_RELATIONS):
            return None
        relation = rest[0]
    return Columns(heads[0], relation, tails[0])


def _misordered(sample: Sample, used: Sequence[int]) -> bool:
    """Whether the middle of three columns holds entities, and another the relation or a weight."""
    if len(used) != 3:
        return False
    first, middle, last = ({row[place] for row in sample} for place in used)
    if all("." in cell and _NUMBER.fullmatch(cell) for cell in last) and not middle.isdisjoint(first):
        return True
    few, other = sorted((first, last), key=len)
    are_entities = 2 * len(middle & other) > len(middle) or (few is last and 2 * len(middle) > len(sample))
    return len(sample) >= _ENOUGH_ROWS and min(len(middle), len(other)) > 3 * len(few) and are_entities
