"""Writing to stdout and stderr: all of it or an error, and nothing that would steer a terminal."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from io import TextIOWrapper

from folq.render.tables import printable_lines


@contextmanager
def checked_stdout() -> Iterator[None]:
    """Give stdout a buffer that is flushed on the way out, so that any failure to write is an OSError here.

    Python's own is flushed too late to report and, under PYTHONUNBUFFERED, drops what a short write leaves over.
    """
    if sys.stdout is not sys.__stdout__:  # The caller collects the output.
        yield
        return
    encoding = getattr(sys.stdout, "encoding", None)  # There is no stdout if the shell has closed it.
    with open(1, "w", encoding=encoding, errors="backslashreplace", closefd=False) as stream, redirect_stdout(stream):
        if isinstance(sys.__stdout__, TextIOWrapper) and sys.__stdout__.write_through:
            stream.reconfigure(line_buffering=True)
        yield


def print_data(text: str, end: str = "\n") -> None:
    """A file or a pipe gets the text exactly, and a terminal gets its control characters spelt out."""
    print(printable_lines(text) if sys.stdout.isatty() else text, end=end)


def print_message(text: str) -> None:
    print(printable_lines(text), file=sys.stderr)


def print_error(error: Exception) -> None:
    print_message(f"{type(error).__name__}: {error}")


def use_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
