"""A graph in one safetensors file, which opens without parsing facts and cannot run code."""

import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from attrs import asdict
lazy from safetensors import SafetensorError, safe_open
lazy from safetensors.numpy import save

from folq.durable import replacing
from folq.errors import DataError
from folq.graph.aliases import Aliases
from folq.graph.graph import SPLITS, Graph
from folq.graph.sets import Ids, distinct_rows
from folq.graph.types import Types
from folq.graph.vocabulary import Vocabulary

FORMAT, VERSION = "folq-graph", 2
_TEXT, _TYPES, _CONFIDENCES = "text", "types", "{}_confidences"


def is_saved(path: Path) -> bool:
    """By its contents, whatever it is called."""
    if not path.is_file():  # Looking into a pipe would use it up.
        return False
    try:
        with path.open("rb") as file:
            start = file.read(256)
    except OSError:
        return False
    return start[8:].startswith(b'{"__metadata__"') and FORMAT.encode() in start


def write_graph(path: Path, graph: Graph) -> None:
    text = {
        "entities": graph.entities,
        "relations": graph.relations,
        "types": graph.entity_types.names.names,
        "descriptions": graph.descriptions,
        **asdict(graph.entity_names.aliases, recurse=False),
    }
    arrays: dict[str, Any] = {split: np.ascontiguousarray(facts, np.int32) for split, facts in graph.splits.items()}
    arrays |= {_CONFIDENCES.format(split): own for split, own in graph.split_confidences.items()}
    arrays[_TYPES] = np.stack(graph.entity_types.members.pairs(), axis=1).astype(np.int32)
    arrays[_TEXT] = np.frombuffer(json.dumps(text).encode(), np.uint8)
    try:
        with replacing(path) as draft:
            draft.write_bytes(save(arrays, {"format": FORMAT, "version": str(VERSION), "crc32": _checksum(arrays)}))
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror}") from None


def read_graph(path: Path) -> Graph:
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata()
            if (version := int(metadata["version"])) > VERSION:
                problem = f"{path} has format version {version}, and this folq reads up to {VERSION}"
                raise DataError(problem, hint="Upgrade folq.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        has_checksum = version > 1 or "crc32" in metadata
        if has_checksum and metadata["crc32"] != _checksum(arrays):
            raise ValueError("its checksum is wrong")
        graph = _unpack(arrays)
        if not has_checksum:
            _check_repeats(graph)
    except (OSError, ValueError, LookupError, TypeError, SafetensorError) as error:
        raise DataError(f"cannot read {path}: {error}", hint="It is damaged. Copy or save it again.") from None
    graph.file = path.resolve()
    return graph


def _checksum(arrays: dict[str, Any]) -> str:
    """Of each array's name, type, shape and bytes."""
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array, checksum)
    return f"{checksum:08x}"


def _unpack(arrays: dict[str, Any]) -> Graph:
    """Version 1 differs only in having no types, descriptions or confidences."""
    text = json.loads(arrays[_TEXT].tobytes())
    aliases = Aliases(dict(text["labels"]), dict(text["prefixes"]), bool(text["has_literals"]))
    entities, relations = Vocabulary(text["entities"], aliases), Vocabulary(text["relations"], aliases)
    present = [split for split in SPLITS if split in arrays or split == "train"]
    splits = {split: _ids(arrays[split], entities, relations, entities) for split in present}
    confidences = {
        split: arrays[key].reshape(len(facts))
        for split, facts in splits.items()
        if (key := _CONFIDENCES.format(split)) in arrays
    }
    graph = Graph.of_distinct(entities, relations, splits, confidences)
    types = Vocabulary(text.get("types", ()), aliases)
    graph.entity_types = Types.from_pairs(types, *_ids(arrays.get(_TYPES, ()), types, entities).T)
    graph.descriptions = dict(text.get("descriptions", {}))
    return graph


def _ids(array: Any, *columns: Vocabulary) -> Ids:
    rows = np.array(array, np.int64).reshape(-1, len(columns))
    if rows.min(initial=0) < 0 or (rows >= list(map(len, columns))).any():
        raise ValueError("it has ids that name nothing")
    return rows


def _check_repeats(graph: Graph) -> None:
    """With no checksum, this is how a zeroed block shows: as one fact many times."""
    if len(distinct_rows(list(graph.facts().T))[0]) < len(graph):
        raise ValueError("its facts repeat")
