"""A score is the probability that its row is an answer: against every world, and in the cases that once failed."""

import random
from itertools import product

import brute_force
import numpy as np
import pytest
from generate import ENTITIES, RELATIONS
from predictors import EVERY_ROW, WIDE, cases, predicting, scores_of

import folq
from folq.engine.search import scores as search


def with_confidences(chances):
    return folq.load([(*fact, chance) for fact, chance in chances.items()])


@pytest.mark.parametrize(("stored", "predicted"), [(11, 0), (0, 11), (6, 6)])
def test_scores_equal_the_sum_over_every_world(stored, predicted):
    rng, uncertain = random.Random(stored), 0
    for query, params, meaning, facts in cases(50 + stored, 60):
        chances = dict.fromkeys(sorted(facts), 1.0)
        chances |= {fact: rng.uniform(0.02, 0.98) for fact in rng.sample(sorted(facts), min(stored, len(facts)))}
        absent = sorted(set(product(ENTITIES, RELATIONS, ENTITIES)) - facts)
        guesses = {fact: rng.uniform(0.02, 0.98) for fact in rng.sample(absent, predicted)}
        graph = with_confidences(chances)
        model = predicting(graph, guesses) if predicted else None
        free = [f"?{column}" for column in query.columns]
        expected = brute_force.probabilities(meaning, free, chances | guesses, ENTITIES)

        answers = query.answer(graph, model, params=params, top=EVERY_ROW)
        found = scores_of(answers)
        assert found == pytest.approx(expected, abs=1e-4), query
        assert not answers.approximate, query
        assert {row for row in found if found[row] == 1} == {row for row in expected if expected[row] == 1}, query
        assert {row.values for row in answers if row.known} == brute_force.answers(meaning, free, facts, ENTITIES)
        assert answers.estimated_count == pytest.approx(sum(expected.values()), abs=1e-3), query
        if len(free) == 1:
            every = query.scores(graph, model, params=params).tolist()
            assert every == [found.get((name,), 0) for name in graph.entities], query
        if len(answers):
            assert answers[-1].why().facts or not query.program.arguments or answers[-1].score == 1, query
        uncertain += any(0 < score < 1 for score in expected.values())
    assert uncertain > 20


@pytest.fixture(params=["stored", "predicted"])
def ask(request):
    """Two routes from a to d, and a third whose first step is one of theirs."""
    certain = [("b", "s", "d"), ("c", "s", "d"), ("b", "t", "e"), ("b", "t", "f"), ("e", "u", "g"), ("f", "u", "g")]
    chances = {("a", "r", "b"): 0.5, ("a", "r", "c"): 0.5}
    graph = folq.load([*certain, ("h", "r", "a")])
    if request.param == "stored":
        graph.add([(*fact, chance) for fact, chance in chances.items()])
    model = predicting(graph, chances) if request.param == "predicted" else None
    return lambda text, **options: folq.query(text).answer(graph, model, **options)


def test_proofs_add_up_and_why_shows_how(ask):
    (answer,) = ask("exists Y: r(a, Y) and s(Y, ?X)")
    proof = answer.why()
    assert (answer.score, proof.score, proof.bindings) == (0.75, 0.5, {"Y": "b"})
    assert [(other.score, other.bindings) for other in proof.others] == [(0.5, {"Y": "c"})]
    assert str(proof).splitlines()[-3:] == [
        "0.500  this proof",
        "0.500  or r(a, c) and s(c, d)",
        "0.750  that at least one of all its proofs holds",
    ]
    assert proof.to_dict()["others"][0]["bindings"] == {"Y": "c"}


def test_a_fact_that_is_met_twice_counts_once(ask):
    assert ask("exists Y, Z: r(a, Y) and t(Y, Z) and u(Z, ?X)").score == 0.5
    twice = ask("exists Y, Z: r(a, Y) and r(a, Z) and t(Y, ?X) and t(Z, ?X)")[0]
    assert (twice.score, twice.why().score, len(twice.why().facts)) == (0.5, 0.5, 2)


def test_a_question_and_its_negation_add_up_to_one(ask):
    assert (ask("exists Y: r(a, Y)").score, ask("not exists Y: r(a, Y)").score) == (0.75, 0.25)
    assert ask("r(a, b) or not r(a, b)").score == 1


