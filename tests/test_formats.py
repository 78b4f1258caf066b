"""Sources other than delimited text, labels, and saved graphs."""

import gzip
import json
import pickle

import networkx
import numpy as np
import pandas
import polars
import pyarrow
import pytest
from safetensors.numpy import save_file
from test_loading import FACTS, load_text

import folq
from folq.cli.main import main

RECORDS = [{"weight": 0.5, "Tail": tail, "head": head, "relation": relation} for head, relation, tail in FACTS]
TURTLE = """
@prefix : <http://example.org/> . @prefix other: <http://other.org/> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
:Imagine :name "Imagine", "Imagine"@fr ; :by :q1 ; :year "1971"^^xsd:gYear ; :note [ :name "Rare" ] .
:q1 rdfs:label "Lennon"@de, "John Lennon"@en ; :in :Paris, other:Paris .
:q2 rdfs:label "Lennon" ; :by :q1 .
"""


def entities(text, graph):
    return [answer.entity for answer in folq.query(text).answer(graph)]


@pytest.mark.parametrize("kind", [pandas.DataFrame, polars.DataFrame, polars.LazyFrame, pyarrow.Table.from_pylist])
def test_frames(kind):
    assert list(folq.load(kind(RECORDS)).triples()) == FACTS
    with pytest.raises(folq.DataError, match="row 1: a head, relation or tail is missing"):
        folq.load(kind([RECORDS[0], RECORDS[1] | {"head": None}]))
    with pytest.raises(folq.DataError, match=r"row 0: 0\.5 is not a name"):
        folq.load(kind(RECORDS), columns=("head", "relation", "weight"))


def test_a_frame_that_took_a_fact_for_its_header_is_refused():
    assert list(folq.load(pandas.DataFrame(FACTS)).triples()) == FACTS
    with pytest.raises(folq.DataError, match="a fact for its column names"):
        folq.load(pandas.DataFrame(FACTS[1:], columns=FACTS[0]))


def test_parquet_and_json(tmp_path):
    pandas.DataFrame(RECORDS, index=[9, 3, 5, 1]).to_parquet(tmp_path / "graph.PARQUET")
    assert list(folq.load(tmp_path / "graph.PARQUET").triples()) == FACTS
    lines = "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS))
    for name, text in {
        "a.jsonl": lines,
        "b.jsonl.gz": gzip.compress(lines.encode()),
        "c.ndjson": "\n".join(map(json.dumps, FACTS)),
        "d.json": json.dumps(RECORDS, indent=2),
    }.items():
        assert list(load_text(tmp_path, text, name).triples()) == FACTS
    assert load_text(tmp_path, '{"source": 1e5, "target": 7}', "e.jsonl").entities == ("1e5", "7")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", '["a", "r", "b"]\n\n["a", "r"\n', "line 3: not JSON"),
        ("a.jsonl", '["a", "r", "b"]\n["a", "r"]\n', "line 2: not a record"),
        ("a.jsonl", '{"h": "a", "r": "r", "t": "b"}\n{"h": "a", "r": "r"}', "line 2: a head, relation or tail"),
        ("a.jsonl", '{"h": "a", "r": "r", "t": ["b"]}', "line 1: .* is not a name"),
        ("a.parquet", "a,r,b", "as Parquet"),
        ("a.ttl", "<a> <r> <b> .\n<a> <r> .", "line 2: not Turtle"),
        ("a.tsv.gz", gzip.compress(b"a\tr\tb\n" * 99)[:-9], "cannot read"),
        ("a.xlsx", "PK", "as a workbook"),
        ("a.xls", "PK", "does not read"),
        ("a.folq", "a,r,b", "damaged"),
    ],
)
def test_a_broken_file_names_the_cause(tmp_path, name, text, message):
    with pytest.raises(folq.DataError, match=message):
        load_text(tmp_path, text, name)


