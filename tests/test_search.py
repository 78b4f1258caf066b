"""The search and its proofs, over predictors whose every probability the test knows."""

import math
import pickle
import random
from itertools import product

import brute_force
import numpy as np
import pytest
from generate import ENTITIES, RELATIONS
from predictors import EVERY_ROW, WIDE, cases, predicting, scores_of

import folq
from folq.backends.protocol import Batch, roots_of
from folq.engine.evaluators import evaluator_for


def true_rows(query, meaning, facts):
    return brute_force.answers(meaning, [f"?{column}" for column in query.columns], facts, ENTITIES)


@pytest.mark.parametrize("beam", [1, WIDE])
def test_predicting_nothing_equals_exact_at_any_beam(beam):
    for query, params, _, facts in cases(40, 300):
        graph = folq.load(sorted(facts))
        found = query.answer(graph, predicting(graph, {}), params=params, beam=beam, top=EVERY_ROW)
        assert found == query.answer(graph, params=params), query


def test_scores_proofs_and_beams_under_uncertain_predictions():
    rng, narrowed, explained = random.Random(1), 0, set()
    for query, params, meaning, facts in cases(42, 60):
        graph = folq.load(sorted(facts))
        chances = {triple: rng.uniform(0.05, 0.95) for triple in product(ENTITIES, RELATIONS, ENTITIES)}
        model = predicting(graph, chances)
        wide, narrow = (query.answer(graph, model, params=params, beam=b, top=EVERY_ROW) for b in (WIDE, 1))
        assert {a.values for a in narrow if a.known} == true_rows(query, meaning, facts), query
        assert narrow.approximate or scores_of(narrow) == pytest.approx(scores_of(wide)), query
        narrowed += scores_of(narrow) != pytest.approx(scores_of(wide))
        known = sum(answer.known for answer in narrow)
        assert query.answer(graph, model, params=params, beam=1, top=known + 2) == narrow[: known + 2], query
        for answer in [*wide[:2], *wide[-2:]]:
            proof = answer.why()
            assert math.prod(fact.score for fact in proof.facts) == pytest.approx(proof.score, rel=1e-4), query
            assert proof.score <= answer.score + 0.03 or any(fact.triple is None for fact in proof.facts), query
            for fact in (fact for fact in proof.facts if fact.triple):
                assert (fact.status == "stored") == (fact.triple in facts), query
                assert fact.probability == pytest.approx(1 if fact.triple in facts else chances[fact.triple])
                explained.add(fact.status)
    assert narrowed > 5
    assert explained == {"stored", "predicted", "absent"}


def test_an_exact_proof_is_true_of_the_graph():
    checked = 0
    for query, params, _, facts in cases(43, 200):
        graph = folq.load(sorted(facts))
        for answer in query.answer(graph, params=params, top=2):
            proof = answer.why()
            assert any(fact.status == "absent" for fact in proof.facts) >= answer.by_absence
            for fact in proof.facts:
                assert bool(folq.query(fact.text).answer(graph)) == (fact.status == "stored"), query
                checked += 1
    assert checked > 300


@pytest.fixture
def trip():
    graph = folq.load([("ann", "in", "rome"), ("bob", "in", "oslo"), ("rome", "of", "italy"), ("oslo", "of", "norway")])
    chances = {("ann", "in", "oslo"): 0.5, ("oslo", "of", "italy"): 0.2, ("ann", "in", "norway"): 0.2}
    return graph, predicting(graph, chances)


def test_a_proof_names_its_bindings_facts_and_weakest_link(trip):
    stored, predicted = folq.query("exists C: in($who, C) and of(C, ?X) and not in($who, ?X)").answer(
        *trip, params={"who": "ann"}
    )
    assert (stored.entity, stored.score, predicted.entity) == ("italy", 1, "norway")
    assert str(predicted.why()).splitlines() == [
        "C = oslo",
        "predicted  in(ann, oslo)  (probability 0.5)",
        "           note: no stored path or similar entity supports it",
        "stored     of(oslo, norway)",
        "absent     in(ann, norway)  (probability 0.2)",
        "           note: norway has no in fact at all",
        "weakest link: in(ann, oslo)",
    ]


