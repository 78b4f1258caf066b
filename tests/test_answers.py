"""Rows, their order and their filters, through the public API."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from attrs import evolve
from test_evaluation import Fixed

import folq

NEIGHBOURS = folq.query("borders(Brazil, ?Country)")


def entities(answers):
    return [answer.entity for answer in answers]


def test_known_rows_come_first_and_top_only_cuts(world, cyle):
    answers, scores = NEIGHBOURS.answer(world, cyle), NEIGHBOURS.scores(world, cyle)
    assert [answer.known for answer in answers] == [True] * 10 + [False] * 10
    assert all(type(a.score) is float and a.score == scores[world.entities.index(a.entity)] for a in answers)
    for top in (0, 3, 10, 15):
        assert NEIGHBOURS.answer(world, cyle, top=top) == answers[:top]
    assert NEIGHBOURS.answer(world, cyle, new_only=True) == answers[10:]
    assert len(NEIGHBOURS.answer(world, cyle, top=10**9)) == len(world.entities)


def test_min_score(world, cyle):
    answers = NEIGHBOURS.answer(world, cyle, new_only=True)
    assert NEIGHBOURS.answer(world, cyle, new_only=True, min_score=answers[3].score) == answers[:4]


def test_ties_go_by_name(world, cyle):
    tied = evolve(cyle, backend=Fixed(np.zeros(len(world.entities))))
    assert entities(NEIGHBOURS.answer(world, tied, new_only=True)) == sorted(world.entities)[:10]


def test_a_refuted_row_is_never_predicted_but_keeps_its_raw_score(world, cyle):
    query = folq.query("borders(Brazil, ?C) and not speaks(?C, Spanish)")
    answers, refuted = query.answer(world, cyle, top=10**6), entities(folq.query("speaks(?C, Spanish)").answer(world))
    assert set(world.entities).difference(entities(answers)) == set(refuted)
    assert all(answer.by_absence == answer.known for answer in answers)
    assert np.isfinite(query.scores(world, cyle)).all()


def test_a_row_is_marked_only_if_every_proof_needs_an_absent_fact(world):
    answers = folq.query("borders(Chile, ?C) and (not speaks(?C, French) or speaks(?C, Quechua))").answer(world)
    assert {a.entity: a.by_absence for a in answers} == {"Argentina": True, "Bolivia": False, "Peru": False}


def test_a_model_meets_a_graph_by_name(world, cyle):
    facts = [fact for fact in world.triples() if fact[1] in ("borders", "speaks")][::-1]
    other = folq.load([*facts, ("Brazil", "borders", "Atlantis"), ("Atlantis", "rules", "Mu")])
    expected = dict(zip(world.entities, NEIGHBOURS.scores(world, cyle), strict=True))
    assert NEIGHBOURS.scores(other, cyle).tolist() == [expected.get(name, -np.inf) for name in other.entities]
    answers = NEIGHBOURS.answer(other, cyle, top=10**6)
    assert (answers[10].entity, answers[10].known) == ("Atlantis", True)
    assert "Mu" not in entities(answers)
    assert "never seen 2 of the graph's entities" in repr(answers)
    for text in ("borders(Atlantis, ?X)", "rules(Brazil, ?X)"):
        with pytest.raises(folq.UnknownName, match="the model has never seen"):
            folq.query(text).answer(other, cyle)


def test_yes_and_no(world):
    yes, no = (folq.query(f"borders(Brazil, {name})").answer(world) for name in ("Peru", "Chile"))
    assert (bool(yes), yes.known, yes.score, repr(yes)) == (True, True, 1.0, "yes")
    assert (bool(no), no.known, no.score, repr(no)) == (False, False, 0.0, "no")


def test_exact_scores_are_one_or_zero(world):
    chosen = [name for name, score in zip(world.entities, NEIGHBOURS.scores(world), strict=True) if score]
    assert sorted(chosen) == entities(NEIGHBOURS.answer(world))


def test_views_keep_names_as_text():
    answers = folq.query("r(?score, ?B)").answer([("<b>x</b>", "r", "\x1b[2Jy")])
    assert "<b>" not in answers._repr_html_()
    assert "\x1b" not in repr(answers)
    row = {"?score": "<b>x</b>", "B": "\x1b[2Jy", "score": 1.0, "known": True, "by_absence": False}
    assert answers.to_pandas().to_dict("records") == [row]


def test_a_refusal_points_at_the_cause(world, cyle):
    with pytest.raises(folq.UnsupportedQuery, match="negated link") as caught:
        folq.query("exists C: borders(Peru, C) and not speaks(C, ?L)").answer(world, cyle)
    assert caught.value.span.text[caught.value.span.start : caught.value.span.end] == "not speaks(C, ?L)"


@pytest.mark.parametrize(
    "options",
    [{"top": -1}, {"top": 1.5}, {"min_score": "high"}, {"new_only": True}, {"params": {"x": "y"}}, {"model": 3}],
)
def test_bad_options_are_refused(world, options):
    with pytest.raises(folq.FolqError):
        NEIGHBOURS.answer(world, **options)


def test_threads_share_a_graph_and_a_model(world, cyle):
    texts = [query.text for drawn in folq.sample(world, count=3).values() for query in drawn]

    def ask(text):
        return folq.query(text).answer(world, cyle)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, texts)) == list(map(ask, texts))
