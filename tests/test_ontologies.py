"""RDF in each syntax, OWL, rdflib graphs and OBO."""

import json
import socket
import sys

import pytest
import rdflib
from loaded import facts, load_text, types

import folq

E = "http://e.example/"
TURTLE = f"""
@prefix e: <{E}> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
e:owl a e:Bird ; rdfs:label "Eule"@de, "Barn owl"@en ; rdfs:comment "Blass."@de, "Pale."@en ; e:eggs 5 ; e:eats e:vole .
"""
RDF_XML = """<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:e="http://e.example/">
<rdf:Description rdf:about="{}"><e:says>{}</e:says></rdf:Description></rdf:RDF>"""


@pytest.mark.parametrize(
    ("name", "syntax"),
    [
        ("a.rdf", "xml"),
        ("a.owl", "pretty-xml"),
        ("a.xml", "xml"),
        ("a.owl", "turtle"),
        ("a.n3", "turtle"),
        ("a.txt", "nt"),
        ("a.jsonld", "json-ld"),
        ("a.json", "json-ld"),
        ("", None),
    ],
)
def test_every_syntax_gives_the_same_graph(tmp_path, name, syntax):
    source = rdflib.Graph().parse(data=TURTLE)
    graph = load_text(tmp_path, source.serialize(format=syntax), name) if syntax else folq.load(source)
    assert facts(graph) == facts(load_text(tmp_path, TURTLE, "a.ttl"))
    assert len(graph) == 7
    assert (graph.labels, graph.descriptions) == ({f"{E}owl": "Barn owl"}, {f"{E}owl": "Pale."})
    assert types(graph) == {f"{E}owl {E}Bird"}


def test_an_rdflib_dataset_is_merged():
    dataset = rdflib.Dataset()
    dataset.graph(rdflib.URIRef(E)).add((rdflib.BNode("x"), rdflib.URIRef(f"{E}says"), rdflib.Literal("hi", "en")))
    assert facts(folq.load(dataset)) == {f'_:x {E}says "hi"@en'}


def test_a_loose_iri_is_read_but_an_unclosed_one_is_not(tmp_path):
    assert load_text(tmp_path, f"<{E}a> <{E}page> <{E}?k[]=1 2> .", "a.nt").entities[1] == f"{E}?k[]=1 2"
    with pytest.raises(folq.DataError, match="a > is missing"):
        load_text(tmp_path, f"<{E}a> <{E}r> <{E}b, <{E}c> .", "a.ttl")


def test_literals_that_differ_in_direction_stay_apart(tmp_path):
    graph = load_text(tmp_path, f'<{E}a> <{E}says> "x"@ar--rtl .\n<{E}a> <{E}says> "x"@ar .', "a.nt")
    assert graph.entities[1:] == ('"x"@ar--rtl', '"x"@ar')


def test_a_negative_assertion_is_not_its_fact(tmp_path):
    text = f"""@prefix : <{E}> . @prefix owl: <http://www.w3.org/2002/07/owl#> . :owl :eats :vole .
    [] a owl:NegativePropertyAssertion ; owl:sourceIndividual :owl ; owl:assertionProperty :eats ;
       owl:targetIndividual :fox ."""
    graph = load_text(tmp_path, text, "a.owl")
    assert [answer.entity for answer in folq.query("eats(owl, ?X)").answer(graph)] == [f"{E}vole"]
    assert "1 negative assertions" in graph.notes[0]


def test_rdf_xml_keeps_its_prefixes_entities_and_encoding(tmp_path):
    text = f'<?xml version="1.0" encoding="ISO-8859-1"?><!DOCTYPE r [<!ENTITY e "{E}">]>' + RDF_XML.format(
        "&e;a", "Zoë"
    )
    graph = load_text(tmp_path, text.encode("latin-1"), "a.owl")
    assert [answer.entity for answer in folq.query('"e:says"("e:a", ?X)').answer(graph)] == ['"Zoë"']