@pytest.mark.parametrize("caution", [0.25, 1, 4])
def test_caution_multiplies_the_odds_of_what_is_excluded(ask, caution):
    assert ask("not r(a, b)", caution=caution).score == pytest.approx(1 / (1 + caution))
    found = ask("s(b, ?X) and not exists Y: r(a, Y) and s(Y, ?X)", caution=caution)[0]
    assert [found.score, found.why().score] == pytest.approx([1 / (1 + 3 * caution)] * 2)
    three_hops = "u(e, ?X) and not exists Y, Z: r(a, Y) and t(Y, Z) and u(Z, ?X)"
    assert ask(three_hops, caution=caution).score == pytest.approx(1 / (1 + caution))
    assert ask("r(a, b) or r(a, c)", caution=caution).score == 0.75


@pytest.mark.parametrize("caution", [0, -1, float("nan"), float("inf"), "4", None])
def test_a_caution_that_is_no_positive_number_is_refused(world, caution):
    with pytest.raises(folq.FolqError, match="caution must be"):
        folq.query("speaks(Brazil, ?L)").answer(world, caution=caution)


def test_possible_rows_follow_the_known_ones_and_only_a_certain_fact_refutes():
    likes = [("ann", "likes", name, 0.3) for name in "xyz"]
    graph = folq.load([*likes, ("bob", "likes", "x"), ("bob", "likes", "y", 0.1)])
    query = folq.query("likes(ann, ?X) and not likes(bob, ?X)")
    rows = [(row.entity, round(row.score, 3), row.known) for row in query.answer(graph)]
    assert rows == [("z", 0.3, True), ("y", 0.27, False)]
    (possible,) = query.answer(graph, new_only=True)
    assert [(fact.status, fact.probability) for fact in possible.why().facts] == [("stored", 0.3), ("absent", 0.1)]


def test_an_estimate_is_close_and_follows_from_the_names_alone():
    rng, size = random.Random(0), 30
    first = {("a", "r", f"y{i}"): rng.uniform(0.02, 0.1) for i in range(size)}
    second = {(f"y{i}", "s", f"z{j}"): rng.uniform(0.1, 0.5) for i in range(size) for j in range(6)}
    third = {(f"z{j}", "t", f"x{k}"): rng.uniform(0.1, 0.9) for j in range(6) for k in range(4)}
    chances = first | second | third
    query = folq.query("exists Y, Z: r(a, Y) and s(Y, Z) and t(Z, ?X)")
    answers = query.answer(with_confidences(chances))
    assert answers.approximate
    assert "estimated" in answers.notes[0]
    for answer in answers:
        # Given the last hop's facts, the paths through each y are independent.
        expected = 0.0
        for holds in product([False, True], repeat=6):
            last = [third[f"z{j}", "t", answer.entity] for j in range(6)]
            onward = [1 - np.prod([1 - second[y, "s", f"z{j}"] for j in range(6) if holds[j]]) for *_, y in first]
            reached = 1 - np.prod(1 - np.array(onward) * list(first.values()))
            expected += np.prod(np.where(holds, last, 1 - np.array(last))) * reached
        assert answer.score == pytest.approx(expected, abs=0.02)

    shuffled = with_confidences(dict(rng.sample(sorted(chances.items()), len(chances))))
    reordered = folq.query("exists B, A: t(A, ?X) and s(B, A) and r(a, B)")
    assert scores_of(folq.answer_all([reordered] * 3, shuffled)[1]) == scores_of(answers)
    assert query.answer(shuffled, top=1) == answers[:1]
    denial = folq.query(f"not exists Y, Z: r(a, Y) and s(Y, Z) and t(Z, {answers[0].entity})").answer(shuffled)
    assert denial.score + answers[0].score == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    "text",
    [
        "exists G: genre(?P, G) and not exists Q: follows(?P, Q) and genre(Q, G)",
        "genre(?P, g0) and forall Q: follows(?P, Q) -> follows(Q, ?P)",
        "genre(?P, g0) and genre(?Q, g0) and not follows(?P, ?Q)",
    ],
)
def test_a_row_that_was_not_scored_is_not_certain_and_comes_last(text, monkeypatch):
    rng, people = random.Random(0), [f"p{i}" for i in range(30)]
    graph = folq.load([*((name, "genre", "g0") for name in people), ("g0", "follows", "g1")])
    every = product(graph.entities, graph.relations, graph.entities)
    model = predicting(graph, {fact: rng.uniform(0, 0.05) for fact in every})
    monkeypatch.setattr(search, "_KNOWN_CELLS", 0)
    monkeypatch.setattr("folq.engine.search.tuples._LIKELY_CELLS", 0)
    narrow, wide = (folq.query(text).answer(graph, model, beam=beam) for beam in (1, WIDE))
    assert narrow.approximate
    assert sum(row.known for row in narrow) >= len(people)
    assert max(row.score for row in narrow) < 1
    assert narrow[0].score == pytest.approx(scores_of(wide)[narrow[0].values], abs=0.05)
