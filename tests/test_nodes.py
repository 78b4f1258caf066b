"""Tables of nodes, labels and descriptions."""

from datetime import date

import pandas
import polars
import pytest

import folq

EDGES = [("1", "eats", "2")]


@pytest.fixture
def file(tmp_path):
    def write(text, name="nodes.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def tails(graph, relation):
    return [tail for _, name, tail in graph.triples() if name == relation]


def test_a_wide_table_alone(file):
    graph = folq.load(nodes=file("name,habitat,prey\nowl,barn,vole\nvole,field,\n"))
    assert set(graph.triples()) == {("owl", "habitat", "barn"), ("owl", "prey", "vole"), ("vole", "habitat", "field")}


def test_columns_are_known_by_name_and_a_number_is_no_node(file):
    nodes = file("Kind,legs,ID,Name,Description\nbird,2,1,Owl,Hunts at night\nrodent|pet,4,2,Vole,\n,,3,,\n")
    graph = folq.load(EDGES, nodes=nodes)
    assert graph.labels == {"1": "Owl", "2": "Vole"}
    assert graph.types == {"bird": ("1",), "rodent": ("2",), "pet": ("2",)}
    assert graph.descriptions == {"1": "Hunts at night"}
    assert set(graph.triples()) == {*EDGES, ("1", "legs", 2), ("2", "legs", 4)}
    assert "3" in graph.entities
    assert not folq.query("exists N: legs(?X, N) and eats(?X, N)").answer(graph)


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("x", ["5", "1.5", "2020-01-31", "five"], [5, 1.5, date(2020, 1, 31), "five"]),
        ("x:int", ["007"], [7]),
        ("x:String(single)", ["5", "a;b"], ["5", "a;b"]),
        ("x:string[]", [r"a;b\;c"], ["a", "b;c"]),
        ("x:Int(set)[]", ["3;4"], [3, 4]),
        ("x:IGNORE", ["5"], []),
        ("x", ["007", "7"], ["007", 7]),
        ("x", ["31 Jan 2020", "1-February-2020"], [date(2020, 1, 31), date(2020, 2, 1)]),
        ("x", ["Sept. 5, 2020"], [date(2020, 9, 5)]),
        ("x", ["5", "NA", "#N/A"], [5]),
        ("x", ["NA", "FR"], ["NA", "FR"]),
        ("x", ["1,5", "1.234,25", "7"], [1.5, 1234.25, 7]),
        ("x", ["1,234,567", "1,234"], [1234567, 1234]),
        ("x", ["31/01/2020", "1/2/2020"], [date(2020, 1, 31), date(2020, 2, 1)]),
        ("x", ["01/31/2020", "1/2/2020"], [date(2020, 1, 31), date(2020, 1, 2)]),
    ],
)
def test_cells_become_values_or_names(file, heading, cells, expected):
    rows = "".join(f"n{row}\t{cell}\n" for row, cell in enumerate(cells))
    assert tails(folq.load(EDGES, nodes=file(f"id\t{heading}\n{rows}")), "x") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id\tx\na\t1,234\n", "could be 1.234 or 1234"),
        ("id\tx\na\t01/02/2020\n", "could be 2020-01-02 or 2020-02-01"),
        ("id,x:int\na,1\nb,many\n", "line 3: 'many'"),
        ("id,name\na,A\n,B\n", "line 3: the id"),
        ("id,x\na,1\nb,2,3\n", "line 3: more than 2 cells"),
        ("1,Owl\n2,Vole\n", "needs a header"),
        ("source,target,weight\na,b,1\n", "a table of facts"),
        ("~id,~from,~to\n1,a,b\n", "a table of facts"),
        ("a:ID,b:ID\n1,2\n", "several columns"),
        ("id,name\n", "no nodes"),
    ],
)
def test_a_broken_or_ambiguous_table_of_nodes(file, text, message):
    with pytest.raises(folq.DataError, match=message):
        folq.load(EDGES, nodes=file(text))


