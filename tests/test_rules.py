"""Rules, paths, types, comparisons and aggregates, as users meet them. test_programs.py checks what they mean."""

import io
import json
import pickle
import subprocess
import sys
from datetime import date
from math import comb

import pandas
import pyoxigraph
import pytest
from predictors import predicting
from prompt_toolkit.document import Document

import folq
from folq.cli.main import main
from folq.cli.shell.editing import Names
from folq.language.parser import parse_rules

RIGHT = "up(?A, ?B) := r(?A, ?B) or exists C: r(?A, C) and up(C, ?B);"
LEFT = "up(?A, ?B) := r(?A, ?B) or exists C: up(?A, C) and r(C, ?B);"
DOUBLE = "up(?A, ?B) := r(?A, ?B); up(?A, ?B) := exists C: up(?A, C) and up(C, ?B);"
NEIGHBOURS = "?N = count(B: borders(?Country, B)) and ?N >= 8"


@pytest.fixture(scope="module")
def chain():
    return folq.load([(f"n{i}", "r", f"n{i + 1}") for i in range(3000)])


@pytest.fixture(scope="module")
def cities():
    nodes = {
        "id": ["Oslo", "Bergen", "Rome", "Norway", "Italy", "Malta"],
        "type": ["city"] * 3 + ["country"] * 3,
        "people": [700, 90, 2800, None, None, None],
        "founded": ["1040-01-01", "1070-06-30", None, None, None, None],
    }
    facts = [("Oslo", "in", "Norway"), ("Bergen", "in", "Norway"), ("Rome", "in", "Italy")]
    return folq.load(facts, nodes=pandas.DataFrame(nodes))


def rows(text, graph, *model, **options):
    return [answer.values for answer in folq.query(text).answer(graph, *model, **options)]


@pytest.mark.parametrize("rules", [RIGHT, LEFT, DOUBLE, "up(?A, ?B) := r+(?A, ?B);"])
@pytest.mark.parametrize("text", ["up(n0, ?X)", "up(?X, n3000)", "r(?X, _) and up(?X, n3000)"])
def test_recursion_starts_from_the_constant(chain, rules, text, monkeypatch):
    monkeypatch.setenv("FOLQ_MAX_ROWS", "10000")  # The closure has 4.5 million.
    assert len(folq.query(text, rules=rules).answer(chain)) == 3000


def test_runaway_recursion_is_refused(chain, cities, monkeypatch):
    monkeypatch.setenv("FOLQ_MAX_ROWS", "100000")
    monkeypatch.setenv("FOLQ_MAX_ROUNDS", "100")
    with pytest.raises(folq.QueryTooLarge, match="FOLQ_MAX_ROWS"):
        rows("r+(?A, ?B)", chain)
    with pytest.raises(folq.QueryTooLarge, match="FOLQ_MAX_ROUNDS"):
        rows("n(?X) := ?X = 0 or exists Y: n(Y) and ?X = Y + 1; n(?X)", cities)


def test_groups_need_not_fit_the_limit_before_they_are_counted(monkeypatch):
    facts = [(f"d{disease}", "has", f"g{gene}") for disease in range(20) for gene in range(30 + disease)]
    monkeypatch.setenv("FOLQ_MAX_ROWS", "2000")  # The join has over 14,000.
    found = rows("?N = count(G: has(?A, G) and has(?B, G)) and ?N >= 48 and ?A != ?B", facts)
    assert found == [(48, "d18", "d19"), (48, "d19", "d18")]
    with pytest.raises(folq.QueryTooLarge, match="FOLQ_MAX_ROWS"):
        rows("?N = count(G: has(?A, G) and has(?B, G))", facts)


def test_a_long_derivation_has_every_fact_in_order_and_prints_briefly(chain):
    proof = folq.query("up(n0, n1200)", rules=LEFT).answer(chain)[0].why()
    assert [fact.triple for fact in proof.facts] == [(f"n{i}", "r", f"n{i + 1}") for i in range(1200)]
    assert str(proof).startswith("derived    up(n0, n1200)\n  derived    up(n0, n1199)") and len(str(proof)) < 20_000


def test_rows_wider_than_a_key(chain):
    rule = "w(?A, ?B, ?C, ?D, ?E, ?F) := r*(n2960, ?A) and ?B = ?A and ?C = ?A and ?D = ?A and ?E = ?A and r(?A, ?F);"
    assert len(rows(f"{rule} {rule} w(?A, ?B, ?C, ?D, ?E, ?F) and r(?A, ?F)", chain)) == 40


