"""Numbers and dates: their spellings, and how queries and results treat them."""

import json
import pickle
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas
import pyoxigraph
import pytest

import folq
from folq.cli.main import main
from folq.graph import values
from folq.graph.builder import GraphBuilder
from folq.graph.terms import as_term

XSD = "http://www.w3.org/2001/XMLSchema#"
NODES = """id,name,type,runways,lat,opened,zip
1,Atlanta,airport,5,33.50,1926-09-15,30320
2,Boston,airport,6,-42.25,1923-09-08,02128
5,Austin,airport,2,30,,
9,Nowhere,planned,,,,
"""


@pytest.fixture
def nodes(tmp_path):
    (path := tmp_path / "nodes.csv").write_text(NODES)
    return path


@pytest.fixture
def airports(nodes):
    return folq.load([("1", "route", "5"), ("2", "route", "5"), ("5", "route", "2")], nodes=nodes)


def rows(text, graph, **params):
    return [answer.values for answer in folq.query(text).answer(graph, params=params)]


def column(cells, kind=None):
    builder = GraphBuilder()
    builder.add_attributes([f"n{row}" for row in range(len(cells))], "a", cells, kind)
    return [tail for *_, tail in builder.build().triples()]


@pytest.mark.parametrize(
    ("cell", "kind", "expected"),
    [
        ("5.0", None, 5),
        ("1.50", None, 1.5),
        ("-0", None, 0),
        ("1e6", None, 10**6),
        ("1.5e-7", None, 1.5e-7),
        (".5", None, 0.5),
        ("9007199254740993", None, 2**53 + 1),
        ("2020-01-31", None, date(2020, 1, 31)),
        ("2020-01-31T00:00:00Z", None, date(2020, 1, 31)),
        ("2020-01-31 01:30:00+02:00", None, datetime(2020, 1, 30, 23, 30, tzinfo=UTC)),
        ("007", "number", 7),
        ("5", "text", "5"),
        (5, "text", "5"),
        (np.float32(0.1), None, 0.1),
        (Decimal("2.50"), None, 2.5),
        (pandas.Timestamp("2020-01-31"), None, date(2020, 1, 31)),
        (True, None, "true"),
        *((text, None, text) for text in ("007", "+4412345678", "1e999", "2020-02-30", "1_000", "٥", "nan", "1\n2")),
        ("9" * 5000, None, "9" * 5000),
    ],
    ids=lambda part: str(part)[:20],
)
def test_a_cell_is_a_value_or_a_name(cell, kind, expected):
    (alone,), (among_text, _) = column([cell], kind), column([cell, "x"], kind)
    assert alone == among_text == expected
    assert isinstance(alone, type(expected))


def test_missing_cells_are_no_facts():
    assert column(["", None, float("nan"), "NaN", pandas.NA, pandas.NaT, 0]) == [0]


def test_a_number_has_one_id_however_it_came():
    builder = GraphBuilder()
    builder.add_attributes(["a", "b"], "plain", ["5", "1.5"])
    builder.add_attributes(["a", "b", "c"], "mixed", [5.0, "1.50", "x"])
    assert sorted(builder.build().entities) == ["1.5^^number", "5^^number", "a", "b", "c", "x"]


def test_what_each_name_counts_as():
    literals = [f'"+07"^^<{XSD}int>', f'"1970-01-03Z"^^<{XSD}date>', '"7"', f'"7"^^<{XSD}string>']
    names = folq.load([("2.5", "r", tail) for tail in [values.Integer(3), date(1970, 1, 2), *literals]]).entity_names
    np.testing.assert_array_equal(names.numbers, [2.5, 3, np.nan, 7, np.nan, np.nan, np.nan])
    np.testing.assert_array_equal(names.days, [np.nan, np.nan, 1, np.nan, 2, np.nan, np.nan])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("runways(?A, 5)", [("1",)]),
        ('runways(?A, "5.0")', [("1",)]),
        ("route(?A, 5)", [("1",), ("2",)]),
        ("runways(?A, 5) and route(?A, 5)", [("1",)]),
        ("runways(5, ?N)", [(2,)]),
        ("exists N: runways(?A, N) and route(?A, N)", []),
        ("exists N: runways(?A, N) and N != 5", [("2",), ("5",)]),
        ('lat(?A, "33.5")', [("1",)]),
        ('opened(?A, "1923-09-08")', [("2",)]),
        ("opened(Boston, ?D)", [(date(1923, 9, 8),)]),
        ("zip(?A, 02128) or zip(?A, 30320)", [("1",), ("2",)]),
        ("runways(?A, 9)", []),
        ("runways(?A, 99)", []),
        ("runways(1, 99)", []),
        ("not runways(1, 99)", [()]),
        ("route(?A, 2) and not runways(?A, 99)", [("5",)]),
        ("(runways(?A, 99) or runways(?A, 6)) and (lat(?A, 99) or route(?A, 5))", [("2",)]),
        ("runways(?A, 99) and (lat(?A, 30) or route(?A, 5))", []),
        ("not runways(?A, 99)", None),
        ("not route(?A, 5) and not runways(?A, 2)", None),
    ],
)
def test_a_value_is_not_the_entity_of_its_spelling(airports, text, expected):
    found = rows(text, airports)
    assert found == expected or (expected is None and ("9",) in found)
    assert all(answer.why() for answer in folq.query(text).answer(airports))
    assert [answer.values for answer in folq.query(text, "de-morgan").answer(airports)] == found

    (store := pyoxigraph.Store()).load(airports.to_ntriples(), pyoxigraph.RdfFormat.N_TRIPLES)
    result = store.query(folq.query(text).to_sparql(airports))
    theirs = [()] * bool(result) if "?" not in text else [tuple(map(str, row)) for row in result]
    assert sorted(theirs) == sorted(tuple(as_term(values.name_of_plain(v) or v, False) for v in row) for row in found)


