"""The folder layout of the BetaE benchmark (Ren & Leskovec, 2020): its graph and its published queries."""

import io
import pickle
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from folq.errors import DataError
from folq.graph.directions import count_directions, is_backward, relation_of
from folq.graph.graph import SPLITS, Graph
from folq.graph.sets import Ids, Sets
from folq.graph.vocabulary import Vocabulary
from folq.io import files

_P, _PN, _PP = ("e", ("r",)), ("e", ("r", "n")), ("e", ("r", "r"))
# The De Morgan structures repeat the union queries, and folq derives them from those.
STRUCTURES = {
    "1p": _P,
    "2p": _PP,
    "3p": ("e", ("r", "r", "r")),
    "2i": (_P, _P),
    "3i": (_P, _P, _P),
    "pi": (_PP, _P),
    "ip": ((_P, _P), ("r",)),
    "2u": (_P, _P, ("u",)),
    "up": ((_P, _P, ("u",)), ("r",)),
    "2in": (_P, _PN),
    "3in": (_P, _P, _PN),
    "inp": ((_P, _PN), ("r",)),
    "pin": (_PP, _PN),
    "pni": (("e", ("r", "r", "n")), _P),
}
_ALLOWED = {("collections", "defaultdict"): defaultdict, ("builtins", "set"): set, ("__builtin__", "set"): set}
_FETCH_AGAIN = "The folder is damaged or is not in the BetaE layout. Fetch it again."


class _PlainData(pickle.Unpickler):
    """Builds only containers, so that a file cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ALLOWED:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, and only plain data is allowed")
        return _ALLOWED[module, name]


def is_betae(folder: Path) -> bool:
    return any(files.exists(folder / name) for name in ("id2ent.pkl", "ent2id.pkl", "id2rel.pkl"))


def read_graph(folder: Path) -> Graph:
    entities, directed = _read_names(folder / "id2ent.pkl"), _read_names(folder / "id2rel.pkl")
    if len(directed) % 2:
        raise DataError(f"{folder / 'id2rel.pkl'} does not pair each relation with an inverse", hint=_FETCH_AGAIN)
    relations = []
    for forward, backward in zip(directed[::2], directed[1::2], strict=True):
        signed = forward.startswith("+") and backward == f"-{forward[1:]}"
        if not signed and backward != f"{forward}_reverse":
            raise DataError(
                f"{folder / 'id2rel.pkl'}: {backward!r} is not the inverse of {forward!r}", hint=_FETCH_AGAIN
            )
        relations.append(forward[1:] if signed else forward)
    splits = {
        split: _read_facts(path, len(entities), len(directed))
        for split in SPLITS
        if files.exists(path := folder / f"{split}.txt") or split == "train"
    }
    return Graph(Vocabulary(entities), Vocabulary(relations), splits, published=folder.absolute())


def read_queries(graph: Graph, split: str) -> dict[str, tuple[Ids, list[Sets]]] | None:
    """Per shape, the ids [queries, slots] and the answers: all for train, else the easy and the hard."""
    if graph.published is None or not files.exists(path := graph.published / f"{split}-queries.pkl"):
        return None
    kinds = ["answers"] if split == "train" else ["easy-answers", "hard-answers"]
    by_structure = _unpickle(path)
    entity_count, direction_count = len(graph.entities), count_directions(len(graph.relations))
    try:
        queries = {shape: sorted(by_structure[s]) for shape, s in STRUCTURES.items() if by_structure.get(s)}
        result: dict[str, tuple[Ids, list[Sets]]] = {}
        for shape, tuples in queries.items():
            letters = np.array(list(_flatten(STRUCTURES[shape])))
            ids = np.array([list(_flatten(query)) for query in tuples], np.int64).reshape(len(tuples), len(letters))
            _check_range(ids[:, letters == "e"], entity_count)
            _check_range(ids[:, letters == "r"], direction_count)
            result[shape] = ids[:, np.isin(letters, ["e", "r"])], []
        for kind in kinds:
            answers = _unpickle(path := graph.published / f"{split}-{kind}.pkl")
            for shape, tuples in queries.items():
                sets = Sets.from_lists([answers.get(query, ()) for query in tuples])
                _check_range(sets.values, entity_count)
                if kind != "easy-answers" and not sets.counts.all():
                    raise ValueError(f"a {shape} query has no answers")
                result[shape][1].append(sets)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise DataError(f"cannot read {path}: {error}", hint=_FETCH_AGAIN) from None
    return result


def _flatten(nested: Any) -> Iterator[Any]:
    for item in nested:
        if isinstance(item, tuple):
            yield from _flatten(item)
        else:
            yield item


def _check_range(ids: Ids, count: int) -> None:
    if ids.size and not (ids.min() >= 0 and ids.max() < count):
        raise ValueError(f"it has ids outside 0 to {count - 1}")


def _unpickle(path: Path) -> dict[Any, Any]:
    try:
        return dict(_PlainData(io.BytesIO(files.read_bytes(path))).load())
    except DataError as error:
        raise DataError(error.message, hint=error.hint or _FETCH_AGAIN) from None
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise DataError(f"cannot read {path}: {error}", hint=_FETCH_AGAIN) from None


def _read_names(path: Path) -> list[str]:
    by_id = _unpickle(path)
    names: list[Any] = [by_id.get(number) for number in range(len(by_id))]
    if not all(isinstance(name, str) for name in names) or len(set(names)) != len(names):
        raise DataError(f"{path} does not map the ids 0 to {len(names) - 1} to distinct names", hint=_FETCH_AGAIN)
    return names


def _read_facts(path: Path, entity_count: int, direction_count: int) -> Ids:
    try:
        with warnings.catch_warnings(action="ignore"):  # numpy warns of an empty split.
            edges = np.loadtxt(io.StringIO(files.read_text(path), newline=None), np.int64, ndmin=2)
        if edges.size and edges.shape[1] != 3:
            raise ValueError(f"it has {edges.shape[1]} columns, not 3")
        edges = edges.reshape(-1, 3)
        _check_range(edges[:, ::2], entity_count)
        _check_range(edges[:, 1], direction_count)
    except ValueError as error:
        raise DataError(f"cannot read {path}: {error}", hint=_FETCH_AGAIN) from None
    facts = np.where(is_backward(edges[:, 1:2]), edges[:, ::-1], edges)
    facts[:, 1] = relation_of(facts[:, 1])
    return facts