def test_a_proof_shows_what_was_counted(cities):
    answers = folq.query("country(?C) and ?P = sum(N, T: in(T, ?C) and people(T, N))").answer(cities, order_by="-P")
    assert [answer.values for answer in answers] == [("Italy", 2800), ("Norway", 790), ("Malta", 0)]
    assert str(answers[1].why()).splitlines()[:5] == [
        "stored     country(Norway)",
        "computed   790 = sum(N, T: in(T, Norway) and people(T, N))",
        "  counted    N = 700, T = Oslo",
        "    stored     in(Oslo, Norway)",
        "    stored     people(Oslo, 700)",
    ]
    assert "Oslo" in answers[1].why().draw().dot and "steps" in answers[1].why().to_dict()


def test_a_proof_keeps_to_the_graph_as_it_was():
    graph = folq.load([("a", "r", "b")], nodes=pandas.DataFrame({"id": ["a"], "type": "T"}))
    (answer,) = folq.query("T(?X) and ?N = count(Y: r+(?X, Y))").answer(graph)
    graph.add([("b", "r", "c")])
    assert [fact.text for fact in answer.why().facts] == ["T(a)", "r(a, b)"]
    assert rows("T(?X) and ?N = count(Y: r+(?X, Y))", graph) == [("a", 2)]


def test_computed_columns_hold_python_values(cities, tmp_path):
    text = "?Mean = avg(N, T: in(T, ?C) and people(T, N)) / 2 and ?Count = count(T: in(T, ?C))"
    answers = folq.query(f"{text} and ?First = min(D, T: in(T, ?C) and founded(T, D))").answer(cities)
    assert list(map(type, answers[0].values)) == [float, str, int, date]
    assert answers.to_pandas().dtypes["Count"] == "int64" and answers.to_polars()["Mean"].to_list() == [197.5]
    answers.save(tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text())[0].items() >= {"Count": 2, "First": "1040-01-01"}.items()
    assert pickle.loads(pickle.dumps(answers)) == answers


def test_a_large_frame_equals_its_dictionary(chain):
    answers = folq.query("r+(n0, ?X) and ?N = count(Y: r(?X, Y))").answer(chain)
    pandas.testing.assert_frame_equal(answers.to_pandas(), pandas.DataFrame(answers.to_dict()))


def test_order_by_sorts_by_value_before_top_cuts(cities):
    assert rows("people(?T, ?N)", cities, order_by="N", top=2) == [("Bergen", 90), ("Oslo", 700)]
    assert rows("in(?T, ?C)", cities, order_by=["-C", "-?T"]) == rows("in(?T, ?C)", cities, order_by="-C,-T")
    assert rows("in(?T, ?C)", cities, order_by="-C,-T")[0] == ("Oslo", "Norway")
    with pytest.raises(folq.FolqError, match="Choose from: T, C, score"):
        rows("in(?T, ?C)", cities, order_by="X")


def test_parameters_stand_for_values_types_and_rules(cities):
    text = (
        "large(?N) := ?N > $least; near(?A, ?B) := in(?A, ?B); $kind(?C) and large(?N) and ?N = count(T: $link(T, ?C))"
    )
    assert rows(text, cities, params={"least": 1.5, "kind": "country", "link": "near"}) == [("Norway", 2)]


def test_a_sum_says_when_it_leaves_out_what_is_no_number():
    answers = folq.query("?S = sum(N: size(_, N))").answer([("a", "size", "3"), ("b", "size", "unknown")])
    assert answers[0].values == (3,) and "left out" in answers.notes[0]


def test_only_what_a_new_fact_could_refute_is_by_absence(cities):
    def by_absence(condition):
        return {answer.entity: answer.by_absence for answer in folq.query(condition).answer(cities)}

    assert by_absence("count(T: in(T, ?C)) > 1") == {"Norway": False}
    assert by_absence("country(?C) and count(T: in(T, ?C)) < 1") == {"Malta": True}
    rules = "p(?C) := in(Rome, ?C); p(?C) := country(?C) and not in(_, ?C);"
    assert by_absence(f"{rules} p(?C)") == {"Italy": False, "Malta": True}


def test_a_bare_underscore_is_a_name_only_in_quotes():
    facts = [("_", "r", "a"), ("b", "r", "c")]
    assert rows("r(_, ?X)", facts) == [("a",), ("c",)] and rows('r("_", ?X)', facts) == [("a",)]
    assert 'r("_", a)' in str(folq.query("r(?X, a)").answer(facts)[0].why())


