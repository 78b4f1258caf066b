"""Compiling and running numba kernels."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
import torch

from folq.backends.forks import after_fork, fork_safe_lock

_LAUNCH = fork_safe_lock()

# On Linux, numba and torch share one pool of OpenMP threads. On macOS each brings its own OpenMP, and two can crash.
if sys.platform == "darwin":
    numba.config.THREADING_LAYER_PRIORITY = sorted(
        numba.config.THREADING_LAYER_PRIORITY, key=lambda layer: layer == "omp"
    )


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
        callers_threads = numba.get_num_threads()
        wanted = min(threads, numba.config.NUMBA_NUM_THREADS)
        if wanted != callers_threads:
            numba.set_num_threads(wanted)
        if torch.get_num_threads() != threads:  # Starting numba's pool resets OpenMP's count, which torch shares.
            torch.set_num_threads(threads)
        try:
            yield threads
        finally:
            if wanted != callers_threads:
                numba.set_num_threads(callers_threads)


def _use_one_thread() -> None:
    """GNU OpenMP's threads do not survive a fork, and a child that asked for them would wait for ever."""
    torch.set_num_threads(1)
    if pool := sys.modules.get("numba.np.ufunc.omppool"):
        # numba ends any child of the process that launched its pool, even one that needs no threads.
        # Launching none makes this process the owner, and spares it from compiling serial kernels.
        ctypes.CFUNCTYPE(None, ctypes.c_int)(pool.launch_threads)(0)
        numba.set_num_threads(1)


after_fork(_use_one_thread)
