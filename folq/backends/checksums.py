"""CRC-32 checksums, which show accidental damage to stored models at the speed of reading them."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

import torch


def tensors_checksum(tensors: Mapping[str, torch.Tensor]) -> int:
    """Of the names, types, shapes and values of contiguous tensors on the CPU."""
    checksum = 0
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), checksum)
        if tensor.numel():
            checksum = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum


def json_checksum(value: Any) -> int:
    """Of the value, not of its file, so that git may change the line ends."""
    return zlib.crc32(json.dumps(value).encode())
