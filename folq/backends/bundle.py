"""Nested lists, dictionaries and arrays in one safetensors file. Unlike a pickle, it cannot run code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save_file

from folq.backends.checksums import tensors_checksum
from folq.durable import replacing

_STRUCTURE, _CHECKSUM = "structure", "crc32"


def write_bundle(path: Path, value: Any) -> None:
    tensors: dict[str, torch.Tensor] = {}
    structure = bytearray(json.dumps(_packed(value, tensors)).encode())
    tensors[_STRUCTURE] = torch.frombuffer(structure, dtype=torch.uint8)
    tensors[_CHECKSUM] = torch.tensor(tensors_checksum(tensors))
    with replacing(path) as draft:
        save_file(tensors, draft)


def read_bundle(path: Path) -> Any:
    tensors = load(path.read_bytes())
    checksum = tensors.pop(_CHECKSUM, None)  # Release 0.1.0 wrote none.
    if checksum is not None and checksum.item() != tensors_checksum(tensors):
        raise ValueError(f"{path.name} does not match its checksum")
    return _unpacked(json.loads(tensors[_STRUCTURE].numpy().tobytes()), tensors)


# Not closures: one that calls itself is a cycle, and would keep its tensors until a garbage collection.
def _packed(item: Any, tensors: dict[str, torch.Tensor]) -> Any:
    """As JSON, with its arrays moved to `tensors`."""
    if isinstance(item, np.ndarray):
        return {"array": _packed(torch.tensor(item), tensors)["tensor"]}
    if isinstance(item, torch.Tensor):
        tensors[key := str(len(tensors))] = item.detach().cpu().contiguous()
        return {"tensor": key}
    if isinstance(item, dict):  # As pairs, since JSON would turn whole-number keys into text.
        return {"pairs": [[key, _packed(inner, tensors)] for key, inner in item.items()]}
    return [_packed(inner, tensors) for inner in item] if isinstance(item, list | tuple) else item


def _unpacked(item: Any, tensors: dict[str, torch.Tensor]) -> Any:
    match item:
        case {"tensor": key}:
            return tensors[key]
        case {"array": key}:
            return tensors[key].numpy()
        case {"pairs": pairs}:
            return {key: _unpacked(inner, tensors) for key, inner in pairs}
    return [_unpacked(inner, tensors) for inner in item] if isinstance(item, list) else item
