"""Telling the kinds of source apart."""

import os
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from folq.errors import DataError
from folq.graph.builder import EDGE, GraphBuilder
from folq.graph.graph import SPLITS, Graph
from folq.io import saved
from folq.io.download import BENCHMARKS, fetch
from folq.io.files import format_of
from folq.io.formats import betae
from folq.io.formats.objects import read_object
from folq.io.formats.rdf import RDF_FORMATS, read_rdf
from folq.io.tables.columns import Choice, listed
from folq.io.tables.labels import add_labels
from folq.io.tables.reading import TABLE_FORMATS, TableOptions, read_facts, read_labels
from folq.io.tables.records import is_frame

WORLD = Path(__file__).parent / "world" / "world.tsv"
_SPLIT_NAMES = {"train": "train", "test": "test"} | dict.fromkeys(("valid", "validation", "val", "dev"), "valid")
_READ_IN_FOLDERS = (*TABLE_FORMATS, *RDF_FORMATS)
_NOT_READ = ("xlsx", "xls", "ods", "zip", "tar", "bz2", "xz", "rdf", "owl", "xml", "jsonld", "graphml", "gexf", "pkl")


def load(
    source: Any, *, header: bool | None, columns: Choice | None, labels: Any, label_column: str | int | None
) -> Graph:
    """Takes the arguments of `folq.load`."""
    options = TableOptions(header, columns, label_column)
    label_sources = list(labels) if isinstance(labels, list | tuple) else [] if labels is None else [labels]
    if isinstance(source, list | tuple) and len(source) == 1 and _is_path(source[0]):
        source = source[0]
    path = _locate(source) if _is_path(source) else None
    if labels is None and path and path.is_dir():
        label_sources = _files_called("labels", path)
    if label_column is not None and not label_sources:
        raise DataError("label_column needs labels", hint="Give their file with labels= or --labels.")

    if (graph := source if isinstance(source, Graph) else _read_whole(path) if path else None) is not None:
        if columns is not None:
            raise DataError(f"{source} has no columns to choose", hint="Leave them out.")
        if not label_sources:
            return graph
        into = GraphBuilder.from_graph(graph)
    else:
        into = GraphBuilder()
        for split, parts in _parts_by_split(path or source).items():
            _read_parts(parts, options, into)
            into.end_split(split)
    if not any(map(len, into.splits.values())):
        where = source if path else "the source"
        raise DataError(f"{where} has no facts", hint="A graph needs at least one (head, relation, tail).")
    for part in label_sources:
        try:
            _read_labels(part, options, into)
        except DataError as error:
            if labels is not None or label_column is not None:
                raise
            into.notes.append(f"not read: {error.message}")  # Nobody asked for it, and it may be something else.
    return into.build()


def _is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def _locate(source: str | os.PathLike[str]) -> Path:
    """A path that exists comes first, then `world`, a folder under FOLQ_DATA, and a benchmark to download."""
    name = os.fspath(source)
    if name and os.path.exists(path := os.path.expanduser(name)):  # noqa: PTH110, PTH111 (pathlib's would raise)
        return Path(path)
    if name.casefold() == "world":
        return WORLD
    benchmark = next((known for known in BENCHMARKS if known.casefold() == name.casefold()), None)
    if name and (root := os.environ.get("FOLQ_DATA")):
        for folder in [BENCHMARKS[benchmark].folder, name] if benchmark else [name]:
            if os.path.exists(Path(root, folder)):  # noqa: PTH110
                return Path(root, folder)
    if benchmark is None:
        hint = f"Give a file, a folder, or one of: {', '.join(['world', *BENCHMARKS])}."
        raise DataError(f"there is no file, folder or graph called {name!r:.200}", hint=hint)
    return fetch(benchmark)


def _read_whole(path: Path) -> Graph | None:
    """The graph, if it is kept as ids already."""
    if path.is_dir():
        return betae.read_graph(path) if betae.is_betae(path) else None
    return saved.read_graph(path) if saved.is_saved(path) or format_of(path) == "folq" else None


def _parts_by_split(source: Any) -> dict[str, list[Any]]:
    if isinstance(source, list | tuple) and source and all(_is_path(part) or is_frame(part) for part in source):
        return {"train": [_locate(part) if _is_path(part) else part for part in source]}
    if not (isinstance(source, Path) and source.is_dir()):
        return {"train": [source]}
    files: dict[str, list[Any]] = {split: [] for split in SPLITS}
    for name, split in _SPLIT_NAMES.items():
        files[split] += _files_called(name, source)
        if len(files[split]) > 1:
            problem = f"both {files[split][0]} and {files[split][1]} could be the {split} split"
            raise DataError(problem, hint="Move one away.")
    if not files["train"]:
        hint = "A folder needs train.tsv, and may have valid.tsv and test.tsv. Or give the paths of its files"
        present = [path.name for path in sorted(source.glob("*.*")) if format_of(path) in _READ_IN_FOLDERS]
        hint += f": {listed(present)}." if present else "."
        raise DataError(f"{source} has no train file", hint=hint)
    return files


def _files_called(stem: str, folder: Path) -> list[Path]:
    names = {f"{stem}.{suffix}".rstrip(".") for suffix in _READ_IN_FOLDERS}
    return [path for path in sorted(folder.glob("*")) if path.name.casefold().removesuffix(".gz") in names]


def _read_parts(parts: Sequence[Any], options: TableOptions, into: GraphBuilder) -> None:
    for are_tables, group in groupby(parts, _is_table):
        if are_tables:
            read_facts(list(map(_checked, group)), options, into)
            continue
        for part in group:
            if isinstance(part, Path):
                read_rdf(part, into)
            else:
                read_object(part, options.columns, EDGE, into)


def _is_table(part: Any) -> bool:
    return format_of(part) not in RDF_FORMATS if isinstance(part, Path) else is_frame(part)


def _checked(table: Any) -> Any:
    if not isinstance(table, Path):
        return table
    if (suffix := format_of(table)) in _NOT_READ:
        hint = "Save it as TSV, CSV, Parquet, JSON Lines, Turtle or N-Triples."
        raise DataError(f"{table}: folq does not read .{suffix} files", hint=hint)
    if table.is_dir() or saved.is_saved(table):
        raise DataError(f"{table} is a whole graph, not a table", hint="Load it alone, then use kg.add.")
    return table


def _read_labels(part: Any, options: TableOptions, into: GraphBuilder) -> None:
    if isinstance(part, Mapping) or is_frame(part):
        read_labels([part], options, into)
    elif not _is_path(part):
        raise DataError(f"cannot read labels from {type(part).__name__}", hint="Give a file, DataFrame or mapping.")
    elif format_of(path := Path(part).expanduser()) in RDF_FORMATS:
        read_rdf(path, statements := GraphBuilder())
        labels = ((name, label, False) for name, labels in statements.labels.items() for label in labels)
        add_labels(labels, str(part), into)
    else:
        read_labels([_checked(path)], options, into)
