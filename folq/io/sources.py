"""From what a user names to the parts that it holds: the files of a folder, or the sheets of a workbook."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any
lazy from tempfile import TemporaryDirectory

from attrs import Factory, define

from folq.errors import DataError
from folq.graph.graph import SPLITS, Graph
from folq.io import files
from folq.io.formats.detection import BY_SUFFIX, TABLE, UNLESS_RECOGNISED, detect
from folq.io.formats.objects import is_graph_object
from folq.io.saved import read_graph
from folq.io.tables.columns import listed
from folq.io.tables.delimited import Sheet
from folq.io.tables.opening import TABLE_FORMATS
from folq.io.tables.records import is_frame
lazy from folq.io.download import BENCHMARKS, fetch
lazy from folq.io.formats import betae
lazy from folq.io.formats.workbook import read_sheets

WORLD = Path(__file__).parent / "world" / "world.tsv"
_ROLES = {
    **{role: role for role in (*SPLITS, "nodes", "literals", "labels", "descriptions")},
    **dict.fromkeys(("validation", "val", "dev"), "valid"),
    "relation-labels": "labels",
}
"""By the name of a file in a folder, or of a sheet."""
_OPENKE_ROLES = {f"{split}2id": split for split in SPLITS}
_READ_IN_FOLDERS = {*TABLE_FORMATS, *BY_SUFFIX, *UNLESS_RECOGNISED, "sif"} - {"folq"}


@define
class File:
    """One that is not a table."""

    path: Path
    format: str

    def __str__(self) -> str:
        return str(self.path)


@define
class Contents:
    """A part is a `File`, a table's path, a `Sheet` or a Python object."""

    whole: Graph | None = None
    """A graph that is kept as ids already. The parts add to it."""
    splits: dict[str, list[Any]] = Factory(lambda: defaultdict(list))
    """The parts that hold facts."""
    others: dict[str, list[Any]] = Factory(lambda: defaultdict(list))
    """Sources of `nodes`, `literals`, `labels` and `descriptions`, which are yet to be opened."""
    notes: list[str] = Factory(list)

    def add_source(self, source: Any) -> None:
        """What `folq.load` takes as its first argument."""
        if isinstance(source, list | tuple) and source and all(map(_is_source, source)):
            for part in source:
                self.add_source(part)
        elif isinstance(source, Graph):
            self._set_whole(source, "a Graph")
        elif not is_path(source):
            self.splits["train"].append(source)
        elif files.is_folder(path := _locate(source)):
            self._add_folder(path)
        elif (kind := _detect(path)) == "folq":
            self._set_whole(_read_saved(path), str(path))
        elif kind == "xlsx":
            self._add_workbook(path)
        else:
            self.splits["train"].append(_part(path, kind))

    def open(self, role: str, sources: list[Any] | None = None) -> list[Any]:
        """The parts of one role's sources: by default, of all that were found or given."""
        parts = []
        for source in self.others[role] if sources is None else sources:
            if is_path(source):
                parts += self._open_file(files.unwrap(Path(source).expanduser()))
            elif is_frame(source) or is_graph_object(source) or isinstance(source, Mapping | Sheet):
                parts.append(source)
            else:
                hint = "Give a file, DataFrame or mapping."
                raise DataError(f"cannot read {role} from {type(source).__name__}", hint=hint)
        return parts

    def _open_file(self, path: Path) -> list[Any]:
        if files.is_folder(path) or (kind := _detect(path)) == "folq":
            raise DataError(f"{path} is a whole graph, not a table", hint="Give one file of it.")
        return list(self._sheets(path).values()) if kind == "xlsx" else [_part(path, kind)]

    def _set_whole(self, graph: Graph, name: str) -> None:
        if self.whole is not None:
            hint = "Load one, then add the other's facts with kg.add(other.triples())."
            raise DataError(f"{name} is a whole graph, and so is another source", hint=hint)
        self.whole = graph

    def _add_folder(self, folder: Path) -> None:
        readable = [path for path in files.files_in(folder) if files.suffix_of(path) in _READ_IN_FOLDERS]
        found = _by_role(readable, _ROLES)
        if betae.is_betae(folder):
            self._set_whole(betae.read_graph(folder), str(folder))
            for path in found.pop("literals", []):
                self.notes.append(f"{path} is read only if named, since more facts set the published queries aside")
        else:
            splits = found if "train" in found else found | _by_role(readable, {"edges": "train"})
            splits = splits if "train" in splits else _by_role(readable, _OPENKE_ROLES)
            _check_splits(splits, folder, readable)
            for split in SPLITS:
                self.splits[split] += self.open(split, splits.get(split, []))
        for role in found.keys() - SPLITS:
            self.others[role] += found[role]

    def _add_workbook(self, path: Path) -> None:
        """Its sheets are known by name, as a folder's files are. The others hold facts."""
        sheets = self._sheets(path)
        roles = {title: _ROLES.get(title.strip().casefold()) for title in sheets}
        for title, role in roles.items():
            if role is not None and role not in SPLITS:
                self.others[role].append(sheets[title])
            else:
                self.splits[role if role and "train" in roles.values() else "train"].append(sheets[title])

    def _sheets(self, path: Path) -> dict[str, Sheet]:
        if _is_sheet(path):
            sheets, _ = read_sheets(path.parent, only=path.name)
            return sheets
        sheets, unread = read_sheets(path)
        if unread:
            self.notes.append(f"{path}: sheets not read, as they are hidden or hold no table: {listed(unread)}")
        return sheets


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_source(item: object) -> bool:
    """As opposed to a triple."""
    return is_path(item) or is_frame(item) or is_graph_object(item) or isinstance(item, Graph)