def test_a_known_row_that_scores_0_is_proved_by_the_stored_facts():
    graph = folq.load([("ann", "in", "rome", 0), ("rome", "of", "italy")])
    (answer,) = folq.query("exists C: in(ann, C) and of(C, ?X)").answer(graph)
    assert (answer.score, answer.why().bindings) == (0, {"C": "rome"})


def test_a_yes_no_question_has_a_belief_but_is_true_only_when_known(trip):
    likely, impossible = (folq.query(text).answer(*trip) for text in ("in(ann, oslo)", "not in(ann, rome)"))
    assert (bool(likely), likely.score, str(likely)) == (False, 0.5, "not stored (score 0.500)")
    assert (bool(impossible), impossible.score, str(impossible)) == (False, 0, "no")
    assert folq.query("in(ann, rome)").answer(*trip)


def test_the_estimated_count_ignores_top_and_min_score(trip):
    for text, expected in (("in(ann, ?X)", 1.7), ("in(?P, ?X)", 2.7)):
        answers = folq.query(text).answer(*trip, top=5, min_score=0.4)
        assert answers[-1].score == 0.5
        assert answers.estimated_count == pytest.approx(expected)


def test_a_proof_keeps_to_the_facts_it_was_asked_of(trip):
    graph, _ = trip
    (answer,) = folq.query("in(ann, ?X) and not in(bob, ?X)").answer(graph)
    graph.add([("bob", "in", "rome")])
    assert [fact.status for fact in answer.why().facts] == ["stored", "absent"]
    copy = pickle.loads(pickle.dumps(answer))
    assert copy == answer
    with pytest.raises(folq.FolqError, match="pickled"):
        copy.why()


def test_an_embedding_proves_what_is_known_and_admits_the_rest(world, cyle):
    known, predicted, *_ = folq.query("speaks(Brazil, ?L)").answer(world, cyle)
    assert [fact.triple for fact in known.why().facts] == [("Brazil", "speaks", "Portuguese")]
    assert not predicted.why().facts
    assert "no proof" in str(predicted.why())
    with pytest.raises(folq.FolqError, match="only the fuzzy model has a beam"):
        folq.query("speaks(Brazil, ?L)").answer(world, cyle, beam=4)


def test_a_search_past_the_work_limit_is_refused(trip, monkeypatch):
    monkeypatch.setenv("FOLQ_MAX_WORK", "1000")
    with pytest.raises(folq.QueryTooLarge, match="FOLQ_MAX_WORK"):
        folq.query("exists B, C: in(?A, B) and of(B, C) and in(?A, C)").answer(*trip)


def by_query(parts):
    return [(row.tolist(), number in approximate) for rows, approximate in parts for number, row in enumerate(rows)]


def test_a_batch_of_searches_equals_its_queries_singly():
    rng, batched = np.random.default_rng(0), 0
    for query, params, _, facts in cases(47, 300):
        if len(query.columns) != 1 or not (roots := roots_of(query.program.plans)):
            continue
        graph = folq.load(sorted(facts))
        model = predicting(
            graph, {fact: rng.random() for fact in product(graph.entities, graph.relations, graph.entities)}
        )
        bounds = [2 * len(graph.relations) if slot.is_relation else len(graph.entities) for slot in query.program.slots]
        ids, search = rng.integers(bounds, size=(4, len(bounds))), evaluator_for(model, graph, graph.edges(), 2)
        together = list(search.search_batch(Batch(roots, ids)))
        singly = [next(search.search_batch(Batch(roots, row[None]))) for row in ids]
        for ours, theirs in zip(by_query(together), by_query(singly), strict=True):
            assert ours == (pytest.approx(theirs[0], abs=1e-6), theirs[1]), query
        batched += len(together) == 1
        for given in (None, model):
            thrice = folq.answer_all([query] * 3, graph, given, params=params, top=2)
            assert list(map(str, thrice)) == [str(query.answer(graph, given, params=params, top=2))] * 3
    assert batched > 10
