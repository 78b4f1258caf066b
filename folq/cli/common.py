"""What both commands share: their arguments for a graph, and how they end."""

import atexit
import gc
import os
import sys
import warnings
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace, RawDescriptionHelpFormatter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from io import StringIO, TextIOWrapper
from typing import Any

import folq
from folq.render.tables import printable_lines


def add_graph_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", nargs="+", help="files, a folder, world, FB15k, FB15k-237 or NELL995")
    reading = parser.add_argument_group("reading DATA")
    reading.add_argument("--header", action=BooleanOptionalAction, help="whether a table's first row is a header")
    reading.add_argument("--columns", metavar="H,R,T", help="head, relation and tail: names, or positions from 0")
    reading.add_argument(
        "--labels", metavar="FILE", action="append", help="a labels file or node table; may be repeated"
    )
    reading.add_argument("--label-column", metavar="NAME", help="the column of FILE that holds the labels")


def examples(commands: Iterable[str]) -> dict[str, Any]:
    """A parser's arguments for showing these under its help."""
    return {"epilog": "\n  ".join(["examples:", *commands]), "formatter_class": RawDescriptionHelpFormatter}


def load_graph(options: Namespace) -> folq.Graph:
    settings = {name: getattr(options, name) for name in ("header", "columns", "labels", "label_column")}
    return folq.load(options.data, **settings)


def load_model(options: Namespace) -> folq.Model | None:
    return None if options.model is None else folq.load_model(options.model, options.device)


@contextmanager
def shared_under_torchrun() -> Iterator[bool]:
    """Only the leader prints."""
    with folq.distributed() as leads, nullcontext() if leads else redirect_stdout(StringIO()):
        yield leads


def use_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def print_error(error: folq.FolqError) -> None:
    print(printable_lines(f"{type(error).__name__}: {error}"), file=sys.stderr)


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"write NAME=VALUE, not {text!r}")
    return key.removeprefix("$"), value


def run(parser: ArgumentParser, arguments: Sequence[str] | None) -> int:
    """Parse and call `options.command`. A user's mistake is one message and exit code 2."""
    parser.add_argument("--version", action="version", version=f"folq {folq.__version__}")
    options = parser.parse_args(arguments)
    # torch's and numba's modules are a million objects, which the collector would go over many times, and at the exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For a name that the terminal's encoding lacks.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
            status = options.command(options)
        sys.stdout.flush()
    except folq.FolqError as error:
        print_error(error)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return int(status or 0)
