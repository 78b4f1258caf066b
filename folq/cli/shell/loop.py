"""Reading what is typed, or piped in, until the user leaves."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

import folq
from folq.cli.common import load_graph, load_model, load_rules
from folq.cli.output import print_error
from folq.cli.shell.editing import Highlighter, Names
from folq.cli.shell.session import Session
from folq.language.tokens import is_unfinished, split_queries, tokens


def run_shell(options: Namespace) -> int:
    session = Session(load_graph(options), load_model(options), options.union, options.beam, options.caution)
    for rules in load_rules(options):
        session.define(rules)
    if is_typed := sys.stdin.isatty():
        answers = f"the {session.model.name} model" if session.model else "no model, so stored answers only"
        print(f"{len(session.graph):,} facts and {answers}. :help lists the commands.")
    status = 0
    for text in _typed(session) if is_typed else _piped():
        try:
            session.run(text)
        except folq.FolqError as error:
            print_error(error)
            status = 0 if is_typed else 2
        except KeyboardInterrupt:
            if not is_typed:
                raise
            print("interrupted")
        except EOFError:
            break
    return status


def _goes_on(text: str) -> bool:
    return not text.lstrip().startswith(":") and is_unfinished(text)


def _piped() -> Iterator[str]:
    text = ""
    for line in sys.stdin:
        if not _goes_on(text := text + line):
            yield from _entries(text)
            text = ""
    yield from _entries(text)


def _entries(text: str) -> list[str]:
    """Pasted text may hold several queries."""
    return [text.strip()] if text.lstrip().startswith(":") else [query for _, query in split_queries(text)]


def _typed(session: Session) -> Iterator[str]:
    keys = KeyBindings()

    @keys.add("enter", filter=~is_searching)
    def enter(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif _goes_on(buffer.text) and tokens(buffer.document.current_line):  # An empty line ends it anyway.
            buffer.insert_text("\n")
        else:
            buffer.validate_and_handle()

    keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
    prompt = PromptSession[str](
        "folq> ",
        multiline=True,
        prompt_continuation="  ... ",
        history=_history(),
        lexer=Highlighter(),
        completer=Names(session.graph, session.defined),
        complete_in_thread=True,
        complete_while_typing=False,
        key_bindings=keys,
    )
    while True:
        try:
            yield from _entries(prompt.prompt())
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


def _history() -> History:
    """In a file that only its owner can read, since queries name what is in a private graph."""
    try:
        path = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "folq", "history")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
    except OSError, RuntimeError:
        return InMemoryHistory()
    return FileHistory(path)
