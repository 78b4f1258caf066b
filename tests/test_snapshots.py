"""An answer explains the facts as they stood, and does not keep their index."""

import gc
import pickle
import weakref

import pytest

import folq


def test_an_earlier_state_is_restored_though_held_out_facts_have_moved():
    graph = folq.Graph.from_names({"train": [("a", "r", "b")], "test": [("b", "r", "c")]})
    states = []
    for fact in [("b", "r", "c"), ("c", "s", "d"), ("a", "r", "c")]:
        states.append((graph.extent, graph.entities, graph.relations, set(graph.triples())))
        graph.add([fact])
    for extent, *expected in states:
        earlier = graph.as_of(extent)
        assert [earlier.entities, earlier.relations, set(earlier.triples())] == expected
    assert graph.as_of(graph.extent) is graph


@pytest.mark.parametrize("name", [None, "fuzzy", "cyle"])
def test_kept_answers_hold_no_index_yet_explain_the_facts_as_they_stood(name, world, request):
    graph, model = folq.load(list(world.triples())), name and request.getfixturevalue(name)
    query = folq.query("exists C: borders(Portugal, C) and speaks(C, ?L) and not speaks(Japan, ?L)")
    kept, replaced = [], []
    for neighbour in ("D", "C", "B", "A"):  # Each comes first by name, and so takes over the proof.
        answers = query.answer(graph, model)
        row = next(row for row in answers if row.entity == "Spanish")
        kept.append((answers, row, row.why()))
        replaced += map(weakref.ref, [graph.edges(), graph.entity_names])
        graph.add([("Portugal", "borders", neighbour), (neighbour, "speaks", "Spanish")])
    graph.add([("Japan", "speaks", "Spanish")])
    graph.add((f"x{n}", "borders", "A") for n in range(200))  # So many that the graph lets go of its first index too.
    assert "Spanish" not in [row.entity for row in query.answer(graph, model)]
    gc.collect()
    assert not any(part() is not None for part in replaced)
    assert [row.why().bindings["C"] for _, row, _ in kept] == ["Spain", "D", "C", "B"]
    assert all(row in answers and row.why() == proof for answers, row, proof in kept)


def test_a_pickled_result_keeps_its_rows_and_no_facts():
    graph = folq.load([(f"e{i % 40}", "r", f"e{i // 40}") for i in range(1600)])
    answers = folq.query("r(e1, ?X)").answer(graph)
    pickled = pickle.dumps(answers)
    assert pickle.loads(pickled) == answers
    assert len(pickled) < graph.facts().nbytes / 5
