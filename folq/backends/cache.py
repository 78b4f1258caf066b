"""A bounded cache of arrays."""

from collections.abc import Hashable

import numpy as np
from cachetools import LRUCache

from folq.backends.forks import fork_safe_lock
from folq.backends.protocol import Rows

_ENTRY_BYTES = 300  # What Python spends on an entry besides the numbers.
_LOCK = fork_safe_lock()


class ArrayCache:
    """Keeps the most recently used arrays that fit in `megabytes`. Threads may share it."""

    def __init__(self, megabytes: int) -> None:
        self._arrays: LRUCache[Hashable, Rows] = LRUCache(megabytes << 20, _size)

    def get(self, key: Hashable) -> Rows | None:
        with _LOCK:
            return self._arrays.get(key)

    def keep(self, key: Hashable, array: Rows) -> Rows:
        """Returns `array`, read-only from now on. It must not be a view of a larger one."""
        if isinstance(array, np.ndarray):
            array.flags.writeable = False
        if _size(array) <= self._arrays.maxsize:
            with _LOCK:
                self._arrays[key] = array
        return array


def _size(array: Rows) -> int:
    return int(array.nbytes) + _ENTRY_BYTES