@pytest.mark.parametrize(
    ("text", "types"),
    [
        ("id:ID{label:Bird},name,:LABEL\n1,Owl,Hunter;Pet\n", {"Bird", "Hunter", "Pet"}),
        ("~id,~label,name:String(single)\n1,Bird;Pet,Owl\n", {"Bird", "Pet"}),
        ("id\tcategory\tname\n1\tbiolink:Bird|biolink:Pet\tOwl\n", {"biolink:Bird", "biolink:Pet"}),
        ("id\tlabel\trdf:type\n1\t'Eule'@de|'Owl'@en\tBird\n#2\t'Vole'@en\tRodent\n", {"Bird"}),
        ('id\tlabel\ttype\n1\t"Owl"\tBird\n', {"Bird"}),
        ("node1\tlabel\tnode2\n1\tlabel\t'Owl'@en\n1\trdf:type\tBird\n", {"Bird"}),
        ("node_index,node_id,node_type,node_name\n1,2,Bird,Owl\n", {"Bird"}),
        (",code,name,kind\n0,1,Owl,Bird\n", {"Bird"}),
        ("| id | name | type |\n|---|---|---|\n| 1 | Owl | Bird |\n", {"Bird"}),
    ],
)
@pytest.mark.parametrize("option", ["nodes", "labels"])
def test_the_node_tables_of_other_programs(file, text, types, option):
    graph = folq.load(EDGES, **{option: file(text)})
    assert (graph.labels, graph.types) == ({"1": "Owl"}, dict.fromkeys(types, ("1",)))


def test_kgtks_edges_as_nodes_give_attributes_but_no_facts_for_labels(file):
    graph = folq.load(nodes=file("node1\tlabel\tnode2\na\tlabel\t'Moe'@en\na\tage\t77\n"))
    assert (list(graph.triples()), graph.labels) == ([("a", "age", 77)], {"a": "Moe"})


def test_kgx_has_lists_in_any_column(file):
    graph = folq.load(nodes=file("id\tcategory\txref\na\tbiolink:Gene\tX:1|Y:2\n"))
    assert tails(graph, "xref") == ["X:1", "Y:2"]


def test_a_sparse_table_with_spaces_in_its_names(file):
    rows = "name,a,b,c\nAnn Lee,,,\nBo Kim,1,,\nCy Poe,1,2,\nDi Fox,1,2,3\nEd Ray,,,\n"
    assert len(folq.load(nodes=file(rows))) == 6


def test_a_spreadsheets_totals_are_no_node_and_stray_text_is_noted(file):
    graph = folq.load(nodes=file("name,legs,mass\nowl,2,1\nfox,4,about 6\nvole,4,2\nTotal,10,\n"))
    assert "Total" not in graph.entities
    assert "'about 6'" in graph.notes[0]
    assert "Total" in folq.load(nodes=file("name,staff\nShell,5\nEni,3\nTotal,4\n")).entities


def test_a_column_called_key_is_no_id_if_it_repeats(file):
    assert tails(folq.load(nodes=file("song,key\nHelp,A\nGirl,A\n")), "key") == ["A", "A"]


def test_a_list_of_names_with_spaces(file):
    assert folq.load(EDGES, nodes=file("name\nAnn Lee\nBo Kim\n")).entities == ("1", "2", "Ann Lee", "Bo Kim")


def test_several_files_and_a_header_of_its_own(file):
    nodes = [file(":ID,name\n", "h.csv"), file("1,Owl\n", "b.csv"), file("id,name,legs\n2,Vole,4\n")]
    graph = folq.load(EDGES, nodes=nodes)
    assert (graph.labels, tails(graph, "legs")) == ({"1": "Owl", "2": "Vole"}, [4])


def test_id_spaces_keep_nodes_apart(file):
    edges = file(":START_ID(Person),:END_ID(Film),:TYPE\n1,2,SAW\n", "edges.csv")
    people = file("id:ID(Person),name\n1,Ann\n2,Bob\n", "people.csv")
    films = file("id:ID(Film),title\n1,Jaws\n2,Up\n", "films.csv")
    assert folq.load(edges, labels=[people, films]).labels == {"1": "Ann", "2": "Up"}
    with pytest.raises(folq.DataError, match="'2' is both a Film and a Person"):
        folq.load(edges, nodes=[people, films])


