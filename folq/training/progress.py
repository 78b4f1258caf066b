"""What training tells the user, on stderr."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"


class Reporter:
    def __init__(self, bar: Progress, enabled: bool) -> None:
        self._bar, self._enabled, self._prefix = bar, enabled, ""
        self._task = bar.add_task("preparing", total=1.0)

    def within(self, part: str) -> Reporter:
        """The same bar, for a part of the run that has its own progress."""
        inner = copy(self)
        inner._prefix = f"{part}: "
        return inner

    def say(self, line: str) -> None:
        if self._enabled:
            self._bar.console.print(self._prefix + line, markup=False, emoji=False, highlight=False, soft_wrap=True)

    def advance(self, progress: float, status: str) -> None:
        self._bar.update(self._task, completed=progress, description=self._prefix + status)


@contextmanager
def reporting(enabled: bool) -> Iterator[Reporter]:
    """A live bar in a terminal or notebook. A log gets only the lines, which carry the time left too."""
    console = Console(stderr=True)
    live = enabled and (console.is_terminal or console.is_jupyter)
    columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
    options = {"transient": True, "redirect_stdout": False, "disable": not live}
    with Progress(*columns, console=console, refresh_per_second=2, **options) as bar:  # type: ignore[arg-type]
        yield Reporter(bar, enabled)
