"""How far a run has come: one bar through all its stages, and lines on stderr."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from folq.training.budget import Budget, Clock

_LONGEST_SILENCE = 30  # Seconds, in a log.
_WEIGHT_OF_PLAN = 0.02  # Until this much of the bar is filled, the planned minutes count for more than the pace.


def show_time(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


class Reporter:
    def __init__(self, bar: Progress, enabled: bool, budget: Budget, clock: Clock) -> None:
        self.budget, self.clock = budget, clock
        self.position = 0.0
        """How much of the bar is filled."""
        self._bar, self._enabled = bar, enabled
        self._task = bar.add_task(f"preparing, about {show_time(60 * budget.minutes)} left", total=1.0)
        self._began = clock.elapsed
        self._last_line = clock.total

    @property
    def time_left(self) -> str:
        if self.budget.is_timed:
            return f"at most {show_time(max(0, self.budget.seconds - self.clock.elapsed))} left"
        spent = self.clock.elapsed - self._began + _WEIGHT_OF_PLAN * 60 * self.budget.minutes
        return f"about {show_time(spent * (1 - self.position) / (self.position + _WEIGHT_OF_PLAN))} left"

    def say(self, line: str) -> None:
        self._last_line = self.clock.total
        if self._enabled:
            self._bar.console.print(line, markup=False, emoji=False, highlight=False, soft_wrap=True)

    def advance(self, position: float, doing: str) -> None:
        self.position = max(self.position, position)
        if not self._bar.disable:
            self._bar.update(self._task, completed=self.position, description=f"{doing}, {self.time_left}")
        elif self.clock.total - self._last_line > _LONGEST_SILENCE:
            self.say(f"{self.position:.0%}  {doing}, {self.time_left}")


class Stage:
    """A part of a run, which fills the bar up to `end`. In a timed run it has the same share of the time that is left.

    `done` is how much of it an interrupted run had finished.
    """

    def __init__(self, reporter: Reporter, name: str, end: float, done: float = 0.0) -> None:
        self._reporter, self._name, self._end, self._done = reporter, name, end, done
        self._start = reporter.position
        self._began = reporter.clock.elapsed
        self._seconds = (reporter.budget.seconds - self._began) * (end - self._start) / (1 - self._start)
        self.reserved = 0.0
        """Seconds to leave at its end."""
        reporter.advance(self._start, name)

    def __call__(self, work_done: float, least_done: float = 1.0) -> float:
        """The share of the stage that is over, from that of its work. It is 1 or more at the end.

        The clock may put it higher, but not above `least_done`, the share done of the least work that the stage needs.
        """
        time_gone = (self._reporter.clock.elapsed - self._began) / max(self._seconds - self.reserved, 1e-9)
        share = max(work_done, min(self._done + (1 - self._done) * time_gone, least_done))
        filled = 1 if share >= 1 else (share - self._done) / (1 - self._done)
        self._reporter.advance(self._start + filled * (self._end - self._start), self._name)
        return share


@contextmanager
def reporting(enabled: bool, budget: Budget, clock: Clock) -> Iterator[Reporter]:
    """A live bar in a terminal or notebook. A log gets only the lines, which carry the time left too."""
    console = Console(stderr=True)
    is_live = enabled and (console.is_terminal or console.is_jupyter)
    columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    with Progress(
        *columns, console=console, refresh_per_second=2, transient=True, redirect_stdout=False, disable=not is_live
    ) as bar:
        yield Reporter(bar, enabled, budget, clock)
