"""networkx graphs, GraphML, GEXF, GML and node-link JSON."""

import datetime
import json

import networkx
import numpy as np
import pytest
from loaded import confidences, facts, load_text, types

import folq

WRITERS = {
    "graphml": networkx.write_graphml,
    "gexf": networkx.write_gexf,
    "gml": networkx.write_gml,
    "json": lambda graph, path: path.write_text(json.dumps(networkx.node_link_data(graph))),
}


@pytest.fixture(params=[*WRITERS, "object"])
def reload(request, tmp_path):
    def through_file(graph, **options):
        WRITERS[request.param](graph, path := tmp_path / f"graph.{request.param}")
        return folq.load(path, **options)

    return folq.load if request.param == "object" else through_file


def test_an_undirected_edge_holds_both_ways(reload):
    network = networkx.Graph([("ann", "bob", {"weight": 2.5, "since": "2020-01-31"})])
    network.add_node("alone")
    graph = reload(network)
    assert facts(graph) == {"ann edge bob", "bob edge ann"}
    assert "alone" in graph.entities


def test_parallel_edges_keep_their_relations(reload):
    keyed = [("ann", "bob", "pays", {}), ("ann", "bob", "owes", {}), ("bob", "Zoë", "pays", {})]
    typed = [(head, tail, {"type": relation}) for head, tail, relation, _ in keyed]
    for edges in (keyed, typed):
        assert facts(reload(networkx.MultiDiGraph(edges))) == {"ann pays bob", "ann owes bob", "bob pays Zoë"}


def test_node_attributes(reload):
    network = networkx.DiGraph([("owl", "5")])
    network.add_node("owl", name="Barn owl", kind="Bird", description="Pale.", eggs=5, seen="2020-01-31", home="barn")
    graph = reload(network)
    assert set(graph.triples()) == {
        ("owl", "edge", "5"),
        ("owl", "eggs", 5),
        ("owl", "seen", datetime.date(2020, 1, 31)),
        ("owl", "home", "barn"),
    }
    assert (graph.labels["owl"], graph.descriptions, types(graph)) == ("Barn owl", {"owl": "Pale."}, {"owl Bird"})


def test_structures_are_not_facts():
    network = networkx.DiGraph([("a", "b", {"path": [(0, 1)]})])
    network.add_node("a", pos=(0.5, 1), vector=np.ones(3), viz={"size": 1}, tags=["x", "y"])
    assert facts(folq.load(network)) == {"a edge b", "a tags x", "a tags y"}


def test_a_false_edge_is_left_out_however_late_it_comes(reload):
    network = networkx.path_graph(1200, networkx.DiGraph)
    network.edges[1198, 1199]["negated"] = True
    found = facts(reload(network))
    assert (len(found), "1198 edge 1199" in found) == (1198, False)


def test_confidences(reload):
    network = networkx.DiGraph([("a", "b", {"confidence": 0.5, "score": 0.25}), ("b", "c", {"score": 0.75})])
    assert confidences(reload(network)) == {"a edge b": 0.5, "b edge c": 1}
    assert confidences(reload(network, confidence="score")) == {"a edge b": 0.25, "b edge c": 0.75}
    with pytest.raises(folq.DataError, match=r"from 'a' to 'b'.*not a confidence"):
        reload(networkx.DiGraph([("a", "b", {"confidence": 7})]))


def test_an_attribute_that_may_be_the_relation_is_asked_about(reload):
    network = networkx.DiGraph([("a", "b", {"does": "sees"})])
    with pytest.raises(folq.DataError, match="which edge attribute is the relation: 'does'"):
        reload(network)
    assert facts(reload(network, columns=("source", "does", "target"))) == {"a sees b"}
    assert facts(reload(network, columns=("source", "target"))) == {"a edge b"}
    with pytest.raises(folq.DataError, match="no attribute 'did'"):
        reload(network, columns=("source", "did", "target"))


def test_attributes_that_only_look_like_relations():
    assert facts(folq.load(networkx.DiGraph([("a", "b", {"Type": "Directed", "Kind": "pays"})]))) == {"a pays b"}
    with pytest.raises(folq.DataError, match="'label'"):
        folq.load(networkx.DiGraph([("a", "b", {"label": 0}), ("b", "c", {"label": 1})]))


def graphml(body, keys="", default="directed"):
    start = '<graphml xmlns="http://graphml.graphdrawing.org/xmlns" xmlns:y="http://www.yworks.com/xml/graphml">'
    return f'{start}{keys}<graph edgedefault="{default}">{body}</graph></graphml>'


def gexf(body, default="directed"):
    return f'<gexf xmlns="http://gexf.net/1.3" version="1.3"><graph defaultedgetype="{default}">{body}</graph></gexf>'