def test_parameters_may_be_numbers_and_dates(airports):
    for given in (5, 5.0, "5", np.int64(5), rows("runways(1, ?N)", airports)[0][0]):
        assert rows("runways(?A, $n)", airports, n=given) == [("1",)]
    assert rows("runways(?A, $n) and route(?A, $n)", airports, n=5) == [("1",)]
    assert rows("opened(?A, $day)", airports, day=date(1926, 9, 15)) == [("1",)]
    assert folq.query("runways(?A, $n)").answer(airports, params={"n": 9}).notes == ("no fact has the value 9",)


def test_a_number_means_the_rdf_literals_that_equal_it(tmp_path):
    (path := tmp_path / "a.ttl").write_text("<a> <p> 1.50 . <b> <p> 15e-1 . <c> <p> 7 . <7> <q> <a> .")
    graph = folq.load(path)
    assert rows('p(?X, "1.5")', graph) == [("file:///a",), ("file:///b",)]
    assert rows("p(?X, 7) and q(7, a)", graph) == [("file:///c",)]
    assert rows("p(c, ?N)", graph) == [(f'"7"^^<{XSD}integer>',)]


def test_results_give_values_plainly(airports, tmp_path):
    answers = folq.query("runways(Boston, ?N) and lat(Boston, ?L) and opened(Boston, ?D)").answer(airports)
    assert str(answers).splitlines()[1].split()[:3] == ["6", "-42.25", "1923-09-08"]
    assert answers[0].labels == ("6", "-42.25", "1923-09-08")
    assert answers[0].why().facts[0].triple == ("2", "runways", 6)
    assert list(pickle.loads(pickle.dumps(answers))) == [answers[0]]
    assert list(map(str, answers.to_pandas()[["N", "L"]].dtypes)) == ["int64", "float64"]
    assert answers.to_polars().select("N", "L", "D").row(0) == (6, -42.25, date(1923, 9, 8))
    assert folq.query("exists A: zip(A, ?Z)").answer(airports).to_polars()["Z"].to_list() == ["02128", "30320"]
    for suffix in ("json", "csv"):
        answers.save(tmp_path / f"rows.{suffix}", why=True)
        assert "^^" not in (tmp_path / f"rows.{suffix}").read_text()
    (row,) = json.loads((tmp_path / "rows.json").read_text())
    assert (row["N"], row["L"], row["D"]) == (6, -42.25, "1923-09-08")


def test_triples_load_again_as_they_were(airports):
    again = folq.load(airports.triples())
    assert list(again.triples()) == list(airports.triples())
    assert set(again.entities) == set(airports.entities) - {"9"}


def test_a_number_added_to_an_attribute_is_a_value(airports):
    airports.add([("9", "runways", 5), ("9", "lat", 1.5), ("9", "route", 5), ("9", "opened", "2030-01-01")])
    assert rows("runways(?A, 5) and route(?A, 5)", airports) == [("1",), ("9",)]
    assert rows("lat(9, ?L) and opened(9, ?D)", airports) == [(1.5, date(2030, 1, 1))]
    assert airports.confidence("9", "lat", 1.5) == 1
    with pytest.raises(folq.DataError, match="not three names"):
        airports.add([("9", "route", 0.5)])


def test_the_command_line_needs_no_data_beside_nodes(nodes, capsys):
    assert main(["ask", "--nodes", str(nodes), "runways(?A, 6)"]) == 0
    assert main(["ask", "world", "--nodes", str(nodes), "runways(?A, 6)"]) == 0
    assert capsys.readouterr().out.count("Boston (2)") == 2
    assert main(["info"]) == 2
    assert "DATA is missing" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["fuzzy", "gqe"])
def test_models_learn_from_attributes_and_allow_entities_with_no_facts(name, tmp_path):
    lines = [f"{n},{n % 4 + 1},t{n % 4}" for n in range(120)] + ["alone,,"]
    (path := tmp_path / "nodes.csv").write_text("\n".join(["id,size,team", *lines]))
    graph = folq.load([(n, "next", (n + 4) % 120, 0.9) for n in range(120)], nodes=path)
    folq.train(graph, name, steps=5).save(tmp_path / "model")
    model = folq.load_model(tmp_path / "model")
    assert folq.evaluate(model, graph, shapes=["1p"]).to_dict()
    answers = folq.query("size(?X, 2) and next(1, ?X)").answer(graph, model)
    assert (answers[0].entity, answers[0].known) == ("5", True)
    assert folq.query("size(5, ?N)").answer(graph, model)[0].entity == 2
    assert not folq.query("size(?X, 7)").answer(graph, model)
    assert folq.query("team(?X, t1) or size(?X, 7)").answer(graph, model).known
