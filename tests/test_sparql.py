"""`to_sparql` against pyoxigraph."""

import random

import pyoxigraph
import pytest
from generate import dense_pattern, derivations, is_legal, random_facts

import folq
from folq.graph.terms import as_term

TURTLE = r"""
@prefix : <http://example.org/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:imagine rdfs:label "Imagine"@en ; :by :q1 ; :note "a \"b\" } \\ \n c" ; :length 183 ; :take [ :by :q2 ] .
:q1 rdfs:label "John Lennon" .
"""


def run(sparql, data, kind=pyoxigraph.RdfFormat.N_TRIPLES):
    (store := pyoxigraph.Store()).load(data, kind)
    result = store.query(sparql)
    if isinstance(result, pyoxigraph.QueryBoolean):
        return [()] * bool(result)
    return sorted(tuple(map(str, row)) for row in result)


def exact(query, graph, params=None):
    has_literals = graph.entity_names.aliases.has_literals
    return sorted(
        tuple(as_term(name, has_literals) for name in row.values) for row in query.answer(graph, params=params)
    )


@pytest.mark.parametrize("union", ["dnf", "de-morgan"])
def test_formulas_from_the_grammar(union):
    answered = 0
    for derived, facts in derivations(40, 700):
        if is_legal(derived):
            query, graph = folq.query(derived.text, union), folq.load(sorted(facts))
            expected = exact(query, graph, derived.params)
            assert run(query.to_sparql(params=derived.params), graph.to_ntriples()) == expected, derived.text
            answered += bool(expected)
    assert answered > 200


def test_dense_patterns():
    rng = random.Random(0)
    for _ in range(300):
        query, graph = folq.query(dense_pattern(rng)[0]), folq.load(sorted(random_facts(rng)))
        assert run(query.to_sparql(graph), graph.to_ntriples()) == exact(query, graph), query.text


@pytest.mark.parametrize(
    "text",
    ['by(?Song, "John Lennon")', r'note(?S, "a \"b\" } \\ \n c")', "length(?S, 183)", 'label(":imagine", ?Name)'],
)
def test_short_names_and_literals_find_their_terms_in_the_original_file(text, tmp_path):
    (tmp_path / "music.ttl").write_text(TURTLE)
    query, graph = folq.query(text), folq.load(tmp_path / "music.ttl")
    assert run(query.to_sparql(graph), TURTLE, pyoxigraph.RdfFormat.TURTLE) == exact(query, graph) != []
    assert run(query.to_sparql(graph), graph.to_ntriples()) == exact(query, graph)
    with pytest.raises(folq.UnsupportedQuery, match="blank node"):
        folq.query('by("_:#1", ?X)').to_sparql(graph)


def test_a_name_stays_one_term():
    names = ["a> ?p ?o } #", 'http://x/> . "', "b", "urn:folq:b", "%62", "\\u003E", "é ü"]
    graph, query = folq.load([(name, "r", f"t{i}") for i, name in enumerate(names)]), folq.query("r($x, ?µ)")
    for i, name in enumerate(names):
        assert run(query.to_sparql(params={"x": name}), graph.to_ntriples()) == [(f"<urn:folq:t{i}>",)]
