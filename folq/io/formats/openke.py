"""OpenKE's files: a line with the count, then a head, a tail and a relation a line, as ids."""

import io
import re
import warnings
from pathlib import Path

import numpy as np

from folq.errors import DataError
from folq.graph.builder import GraphBuilder
from folq.graph.sets import Ids
from folq.io.files import files_in, plain_name, read_text, reading

_NAME_MAPS = ("entity2id.txt", "relation2id.txt")
_COUNT_LINE = re.compile(r"\s*(\d+)[ \t]*(?:\r\n?|\n|\Z)")


def read_openke(path: Path, into: GraphBuilder) -> None:
    """Ids become the names in the maps beside the file, where there are any."""
    if plain_name(path) in _NAME_MAPS:
        hint = "Give its folder, or train2id.txt."
        raise DataError(f"{path} is one of OpenKE's name maps, and has no facts", hint=hint)
    rows = _read_rows(path)
    note = f"{path}: {len(rows):,} rows in OpenKE's order of head, tail and relation"
    if rows.shape[1] == 4:
        is_true = rows[:, 3] == 1
        rows = rows[is_true]
        note += f"; {np.count_nonzero(~is_true):,} rows marked false are left out"
    beside = {plain_name(file): file for file in files_in(path.parent)}
    entity_map, relation_map = map(beside.get, _NAME_MAPS)
    ends = _names(rows[:, :2].ravel(), entity_map, path)
    into.add(ends[::2], _names(rows[:, 2], relation_map, path), ends[1::2])
    if maps := [file.name for file in (entity_map, relation_map) if file]:
        note += f"; names from {' and '.join(maps)}"
    into.notes.append(note)


def _read_rows(path: Path) -> Ids:
    count, text = _split_count(read_text(path))
    with reading(path, "OpenKE's ids"), warnings.catch_warnings(action="ignore"):  # numpy warns of an empty split.
        rows = np.loadtxt(io.StringIO(text, newline=None), np.int64, ndmin=2)
    _check_count(count, len(rows), path)
    if not rows.size:
        return rows.reshape(0, 3)
    if rows.shape[1] != 3 and not (rows.shape[1] == 4 and np.isin(rows[:, 3], (1, 0, -1)).all()):
        hint = "A row has a head, a tail and a relation, and may end in 1 for true or -1 for false."
        raise DataError(f"{path} has {rows.shape[1]} columns", hint=hint)
    return rows


def _names(ids: Ids, name_map: Path | None, path: Path) -> list[str]:
    distinct, places = np.unique(ids, return_inverse=True)
    if name_map is None:
        names = list(map(str, distinct.tolist()))
    else:
        by_id = _read_map(name_map)
        try:
            names = [by_id[number] for number in distinct.tolist()]
        except KeyError as error:
            raise DataError(f"{path} has the id {error}, which {name_map} lacks") from None
    return list(np.array(names, object)[places].tolist())


def _read_map(path: Path) -> dict[int, str]:
    count, text = _split_count(read_text(path))
    rows = [line.strip().rsplit(None, 1) for line in io.StringIO(text, newline=None) if line.strip()]
    if odd := next((row for row in rows if len(row) != 2 or not row[1].isdecimal()), None):
        raise DataError(f"{path}: {' '.join(odd)!r:.200} is not a name and its id")
    _check_count(count, len(rows), path)
    by_id = {int(number): name for name, number in rows}
    if len(set(by_id.values())) < len(rows):
        raise DataError(f"{path} repeats a name or an id", hint="Give each name one id of its own.")
    return by_id


def _split_count(text: str) -> tuple[int | None, str]:
    if first := _COUNT_LINE.match(text):
        return int(first[1]), text[first.end() :]
    return None, text


def _check_count(stated: int | None, found: int, path: Path) -> None:
    if stated not in (None, found):
        hint = "It may be cut short. If it is whole, correct its first line."
        raise DataError(f"{path} has {found:,} rows, but its first line says {stated:,}", hint=hint)
