"""How long a run may take, and how far through it is."""

from time import monotonic

from attrs import define, frozen

MOST_TABLE_FLOATS = 1 << 27
_STEPS_PER_MINUTE = 2000  # On two cores, roughly.


@define
class Budget:
    """Either `steps` updates or `seconds` of wall time, counted from `started`."""

    steps: int | None
    seconds: float | None
    started: float
    reserved: float = 0.0
    """Seconds set aside for the last validation."""
    _first_step: float = 0.0

    @property
    def elapsed(self) -> float:
        return monotonic() - self.started

    @property
    def minutes(self) -> float:
        """What the recipes size a model by. For steps, a rough figure."""
        return self.seconds / 60 if self.seconds else (self.steps or 1) / _STEPS_PER_MINUTE

    @property
    def rough_steps(self) -> float:
        return self.steps or self.minutes * _STEPS_PER_MINUTE

    def progress(self, steps_done: int) -> float:
        """From 0 to 1, and 1 or more when spent. It starts after the first step, which compiles kernels."""
        if steps_done <= 1:
            self._first_step = self.elapsed
        if self.seconds is None:
            return (steps_done + 0.5) / (self.steps or 1)  # Mid-step, so that no step has a rate of 0.
        available = self.seconds - self.reserved - self._first_step
        return (self.elapsed - self._first_step) / available if available > 0 else 1.0

    def state(self) -> list[float]:
        return [self.elapsed, self.reserved, self._first_step]

    def restore(self, state: list[float]) -> None:
        """The clock goes on from where it stood."""
        elapsed, self.reserved, self._first_step = state
        self.started = monotonic() - elapsed

    def stage(self, ends_at: float, least: float = 0.0) -> Stage:
        """A stage that starts now and runs to the share `ends_at` of the time.

        It has the share `least` in any case, as compiling kernels can use up a very short budget.
        """
        began = self.elapsed
        length = self.seconds and max(ends_at * self.seconds - began, least * self.seconds, 1e-9)
        return Stage(self, began, length)

    def stage_of_rest(self, share: float, least: float = 0.0) -> Stage:
        used = self.elapsed / self.seconds if self.seconds else 0
        return self.stage(used + share * (1 - used), least)

    def seconds_left(self, steps_done: int) -> float:
        if self.seconds is not None:
            return max(0.0, self.seconds - self.elapsed)
        return (self.elapsed - self._first_step) * ((self.steps or 0) / max(steps_done, 1) - 1)

    def __str__(self) -> str:
        return f"{self.steps:,} steps" if self.seconds is None else f"{self.seconds / 60:.3g} minutes"


@frozen
class Stage:
    budget: Budget
    began: float
    length: float | None

    def __call__(self) -> float:
        """The share of its time that is gone. With a budget in steps it stays 0, so that the result repeats."""
        return (self.budget.elapsed - self.began) / self.length if self.length else 0.0
