"""Types, descriptions and confidences, names by their argument, and adding facts."""

import pickle
import unicodedata

import numpy as np
import pytest

import folq
from folq.cli.main import main
from folq.evaluation.splits import learnable, with_valid
from folq.graph.edges import Edges
from folq.graph.vocabulary import Vocabulary

FACTS = [("c1", "treats", "d1", 0.8), ("c1", "causes", "s1"), ("c1", "causes", "s2", 0.25), ("c2", "treats", "d2")]
NODES = """id,name,:LABEL,description,mass
c1,Aspirin,Compound;Drug,Thins the blood,180.16
c2,Iron,Compound,,55.8
d1,pain,Disease,,
d2,anemia,Disease,,
d3,hypertension,Disease,,
s1,pain,Effect,,
s2,Hypertension,Effect,,
s3,anaemia,Effect,,
"""


@pytest.fixture
def drugs(tmp_path):
    (path := tmp_path / "nodes.csv").write_text(NODES)
    return folq.load(FACTS, nodes=path)


def entities(text, graph):
    return [answer.entity for answer in folq.query(text).answer(graph)]


def confidences(graph):
    return dict(zip(graph.triples(), graph.confidences().tolist(), strict=True))


def reopened(graph, folder):
    graph.save(folder / "a.folq")
    return folq.load(folder / "a.folq")


@pytest.mark.parametrize(
    "copy",
    [
        reopened,
        lambda graph, _: pickle.loads(pickle.dumps(graph)),
        lambda graph, _: folq.load(graph, labels={"treats": "helps"}),
        lambda graph, _: with_valid(graph, graph.facts()[:1]),
    ],
)
def test_a_copy_holds_all_that_the_graph_does(drugs, copy, tmp_path):
    other = copy(drugs, tmp_path)
    assert other.types["Compound"] == ("c1", "c2")
    assert (other.types, other.entities) == (drugs.types, drugs.entities)
    assert other.descriptions == {"c1": "Thins the blood"}
    assert confidences(other) == confidences(drugs)
    assert confidences(other)["c1", "causes", "s2"] == 0.25
    assert entities("mass(Iron, ?M)", other) == [55.8]


def test_the_graph_that_a_model_learns_keeps_types_and_confidences(drugs):
    learnt = learnable(drugs)
    assert confidences(learnt) == confidences(drugs)
    assert learnt.types["Disease"] == ("d1", "d2")


def test_rdf_type_facts_give_types():
    graph = folq.load([("a", "rdf:type", "Cat"), ("a", "rdf:type", "_:b")])
    graph.add([("a", "rdf:type", "Pet"), ("b", "rdf:type", "Cat")])
    assert graph.types == {"Cat": ("a", "b"), "Pet": ("a",)}
    assert graph.types_of("a") == ["Cat", "Pet"]


@pytest.mark.parametrize("padding", [0, 500])
def test_a_repeated_fact_keeps_its_highest_confidence(padding):
    given = [("a", "r", "b", 0.2), ("a", "r", "b", 0.6), ("a", "r", "c"), ("a", "r", "c", 0.1), ("a", "r", "d", 0.5)]
    graph = folq.load(given + [(n, "s", n) for n in range(padding)])
    graph.add([("a", "r", "e", 0.0)])
    graph.add([("a", "r", "b", 0.4), ("a", "r", "c", 0.3), ("a", "r", "d", 0.7)])
    assert [graph.confidence("a", "r", tail) for tail in "bcdeaz"] == [0.6, 1, 0.7, 0, 0, 0]
    assert entities("r(a, ?X)", graph) == list("cdbe")  # By confidence.
    backward = graph.edges().follow(graph.entity_names.lookup("bd"), 1)
    assert graph.edge_confidences()[backward.starts].tolist() == [0.6, 0.7]
    before = confidences(graph), graph.entities
    with pytest.raises(folq.DataError, match="confidence"):
        graph.add([("a", "r", "b", 0.9), ("x", "r", "y", 1.5)])
    assert (confidences(graph), graph.entities) == before


def test_a_shared_label_means_the_entity_that_fills_the_argument(drugs):
    assert entities("treats(?C, pain) and causes(?C, pain)", drugs) == ["c1"]
    assert entities("causes(Aspirin, ?E) and ?E != pain", drugs) == ["s2"]
    with pytest.raises(folq.UnknownName, match="ambiguous"):
        entities("treats(pain, ?D)", drugs)


