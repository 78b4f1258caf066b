"""How much work a run may do, and the clock that a run in minutes keeps to."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from attrs import frozen

MOST_TABLE_FLOATS = 1 << 27
STEPS_PER_MINUTE = 2000  # On two cores, roughly.
_LEAST_STEPS, _LEAST_SECONDS_OF_STEPS = 10, 2


class Clock:
    """A run's seconds. It is paused while code is imported or compiled, so that a cold machine trains as long."""

    def __init__(self) -> None:
        self._started = monotonic()
        self._uncounted = 0.0
        self._pauses: list[float] = []

    @property
    def total(self) -> float:
        """With the pauses."""
        return monotonic() - self._started

    @property
    def elapsed(self) -> float:
        return (self._pauses[0] if self._pauses else self.total) - self._uncounted

    def pause(self) -> None:
        self._pauses.append(self.total)

    def resume(self) -> None:
        since = self._pauses.pop()
        if not self._pauses:
            self._uncounted += self.total - since

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.pause()
        try:
            yield
        finally:
            self.resume()

    def restore(self, elapsed: float) -> None:
        """Go on from where an interrupted run stood."""
        self._started -= elapsed - self.elapsed


@frozen
class Budget:
    """The recipes size their work by `minutes`, as two ordinary cores would spend them.

    Only a timed run lets the clock cut that work short. Any other gives the same model however long it takes.
    """

    minutes: float
    steps: int | None = None
    """The number of updates, if the caller or the preset chose it."""
    is_timed: bool = False

    @classmethod
    def of(cls, minutes: float | None, steps: int | None, default_minutes: float) -> Budget:
        if steps:
            return cls(steps / STEPS_PER_MINUTE, steps)
        return cls(minutes or default_minutes, is_timed=minutes is not None)

    @property
    def seconds(self) -> float:
        """When the run should end."""
        return 60 * self.minutes if self.is_timed else math.inf

    def part(self, share: float) -> Budget:
        if self.steps:
            return Budget.of(None, max(1, round(share * self.steps)), 0)
        return Budget(share * self.minutes, is_timed=self.is_timed)

    def most_steps(self, step_seconds: float, share: float, enough: float = math.inf) -> float:
        """For updates that cost `step_seconds` on two ordinary cores, and have that `share` of the run."""
        if self.steps:
            return self.steps
        if self.is_timed:
            return enough
        return min(enough, max(least_steps(step_seconds), round(share * 60 * self.minutes / step_seconds)))


def least_steps(step_seconds: float) -> int:
    """How many updates a run makes even if its time is up."""
    return max(_LEAST_STEPS, round(_LEAST_SECONDS_OF_STEPS / step_seconds))
