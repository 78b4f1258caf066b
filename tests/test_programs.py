"""Generated programs against a naive evaluator, pyoxigraph, and the enumeration of every world."""

import random
from collections import defaultdict
from itertools import product
from math import prod

import pyoxigraph
import pytest
from predictors import WIDE, predicting
from programs import ENTITIES, Drawer, World, graph_of, random_facts, rows_by_column, text_of

import folq
from folq.engine.rules import evaluator, fixpoint, store, tables
from folq.language.parser import parse_source
from folq.language.printing import show, show_rule


def programs(seed, count, is_plain=False, longest=450):
    rng = random.Random(seed)
    while count:
        program = Drawer(rng, is_plain).program()
        if len(text := text_of(program)) > longest:  # The naive evaluator would take long.
            continue
        try:
            query = folq.query(text)
        except folq.QuerySyntaxError as error:
            assert "says nothing about" in error.message, text
            continue
        yield rng, program, query
        count -= 1


@pytest.mark.parametrize("is_cramped", [False, True])
def test_programs_agree_with_a_naive_evaluator(is_cramped, monkeypatch):
    if is_cramped:  # So that tiny graphs take the paths of large ones.
        monkeypatch.setattr(evaluator, "_ROWS_AT_ONCE", 8)
        monkeypatch.setattr(tables, "_MANY_ROWS", 1)
        monkeypatch.setattr(store, "FEW_ROWS", 2)
        monkeypatch.setattr(fixpoint, "FEW_ROWS", 2)
    partial = 0
    for rng, program, query in programs(is_cramped, 120):
        facts = random_facts(rng)
        expected, answers = World(facts, program.strata).answers(program), query.answer(graph_of(facts))
        assert rows_by_column(answers, program).keys() == expected, query.text
        assert len(answers) == len(expected)
        partial += 0 < len(expected) < len(ENTITIES) ** len(program.columns)
    assert partial > 20


def test_a_proof_has_only_stored_facts_and_suffices_where_nothing_is_denied():
    sufficed = 0
    for rng, program, query in programs("proofs", 80):
        facts = random_facts(rng)
        for row, answer in list(rows_by_column(query.answer(graph_of(facts)), program).items())[-2:]:
            proof = answer.why()
            used = {
                (fact.triple[1], *fact.triple[::2]) for fact in proof.facts if fact.triple and fact.status == "stored"
            }
            assert not proof.note and used <= facts and str(proof), query.text
            if not any(word in query.text for word in ("not", "count", "sum", "min", "max", "avg")):
                types = {fact for fact in facts if len(fact) == 2}
                assert row in World(used | types, program.strata).answers(program), query.text
                sufficed += 1
    assert sufficed > 10


def test_more_facts_never_undo_a_row_that_is_not_by_absence():
    firm = 0
    for rng, program, query in programs("absence", 70):
        facts = random_facts(rng)
        later = World(facts | random_facts(rng), program.strata).answers(program)
        rows = {
            row
            for row, answer in rows_by_column(query.answer(graph_of(facts)), program).items()
            if not answer.by_absence
        }
        width = len(program.columns)
        assert {row[:width] for row in rows} <= {row[:width] for row in later} or program.shown, query.text
        firm += bool(rows)
    assert firm > 10


def test_printed_programs_parse_back_and_every_stage_prints():
    for _, _, query in programs("printing", 40):
        rules, formula, _ = source = parse_source(query.text)
        assert parse_source("\n".join([*map(show_rule, rules), show(formula)])) == source, query.text
        assert "\nplan\n" in query.explain()


def test_sparql_agrees_with_pyoxigraph():
    def cell(term):
        return (
            round(float(term.value), 9)
            if isinstance(term, pyoxigraph.Literal)
            else term.value.removeprefix("urn:folq:")
        )

    answered = 0
    for rng, _, query in programs("sparql", 150, is_plain=True):
        graph = graph_of(random_facts(rng, ENTITIES[:4]), entities=ENTITIES[:4])
        try:
            sparql = query.to_sparql(graph if rng.random() < 0.7 else None)
        except folq.UnsupportedQuery as error:
            assert "cannot express the recursion" in str(error)
            continue
        (oxigraph := pyoxigraph.Store()).load(graph.to_ntriples(), pyoxigraph.RdfFormat.N_TRIPLES)
        result = oxigraph.query(sparql)
        theirs = {tuple(map(cell, row)) for row in result} if query.columns else {()} if result else set()
        ours = {
            tuple(own if isinstance(own, str) else round(own, 9) for own in row.values) for row in query.answer(graph)
        }
        assert theirs == ours, f"{query.text}\n{sparql}"
        answered += bool(ours)
    assert answered > 20


@pytest.mark.parametrize("has_model", [False, True])
def test_scores_are_the_weight_of_the_worlds_that_have_the_row(has_model):
    doubted = 0
    for rng, program, query in programs(f"worlds {has_model}", 45, longest=300):
        facts = random_facts(rng)
        links = sorted(fact for fact in facts if len(fact) == 3)
        confidences = {
            fact: rng.choice([0.2, 0.5, 0.9]) for fact in rng.sample(links, 2 if has_model else min(4, len(links)))
        }
        absent = sorted(set(product("rs", ENTITIES, ENTITIES)) - facts)
        predicted = {fact: rng.choice([0.25, 0.75]) for fact in rng.sample(absent, 2 * has_model)}
        chances, width = confidences | predicted, len(program.columns)
        expected = defaultdict(float)
        for truths in product([False, True], repeat=len(chances)):
            world = (facts - chances.keys()) | {fact for fact, holds in zip(chances, truths, strict=True) if holds}
            weight = prod(
                chance if holds else 1 - chance for chance, holds in zip(chances.values(), truths, strict=True)
            )
            for row in World(world, program.strata).answers(program):
                expected[row[:width]] += weight

        graph = graph_of(facts, confidences)
        model = predicting(graph, {(h, r, t): chance for (r, h, t), chance in predicted.items()}) if has_model else None
        answers = query.answer(graph, model, top=10**4, beam=WIDE if has_model else None)
        found = rows_by_column(answers, program)
        assert len(found) == len(answers) == len({row[:width] for row in found}), query.text
        assert {row[:width]: answer.score for row, answer in found.items()} == pytest.approx(expected, abs=1e-5), (
            query.text
        )
        assert {row for row, answer in found.items() if answer.known} == World(facts, program.strata).answers(program)
        assert not answers.approximate
        assert answers.estimated_count == pytest.approx(sum(expected.values()), abs=1e-4)
        assert not any(answer.why().note for answer in answers[-2:]), query.text
        doubted += any(0.01 < chance < 0.99 for chance in expected.values())
    assert doubted > 5