def test_networkx():
    keyed = networkx.MultiDiGraph([(head, tail, relation, {}) for head, relation, tail in FACTS])
    typed = networkx.DiGraph([(head, tail, {"type": relation, "weight": 2}) for head, relation, tail in FACTS])
    assert set(folq.load(keyed).triples()) == set(folq.load(typed).triples()) == set(FACTS)
    plain = networkx.Graph([(1, 2)])
    plain.add_node(3, name="alone")
    graph = folq.load(plain)
    assert (set(graph.triples()), graph.labels) == ({("1", "edge", "2"), ("2", "edge", "1")}, {"3": "alone"})
    odd = networkx.DiGraph([("a", "b", {"does": "sees"})])
    with pytest.raises(folq.DataError, match="'does'"):
        folq.load(odd)
    assert folq.load(odd, columns=("source", "does", "target")).relations == ("sees",)


def test_rdf_names_in_the_order_they_are_tried(tmp_path):
    graph = load_text(tmp_path, TURTLE, "songs.ttl")
    assert entities("name(Imagine, ?X)", graph) == ['"Imagine"', '"Imagine"@fr']
    assert (
        entities("year(?X, 1971)", graph)
        == entities("name(?X, '\"Imagine\"@fr')", graph)
        == ["http://example.org/Imagine"]
    )
    for spelling in ("q1", '":q1"', "<http://example.org/q1>", '"John Lennon"'):
        assert len(entities(f'":by"(?X, {spelling})', graph)) == 2
    for name, candidates in (("Paris", '":Paris", "other:Paris"'), ("Lennon", '"John Lennon", q2')):
        with pytest.raises(folq.UnknownName, match=f"(?s)ambiguous.*{candidates}"):
            entities(f"year(?X, {name})", graph)
    assert len(entities("by(?X, Lennon)", graph)) == 2
    answers = folq.query("by(Imagine, ?X)").answer(graph)
    assert "John Lennon (:q1)" in str(answers)
    assert (answers[0].label, answers.to_dict()["X_label"]) == ("John Lennon", ["John Lennon"])
    assert answers[0].why().facts[0].text == 'by(Imagine, "John Lennon")'


def test_blank_nodes_repeat_between_runs_and_differ_between_files(tmp_path):
    assert load_text(tmp_path, TURTLE, "a.ttl").entities == load_text(tmp_path, TURTLE, "b.ttl").entities
    assert len(load_text(tmp_path, "\ufeff_:x <http://e.org/r> <http://e.org/b> .", "c.nt")) == 1
    assert len(folq.load([tmp_path / "c.nt", tmp_path / "c.nt"])) == 2


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("NA\tNamibia\nlikes\tis fond of\nunused\tx\n", None),
        ("Title,Kind,ID\nNamibia,country,NA\nis fond of,,likes\n", None),
        ("~id,~label,code:string\nNA,country,Namibia\nlikes,verb,is fond of\n", "code"),
        (
            "node1\tlabel\tnode2\tid\nNA\tlabel\t'Namibia'@en\t1\nNA\talias\t'x'@en\t2\n"
            "likes\tlabel\t'is fond of'@en\t3",
            None,
        ),
    ],
)
def test_labels(tmp_path, text, column):
    (tmp_path / "nodes.txt").write_text(text)
    graph = folq.load(FACTS, labels=tmp_path / "nodes.txt", label_column=column)
    assert graph.labels == {"NA": "Namibia", "likes": "is fond of"}
    assert (entities('"is fond of"(Namibia, ?X)', graph), graph.find("namib")) == (["007"], ["NA"])


def test_labels_that_cannot_be_used_are_an_error():
    with pytest.raises(folq.DataError, match="no label for any name"):
        folq.load(FACTS, labels={"nobody": "x"})
    with pytest.raises(folq.DataError, match="label_column"):
        folq.load(FACTS, labels=pandas.DataFrame({"~id": ["NA"], "~label": ["country"]}))
    assert entities("likes(null, ?X)", folq.load(FACTS, labels={"NA": "null"})) == ["1e5"]  # A name comes first.