def test_shared_rules_may_name_what_this_graph_lacks(cities):
    assert len(folq.query("in(?T, Norway)", rules="far(?A) := flies(?A, Mars);").answer(cities)) == 2
    with pytest.raises(folq.QuerySyntaxError, match="cannot end in a query"):
        folq.query("in(?T, Norway)", rules="far(?A) := in(?A, _); far(?X)")


def test_a_rule_adds_to_a_relation_however_that_is_spelt(tmp_path):
    (tmp_path / "g.ttl").write_text("@prefix : <http://e/> . :a :knows :b . :a a :Person . :a :age 30 .")
    graph = folq.load(tmp_path / "g.ttl")
    query = folq.query('knows(?A, ?B) := knows(?B, ?A); ":knows"(b, ?X) and Person(?X) and ?N = sum(A: age(?X, A)) + 1')
    assert [answer.values for answer in query.answer(graph)] == [("http://e/a", 31)]
    (store := pyoxigraph.Store()).load((tmp_path / "g.ttl").read_text(), pyoxigraph.RdfFormat.TURTLE)
    assert [[term.value for term in row] for row in store.query(query.to_sparql(graph))] == [["http://e/a", "31"]]


def test_sparql_compares_dates_and_refuses_what_it_cannot_say(cities):
    (store := pyoxigraph.Store()).load(cities.to_ntriples(), pyoxigraph.RdfFormat.N_TRIPLES)
    sparql = folq.query('city(?T) and exists D: founded(?T, D) and D > "1050-01-01"').to_sparql(cities)
    assert [row[0].value for row in store.query(sparql)] == ["urn:folq:Bergen"]
    with pytest.raises(folq.UnsupportedQuery, match="no arithmetic on dates"):
        folq.query("exists D: founded(?T, D) and ?Next = D + 1").to_sparql(cities)
    with pytest.raises(folq.UnsupportedQuery, match="recursion of same"):
        folq.query(
            "same(?A, ?B) := ?A = ?B or exists C, D: in(?A, C) and same(C, D) and in(?B, D); same(?A, ?B)"
        ).to_sparql()


def test_a_count_of_independent_facts_is_exact():
    answers = folq.query("?N = count(X: r(a, X)) and ?N >= 20").answer([("a", "r", f"x{i}", 0.5) for i in range(40)])
    assert answers[0].values == (40,) and not answers.approximate
    assert answers[0].score == pytest.approx(sum(comb(40, k) for k in range(20, 41)) / 2**40)


def test_a_large_cycle_and_a_large_sum_are_estimated():
    ring = [(i, "r", (i + step) % 30, 0.95) for i in range(30) for step in (1, -1)]
    answers = folq.query("r+(0, 15)").answer(ring)
    assert answers.approximate and answers.score == pytest.approx(1 - (1 - 0.95**15) ** 2, abs=0.03)
    answers = folq.query("sum(N, X: r(X, N)) > 15").answer([(f"x{i}", "r", "1", 0.5) for i in range(31)])
    assert answers.approximate and answers.score == pytest.approx(0.5, abs=0.03)


def test_a_predicted_link_extends_a_path_and_a_count():
    graph = folq.load([("a", "is_a", "b"), ("c", "is_a", "d")])
    model = predicting(graph, {("b", "is_a", "c"): 0.5, ("a", "is_a", "d"): 0.25})
    answers = folq.query("is_a+(a, ?Kind)").answer(graph, model)
    assert {answer.entity: answer.score for answer in answers} == {"b": 1, "d": 0.625, "c": 0.5}
    proof = answers[1].why()
    assert [fact.status for fact in proof.facts] == ["stored", "predicted", "stored"] and proof.score == 0.5
    assert [other.score for other in proof.others] == [0.25]
    (row,) = folq.query("?N = count(K: is_a+(a, K)) and ?N >= 3").answer(graph, model)
    assert (row.values, row.known, row.score, row.why().score) == ((1,), False, 0.5, 0.5)
    assert folq.query("is_a+(a, ?Kind)").scores(graph, model).sum() == 2.125


def test_no_other_proof_goes_round_a_cycle():
    facts = [("a", "r", "b", 0.5), ("b", "r", "c", 1), ("c", "r", "b", 1), ("c", "r", "d", 1), ("a", "r", "d", 0.25)]
    proof = folq.query("r+(a, d)").answer(facts)[0].why()
    assert [own.score for own in (proof, *proof.others)] == [0.5, 0.25]


