"""Compiling and running numba kernels."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import torch

_LAUNCH = threading.Lock()


def cached_kernel(function: Callable[..., Any]) -> Any:
    """Compile on first call, and keep the machine code between runs if there is anywhere to write it."""
    try:
        return numba.njit(function, parallel=True, nogil=True, cache=True)
    except RuntimeError:
        return numba.njit(function, parallel=True, nogil=True)


@contextmanager
def kernel_threads() -> Iterator[int]:
    """Run a parallel kernel on torch's share of the cores. numba's fallback pool takes one caller at a time."""
    with _LAUNCH:
        threads = torch.get_num_threads()
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
        if torch.get_num_threads() != threads:  # Starting numba's pool resets OpenMP's count, which torch shares.
            torch.set_num_threads(threads)
        yield threads
