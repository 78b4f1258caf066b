"""Staying usable in a child process that `os.fork` made."""

import os
import threading
from collections.abc import Callable

_CAN_FORK = hasattr(os, "register_at_fork")


def fork_safe_lock() -> threading.Lock:
    """A lock that a fork waits for, since no thread in the child could release it. It lasts as long as the process."""
    lock = threading.Lock()
    if _CAN_FORK:
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


def after_fork(function: Callable[[], None]) -> None:
    """Have each forked child call `function` first."""
    if _CAN_FORK:
        os.register_at_fork(after_in_child=function)