def test_a_remote_context_is_never_fetched(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/context"
        for context in (address, [{"e": E}, address], {"@import": address}):
            with pytest.raises(folq.DataError, match="never fetches"):
                load_text(tmp_path, json.dumps({"@context": context, "@id": f"{E}a", f"{E}r": 1}), "a.jsonld")
        with pytest.raises(folq.DataError, match="defined elsewhere"):
            load_text(tmp_path, f'<!DOCTYPE r [<!ENTITY x SYSTEM "{address}">]>' + RDF_XML.format("a", "&x;"), "a.rdf")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_keys_that_the_context_lacks_are_reported(tmp_path):
    graph = load_text(tmp_path, json.dumps({"@id": f"{E}a", f"{E}says": "hi", "age": 3}), "a.jsonld")
    assert (len(graph), "'age'" in graph.notes[0]) == (1, True)
    with pytest.raises(folq.DataError, match="defines none of the keys 'age'"):
        load_text(tmp_path, json.dumps({"@id": f"{E}a", "age": 3}), "a.jsonld")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.owl", '<?xml version="1.0"?>\n<Ontology xmlns="http://www.w3.org/2002/07/owl#"/>', "is OWL/XML"),
        ("a.owl", f"Prefix(:=<{E}>)\nOntology(<{E}> SubClassOf(:a :b))", "functional syntax"),
        ("a.owl", f"Prefix: : <{E}>\nOntology: <{E}>\nClass: a", "Manchester syntax"),
        ("a.owl", "<!DOCTYPE html>\n<html></html>", "a web page"),
        ("a.rdf", RDF_XML.format("a", "b").removesuffix("</rdf:RDF>"), "line 2: not XML"),
        ("a.xml", '<?xml version="1.0"?><rows/>', "is XML, which folq does not read"),
        ("a.jsonld", '{"e:r":' * 5000 + "1" + "}" * 5000, "more than 256 deep"),
        ("facts.pl", "eats(owl,vole).\neats(fox,vole).\n", "Prolog"),
        ("facts.txt", "% animals\neats(owl, vole).\n", "Prolog"),
        ("a.txt", "digraph G {\n a -> b\n}", "DOT"),
        ("a.net", '*Vertices 2\n1 "a"\n2 "b"\n*Arcs\n1 2 1', "Pajek"),
        ("a.obo", "[Term]\nname: x\n", r"line 1: this \[Term\] has no id"),
        ("a.obo", "[Term]\nid: a\nrelationship: b\n", "line 3: not a link"),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_names_the_cause(tmp_path, name, text, message):
    with pytest.raises(folq.DataError, match=message):
        load_text(tmp_path, text, name)


OBO = r"""format-version: 1.4

[Term]
id: X:1
name: wing\, left
namespace: anatomy
def: "Flap ! It is \"long\"." [PMID:1]
is_a: X:2 {source="me"} ! limb
is_a: X:9
relationship: BFO:50  X:3 ! bird
relationship: BFO:50 X:4 {cardinality="0"}
[Term]
id: X:5

[Term]
id: X:9
is_a: X:2
is_obsolete: true

[Typedef]
id: BFO:50
name: part of
is_a: BFO:1
"""


def test_obo(tmp_path):
    graph = load_text(tmp_path, OBO, "a.obo")
    assert facts(graph) == {"X:1 is_a X:2", "X:1 BFO:50 X:3"}
    assert graph.entities == ("X:1", "X:2", "X:3", "X:5")
    assert graph.labels == {"X:1": "wing, left", "BFO:50": "part of"}
    assert (graph.descriptions, types(graph)) == ({"X:1": 'Flap ! It is "long".'}, {"X:1 anatomy"})


def test_an_ontology_can_give_only_its_texts(tmp_path):
    (tmp_path / "a.obo").write_text(OBO)
    graph = folq.load([("X:1", "near", "b")], labels=tmp_path / "a.obo")
    assert (len(graph), graph.labels, types(graph)) == (1, {"X:1": "wing, left"}, {"X:1 anatomy"})
    assert list(folq.load([("X:1", "near", "b")], descriptions=tmp_path / "a.obo").descriptions) == ["X:1"]


def test_a_missing_reader_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "obonet.read", None)
    with pytest.raises(folq.FolqError, match="pip install obonet"):
        load_text(tmp_path, OBO, "a.obo")


def test_the_disease_ontology(data):
    graph = folq.load(data / "files" / "disease-ontology" / "HumanDO.obo.gz")
    assert (len(graph), graph.relations, len(graph.entities)) == (6921, ("is_a",), 6574)
    assert [answer.label for answer in folq.query("is_a(angiosarcoma, ?X)").answer(graph)] == ["sarcoma"]
    assert graph.descriptions["DOID:0001816"].startswith("A malignant vascular tumor")
