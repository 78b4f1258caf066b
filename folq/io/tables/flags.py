"""Columns that change what a row means: that it is false, holds both ways, or is uncertain."""

from collections.abc import Mapping, Sequence
from enum import IntEnum

from attrs import frozen

from folq.errors import DataError
from folq.io.tables.columns import first_place, is_number, place_of
from folq.io.tables.layouts import WEIGHTS
from folq.io.tables.table import Table


class Effect(IntEnum):
    """Where several apply to a row, the greatest wins."""

    NONE = 0
    REVERSED = 1
    BOTH_WAYS = 2
    FALSE = 3


@frozen
class Flag:
    names: tuple[str, ...]
    effects: Mapping[str, Effect]
    """What each cell does to its row, by the cell's text in lower case."""
    is_certain: bool = False
    """Whether its name is enough. Otherwise the cells must fit too."""


_YES = ("true", "t", "yes", "y", "1", "+1", "1.0")
_NO = ("false", "f", "no", "n", "0", "0.0", "-1", "-1.0")
_BLANK = ("", "na", "n/a", "nan", "none", "null")
_SIGNS = {"1", "+1", "-1", "1.0", "-1.0"}


def _effects(**cells_by_effect: Sequence[str]) -> dict[str, Effect]:
    return {cell: Effect[effect.upper()] for effect, cells in cells_by_effect.items() for cell in cells}


_NEGATED = _effects(false=(*_YES, "not", "negated", "negative"), none=(*_NO, *_BLANK, "positive"))
_TRUTH = _effects(none=(*_YES, "positive"), false=(*_NO, "negative"))
_DIRECTIONS = _effects(none=("directed", "mixed", ""), both_ways=("undirected", "mutual"))
_BY_SIGN = Flag((), {sign: _TRUTH[sign] for sign in sorted(_SIGNS)})
GEPHI_TYPE = Flag(("type", "edgetype"), _DIRECTIONS)
FLAGS = (
    Flag(("negated", "isnegated"), _NEGATED, is_certain=True),
    Flag(("negation", "negate", "not", "neg", "negative", "isnegative", "false", "isfalse", "refuted"), _NEGATED),
    Flag(("qualifier",), _effects(false=("not",), none=_BLANK)),
    Flag(("truth", "istrue", "truthvalue"), _TRUTH, is_certain=True),
    Flag(("label", "true", "valid", "isvalid", "correct", "iscorrect", "holds", "exists", "groundtruth"), _TRUTH),
    Flag(("directed", "isdirected"), _DIRECTIONS | _effects(none=_YES, both_ways=_NO)),
    Flag(
        ("undirected", "isundirected", "symmetric", "issymmetric", "bidirectional", "mutual"),
        _effects(both_ways=_YES, none=(*_NO, *_BLANK)),
    ),
    Flag(
        ("direction", "directionality"),
        _DIRECTIONS
        | _effects(
            none=("forward", "->"), both_ways=("both", "bidirectional", "<->"), reversed=("backward", "reverse", "<-")
        ),
    ),
    GEPHI_TYPE,
)
_SIGNED = (*WEIGHTS, "sign", "effect", "direction", "polarity", "strand")
"""In these columns, -1 does not say that a row is false."""
_ASSERTIONS = ("polarity", "assertion", "factuality")
_DENIALS = ("negative", "neg", "negated", "absent", "false")


def find_flags(table: Table) -> dict[int, Flag]:
    flags = {}
    for place, name in enumerate(table.folded):
        flag = next((flag for flag in FLAGS if name in flag.names), None)
        if flag and _fits(flag, table, place):
            flags[place] = flag
    used = table.used_places()
    # The benchmarks of triple classification have no header, and mark each row with 1 or -1.
    if table.names is None and len(used) == 4 and table.values(used[3]) <= _SIGNS:
        flags[used[3]] = _BY_SIGN
    return flags


def _fits(flag: Flag, table: Table, place: int) -> bool:
    values = set(map(str.casefold, table.values(place)))
    if flag is GEPHI_TYPE and "undirected" not in values and "source" not in table.folded:
        return False  # `directed` is also what someone did to a film.
    if flag.is_certain:
        return True
    if not values:  # Its marks may come later.
        return flag is not GEPHI_TYPE and "" in flag.effects
    return 2 * len(values & flag.effects.keys()) > len(values)


def read_effects(table: Table, place: int, flag: Flag, numbers: Sequence[int], cells: Sequence[str]) -> list[Effect]:
    try:
        return [flag.effects[cell.casefold()] for cell in cells]
    except KeyError as error:
        row = [cell.casefold() for cell in cells].index(error.args[0])
        problem = f"cannot tell what {cells[row]!r:.60} in {table.title(place)} means for this row"
        hint = f"Write one of: {', '.join(filter(None, flag.effects))}. Or rename the column, to leave it unread."
        raise DataError(f"{table.where(numbers[row])}: {problem}", hint=hint) from None


def check_signs(table: Table, unread: Sequence[int]) -> None:
    """Refuse to leave a column of 1 and -1 unread, unless its name says that it is no truth value.

    Likewise a polarity of "negative", which may deny the fact or say that its effect is to inhibit.
    """
    for place in unread:
        values = table.values(place)
        if values <= _SIGNS and any(cell.startswith("-") for cell in values) and table.folded[place] not in _SIGNED:
            raise unclear_truth(table, place)
        words = set(map(str.casefold, values))
        if table.folded[place] in _ASSERTIONS and not words.isdisjoint(_DENIALS):
            raise unclear_truth(table, place)


def looks_boolean(table: Table, place: int) -> bool:
    values = set(map(str.casefold, table.values(place)))
    return values <= _TRUTH.keys() and not values.isdisjoint(_NO)


def unclear_truth(table: Table, place: int) -> DataError:
    hint = "In the header, call it `truth` or `negated` if it does, `relation` if it is that, or else `weight`."
    return DataError(f"{table.source}: cannot tell whether {table.title(place)} marks false rows", hint=hint)


def find_confidence(table: Table, wanted: str | int | None) -> int | None:
    """The column that was asked for, if this table has it; or else a column of numbers with a usual name."""
    if wanted is not None:
        return place_of(wanted, table.headings)
    place = first_place(("confidence", "probability"), table.folded)
    if place is None or not (values := table.values(place)):
        return place
    return place if any(is_number(cell.rstrip("% ")) for cell in values) else None


def read_confidences(table: Table, place: int, numbers: Sequence[int], cells: Sequence[str]) -> list[float]:
    """A row that gives none is certain."""
    confidences = list(map(_confidence, cells))
    for number, cell, confidence in zip(numbers, cells, confidences, strict=True):
        if not 0 <= confidence <= 1:
            hint = "A weight or a count is no confidence. Scale the column, or rename it to leave it unread."
            problem = f"{cell!r:.60} in {table.title(place)} is not a confidence from 0 to 1"
            raise DataError(f"{table.where(number)}: {problem}", hint=hint)
    return confidences


def _confidence(cell: str) -> float:
    try:
        number = float(cell.removesuffix("%").replace(",", ".") or 1)
    except ValueError:
        return float("nan")
    return number / 100 if cell.endswith("%") else number
