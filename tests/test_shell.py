"""`folq shell`: piped, and typed into a pseudo-terminal whose screen is emulated."""

import io
import json
import os
import sys
import time

import pytest
from prompt_toolkit.document import Document

import folq
from folq.cli.main import main
from folq.cli.shell.editing import Names


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("bor", "borders("),
        ("exi", "exists "),
        ("borders(a, ?X) an", "borders(a, ?X) and "),
        ("borders(a, ?X) and (spe", "borders(a, ?X) and (speaks("),
        ("borders(united k", 'borders("United Kingdom"'),
        ('borders(?X, "United K', 'borders(?X, "United Kingdom"'),
        ("borders(?X, Trinidad and T", 'borders(?X, "Trinidad and Tobago"'),
        ("exists Via, W: borders(V", "exists Via, W: borders(Via"),
        ("borders(?Land, Peru) and ?Land != Braz", "borders(?Land, Peru) and ?Land != Brazil"),
        ("borders(?Land, Peru) and speaks(?L", "borders(?Land, Peru) and speaks(?Land"),
        (":de", ":describe"),
        (":describe Braz", ":describe Brazil"),
        (":plan bor", ":plan borders("),
    ],
)
def test_the_first_completion(world, typed, completed):
    first = next(Names(world).get_completions(Document(typed), None))
    assert typed[: len(typed) + first.start_position] + first.text == completed


def test_a_label_that_repeats_completes_to_a_name_that_does_not(tmp_path):
    (tmp_path / "labels.tsv").write_text("Q1\tParis\nQ2\tParis\nQ3\tParis, Texas\n")
    graph = folq.load([("Q1", "r", "Q2"), ("Q2", "r", "Q3")], labels=tmp_path / "labels.tsv")
    assert [found.text for found in Names(graph).get_completions(Document("r(par"), None)] == [
        "Q1",
        "Q2",
        '"Paris, Texas"',
    ]


def test_piped_commands(tmp_path, fuzzy, monkeypatch, capsys):
    fuzzy.save(tmp_path / "model")
    script = f"""
        :why
        :let c=Peru
        speaks($c,
            ?L)
        :new
        :top 2
        :why 2
        :save {tmp_path / "rows.json"}
        :plan
        :sparql
        :find untied kingdom
        :describe "United Kingdom"
        :describe speaks
        :help
        :quit
        speaks(Nowhere, ?L)
    """
    monkeypatch.setattr(sys, "stdin", io.StringIO(script))
    assert main(["shell", "world", "--model", str(tmp_path / "model")]) == 2
    printed = capsys.readouterr()
    assert printed.err == "FolqError: ask a query first\n"
    rows = json.loads((tmp_path / "rows.json").read_text())
    assert [row["known"] for row in rows] == [False, False]
    proof = f"weakest link: {rows[1]['why']['weakest']}"
    for part in (
        proof,
        "project($c, speaks)",
        "<urn:folq:Peru>",
        'entity  "United Kingdom"',
        ": a relation",
        ":why [N]",
    ):
        assert part in printed.out


class Terminal:
    def __init__(self, home, **variables):
        pexpect, pyte = pytest.importorskip("pexpect"), pytest.importorskip("pyte")
        environment = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
        environment |= {"XDG_STATE_HOME": str(home), "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", **variables}
        self.child = pexpect.spawn(
            sys.executable, ["-m", "folq", "shell", "world"], env=environment, dimensions=(40, 100)
        )
        self.screen, self.silence = pyte.Screen(100, 40), pexpect.TIMEOUT
        self.stream = pyte.ByteStream(self.screen)
        self.type("", "folq>")

    def type(self, keys, until):
        """Wait until the screen's text ends with `until`."""
        self.child.send(keys)
        deadline = time.monotonic() + 30
        while not self.text().endswith(until):
            assert time.monotonic() < deadline, self.text()
            try:
                self.stream.feed(self.child.read_nonblocking(4096, 0.1))
            except self.silence:
                continue

    def text(self):
        """Down to the cursor, which leaves out a menu."""
        return "\n".join(line.rstrip() for line in self.screen.display[: self.screen.cursor.y + 1]).rstrip()

    def colours(self):
        return {cell.fg for line in self.screen.buffer.values() for cell in line.values()} - {"default"}

    def leave(self):
        self.child.sendeof()
        self.child.read()
        return self.child.wait()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_in_a_terminal(tmp_path):
    terminal = Terminal(tmp_path)
    terminal.type("bord\t", "folq> borders(")
    terminal.type("united king\t", 'borders("United Kingdom"')
    terminal.type(", ?X) and\r", "...")
    terminal.type("speaks(?X, Irish)\r", "1  Ireland  1.000  stored\nfolq>")
    assert len(terminal.colours()) == 3  # A quoted name, a variable and a keyword.
    terminal.type("borders(Brasil, ?X)\r", "`.\nfolq>")
    terminal.type("half typed\x03", "half typed\nfolq>")
    assert terminal.leave() == 0
    assert (tmp_path / "folq" / "history").stat().st_mode & 0o077 == 0

    terminal = Terminal(tmp_path, NO_COLOR="1")
    terminal.type("\x1b[A", "folq> borders(Brasil, ?X)")
    assert not terminal.colours()
    terminal.type("\x03", "?X)\nfolq>")
    assert terminal.leave() == 0