A_B, B_C = '<edge source="a" target="b"', '<edge source="b" target="c"'
MIXED = "a edge b, b edge c, c edge b"
FILES = [
    ("mixed.graphml", graphml(f'{A_B}/>{B_C} directed="false"/>'), MIXED),
    ("mixed.xml", graphml(f'{A_B} directed="true"/>{B_C}/>', default="undirected"), MIXED),
    ("nested.graphml", graphml(f'{A_B}/><node id="g"><graph edgedefault="undirected">{B_C}/></graph></node>'), MIXED),
    (
        "defaults.graphml",
        graphml(
            f'{A_B}/>{B_C}><data key="n">false</data></edge>',
            '<key id="n" for="edge" attr.name="negated" attr.type="boolean"><default>true</default></key>',
        ),
        "b edge c",
    ),
    (
        "yed.graphml",
        graphml(f'{A_B}><data key="d"><y:PolyLineEdge><y:EdgeLabel>sees</y:EdgeLabel></y:PolyLineEdge></data></edge>'),
        "a sees b",
    ),
    ("tinkerpop.graphml", graphml(f'{A_B} id="7"><data key="labelE">sees</data></edge>'), "a sees b"),
    ("mixed.gexf", gexf(f'<edges>{A_B}/>{B_C} type="mutual"/></edges>'), MIXED),
    ("mixed.gexf", gexf(f'<edges>{A_B} type="directed"/>{B_C}/></edges>', "undirected"), MIXED),
    ("kinds.gexf", gexf(f'<edges>{A_B} kind="pays"/>{A_B} kind="owes" weight="2"/></edges>'), "a pays b, a owes b"),
    (
        "lists.gexf",
        gexf(
            '<attributes class="node"><attribute id="0" title="eats" type="liststring"/></attributes>'
            '<nodes><node id="a"><attvalues><attvalue for="0" value="[b, c]"/></attvalues></node></nodes>'
        ),
        "a eats b, a eats c",
    ),
    (
        "parallel.gml",
        'Creator "me"\ngraph\n[ directed 1 node [ id 1 label "Zoë" ] node [ id 2 label "b" ]\n'
        'edge [ source 1 target 2 label "pays" ] edge [ source 1 target 2 label "owes" ] ]',
        "Zoë pays b, Zoë owes b",
    ),
    (
        "namesakes.gml",
        'graph [ node [ id 1 label "x" ] node [ id 2 label "x" ] edge [ source 1 target 2 ] ]',
        "1 edge 2, 2 edge 1",
    ),
    ("plain.json", {"nodes": [{"id": "a"}, {"id": "b"}], "links": [{"source": "a", "target": "b"}]}, "a edge b"),
    (
        "d3.json",
        {"nodes": [{"name": "a"}, {"name": "b"}], "links": [{"source": 1, "target": 0, "value": 3}]},
        "b edge a",
    ),
    ("ids.json", {"nodes": [{"id": 1}, {"id": 0}], "edges": [{"from": 1, "to": 0}]}, "1 edge 0"),
    (
        "cytoscape.json",
        {
            "elements": {
                "nodes": [],
                "edges": [{"data": {"id": "e", "source": "a", "target": "b", "interaction": "pp"}}],
            }
        },
        "a pp b",
    ),
    (
        "jgf.json",
        {
            "graph": {
                "directed": False,
                "nodes": {"a": {}},
                "edges": [{"source": "a", "target": "b", "directed": True}, {"source": "b", "target": "c"}],
            }
        },
        MIXED,
    ),
    (
        "graphology.json",
        {"edges": [{"key": "x", "source": "a", "target": "b"}, {"source": "b", "target": "c", "undirected": True}]},
        MIXED,
    ),
    (
        "kgx.json",
        {"edges": [{"subject": "a", "predicate": "treats", "object": end, "negated": end == "c"} for end in "bc"]},
        "a treats b",
    ),
]


@pytest.mark.parametrize(("name", "text", "expected"), FILES, ids=[name for name, _, _ in FILES])
def test_files_as_other_programs_write_them(tmp_path, name, text, expected):
    text = text if isinstance(text, str) else json.dumps(text, indent=1)
    assert facts(load_text(tmp_path, text, name)) == set(expected.split(", "))


def test_neo4j_graphml_has_types_and_relations(tmp_path):
    node = (
        '<node id="a" labels=":Person:Actor"><data key="labels">:Person:Actor</data><data key="name">Ann</data></node>'
    )
    graph = load_text(tmp_path, graphml(f'{node}{A_B} label="KNOWS"/>'), "a.graphml")
    assert (facts(graph), types(graph), graph.labels) == ({"a KNOWS b"}, {"a Person", "a Actor"}, {"a": "Ann"})


def test_files_of_bare_edges_are_named_after_themselves(tmp_path):
    for name in ("follows", "likes"):
        (tmp_path / f"{name}.graphml").write_text(graphml(f"{A_B}/>"))
    assert facts(folq.load(sorted(tmp_path.iterdir()))) == {"a follows b", "a likes b"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.graphml", graphml('<hyperedge><endpoint node="a"/></hyperedge>'), "hyperedges"),
        ("a.graphml", graphml('<edge source="a"/>'), "has no target"),
        ("a.graphml", graphml('<node id="a"/><node id="a"/>'), "two nodes with the id 'a'"),
        ("a.graphml", graphml(f"{A_B}/>")[:-4], "line 1: not XML"),
        ("a.graphml", gexf(""), "starts with <gexf>"),
        ("a.gexf", gexf("", default="sideways"), "'sideways'"),
        ("a.gml", "graph [ edge [ source 1 target 2 ] ]", "as GML: .*undefined source"),
        ("a.gml", "graph [ node [ id 1 ] node [ id 2 ] edge [ source 2 target 1 directed 1 ] ]", "marks some edges"),
        ("a.json", '{"nodes": [], "adjacency": []}', "needs one list of edges"),
        ("a.json", '{"links": [{"source": "a"}]}', "no source and target"),
        ("a.json", '{"links": [\n{"source": "a",}', "line 2: not JSON"),
    ],
)
def test_a_refusal_names_the_cause(tmp_path, name, text, message):
    with pytest.raises(folq.DataError, match=message):
        load_text(tmp_path, text, name)
