"""The job of each column in a table of facts."""

from collections.abc import Mapping, Sequence

from attrs import frozen

from folq.errors import DataError
from folq.io.tables.columns import HOW_TO_CHOOSE, place_of
from folq.io.tables.flags import GEPHI_TYPE, Flag, check_signs, find_flags, looks_boolean, unclear_truth
from folq.io.tables.guessing import cannot_tell, check_order
from folq.io.tables.layouts import (
    GEPHI,
    Columns,
    Layout,
    columns_by_name,
    columns_of_layout,
    find_layout,
    first_edge_place,
    names_an_end,
    names_both_ends,
)
from folq.io.tables.table import Table

_NO_LAYOUT = Layout("", "", "")


@frozen
class Roles:
    layout: Layout
    columns: Columns
    flags: Mapping[int, Flag]
    confidence: int | None
    unread: Sequence[int]


def find_roles(table: Table, choice: Sequence[str | int] | None, confidence: int | None) -> Roles:
    """`choice` is the user's `columns`, and `confidence` the column of confidences."""
    flags = find_flags(table)
    layout = find_layout(table.headings)
    if layout is None and GEPHI_TYPE in flags.values() and {GEPHI.head, GEPHI.tail} <= set(table.folded):
        layout = GEPHI
    start = first_edge_place(table)
    own = [place for place in table.used_places() if place >= start]
    free = [place for place in own if place not in flags and place != confidence]
    if choice is not None:
        columns = _chosen(table, choice)
    elif layout is not None:
        columns = columns_of_layout(layout, table, free)
    else:
        columns = _guessed(table, free, flags)
    unread = [place for place in free if place not in columns.places]
    check_signs(table, unread)
    spare = set(own) - set(columns.places)
    flags = {place: flag for place, flag in flags.items() if place in spare and place != confidence}
    if confidence not in spare:
        confidence = None
    return Roles(layout or _NO_LAYOUT, columns, flags, confidence, unread)


def _chosen(table: Table, choice: Sequence[str | int]) -> Columns:
    places = [place for part in choice if (place := place_of(part, table.headings)) is not None]
    if len(set(places)) < len(choice):
        problem = f"cannot find the columns {list(choice)} among {table.first_row()}"
        raise DataError(f"{table.source}: {problem}", hint=HOW_TO_CHOOSE)
    return Columns.in_order(places)


def _guessed(table: Table, free: Sequence[int], flags: Mapping[int, Flag]) -> Columns:
    columns = columns_by_name(table, free) if table.names else None
    if columns is None and len(free) in (2, 3) and not names_an_end(table.folded):
        columns = Columns.in_order(free)
    if columns is None:
        if len(free) == 4 and not table.names and looks_boolean(table, free[3]):
            raise unclear_truth(table, free[3])
        raise cannot_tell(table)
    for place in flags:
        if columns.relation is None and table.folded[place] == "label" and table.values(place) <= {"0", "1"}:
            raise unclear_truth(table, place)  # They may as well be the ids of two relations.
    if not names_both_ends(table.folded):
        check_order(table, columns)
    return columns
