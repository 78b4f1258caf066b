"""Choosing where, and in what precision, tensors are computed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from numpy.typing import NDArray

from folq.errors import ModelError


def choose_device(name: str | None) -> torch.device:
    """The device named or, by default, CUDA where there is one."""
    if name in (None, "auto"):
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError, TypeError) as error:  # torch raises each, by device type.
        reason = str(error).partition("\n")[0]
        raise ModelError(f"cannot use the device {name!r}: {reason}", hint='Try "cpu", or leave it unset.') from None
    return device


def is_host(device: torch.device) -> bool:
    """Whether Python can read a tensor there for free. Elsewhere it would wait for all the work that is queued."""
    return device.type == "cpu"


def upload(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """The array on the device, without waiting for the device. On a CPU they share their memory."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=device.type == "cuda")


def check_room(size: int, device: torch.device) -> None:
    """Refuse at once what the system would otherwise kill for want of memory. An accelerator says so by itself."""
    if is_host(device) and hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if size > memory:
            problem = f"training this model needs over {size / 1e9:,.0f} GB, and the machine has {memory / 1e9:,.0f}"
            raise ModelError(problem, hint="The default recipe fits the model to the graph. Or give it a smaller dim.")


def has_fast_bf16(device: torch.device) -> bool:
    """Whether bf16 matrix products run in hardware. Emulated ones are slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    features = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch on the CPU, and leave the caller's random state as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