def test_a_saved_graph_reopens_whole(tmp_path):
    (tmp_path / "train.ttl").write_text(TURTLE)
    (tmp_path / "test.tsv").write_text("a\tr\tb\n")
    graph = folq.load(tmp_path)
    graph.add(FACTS)
    graph.save(tmp_path / "songs.kg")
    for copy in (folq.load(tmp_path / "songs.kg"), pickle.loads(pickle.dumps(graph))):
        assert (list(copy.triples()), copy.labels) == (list(graph.triples()), graph.labels)
        assert list(copy.triples("test")) == [("a", "r", "b")]
        assert entities('":year"(?X, 1971)', copy)
    graph.save(tmp_path / "songs.kg")
    with pytest.raises(folq.DataError, match="already exists"):
        graph.save(tmp_path / "train.ttl")
    (tmp_path / "cut.kg").write_bytes((tmp_path / "songs.kg").read_bytes()[:-5])
    with pytest.raises(folq.DataError, match="damaged"):
        folq.load(tmp_path / "cut.kg")


def test_graph_format_version_1_opens(tmp_path):
    """Written out here, not by `save`, so that a change to the format cannot pass unnoticed."""
    text = {"entities": ["a", "b"], "relations": ["r"], "labels": {"b": ["Bee"]}, "prefixes": {}, "has_literals": False}
    arrays = {"train": np.array([[0, 0, 1]], np.int32), "text": np.frombuffer(json.dumps(text).encode(), np.uint8)}
    save_file(arrays, tmp_path / "old", {"format": "folq-graph", "version": "1"})
    assert entities("r(?X, Bee)", tmp_path / "old") == ["a"]
    save_file(arrays, tmp_path / "new", {"format": "folq-graph", "version": "3"})
    with pytest.raises(folq.DataError, match="Upgrade folq"):
        folq.load(tmp_path / "new")


def test_info_says_what_was_read_and_what_was_not(tmp_path, capsys):
    (tmp_path / "train.csv").write_text("My graph\nto,type,from,since\nb,r,a,1\nb,r,a,2\n")
    (tmp_path / "test.csv").write_text("a,r,new\n")
    (tmp_path / "labels.tsv").write_text("a\tAnn\nz\tZoe\n")
    assert main(["info", str(tmp_path)]) == 0
    shown = capsys.readouterr().out
    for part in (
        "head = 'from'",
        "not read: 'since'",
        "'My graph'",
        "1 duplicate",
        "1 more",
        "1 held-out",
        "r(Ann, b)",
    ):
        assert part in shown
    assert main(["ask", str(tmp_path / "train.csv"), str(tmp_path / "test.csv"), "r(a, ?X)"]) == 0
    assert capsys.readouterr().out.count("stored") == 2


@pytest.mark.parametrize(
    ("file", "facts", "labels", "column", "query"),
    [
        ("air-routes/air-routes-latest-edges.csv", 57_645, "air-routes-latest-nodes.csv", "code", "route(ATL, AUS)"),
        ("kgtk/derived.P279.tsv.gz", 22_053, "labels.en.tsv.gz", None, '"subclass of"(?X, Q327333)'),
        ("kgx/graph_edges.tsv", 531, "graph_nodes.tsv", None, '"biolink:interacts_with"("SHH (human)", ?X)'),
        ("music/beatles.ttl", 28, None, None, '"rdf:type"(The_Beatles, Band)'),
        ("music/music.ttl.gz", 41_099, None, None, "artist(?X, David_Bowie)"),
    ],
)
def test_graphs_as_they_are_published(data, file, facts, labels, column, query):
    path = data / "files" / file
    graph = folq.load(path, labels=labels and path.with_name(labels), label_column=column)
    assert len(graph) == facts
    assert folq.query(query).answer(graph)