def _is_sheet(path: Path) -> bool:
    """`book.xlsx/People` is one sheet of a workbook."""
    return BY_SUFFIX.get(files.suffix_of(path.parent)) == "xlsx" and not files.is_folder(path.parent)


def _detect(path: Path) -> str:
    return "xlsx" if _is_sheet(path) else detect(path)


def _part(path: Path, kind: str) -> Path | File:
    return path if kind == TABLE else File(path, kind)


def _locate(source: str | os.PathLike[str]) -> Path:
    """A path that exists comes first, then `world`, a folder under FOLQ_DATA, and a benchmark to download."""
    name = os.fspath(source)
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises at an unknown user)
    if name and (files.exists(path) or _is_sheet(path)):
        return files.unwrap(path)
    if name.casefold() == "world":
        return WORLD
    benchmark = next((known for known in BENCHMARKS if known.casefold() == name.casefold()), None)
    if name and (root := os.environ.get("FOLQ_DATA")):
        for folder in [BENCHMARKS[benchmark].folder, name] if benchmark else [name]:
            if files.exists(path := Path(root, folder)):
                return files.unwrap(path)
    if benchmark is None:
        hint = f"Give a file, a folder, or one of: {', '.join(['world', *BENCHMARKS])}."
        raise DataError(f"there is no file, folder or graph called {name!r:.200}", hint=hint)
    return fetch(benchmark)


def _read_saved(path: Path) -> Graph:
    if path.is_file() and not files.is_compressed(path):
        return read_graph(path)
    with TemporaryDirectory() as folder:  # safetensors reads a file's metadata only from the disk.
        unpacked = Path(folder, path.name)
        unpacked.write_bytes(files.read_bytes(path))
        return read_graph(unpacked)


def _by_role(paths: list[Path], roles: Mapping[str, str]) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in paths:
        if role := roles.get(Path(files.plain_name(path)).stem):
            found.setdefault(role, []).append(path)
    return found


def _check_splits(found: Mapping[str, list[Path]], folder: Path, readable: list[Path]) -> None:
    for split in SPLITS:
        if len(paths := found.get(split, [])) > 1:
            raise DataError(f"both {paths[0]} and {paths[1]} could be the {split} split", hint="Move one away.")
    if "train" not in found:
        hint = "A folder needs train.tsv, and may have valid.tsv and test.tsv."
        if present := [path.name for path in readable if path.suffix]:
            hint += f" Or give the paths of its files, as {folder / 'NAME'}: {listed(present)}."
        raise DataError(f"{folder} has no train file", hint=hint)
