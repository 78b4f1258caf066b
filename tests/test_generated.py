"""Generated queries against the brute-force evaluator."""

import random

import brute_force
import pytest
from generate import ENTITIES, RULES, dense_pattern, derivations, is_legal, random_facts

import folq
from folq.engine import traversal
from folq.engine.exact import answer_rows
from folq.engine.names import resolve
from folq.engine.traversal import Traversal
from folq.language.parser import parse
from folq.language.printing import show


@pytest.mark.parametrize("seed", range(4))
def test_formulas_from_the_grammar_agree_with_brute_force(seed):
    rules, partial = set(), 0
    for derived, facts in derivations(seed, 500):
        if not is_legal(derived):
            with pytest.raises(folq.QuerySyntaxError, match="says nothing about"):
                folq.query(derived.text)
            continue
        expected, graph = brute_force.answers(derived.formula, derived.free, facts, ENTITIES), folq.load(sorted(facts))
        for union in ("dnf", "de-morgan"):
            answers = folq.query(derived.text, union).answer(graph, params=derived.params)
            assert [answer.values for answer in answers] == sorted(expected), derived.text
            assert answers.columns == tuple(name[1:] for name in derived.free)
        rules |= derived.rules_used
        partial += 0 < len(expected) < len(ENTITIES) ** len(derived.free)
    assert rules == {rule for symbol, own in RULES.items() if symbol != "arguments" for rule in own}
    assert partial > 100


@pytest.mark.parametrize("pairs_per_round", [3, 1000])
def test_dense_patterns_of_variables_agree_with_brute_force(pairs_per_round, monkeypatch):
    """Cycles, cliques and negated links are rare in the grammar's formulas, so they are drawn directly too."""
    monkeypatch.setattr(traversal, "_PAIRS_PER_ROUND", pairs_per_round)
    rng = random.Random(pairs_per_round)

    answered = 0
    for _ in range(400):
        text, meaning = dense_pattern(rng)
        facts, query = random_facts(rng), folq.query(text)
        expected = brute_force.answers(meaning, [f"?{column}" for column in query.columns], facts, ENTITIES)
        assert {answer.values for answer in query.answer(sorted(facts))} == expected, text
        answered += bool(expected)
    assert answered > 100


def test_more_facts_never_prove_a_refuted_row_or_undo_a_firm_one():
    rng, refuted, firm = random.Random(0), 0, 0
    for derived, facts in derivations(10, 500):
        if not is_legal(derived):
            continue
        graph, query = folq.load(sorted(facts)), folq.query(derived.text)
        later = brute_force.answers(derived.formula, derived.free, facts | random_facts(rng), ENTITIES)
        proved = {answer.values for answer in query.answer(graph, params=derived.params) if not answer.by_absence}
        assert proved <= later, derived.text
        firm += bool(proved)
        if (plans := query.program.unrefuted) is not None:
            ids = resolve(query.program, graph, derived.params, None).ids
            found = answer_rows(plans, query.program.answers, Traversal(graph.edges(), ids))
            possible = {tuple(graph.entity_names.spell(row)) for rows in found for row in rows}
            assert later <= possible, derived.text
            refuted += len(possible) < len(ENTITIES) ** len(derived.free)
    assert min(refuted, firm) > 30


def test_a_printed_formula_parses_back():
    for derived, _ in derivations(20, 500):
        formula = parse(derived.text)
        assert parse(show(formula)) == formula, derived.text


def test_damaged_queries_raise_only_our_errors():
    rng, refused = random.Random(1), 0
    for derived, facts in derivations(30, 600):
        text = list(derived.text)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text) + 1)
            text[at : at + rng.randint(0, 3)] = rng.choice(["", *"()\"'<>?$\\#:,=!\n\t\0\ud800é ", " not ", " exists "])
        try:
            folq.query("".join(text)).answer(sorted(facts), params=derived.params)
        except folq.FolqError as error:
            refused += bool(str(error))
    assert refused > 400
