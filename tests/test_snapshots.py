"""An answer explains the facts as they stood, and does not keep their index."""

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
