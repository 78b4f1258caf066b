"""A model as a folder of JSON and safetensors. Nothing in it can run code."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from folq.backends.hardware import choose_device
from folq.backends.model import Model
from folq.backends.registry import backend_class
from folq.errors import ModelError
from folq.graph.vocabulary import Vocabulary

FORMAT, VERSION = "folq-model", 1
_SETTINGS, _NAMES, _WEIGHTS = "settings.json", "names.json", "model.safetensors"
_HELD_OUT = "held_out"


def check_destination(folder: str | os.PathLike[str], overwrite: bool) -> None:
    """Refuse, before any work is done, a folder that could not or should not be written."""
    path = Path(folder).expanduser().absolute()
    try:
        present = {entry.name for entry in path.iterdir()} if path.exists() else set()
        tempfile.TemporaryFile(dir=next(place for place in (path, *path.parents) if place.exists())).close()
    except OSError as error:
        raise ModelError(f"cannot write a model to {folder}: {error.strerror}", hint="Choose another folder.") from None
    if present and not present >= {_SETTINGS, _NAMES, _WEIGHTS}:
        raise ModelError(f"{folder} holds other files", hint="Choose a new or empty folder.")
    if present and not overwrite:
        raise ModelError(
            f"{folder} already holds a model", hint="Choose another, or pass overwrite=True (--overwrite)."
        )


def save_model(model: Model, folder: str | os.PathLike[str], overwrite: bool) -> None:
    check_destination(folder, overwrite)
    assert isinstance(model.backend, torch.nn.Module)
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.backend.state_dict().items()}
    settings = {
        "format": FORMAT,
        "version": VERSION,
        "backend": model.name,
        "sizes": model.sizes,
        "training": model.training,
    }
    names = {"entities": model.entity_names.names, "relations": model.relation_names.names}
    contents = {
        _WEIGHTS: save({**tensors, _HELD_OUT: torch.tensor(model.held_out)}),
        _NAMES: json.dumps(names).encode(),
        _SETTINGS: json.dumps(settings, indent=2).encode(),
    }
    path = Path(folder).expanduser()
    try:
        path.mkdir(parents=True, exist_ok=True)
        # All is written before anything is replaced, so a full disk leaves an older model whole.
        with tempfile.TemporaryDirectory(dir=path) as scratch:
            for name, content in contents.items():
                Path(scratch, name).write_bytes(content)
            for name in contents:
                Path(scratch, name).replace(path / name)
    except OSError as error:
        raise ModelError(f"cannot write a model to {folder}: {error.strerror}", hint="Choose another folder.") from None


def read_model(folder: str | os.PathLike[str], device: str | None) -> Model:
    path, target = Path(folder).expanduser(), choose_device(device)
    if not (path / _SETTINGS).is_file():
        hint = "Give the folder that `folq-train --out` or `model.save` wrote."
        raise ModelError(f"there is no model in {folder}: it has no {_SETTINGS}", hint=hint)
    try:
        return _read(path, target)
    except (OSError, ValueError, LookupError, TypeError, ArithmeticError, RuntimeError, SafetensorError) as error:
        hint = "Its files are damaged or do not belong together. Copy the folder again."
        raise ModelError(f"cannot load the model in {folder}: {error}", hint=hint) from None


def _read(path: Path, device: torch.device) -> Model:
    settings: Any = json.loads((path / _SETTINGS).read_bytes())
    if not isinstance(settings, dict) or settings.get("format") != FORMAT:
        raise ModelError(f"{path} does not hold a folq model")
    if settings["version"] > VERSION:
        message = f"the model in {path} has format version {settings['version']}, and this folq reads up to {VERSION}"
        raise ModelError(message, hint="Upgrade folq.")
    names = json.loads((path / _NAMES).read_bytes())
    entities, relations = Vocabulary(names["entities"]), Vocabulary(names["relations"])
    tensors = load((path / _WEIGHTS).read_bytes())
    held_out = tensors.pop(_HELD_OUT).numpy()
    with torch.device("meta"):  # Nothing is allocated or drawn for values that the file replaces.
        backend = backend_class(settings["backend"])(len(entities), 2 * len(relations), **settings["sizes"])
    backend.load_state_dict(tensors, assign=True)
    backend = backend.to(device).eval()
    return Model(settings["backend"], backend, settings["sizes"], entities, relations, held_out, settings["training"])