@pytest.mark.parametrize("kind", [pandas.DataFrame, polars.DataFrame])
def test_frames_keep_their_values(kind):
    columns = {"id": [1, 2], "mass": [0.5, None], "seen": [date(2020, 1, 31), None], "calls": [["hoot", "hiss"], []]}
    graph = folq.load(nodes=kind(columns | {"wild": [True, False]}))
    assert [tails(graph, name) for name in ("mass", "seen", "calls", "wild")] == [
        [0.5],
        [date(2020, 1, 31)],
        ["hoot", "hiss"],
        ["true", "false"],
    ]


@pytest.mark.parametrize("name", [None, "animal"])
def test_a_pandas_index_holds_the_ids(name):
    frame = pandas.DataFrame({"legs": [2, 4]}, index=pandas.Index(["owl", "vole"], name=name))
    assert list(folq.load(nodes=frame).triples()) == [("owl", "legs", 2), ("vole", "legs", 4)]


def test_label_column_chooses_among_a_nodes_columns(file):
    nodes = file("id,code,name\n1,OWL,Barn owl\n")
    graph = folq.load(EDGES, nodes=nodes, label_column="code")
    assert (graph.labels, tails(graph, "name")) == ({"1": "OWL"}, ["Barn owl"])
    with pytest.raises(folq.DataError, match="no column 'tag'"):
        folq.load(EDGES, nodes=nodes, label_column="tag")


def test_labels_add_no_entities_and_no_facts(file):
    graph = folq.load(EDGES, labels=file("id,name,type,description,legs\n1,Owl,Bird,Hunts,2\n9,Cod,Fish,Swims,0\n"))
    assert (list(graph.triples()), graph.entities) == (EDGES, ("1", "2"))
    assert (graph.labels, graph.types, graph.descriptions) == ({"1": "Owl"}, {"Bird": ("1",)}, {"1": "Hunts"})
    assert folq.load(EDGES, labels=file("id,type\n1,Bird\n")).types == {"Bird": ("1",)}
    assert folq.load(EDGES, labels=file("1\tentity\n2\tname\n")).labels == {"1": "entity", "2": "name"}


def test_descriptions(file):
    sources = [
        {"1": "Hunts, at night"},
        file("1\tHunts, at night\n9\tSwims\n", "plain.tsv"),
        file('text,id\n"Hunts, at night",1\n', "named.csv"),
        file("node1\tlabel\tnode2\n1\tdescription\t'Hunts, at night'@en\n", "kgtk.tsv"),
        pandas.DataFrame({"id": [1], "name": ["Owl"], "description": ["Hunts, at night"]}),
    ]
    for source in sources:
        graph = folq.load(EDGES, nodes=file("id,description\n1,Old\n"), descriptions=source)
        assert (graph.descriptions, graph.labels) == ({"1": "Hunts, at night"}, {})
    with pytest.raises(folq.DataError, match="no description for any name"):
        folq.load(EDGES, descriptions={"9": "Swims"})


@pytest.mark.parametrize(
    ("edges", "nodes", "types", "query"),
    [
        ("Hetionet-part/edges.sif.gz", "nodes.tsv.gz", 11, 'CtD(?X, "multiple sclerosis")'),
        (
            "files/air-routes/air-routes-latest-edges.csv",
            "air-routes-latest-nodes.csv",
            4,
            "exists A: code(A, ATL) and runways(A, ?N)",
        ),
        ("files/kgx/graph_edges.tsv", "graph_nodes.tsv", 8, 'taxon("SHH (human)", ?X)'),
        ("files/kgtk/derived.P279.tsv.gz", "labels.en.tsv.gz", 0, '"subclass of"(?X, Q327333)'),
    ],
)
def test_published_tables_of_nodes(data, edges, nodes, types, query):
    graph = folq.load(data / edges, nodes=(data / edges).with_name(nodes))
    assert len(graph.types) == types
    assert folq.query(query).answer(graph)
