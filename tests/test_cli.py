import json
import subprocess
import sys

import pytest

import folq
from folq.cli import demo, main, train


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


def test_exact_queries_import_nothing_heavy():
    script = (
        "import sys; from folq.cli.main import main; main(['ask', 'world', 'speaks(Peru, ?L) or speaks(Chile, ?L)']);"
        "print({'torch', 'sympy', 'numba', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


def test_the_demo_reports_what_it_shows(capsys):
    demo.demo(minutes=0.03)
    printed = capsys.readouterr().out
    assert printed.count("predicted") == 20
    assert f"\n{printed.count('<- hidden')} of the " in printed
