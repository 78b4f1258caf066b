"""What both commands share: their arguments for a graph, and how they end."""

import atexit
import errno
import gc
import sys
import warnings
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace, RawDescriptionHelpFormatter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

import folq
from folq.cli.output import checked_stdout, print_error, print_message
from folq.io.files import decode, read_bytes
from folq.language.parser import parse_rules


def add_graph_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", nargs="*", help="files, a folder, world, FB15k, FB15k-237 or NELL995")
    add_option = parser.add_argument_group("reading DATA").add_argument
    add_option("--header", action=BooleanOptionalAction, help="whether a table's first row is a header")
    add_option("--columns", metavar="H,R,T", help="head, relation and tail: names, or positions from 0")
    add_option("--labels", metavar="FILE", action="append", help="a labels file or node table; may be repeated")
    add_option("--label-column", metavar="NAME", help="the column of FILE that holds the labels")
    add_option("--nodes", metavar="FILE", action="append", help="a table with a row for each entity; may replace DATA")
    add_option("--descriptions", metavar="FILE", action="append", help="a table of names and their texts")
    add_option("--confidence", metavar="NAME", help="the column of DATA that holds each fact's confidence")


def examples(commands: Iterable[str]) -> dict[str, Any]:
    """A parser's arguments for showing these under its help."""
    return {"epilog": "\n  ".join(["examples:", *commands]), "formatter_class": RawDescriptionHelpFormatter}


def load_graph(options: Namespace) -> folq.Graph:
    reading = ("header", "columns", "labels", "label_column", "nodes", "descriptions", "confidence")
    return folq.load(options.data or None, **{name: getattr(options, name) for name in reading})


def load_rules(options: Namespace) -> list[str]:
    """The text of each `--rules` file."""
    texts = []
    for path in (Path(name).expanduser() for name in options.rules):
        texts.append(decode(read_bytes(path), path))
        try:
            parse_rules(texts[-1])
        except folq.FolqError as error:
            error.message = f"{path}: {error.message}"
            raise
    return texts


def load_model(options: Namespace) -> folq.Model | None:
    return None if options.model is None else folq.load_model(options.model, options.device)


@contextmanager
def shared_under_torchrun() -> Iterator[bool]:
    """Only the main process prints."""
    with folq.distributed() as is_main, nullcontext() if is_main else redirect_stdout(StringIO()):
        yield is_main


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"write NAME=VALUE, not {text!r}")
    return key.removeprefix("$"), value


def run(parser: ArgumentParser, arguments: Sequence[str] | None) -> int:
    """Parse and call `options.command`. A user's mistake is one message and exit code 2."""
    parser.add_argument("--version", action="version", version=f"folq {folq.__version__}")
    # torch's and numba's modules are a million objects, which the collector would go over many times.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    try:
        with checked_stdout(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print_message(f"Warning: {message}")
            options = parser.parse_args(arguments)
            _check_data(options)
            return int(options.command(options) or 0)
    except folq.FolqError as error:
        print_error(error)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader has left, as `head` does.
        return 141
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and error.filename is None
        print_error(folq.FolqError(f"cannot write the output: {error.strerror}") if is_full else error)
        return 2


def _check_data(options: Namespace) -> None:
    if "data" in options and not options.data and not options.nodes:
        hint = "DATA is a file, a folder or a name such as world. Only with --nodes may it be left out."
        raise folq.DataError(f"{'DATA or QUERY' if 'query' in options else 'DATA'} is missing", hint=hint)


def _skip_last_collection() -> None:
    """It takes half a second. But Triton, which training imports, lists on stderr whatever was not collected."""
    if "triton" not in sys.modules:
        gc.freeze()
