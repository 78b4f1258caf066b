"""Choosing where, and in what precision, tensors are computed."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from numpy.typing import NDArray

from folq.backends.devices.fallback import summary
from folq.errors import ModelError

CPU = torch.device("cpu")


def choose_device(name: str | None) -> torch.device:
    """The device named or, by default, CUDA where it works."""
    if name is None or name == "auto":
        return _default_device()
    if problem := _problem_with(name):
        raise ModelError(f"cannot use the device {name!r} ({problem})", hint='Try "cpu", or leave it unset.')
    return torch.device(name)


@cache
def _default_device() -> torch.device:
    if not torch.cuda.is_available():
        return CPU
    if problem := _problem_with("cuda"):
        advice = 'Using the CPU. Pass device="cpu" (--device cpu) to skip the attempt.'
        warnings.warn(f"cannot use the GPU ({problem}). {advice}", stacklevel=1)
        return CPU
    return torch.device("cuda")


def _problem_with(name: str) -> str | None:
    """It runs kernels, because a card that torch was not built for can still allocate and copy."""
    try:
        with warnings.catch_warnings(action="ignore"):  # torch's own about such a card would repeat ours.
            ones = torch.ones(2, 2, device=name)
            (ones @ ones).sum().item()
    except Exception as error:  # Its class depends on the type of device.
        return summary(error)
    return None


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
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed torch on the CPU and on `device`, and leave the caller's random state as it was.

    A CUDA graph follows it too, as each replay starts from the state of the device's generator.
    """
    with torch.random.fork_rng([] if is_host(device) else [device], device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if not is_host(device):
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield
