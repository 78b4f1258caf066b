"""Compressed files, folders, workbooks, OpenKE and triples in Python."""

import bz2
import datetime
import gzip
import io
import lzma
import tracemalloc
import zipfile
from compression import zstd

import numpy as np
import openpyxl
import pytest
import torch
from betae_folder import write_betae
from loaded import confidences, facts, load_text, types

import folq
from folq import limits
from folq.io.formats.betae import read_queries


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


def packed(suffix, name, data):
    if suffix == "zip":
        return zipped({f"folder/{name}": data, "README.md": "Hello", f"__MACOSX/._{name}": "\0"})
    return {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}[suffix].compress(data)


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


SUFFIXES = ["gz", "bz2", "xz", "zst", "zip"]
ONE_FACT = {
    "a.tsv": b"a\tr\tb\n",
    "a.json": b'{"links": [{"source": "a", "target": "b", "type": "r"}]}',
    "a.nt": b"<a> <r> <b> .",
    "a.obo": b"[Term]\nid: a\nrelationship: r b",
    "a.xml": b'<graphml><graph edgedefault="directed"><edge source="a" target="b" label="r"/></graph></graphml>',
    "a.xlsx": workbook(facts=[("a", "r", "b")]),
}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_any_file_may_be_compressed(tmp_path, suffix):
    folq.load([("a", "r", "b")]).save(tmp_path / "a.folq")
    for name, data in (ONE_FACT | {"a.folq": (tmp_path / "a.folq").read_bytes()}).items():
        assert facts(load_text(tmp_path, packed(suffix, name, data), f"{name}.{suffix}")) == {"a r b"}
    with pytest.raises(folq.DataError, match="cannot read"):
        load_text(tmp_path, packed(suffix, "a.tsv", b"a\tr\tb\n")[:-3], f"cut.tsv.{suffix}")


@pytest.fixture
def small_allowance(monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 1 << 20)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_bomb_is_refused_before_it_is_unpacked(tmp_path, suffix, small_allowance):
    bomb = packed(suffix, "a.tsv", b"\n" * (1 << 25))
    tracemalloc.start()
    try:
        with pytest.raises(folq.DataError, match=r"(?s)more than 200 times.*FOLQ_MAX_EXPANSION"):
            load_text(tmp_path, bomb, f"a.tsv.{suffix}")
        assert tracemalloc.get_traced_memory()[1] < 1 << 24
    finally:
        tracemalloc.stop()


def test_the_limit_counts_all_layers_and_can_be_raised(tmp_path, small_allowance, monkeypatch):
    text = b"a\tr\t" + b"b" * 1000 + b"\n"
    nested = zipped({"a.tsv.gz": gzip.compress(text * 4000)})
    with pytest.raises(folq.DataError, match="expands"):
        load_text(tmp_path, nested, "a.zip")
    monkeypatch.setenv("FOLQ_MAX_EXPANSION", "100000")
    assert len(load_text(tmp_path, nested, "a.zip")) == 1


@pytest.mark.parametrize("name", ["a.rdf", "a.graphml", "a.gexf"])
def test_xml_entities_that_multiply_are_refused(tmp_path, name):
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    with pytest.raises(folq.DataError, match="FOLQ_MAX_XML_EXPANSION"):
        load_text(tmp_path, f'<!DOCTYPE a [<!ENTITY e0 "{"ha" * 50}">{entities}]><a b="&e10;"/>', name)


def test_a_workbook_that_expands_is_refused(tmp_path, small_allowance):
    with zipfile.ZipFile(io.BytesIO(ONE_FACT["a.xlsx"])) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheet = "xl/worksheets/sheet2.xml"
    shared = {
        "xl/sharedStrings.xml": f"<sst><si><t>{'a' * 30_000}</t></si></sst>",
        sheet: "<worksheet><sheetData>" + '<row><c t="s"><v>0</v></c></row>' * 1000 + "</sheetData></worksheet>",
    }
    for data, message in [
        (zipped(parts | {sheet: parts[sheet] + b" " * (1 << 23)}), "expands"),
        (zipped(parts | {sheet: b'<!DOCTYPE a [<!ENTITY e "ha">]>' + parts[sheet]}), "declares XML entities"),
        (workbook(facts=[{"A": "a", "XFD": "b"}] * 100), "expands"),
        (zipped(parts | shared), "expands"),
    ]:
        with pytest.raises(folq.DataError, match=message):
            load_text(tmp_path, data, "a.xlsx")


FOLDER = {
    "train.tsv": "a\tr\t5\n",
    "test.csv.bz2": bz2.compress(b"5,r,a\n"),
    "nodes.csv": "id,type,home\na,Bird,barn\n",
    "literals.tsv": "a\teggs\t5.0\n",
    "labels.tsv": "a\tAnn\n",
    "relation-labels.tsv": "r\tsees\n",
    "descriptions.tsv": "a\tAn owl.\n",
}


@pytest.mark.parametrize("inner", [None, "", "graph/"])
def test_a_folder_or_its_archive(tmp_path, inner):
    archive = zipped({f"{inner}{name}": text for name, text in FOLDER.items()})
    graph = folq.load(write(tmp_path, FOLDER)) if inner is None else load_text(tmp_path, archive, "a.zip")
    assert set(graph.triples("train")) == {("a", "r", "5"), ("a", "home", "barn"), ("a", "eggs", 5)}
    assert (facts(graph, "test"), types(graph)) == ({"5 r a"}, {"a Bird"})
    assert (graph.labels, graph.descriptions) == ({"a": "Ann", "r": "sees"}, {"a": "An owl."})


def test_a_benchmark_keeps_its_published_queries_until_it_gains_facts(tmp_path):
    (folder := tmp_path / "graph").mkdir()
    write(write_betae(folder), {"descriptions.tsv": "w\tFirst.\n", "literals.tsv": "w\tage\t5\n"})
    archive = zipped({path.name: path.read_bytes() for path in folder.iterdir()})
    for graph in (folq.load(folder), load_text(tmp_path, archive, "a.zip")):
        assert (len(graph), graph.descriptions) == (6, {"w": "First."})
        assert read_queries(graph, "test").keys() == {"1p", "2u"}
    graph = folq.load(write(folder, {"nodes.csv": "id,type,home\nw,Bird,barn\n"}))
    assert (len(graph), types(graph), graph.published) == (7, {"w Bird"}, None)


def test_options_replace_a_folders_files(tmp_path):
    graph = folq.load(write(tmp_path, FOLDER), nodes=[], descriptions={"a": "A bird."})
    assert ("home" in graph.relations, graph.descriptions) == (False, {"a": "A bird."})


def test_files_in_an_archive_have_paths(tmp_path):
    with pytest.raises(folq.DataError, match=r"(?s)no train file.*a\.zip/NAME.*'links\.csv'"):
        load_text(tmp_path, zipped({"links.csv": "a,r,b", "birds.csv": FOLDER["nodes.csv"]}), "a.zip")
    graph = folq.load(tmp_path / "a.zip" / "links.csv", nodes=tmp_path / "a.zip" / "birds.csv")
    assert facts(graph) == {"a r b", "a home barn"}


def test_a_saved_graph_can_be_added_to(tmp_path):
    folq.load([("a", "r", "b")]).save(tmp_path / "a.folq")
    write(tmp_path, {"more.tsv": "b\tr\tc\n"})
    assert facts(folq.load([tmp_path / "a.folq", tmp_path / "more.tsv"])) == {"a r b", "b r c"}
    with pytest.raises(folq.DataError, match="whole graph"):
        folq.load([tmp_path / "a.folq"] * 2)


def test_a_workbook(tmp_path):
    day = datetime.datetime(2020, 1, 31)
    data = workbook(
        About=[("Our birds",)],
        Diet=[("A title",), (), ("head", "relation", "tail"), ("owl", "eats", 7.0)],
        Homes=[("source", "type", "target", "confidence"), ("owl", "in", "007", 0.1 + 0.2)],
        Nodes=[("id", "name", "seen", "weight", "eggs"), ("owl", "Barn owl", day, 0.5, "#N/A")],
        hidden=[("a", "r", "b")],
    )
    graph = load_text(tmp_path, data, "a.xlsx")
    expected = {("owl", "eats", "7"), ("owl", "in", "007"), ("owl", "seen", day.date()), ("owl", "weight", 0.5)}
    assert (set(graph.triples()), graph.labels) == (expected, {"owl": "Barn owl"})
    assert confidences(graph)["owl in 007"] == pytest.approx(0.3)
    assert "'About', 'hidden'" in graph.notes[-1]
    assert facts(folq.load(tmp_path / "a.xlsx" / "Diet")) == {"owl eats 7"}
    with pytest.raises(folq.DataError, match="no sheet 'Food'"):
        folq.load(tmp_path / "a.xlsx" / "Food")


def test_sheets_as_relations_and_as_splits(tmp_path):
    pairs = [("source", "target"), ("a", "b")]
    assert facts(load_text(tmp_path, workbook(follows=pairs, likes=pairs), "a.xlsx")) == {"a follows b", "a likes b"}
    graph = load_text(tmp_path, workbook(train=[("a", "r", "b")], test=[("b", "r", "a")]), "a.xlsx")
    assert facts(graph, "test") == {"b r a"}


def test_a_sheet_of_nodes_with_another_name_is_asked_about(tmp_path):
    data = workbook(Diet=[("owl", "eats", "vole")], Birds=[("id", "name", "home"), ("owl", "Barn owl", "barn")])
    with pytest.raises(folq.DataError, match=r"(?s)sheet 'Birds'.*BOOK\.xlsx/SHEET"):
        load_text(tmp_path, data, "a.xlsx")
    graph = folq.load(tmp_path / "a.xlsx" / "Diet", nodes=tmp_path / "a.xlsx" / "Birds")
    assert facts(graph) == {"owl eats vole", "owl home barn"}


OPENKE = {
    "train2id.txt": "2\n0 1 1\n1 2 0\n",
    "test2id.txt": "2\r\n2\t0\t1\t1\r\n2\t1\t1\t-1\r\n",
    "entity2id.txt": "3\nbarn owl\t0\nfox\t2\nvole\t1\n",
    "relation2id.txt": "2\nfears 0\neats 1\n",
}


def test_openke(tmp_path):
    assert facts(load_text(tmp_path, OPENKE["train2id.txt"], "train2id.txt")) == {"0 1 1", "1 0 2"}
    graph = folq.load(write(tmp_path, OPENKE))
    assert facts(graph, "train") == {"barn owl eats vole", "vole fears fox"}
    assert facts(graph, "test") == {"fox eats barn owl"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train2id.txt": "3\n0 1 1\n"}, "has 1 rows, but its first line says 3"),
        ({"train2id.txt": "1\n0 7 1\n"}, "has the id 7"),
        ({"train2id.txt": "1\n3 0 1 2\n"}, "has 4 columns"),
        ({"relation2id.txt": "2\neats 0\neats 1\n"}, "repeats a name"),
    ],
)
def test_a_broken_openke_folder_names_the_cause(tmp_path, change, message):
    with pytest.raises(folq.DataError, match=message):
        folq.load(write(tmp_path, OPENKE | change))


@pytest.mark.parametrize("kind", [torch.tensor, np.array, lambda rows: list(torch.tensor(rows))])
def test_arrays_of_ids(kind):
    assert list(folq.load(kind([[0, 5, 1], [1, 5, 2]])).triples()) == [("0", "5", "1"), ("1", "5", "2")]
    with pytest.raises(folq.DataError, match="not three names"):
        folq.load(kind([[0.5, 5, 1]]))


def test_a_fourth_item_is_a_confidence():
    graph = folq.load([("a", "r", "b", 0.5), ("b", "r", "c")])
    graph.add([("c", "r", "d", np.float32(0.25)), ("a", "r", "b", 0.75)])
    assert confidences(graph) == {"a r b": 0.75, "b r c": 1, "c r d": 0.25}
    for wrong in (2014, -1, False, "0.5", float("nan")):
        with pytest.raises(folq.DataError, match=r"fact 1 ends in .* not a confidence"):
            graph.add([("x", "r", "y", wrong)])


def test_values_pass_from_one_graph_to_another_but_weights_do_not(tmp_path):
    graph = folq.load(write(tmp_path, FOLDER | {"literals.tsv": "a\teggs\t5\na\tkg\t0.5\na\tseen\t2020-01-31\n"}))
    assert set(folq.load(graph.triples()).entities) == set(graph.entities)
    with pytest.raises(folq.DataError, match="fact 2 is not three names"):
        folq.load([("a", "b", 1), ("b", "c", 0.5)])


def test_published_folders(data):
    graph = folq.load(data / "LitWD1K")
    assert len(graph) == 29_017 + 10_988
    assert folq.query("country(Gabon, ?Country) and P1082_Q199(Gabon, ?People)").answer(graph)
    assert folq.load(data / "WN18RR").descriptions["00590383"] == "the position of chieftain"
    benchmark = folq.load(data / "FB15k-237-resampled")
    assert (len(benchmark.entities), benchmark.published.name) == (14_505, "FB15k-237-resampled")
    assert benchmark.descriptions["/m/010016"] == "city in Texas, United States"