def test_fuzzy_scores_a_rule_as_it_does_its_body(world, fuzzy):
    body = "exists C: borders(Peru, C) and speaks(C, ?L)"
    assert folq.query(f"heard(?L) := {body}; heard(?L)").answer(world, fuzzy) == folq.query(body).answer(world, fuzzy)


def test_fuzzy_predicts_through_paths_and_takes_its_own_rules(world, fuzzy):
    answers = folq.query("borders+(Haiti, ?X)").answer(world, fuzzy, top=5, beam=4)
    assert answers.approximate and not answers[-1].known
    assert any(fact.status == "predicted" for fact in answers[-1].why().facts)
    mined = fuzzy.rules("borders")[:2]
    pasted = folq.query(f"{mined}\nborders(Peru, ?X)").answer(world)
    assert pasted == folq.query("borders(Peru, ?X)", rules=mined).answer(world) and len(pasted) >= 5


def test_conditions_filter_an_embeddings_ranking_exactly(world, cyle):
    ranking = folq.query("borders(Peru, ?X)").answer(world, cyle, top=10**4)
    wanted = [
        (row.entity, row.score) for row in ranking if row.entity != "Chile" and row.entity not in ("Bolivia", "Spain")
    ]
    text = "out(?X) := ?X = Bolivia or ?X = Spain; borders(Peru, ?X) and ?X != Chile and not out(?X)"
    assert [(row.entity, row.score) for row in folq.query(text).answer(world, cyle, top=20)] == wanted[:20]
    for text, reason in {"borders+(Peru, ?X)": "path of any length", NEIGHBOURS: "compute `count`"}.items():
        with pytest.raises(folq.UnsupportedQuery, match=reason):
            folq.query(text).answer(world, cyle)


def test_plans_draw():
    assert "solve up(a, ?X)" in folq.query(f"{RIGHT} up(a, ?X) and not count(Y: r(?X, Y)) > 2").draw().dot


def test_the_command_line_takes_rules_and_an_order(tmp_path, capsys):
    (shared := tmp_path / "shared.folq").write_text("# Big ones.\nbig(?C) :=\n  count(B: borders(?C, B)) >= 10;\n")
    (tmp_path / "q.folq").write_text(
        "by(?C) := big(?C)\n  and borders(?C, Mongolia);\nby(?X)\nnot by(?X) and big(?X)\n"
    )
    assert main(["ask", "world", f"@{tmp_path / 'q.folq'}", "--rules", str(shared), "--format", "json"]) == 0
    assert [row["X"] for row in json.loads(capsys.readouterr().out)] == ["China", "Russia", "Brazil"]
    assert main(["ask", "world", NEIGHBOURS, "--order-by", "-N", "--top", "1", "--format", "csv"]) == 0
    assert capsys.readouterr().out.splitlines()[1].startswith("14,")


def test_the_shell_remembers_lists_and_forgets_rules(monkeypatch, capsys):
    typed = ["near(?A) := borders(?A, Haiti)", "  or ?A = Haiti;", "near(?A) := not near(?A);", "near(?X)", ":order -X"]
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join([*typed, ":rules", ":forget near", "near(?X)"])))
    main(["shell", "world"])
    out, errors = capsys.readouterr()
    assert (
        "defined near" in out and "1  Haiti" in out and "near(?A) := borders(?A, Haiti) or ?A = Haiti;\nforgot 1" in out
    )
    assert "depends on itself" in errors and "no type 'near'" in errors


def test_completion_offers_types_rules_and_aggregates(cities):
    def offered(text):
        completer = Names(cities, parse_rules("coastal(?T) := in(?T, Norway);"))
        return [completion.text for completion in completer.get_completions(Document(text), None)]

    assert offered("cold(?T) := city(?T); co") == ["cold(", "coastal(", "country(", "count("]
    assert offered("?N = cou") == ["count("] and offered("?N = count(T: peo") == ["people("]
    assert offered("in+(Osl") == ["Oslo"] and "Town" in offered("?N = count(Town: in(To")


def test_exact_rules_import_no_torch_numba_or_sympy():
    code = f"import folq, sys; folq.query('borders+(Peru, ?Country) and {NEIGHBOURS}').answer('world')[0].why(); "
    subprocess.run(
        [sys.executable, "-c", code + "assert not {'torch', 'numba', 'sympy'} & sys.modules.keys()"], check=True
    )
