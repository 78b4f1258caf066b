"""The likeliest missing facts of a whole graph, from Python and the command line."""

import csv
import json
import random
from itertools import product

import pytest
from predictors import predicting

import folq
from folq.cli.main import main
from folq.cli.shell.session import Session
from folq.engine.search import tuples


def test_the_best_facts_of_every_relation_come_in_order(capsys):
    rng = random.Random(0)
    graph = folq.load([(f"e{i}", f"r{i % 3}", f"e{i * 7 % 40}") for i in range(40)])
    chances = {fact: rng.random() for fact in product(graph.entities, graph.relations, graph.entities)}
    missing = sorted(chances.keys() - set(graph.triples()), key=chances.get, reverse=True)
    model = predicting(graph, chances)
    facts = folq.complete(graph, model, top=25)
    assert [fact.triple for fact in facts] == missing[:25]
    assert [fact.probability for fact in facts] == pytest.approx([chances[fact] for fact in missing[:25]])
    assert "relation 3 of 3" in capsys.readouterr().err
    (best,) = folq.complete(graph, model, ["r1", "r1"], top=1, progress=False)
    assert best.triple == next(fact for fact in missing if fact[1] == "r1")


def test_in_a_large_graph_the_search_starts_from_the_smaller_side_and_the_other_points_to_more(monkeypatch):
    monkeypatch.setattr(tuples, "_LIKELY_CELLS", 0)
    monkeypatch.setattr(tuples, "_UNLIKELY_CELLS", 0)
    treats = [(f"drug{i:02}", "treats", f"illness{i % 4}") for i in range(60)]
    graph = folq.load([*treats, ("untreated", "resembles", "illness0")])
    chances = {("drug59", "treats", "illness0"): 0.9, ("drug00", "treats", "untreated"): 0.8}
    model = predicting(graph, chances)
    found = folq.query("treats(?Drug, ?Illness)").answer(graph, model, new_only=True, beam=1)
    assert [row.values for row in found] == [("drug59", "illness0"), ("drug00", "untreated")]
    assert found.approximate


@pytest.mark.parametrize("style", ["table", "csv", "json"])
def test_the_command_writes_facts_with_their_evidence(style, world, fuzzy, capsys, monkeypatch):
    monkeypatch.setattr(folq, "load_model", lambda *_: fuzzy)
    monkeypatch.setattr(folq, "load", lambda *_, **__: world)
    assert main(["complete", "world", "--model", "DIR", "--relation", "borders", "--top", "3", "--format", style]) == 0
    printed = capsys.readouterr().out
    if style == "table":
        assert printed.count("predicted  borders(") == 3
        assert "evidence:" in printed
        return
    rows = json.loads(printed) if style == "json" else list(csv.DictReader(printed.splitlines(keepends=True)))
    assert [row["relation"] for row in rows] == ["borders"] * 3
    assert all(world.confidence(row["head"], "borders", row["tail"]) == 0 < float(row["score"]) for row in rows)
    assert rows[0]["evidence"]


def test_an_embedding_is_refused(world, cyle):
    with pytest.raises(folq.ModelError, match="fuzzy"):
        folq.complete(world, cyle)
    with pytest.raises(folq.FolqError, match="caution"):
        folq.query("speaks(Brazil, ?L)").answer(world, cyle, caution=4)


def test_the_commands_take_a_caution(tmp_path, capsys):
    (path := tmp_path / "facts.csv").write_text("head,relation,tail,confidence\na,r,b,0.5\n")
    assert main(["ask", str(path), "not r(a, b)", "--caution", "4"]) == 0
    assert "0.200" in capsys.readouterr().out
    session = Session(folq.load(path), None, "dnf", None)
    for line, score in (("not r(a, b)", "0.500"), (":caution 4", "0.200"), (":caution", "0.500")):
        session.run(line)
        assert score in capsys.readouterr().out