@pytest.mark.parametrize(
    ("text", "near"),
    [
        ("causes(?C, hypertension)", "Hypertension (Effect)"),
        ("treats(?C, d1) and not causes(?C, hypertension)", "Hypertension (Effect)"),
        ("treats(?C, anaemia)", "anemia (Disease)"),
        ("treats(?C, hypertension)", None),
        ("causes(?C, Hypertension)", None),
    ],
)
def test_a_name_that_never_fills_its_argument_points_to_one_that_does(drugs, text, near):
    notes = [note for note in folq.query(text).answer(drugs).notes if not note.startswith("by absence of data")]
    assert [note.partition("did you mean ")[2] for note in notes] == ([f"{near}?"] if near else [])


def test_names_match_however_their_accents_are_encoded():
    spellings = [unicodedata.normalize(form, "Việt") for form in ("NFC", "NFD")] + ["Viê\u0323t"]
    for stored in spellings:
        graph = folq.load([(stored, stored, "tea"), ("x", stored, "jam")], labels={"x": f"{stored}s"})
        for typed in spellings:
            assert entities(f'"{typed}"("{typed}", ?X) or "{typed}"("{typed}s", ?X)', graph) == ["jam", "tea"]
            assert graph.find(typed) == [stored, "x"]
    twins = folq.load([(spellings[0], "r", "a"), (spellings[1], "r", "b")])
    assert entities(f'r("{spellings[1]}", ?X)', twins) == ["b"]


def test_views_show_types_descriptions_attributes_and_confidences(drugs, tmp_path, capsys):
    shown = {
        drugs.describe: ["2 facts have a confidence below 1", "Compound", "mass(c1, ", "number", "2 entities have no"],
        lambda: drugs.describe("Aspirin"): ["Compound, Drug", "Thins the blood", "(s2) [confidence 0.25]", "180.16"],
        lambda: drugs.describe("mass"): ["numbers from 55.8 to 180.16", "2 of the type Compound"],
        lambda: drugs.describe("Disease"): ["a type with 3 entities", "anemia (d2)"],
        lambda: drugs.describe("s3"): ["no facts"],
        lambda: drugs.find("blood"): ["c1", "Aspirin", "Compound, Drug"],
    }
    for view, parts in shown.items():
        assert [part for part in parts if part not in str(view())] == []
    drugs.add([("c1", f"link{n}", "c2") for n in range(30)])
    drugs.save(path := str(tmp_path / "a.folq"))
    for options, count in ([], 2 * 17), (["--all"], 2 * 30), (["--find", "link", "--all"], 30):
        assert main(["info", path, *options]) == 0
        assert capsys.readouterr().out.count("link") == count


def test_an_extended_index_equals_a_rebuilt_one_and_leaves_the_old_unchanged():
    rng = np.random.default_rng(0)
    graph = folq.load(rng.integers([60, 3, 60], size=(3000, 3)).tolist())
    sources, relations, targets = np.indices((70, 10, 70)).reshape(3, -1)
    states = []
    for step in range(24):
        states.append((graph.edges(), graph.facts(), graph.entity_names))
        graph.add(rng.integers([70, 5, 70], size=(3, 3)).tolist())
        if step == 20:
            assert len(graph.edges().facts()) == len(graph)
    assert sum(type(edges) is not Edges for edges, *_ in states) > 15
    for edges, facts, names in states:
        rebuilt = Edges(facts, len(names), edges.direction_count // 2)
        known = (sources < len(names)) & (targets < len(names)) & (relations < edges.direction_count)
        s, r, t = sources[known], relations[known], targets[known]
        np.testing.assert_array_equal(edges.has(s, r, t), rebuilt.has(s, r, t))
        for rows in (slice(None, None, 7), slice(None, None, 900)):
            np.testing.assert_array_equal(*(index.follow(s[rows], r[rows]).pairs() for index in (edges, rebuilt)))
        pairs = list(zip(s[::50], r[::50], strict=True))
        assert [edges.has_any(*pair) for pair in pairs] == [rebuilt.has_any(*pair) for pair in pairs]
        np.testing.assert_array_equal(edges.ranges.pairs(), rebuilt.ranges.pairs())
        np.testing.assert_array_equal(edges.fan_out, rebuilt.fan_out)
        np.testing.assert_array_equal(edges.groups.pairs(), rebuilt.groups.pairs())


def test_an_extended_vocabulary_equals_a_rebuilt_one():
    first = names = Vocabulary(f"http://x/{n}" for n in range(500))
    for new in (["http://x/25b", "a"], ["z", "http://y/7", "http://x/25a", "5^^number"]):
        names = names.extended([*new, "http://x/1"])
        rebuilt = Vocabulary(names.names)
        assert type(names) is not Vocabulary
        assert dict(names.ids) == rebuilt.ids
        assert names.sort_keys.tolist() == rebuilt.sort_keys.tolist()
        for text in ("7", "25b", "25B", "5.0"):
            assert (list(names.matches(text)), names.alike(text)) == (list(rebuilt.matches(text)), rebuilt.alike(text))
    assert (len(first.ids), first.matches("25b")) == (500, [])
