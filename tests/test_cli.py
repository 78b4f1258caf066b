import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import folq
from folq.cli import main, train


def output(capsys, *arguments):
    assert main.main(list(map(str, arguments))) == 0
    return capsys.readouterr().out


def test_train_ask_and_evaluate(tmp_path, capsys):
    arguments = ["world", "--out", str(tmp_path), "--model", "bidag", "--steps", "3"]
    assert train.main(arguments) == 0
    printed = capsys.readouterr()
    assert "valid MRR" in printed.err
    assert "mean, positive" in printed.out

    rows = json.loads(
        output(capsys, "ask", "world", "speaks($c, ?L)", "--param", "c=Brazil", "--model", tmp_path, "--format", "json")
    )
    assert [(row["L"], row["known"]) for row in rows if row["known"]] == [("Portuguese", True)]
    assert len(rows) == 11

    result = json.loads(output(capsys, "eval", "world", "--model", tmp_path, "--format", "json"))
    assert (len(result["shapes"]), result["split"]) == (14, "valid")
    assert f"{100 * result['positive']['mrr']:.1f}" in printed.out

    assert train.main(arguments) == 2
    assert "Training" not in capsys.readouterr().err
    assert train.main([*arguments, "--overwrite", "--no-eval"]) == 0
    printed = capsys.readouterr()
    assert "MRR" not in printed.out + printed.err


def test_explain_info_and_sample(capsys, world):
    assert "?X in project(a, r)" in output(capsys, "explain", "r(a, ?X)")
    assert f"{len(world):,} facts" in output(capsys, "info", "world")
    lines = output(capsys, "sample", "world", "--count", 2).splitlines()
    assert len(lines) == 28
    assert all(folq.answer_all(lines, world))


def test_yes_and_no_in_each_format(capsys):
    assert output(capsys, "ask", "world", "borders(Brazil, Peru)") == "yes\n"
    assert json.loads(output(capsys, "ask", "world", "borders(Brazil, Peru)", "--format", "json"))[0]["known"]
    assert json.loads(output(capsys, "ask", "world", "borders(Brazil, Chile)", "--format", "json")) == []


def test_csv_cells_are_never_formulas(tmp_path, capsys):
    (tmp_path / "graph.tsv").write_text("a\tr\t=1+1\na\tr\t[red]x, y\n")
    lines = output(capsys, "ask", tmp_path / "graph.tsv", "r(a, ?X)", "--format", "csv").splitlines()
    assert lines == ["X,score,known,by_absence", "'=1+1,1.0,True,False", '"[red]x, y",1.0,True,False']


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["ask", "world", "borders(Brazil"], "QuerySyntaxError"),
        (["ask", "world", "borders(Brasil, ?X)"], "UnknownName"),
        (["info", "no-such-file.tsv"], "DataError"),
        (["eval", "world", "--model", "no-such-folder"], "ModelError"),
    ],
)
def test_a_mistake_is_one_message_and_exit_code_2(capsys, arguments, error):
    assert main.main(arguments) == 2
    printed = capsys.readouterr()
    assert (printed.out, printed.err.partition(":")[0]) == ("", error)


linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full, ulimit and pseudo-terminals")
FOLQ = [sys.executable, "-m", "folq"]
EVERY_BORDER = ["ask", "world", "borders(?X, ?Y)"]


@linux_only
@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("arguments", [["--help"], ["info", "world"], [*EVERY_BORDER, "--format", "json"]])
def test_a_full_disk_is_one_message(arguments, unbuffered):
    with Path("/dev/full").open("w") as full:
        environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        ended = subprocess.run([*FOLQ, *arguments], stdout=full, stderr=subprocess.PIPE, env=environment, text=True)
    assert (ended.returncode, ended.stderr) == (2, "FolqError: cannot write the output: No space left on device\n")


@linux_only
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_output_cut_short_by_a_size_limit_is_an_error(tmp_path, unbuffered):
    command = ["sh", "-c", 'ulimit -f 2; "$@" > "$0"', tmp_path / "rows.csv", *FOLQ, *EVERY_BORDER, "--format", "csv"]
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered, "PYTHONDONTWRITEBYTECODE": "1"}
    ended = subprocess.run(command, stderr=subprocess.PIPE, env=environment, text=True)
    assert (ended.returncode, ended.stderr) == (2, "FolqError: cannot write the output: File too large\n")


@linux_only
def test_a_reader_that_leaves_is_no_error():
    read, write = os.pipe()
    os.close(read)
    ended = subprocess.run([*FOLQ, *EVERY_BORDER], stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert (ended.returncode, ended.stderr) == (141, b"")


STEERING = "b\x1b[2J\x07\x7f\x9b"


@pytest.fixture
def steering(tmp_path):
    folq.load([("a", "r", STEERING), (STEERING, STEERING, "c")]).save(tmp_path / "graph.folq")
    return tmp_path / "graph.folq"


@pytest.mark.parametrize(
    "arguments",
    [
        *(["ask", "r(a, ?X)", "--why", "--format", style] for style in ("table", "csv", "json")),
        ["ask", "r($x, ?X)", "--param", f"x={STEERING}", "--format", "csv"],  # With a note.
        ["ask", "r($x, ?X)", "--param", f"x={STEERING}!"],  # With an error that suggests the name.
        ["sparql", "r(?X, $x)", "--param", f"x={STEERING}"],
        ["info"],
        ["info", "--name", "a"],
        ["sample", "--shape", "2p"],
    ],
)
def test_control_characters_never_reach_a_terminal(steering, capsys, monkeypatch, arguments):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    main.main([arguments[0], str(steering), *arguments[1:]])
    printed = "".join(capsys.readouterr())
    assert "2J" in printed
    assert not re.search("[\x1b\x07\x7f\x9b]", printed)


def test_a_redirected_csv_keeps_control_characters(steering, capsys):
    assert f"\n{STEERING},1.0," in output(capsys, "ask", steering, "r(a, ?X)", "--format", "csv")


def test_training_leaves_only_its_progress_on_stderr(tmp_path):
    script = "from folq.cli.train import main; raise SystemExit(main())"
    arguments = ["world", "--out", tmp_path, "--steps", "3", "--no-eval"]
    ended = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
    assert ended.stderr.endswith(f"Saved to {tmp_path}\n")
    assert "Warning" not in ended.stderr


def test_exact_queries_import_nothing_heavy():
    script = (
        "import sys; from folq.cli.main import main; main(['ask', 'world', 'speaks(Peru, ?L) or speaks(Chile, ?L)']);"
        "print({'torch', 'sympy', 'numba', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


def test_most_of_the_demos_hidden_answers_come_back(capsys):
    printed = output(capsys, "demo")
    found, hidden = map(int, re.search(r"(\d+) of the (\d+) hidden answers came back", printed).groups())
    assert hidden >= 10
    assert found >= 0.7 * hidden  # By chance, fewer than one would.
    table, explanation = printed.split("\nWhy ")
    assert table.count("predicted") == 20
    assert "evidence: " in explanation
    everywhere, first = map(int, re.search(r"Of all (\d+) hidden countries, (\d+) are", printed).groups())
    assert everywhere > hidden
    assert first >= 0.7 * everywhere
    assert printed.count("<- hidden") == found
