"""Nested lists, dictionaries and arrays in one safetensors file. Unlike a pickle, it cannot run code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save_file

from folq.durable import replacing

_STRUCTURE = "structure"


def write_bundle(path: Path, value: Any) -> None:
    tensors: dict[str, torch.Tensor] = {}

    def pack(item: Any) -> Any:
        if isinstance(item, np.ndarray | torch.Tensor):
            is_array = isinstance(item, np.ndarray)
            tensors[key := str(len(tensors))] = torch.tensor(item) if is_array else item.detach().cpu().contiguous()  # type: ignore[union-attr]
            return {"array" if is_array else "tensor": key}
        if isinstance(item, dict):  # As pairs, since JSON would turn whole-number keys into text.
            return {"pairs": [[key, pack(inner)] for key, inner in item.items()]}
        return list(map(pack, item)) if isinstance(item, list | tuple) else item

    structure = bytearray(json.dumps(pack(value)).encode())
    with replacing(path) as draft:
        save_file({**tensors, _STRUCTURE: torch.frombuffer(structure, dtype=torch.uint8)}, draft)


def read_bundle(path: Path) -> Any:
    tensors = load(path.read_bytes())

    def unpack(item: Any) -> Any:
        match item:
            case {"tensor": key}:
                return tensors[key]
            case {"array": key}:
                return tensors[key].numpy()
            case {"pairs": pairs}:
                return {key: unpack(inner) for key, inner in pairs}
        return list(map(unpack, item)) if isinstance(item, list) else item

    return unpack(json.loads(tensors[_STRUCTURE].numpy().tobytes()))
