"""`folq.load`: telling the kinds of source apart."""

import os
from pathlib import Path
from typing import Any

from folq.errors import DataError
from folq.graph import betae
from folq.graph.download import BENCHMARKS, fetch
from folq.graph.graph import Graph
from folq.graph.memory import checked_triples
from folq.graph.tables import read_triples

WORLD = Path(__file__).parent / "world" / "world.tsv"
_SPLIT_NAMES = {
    "train": "train",
    "valid": "valid",
    "validation": "valid",
    "val": "valid",
    "dev": "valid",
    "test": "test",
}
_TABLE_SUFFIXES = ("", "tsv", "csv", "txt")


def load(source: Any, *, header: bool | None = None) -> Graph:
    """Read a graph from triples, a DataFrame, a TSV or CSV file, several files, a folder, or a known name.

    A folder holds `train`, and optionally `valid` and `test`, as tables or in the BetaE layout. The names are
    `world`, `FB15k`, `FB15k-237` and `NELL995`. `header` settles whether a table's first row is a header.
    """
    if isinstance(source, Graph):
        return source
    if isinstance(source, str | os.PathLike):
        graph = _read_path(_locate(source), header)
    elif isinstance(source, list | tuple) and source and all(isinstance(item, str | os.PathLike) for item in source):
        graph = Graph.from_names({"train": [fact for item in source for fact in read_triples(Path(item), header)]})
    else:
        graph = Graph.from_names({"train": checked_triples(source)})
    if not len(graph):
        where = source if isinstance(source, str | os.PathLike) else "the source"
        raise DataError(f"{where} has no facts", hint="A graph needs at least one (head, relation, tail).")
    return graph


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


def _read_path(path: Path, header: bool | None) -> Graph:
    if not path.is_dir():
        return Graph.from_names({"train": read_triples(path, header)})
    if betae.is_betae(path):
        return betae.read_graph(path)
    files = _split_files(path)
    return Graph.from_names(
        {s: read_triples(files[s], header) for s in dict.fromkeys(_SPLIT_NAMES.values()) if s in files}
    )


def _split_files(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("*")):
        stem, _, suffix = path.name.casefold().removesuffix(".gz").partition(".")
        if stem in _SPLIT_NAMES and suffix in _TABLE_SUFFIXES:
            split = _SPLIT_NAMES[stem]
            if files.setdefault(split, path) != path:
                raise DataError(f"both {files[split]} and {path} could be the {split} split", hint="Move one away.")
    if "train" not in files:
        hint = "A folder needs train.tsv, and may have valid.tsv and test.tsv. Or give the path of one file."
        raise DataError(f"{folder} has no train file", hint=hint)
    return files
