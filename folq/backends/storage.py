"""A model as a folder of JSON and safetensors. Nothing in it can run code."""

import json
import os
import re
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from folq.backends.bundle import read_bundle
from folq.backends.checksums import json_checksum, tensors_checksum
from folq.backends.devices.hardware import choose_device
from folq.backends.registry import backend_class
from folq.durable import SCRATCH_PREFIX, replacing
from folq.errors import ModelError
from folq.graph.aliases import Aliases, TextMap
from folq.graph.sets import Ids
from folq.graph.vocabulary import Vocabulary

FORMAT, VERSION = "folq-model", 2
CHECKPOINT, LOCK = "checkpoint.safetensors", ".folq-lock"
_SETTINGS, _NAMES, _WEIGHTS = _FILES = "settings.json", "names.json", "model.safetensors"
_INCOMING = ".folq-incoming"
"""Three files cannot be replaced in one step. So they arrive here in one, and count as the folder's until moved."""
_HELD_OUT = "held_out"
_SEEN = {"train": "seen_train", "valid": "seen_valid"}
_DAMAGE = OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError, SafetensorError
_NO_MEMORY = re.compile("out of memory|allocate memory")
"""torch has a class for only some of these failures. The rest are a RuntimeError, as a wrong shape is."""

type Folder = str | os.PathLike[str]


class Contents(NamedTuple):
    """What is stored of a model: the arguments of `Model`."""

    name: str
    backend: Any
    sizes: dict[str, Any]
    entity_names: Vocabulary
    relation_names: Vocabulary
    held_out: Ids
    training: dict[str, Any]
    seen: dict[str, Ids]


def holds_model(path: Path) -> bool:
    return all(_current(path, name).is_file() for name in _FILES)


def check_destination(folder: Folder, overwrite: bool) -> None:
    """Refuse, before any work is done, a folder that could not or should not be written."""
    path = Path(folder).expanduser().absolute()
    with writing(folder):
        present = path.exists() and any(not entry.name.startswith((SCRATCH_PREFIX, LOCK)) for entry in path.iterdir())
        nearest = next(place for place in (path, *path.parents) if place.exists())
        tempfile.TemporaryFile(dir=nearest).close()  # Only writing shows whether one may.
    if present and not (holds_model(path) or (path / CHECKPOINT).exists()):
        raise ModelError(f"{folder} holds other files", hint="Choose a new or empty folder.")
    if present and not overwrite:
        replace = "or pass overwrite=True (--overwrite)."
        if (path / CHECKPOINT).exists():
            raise ModelError(f"{folder} holds an unfinished run", hint=f"Go on with resume=True (--resume), {replace}")
        raise ModelError(f"{folder} already holds a model", hint=f"Choose another, {replace}")


@contextmanager
def writing(folder: Folder, hint: str = "Make room, or choose another folder.") -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ModelError(f"cannot write a model to {folder}: {reason}", hint=hint) from None


@contextmanager
def reading(folder: Folder) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, MemoryError) as error:
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or _NO_MEMORY.search(str(error)):
            hint = 'Free some or, in place of a GPU, use device="cpu" (--device cpu).'
            raise ModelError(f"ran out of memory while loading the model in {folder}", hint=hint) from error
        hint = "Its files are damaged or do not belong together. Copy the folder again."
        raise ModelError(f"cannot load the model in {folder}: {error}", hint=hint) from None


def parts_of(model: Contents) -> dict[str, Any]:
    """What each of the folder's files holds."""
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.backend.state_dict().items()}
    tensors |= {_SEEN[split]: torch.tensor(digests) for split, digests in model.seen.items()}
    settings = {"format": FORMAT, "version": VERSION, "backend": model.name, "sizes": model.sizes}
    relations, labels = model.relation_names.names, model.relation_names.aliases.labels
    relation_labels = {name: labels[name] for name in relations if name in labels}
    return {
        _SETTINGS: settings | {"training": model.training},
        _NAMES: {"entities": model.entity_names.names, "relations": relations, "relation_labels": relation_labels},
        _WEIGHTS: {**tensors, _HELD_OUT: torch.tensor(model.held_out)},
    }


