"""Holding back Ctrl-C and SIGTERM until the work is saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Interrupts:
    def __init__(self) -> None:
        self.held: int | None = None
        """The signal that waits."""
        self._handlers: dict[int, Any] = {}

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Within it a signal waits for `release`. A second one acts at once."""
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._hold)
        try:
            yield
        finally:
            self.release()

    def release(self) -> None:
        """Put the handlers back, and let a signal that was held take its course."""
        while self._handlers:
            signal.signal(*self._handlers.popitem())
        number, self.held = self.held, None
        if number is not None:
            signal.raise_signal(number)

    def _hold(self, number: int, _: Any) -> None:
        is_second = self.held is not None
        self.held = number
        if is_second:
            self.release()
