"""What a column's name says, and the columns that a user chooses."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from attrs import frozen

from folq.errors import DataError

type Choice = Sequence[str | int] | Mapping[str, str | int] | str
"""What a user gives as `columns=`."""

HOW_TO_CHOOSE = (
    'Choose them with columns=("head", "relation", "tail") or --columns head,relation,tail: names, or positions from 0.'
    " Give two for an edge list."
)
ROLES = ("id", "start_id", "end_id", "label", "type", "ignore")
"""What Neo4j writes after a colon to give a column its job."""
NUMBER_TYPES = ("byte", "short", "int", "integer", "long", "float", "double")
DATE_TYPES = ("date", "datetime", "localdatetime")
_OTHER_TYPES = ("string", "char", "bool", "boolean", "time", "localtime", "duration", "point", "vector")
_SUFFIX = re.compile(
    rf"""(?P<name>.*?) (?<!\\): \s* (?P<suffix>{"|".join((*ROLES, *NUMBER_TYPES, *DATE_TYPES, *_OTHER_TYPES))})
    (?:\((?P<bracket>[^)]*)\))? (?P<array>\[\])? (?:\{{(?P<options>.*)\}})?""",
    re.IGNORECASE | re.VERBOSE,
)
_PREFIXES = ("rdf", "rdfs", "dc", "dcterms", "schema", "biolink")
"""In `rdf:type` or `dc:date`, what follows the colon is the name."""
_LABEL_OPTION = re.compile(r"""label\s*:\s*["']?([^,"']+)""")
_NUMBER = re.compile(r"[-+]?(\d++[.,]?\d*+|\.\d+)([eE][-+]?\d+)?")


@frozen
class Heading:
    """A column's name in the syntax that Neo4j and Neptune share: `age:int`, `tags:String(set)[]`, `:ID(Film)`."""

    name: str
    suffix: str = ""
    """A role or a type, in lower case."""
    is_array: bool = False
    id_space: str = ""
    node_type: str = ""
    """The `Film` of `:ID{label:Film}`."""


def parse_heading(text: str) -> Heading:
    match = _SUFFIX.fullmatch(text.strip())
    if match is None or match["name"] in _PREFIXES:
        return Heading(text.strip())
    suffix = match["suffix"].lower()
    label = _LABEL_OPTION.search(match["options"] or "")
    return Heading(
        name=match["name"].replace("\\:", ":"),
        suffix=suffix,
        is_array=bool(match["array"]),
        id_space=match["bracket"] or "" if suffix in ROLES else "",
        node_type=label[1].strip() if label else "",
    )


@lru_cache(maxsize=1024)
def fold(name: str) -> str:
    """A column's name without what varies between programs: case, spacing, and a type after a colon.

    A column with a role in Neo4j goes by that role, as in `:startid`. APOC's own columns keep their underscore.
    """
    heading = parse_heading(name[:200])
    if heading.suffix in ROLES:
        return ":" + heading.suffix.replace("_", "")
    if heading.name in ("_id", "_labels", "_start", "_end", "_type"):
        return heading.name
    return re.sub(r'[#"?\s_-]|^unnamed: \d+$', "", heading.name.casefold())


def first_place(wanted: Iterable[str], folded: Sequence[str]) -> int | None:
    """The column with the earliest of these names."""
    return next((folded.index(name) for name in wanted if name in folded), None)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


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
    if isinstance(wanted, str):
        exact = [place for place, name in enumerate(names) if name == wanted]
        places = exact or [place for place, name in enumerate(names) if fold(name) == fold(wanted)]
        if places:
            return places[0] if len(places) == 1 else None
    return int(wanted) if str(wanted).isdecimal() and int(wanted) < len(names) else None