def contents_from(parts: dict[str, Any], path: Path, device: torch.device) -> Contents:
    """Whether or not they had checksums, parts that do not fit together are refused."""
    with reading(path):
        settings = _checked(parts[_SETTINGS], path)
        name, sizes = settings["backend"], dict(settings["sizes"])
        entities = _vocabulary(parts[_NAMES]["entities"], {})
        relations = _vocabulary(parts[_NAMES]["relations"], parts[_NAMES].get("relation_labels", {}))
        tensors = dict(parts[_WEIGHTS])
        held_out = tensors.pop(_HELD_OUT).numpy()
        check_facts(held_out, entities, relations)
        seen = {split: tensors.pop(key).numpy() for split, key in _SEEN.items() if key in tensors}
        backend_class(name).upgrade(settings["version"], sizes, tensors)
        with torch.device("meta"):  # Nothing is allocated or drawn for values that the file replaces.
            backend = backend_class(name)(len(entities), 2 * len(relations), **sizes)
        if any(tensors[key].dtype != expected.dtype for key, expected in backend.state_dict().items()):
            raise ValueError("its numbers are of the wrong type")
        backend.load_state_dict(tensors, assign=True)
        backend = backend.to(device).eval()
        return Contents(name, backend, sizes, entities, relations, held_out, settings["training"], seen)


def check_facts(facts: Ids, entities: Vocabulary, relations: Vocabulary) -> None:
    if facts.dtype.kind != "i" or facts.shape[1:] != (3,):
        raise ValueError("its facts are not triples of ids")
    if (facts < 0).any() or (facts >= [len(entities), len(relations), len(entities)]).any():
        raise ValueError("its facts have ids that name nothing")


def save_model(model: Contents, folder: Folder, overwrite: bool) -> None:
    check_destination(folder, overwrite)
    path = Path(folder).expanduser()
    parts = parts_of(model)
    with writing(folder):
        path.mkdir(parents=True, exist_ok=True)
        _move_in(path)
        with replacing(path / _INCOMING) as draft:
            draft.mkdir()
            (draft / _WEIGHTS).write_bytes(save(parts[_WEIGHTS], _checksums(parts)))
            (draft / _NAMES).write_bytes(json.dumps(parts[_NAMES]).encode())
            (draft / _SETTINGS).write_bytes(json.dumps(parts[_SETTINGS], indent=2).encode())
        _move_in(path)


def read_model(folder: Folder, device: str | None) -> Contents:
    path = Path(folder).expanduser()
    target = choose_device(device)
    with reading(folder):
        if _current(path, _SETTINGS).is_file():
            return contents_from(_read_parts(path), path, target)
        if (path / CHECKPOINT).is_file():
            contents = contents_from(read_bundle(path / CHECKPOINT)["model"], path, target)
            warnings.warn(f"training in {folder} is unfinished; this is its last checkpoint", stacklevel=3)
            return contents
    hint = "Give the folder that `folq-train --out` or `model.save` wrote."
    raise ModelError(f"there is no model in {folder}: it has no {_SETTINGS}", hint=hint)


def _read_parts(path: Path) -> dict[str, Any]:
    parts = {_SETTINGS: _checked(json.loads(_current(path, _SETTINGS).read_bytes()), path)}
    parts[_NAMES] = json.loads(_current(path, _NAMES).read_bytes())
    with safe_open(_current(path, _WEIGHTS), "pt") as file:
        # Copies, so that the model does not change or crash if someone writes over the mapped file.
        parts[_WEIGHTS] = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        stored = file.metadata() or {}  # Release 0.1.0 wrote no checksums.
    for name, checksum in _checksums(parts).items():
        if stored.get(name, checksum) != checksum:
            raise ValueError(f"{name} does not match its checksum")
    return parts


def _checksums(parts: dict[str, Any]) -> dict[str, str]:
    checksums = {name: json_checksum(parts[name]) for name in (_SETTINGS, _NAMES)}
    checksums[_WEIGHTS] = tensors_checksum(parts[_WEIGHTS])
    return {name: f"crc32:{checksum:08x}" for name, checksum in checksums.items()}


def _vocabulary(names: Sequence[str], labels: TextMap) -> Vocabulary:
    if set(map(type, names)) - {str}:
        raise ValueError("its names are not all text")
    return Vocabulary(names, Aliases(labels))


def _checked(settings: Any, path: Path) -> dict[str, Any]:
    if not isinstance(settings, dict) or settings.get("format") != FORMAT:
        raise ModelError(f"{path} does not hold a folq model")
    if settings["version"] > VERSION:
        message = f"the model in {path} has format version {settings['version']}, and this folq reads up to {VERSION}"
        raise ModelError(message, hint="Upgrade folq.")
    backend_class(settings["backend"])  # A missing plug-in is no damage, and shows before the weights are read.
    return settings


def _current(path: Path, name: str) -> Path:
    incoming = path / _INCOMING / name
    return incoming if incoming.exists() else path / name


def _move_in(path: Path) -> None:
    if (path / _INCOMING).is_dir():
        for name in _FILES:
            _current(path, name).replace(path / name)
        (path / _INCOMING).rmdir()
