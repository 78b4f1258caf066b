"""Tables, exports and pictures. A name is only ever text in them."""

import base64
import csv
import io
import json
import re
import sys
from xml.etree import ElementTree

import pytest

import folq
from folq.cli.main import main

NAMES = ["<script>x</script>", '"]; a -> b; "', "\\N\\", "&amp; $x$", "[red]\x1b[2J", "=1+1"]
GRAPH = folq.load([("a", name, name) for name in NAMES] + [("a", "r", name) for name in NAMES])


def shown(name):
    return name.replace("\x1b", "\\x1b")


def texts_of(markup):
    return [element.text for element in ElementTree.fromstring(markup).iter() if element.text]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text(name):
    query = folq.query(f"{json.dumps(name)}(a, ?X)")
    answers = query.answer(GRAPH)
    proof = answers[0].why()
    for view in (GRAPH, GRAPH.describe(name), query, answers, proof):
        tags = {element.tag for element in ElementTree.fromstring(f"<div>{view._repr_html_()}</div>").iter()}
        assert tags <= {"div", "p", "pre", "table", "tr", "th", "td"}
        assert "\x1b" not in repr(view)
    assert shown(name) in texts_of(f"<div>{answers._repr_html_()}</div>")
    assert texts_of(proof.draw()._repr_svg_()).count(shown(name)) == 2  # The node and the arrow.
    assert f"project {json.dumps(name)}" in texts_of(query.draw()._repr_svg_())


def test_predictions_stand_out_and_cut_rows_are_counted(world, fuzzy):
    query = folq.query("speaks(Peru, ?L)")
    answers = query.answer(world, fuzzy, top=5)
    lines = answers.to_text(colour=True).splitlines()[1:6]
    assert [line.startswith("\x1b[") for line in lines] == [not answer.known for answer in answers]
    assert answers._repr_html_().count("<tr style") == sum(not answer.known for answer in answers) > 0
    assert f"left out {len(query.answer(world)) - 1} stored rows" in repr(query.answer(world, top=1))


def test_an_empty_result_points_at_a_likely_slip(world, tmp_path):
    def notes(text, graph):
        return folq.query(text).answer(graph).notes

    assert notes("speaks(Spanish, ?X)", world) == ("speaks has Spanish only as its second argument: swap the two?",)
    assert not notes("parent(c, ?X)", [("a", "parent", "b"), ("b", "parent", "c")])
    (tmp_path / "g.ttl").write_text('<a_band> <name> "A Band" ; <member> <Ann> .')
    assert notes('member("A Band", ?X)', tmp_path / "g.ttl") == ('"A Band" is a literal: did you mean a_band?',)


def test_frames_agree(world, fuzzy):
    answers = folq.query("speaks(Peru, ?L)").answer(world, fuzzy)
    assert answers.to_polars().to_dict(as_series=False) == answers.to_pandas().to_dict("list") == answers.to_dict()
    assert answers[:0].to_polars().schema == answers.to_polars().schema


def test_saving(tmp_path):
    answers = folq.query("r(a, ?X)").answer(GRAPH)
    answers.save(tmp_path / "rows.json", why=True)
    answers.save(tmp_path / "rows.CSV")
    assert [row["X"] for row in json.loads((tmp_path / "rows.json").read_text())] == sorted(NAMES)
    assert "\n'=1+1," in (tmp_path / "rows.CSV").read_text()
    folq.query("r(a, ?X)").answer([("a", "r", "b\r=1+1")]).save(tmp_path / "return.csv")
    assert b'\n"b\r=1+1",' in (tmp_path / "return.csv").read_bytes()
    for name, problem in (("rows.json", "exists"), ("rows.xlsx", "format"), ("no/rows.csv", "cannot write")):
        with pytest.raises(folq.FolqError, match=problem):
            answers.save(tmp_path / name)


QUERIES = """\ufeff# Two queries, the first on three lines.\r
exists V:\r
  borders(Chile, V)\r
  and speaks(V, ?query)\r
\r
borders(Chile, ?C)  # (\r
"""


def test_many_queries_from_a_file_or_stdin(tmp_path, capsys, monkeypatch):
    (path := tmp_path / "queries.txt").write_bytes(QUERIES.encode())
    assert main(["ask", "world", f"@{path}", "--format", "json"]) == 0
    rows = json.loads(capsys.readouterr().out)
    assert [row.get("?query") or row["C"] for row in rows] == [
        "Aymara",
        "Quechua",
        "Spanish",
        "Argentina",
        "Bolivia",
        "Peru",
    ]
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(QUERIES.encode())))
    assert main(["ask", "world", "-", "--format", "csv"]) == 0
    table = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [row["query"] for row in table] == [row["query"] for row in rows]
    path.write_bytes(QUERIES.encode() + b"borders(Chili, ?C)")
    assert main(["ask", "world", f"@{path}"]) == 2
    assert "the query at line 7" in capsys.readouterr().err


def test_pictures_from_the_command_line(tmp_path, fuzzy):
    fuzzy.save(model := str(tmp_path / "model"))
    assert main(["explain", "r(a, ?X) or r(a, ?X) and not s(?X, ?X)", "--draw", str(tmp_path / "plan.png")]) == 0
    assert (tmp_path / "plan.png").read_bytes().startswith(b"\x89PNG")
    assert main(["ask", "world", "speaks(Peru, ?L)", "--model", model, "--draw", str(tmp_path / "proof.dot")]) == 0
    assert "predicted, probability" in (tmp_path / "proof.dot").read_text()
    assert main(["eval", "world", "--model", model, "--per-shape", "20", "--report", str(tmp_path / "r.html")]) == 0
    assert [title.split()[0] for title in charts(tmp_path / "r.html")] == ["Loss", "Validation", "Calibration:"]


def charts(path):
    found = re.findall(r'<img alt="(.*?)" src="data:image/svg\+xml;base64,(.*?)"', path.read_text())
    assert all(ElementTree.fromstring(base64.b64decode(image)).tag.endswith("svg") for _, image in found)
    return [title for title, _ in found]


def test_bidags_report_has_its_layers(tmp_path, world):
    folq.report(folq.train(world, "bidag", steps=2, progress=False), tmp_path / "report.html")
    assert [title.split()[0] for title in charts(tmp_path / "report.html")] == [
        "Loss",
        "Validation",
        "Validation",
        "Each",
    ]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    with pytest.raises(folq.FolqError, match="pip install pygraphviz"):
        folq.query("r(a, ?X)").draw()
