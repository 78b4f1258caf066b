"""Evidence for predicted facts, mined rules, and absences of data."""

import csv
import json
import pickle
import random
import re

import pytest

import folq
from folq.cli.main import main
from folq.cli.shell.session import Session
from folq.engine.evidence import _path_words, _peer_words
from folq.graph.aliases import Aliases
from folq.graph.vocabulary import Vocabulary

YES_NO = folq.query("$r($h, $t)")
MEKNES = "Meknes", "city_in", "Morocco"


def without(graph, facts):
    """Every entity stays."""
    return folq.load(graph.with_splits({"train": graph.facts()[[fact not in facts for fact in graph.triples()]]}))


def ask(triple, graph, model):
    return YES_NO.answer(graph, model, params=dict(zip("hrt", triple, strict=True)))


def evidence(triple, graph, model):
    return ask(triple, graph, model)[0].why().facts[0].evidence


@pytest.fixture(scope="module")
def gaps(world):
    """A graph that lacks some facts of several relations, and those facts."""
    relations = "city_in", "on_continent", "capital", "speaks"
    hidden = [fact for relation in relations for fact in list(world.split(0.1, [relation])[1].triples())[:4]]
    return without(world, {MEKNES, *hidden}), hidden


def test_removing_the_cited_facts_lowers_the_score_more_than_removing_others(gaps, fuzzy):
    graph, hidden = gaps
    stored, rng = sorted(graph.triples()), random.Random(0)
    fall = control_fall = 0
    for triple in hidden:
        score = ask(triple, graph, fuzzy).score
        cited = {fact for reason in evidence(triple, graph, fuzzy) for fact in reason.facts}
        assert cited and cited <= set(stored)
        others = [fact for fact in stored if fact not in cited and {*fact[::2]} & {*triple[::2]}]
        control = set(rng.sample(others, min(len(cited), len(others))))
        fall += score - ask(triple, without(graph, cited), fuzzy).score
        control_fall += score - ask(triple, without(graph, control), fuzzy).score
    assert fall > 1
    assert fall >= 2 * control_fall


def test_evidence_is_the_same_from_either_end_and_in_any_order_of_facts(gaps, fuzzy):
    graph, hidden = gaps
    expected = evidence(MEKNES, graph, fuzzy)
    for text in ("city_in(Meknes, ?X)", "city_in(?X, Morocco) and ?X = Meknes", "city_in(?X, ?Y) and ?X = Meknes"):
        assert folq.query(text).answer(graph, fuzzy, top=1)[0].why().facts[0].evidence == expected
    all_expected = [evidence(triple, graph, fuzzy) for triple in hidden]
    backwards = folq.load(list(graph.triples())[::-1])
    assert [evidence(triple, backwards, fuzzy) for triple in hidden] == all_expected


def test_a_path_joins_the_ends_and_follows_one_of_the_models_rules(gaps, fuzzy):
    best = evidence(MEKNES, gaps[0], fuzzy)[0]
    assert best.rule in fuzzy.rules("city_in")
    assert f"rule precision {best.rule.precision:.0%}" in best.text
    body = best.rule.text.partition(" := ")[2].removesuffix(";")
    assert [row.values for row in folq.query(body).answer(best.facts) if row.values[0] != row.values[1]] in (
        [("Meknes", "Morocco")],
        [("Morocco", "Meknes")],
    )


def test_evidence_uses_facts_and_entities_added_after_training(world, fuzzy):
    graph = without(world, ())
    graph.add([added := ("Newtown", "time_zone", "Africa/Casablanca")])
    assert added in evidence(("Newtown", "city_in", "Morocco"), graph, fuzzy)[0].facts


def test_a_mirrored_fact_is_cited_both_ways_and_told_once(world, fuzzy):
    triple = "Eritrea", "on_continent", "Africa"
    reasons = evidence(triple, without(world, {triple}), fuzzy)
    borders = [(fact, reason) for reason in reasons for fact in reason.facts if fact[1] == "borders"]
    assert borders and all(fact[::-1] in reason.facts for fact, reason in borders)
    assert len({frozenset(reason.facts) for reason in reasons}) == len(reasons)


def test_without_a_path_a_similar_entity_has_the_fact_and_shares_what_is_cited(fuzzy):
    shared = [("Meknes", "unheard of", "x"), ("Meknes", "speaks", "Arabic"), ("Rabat", "speaks", "Arabic")]
    graph = folq.load([*shared, ("Rabat", "unheard of", "x"), *((c, "time_zone", "UTC") for c in ("Lima", "Rabat"))])
    (similar,) = evidence(("Meknes", "time_zone", "UTC"), graph, fuzzy)
    words = r"Meknes is like Rabat, which time_zone UTC \(similarity -?[01]\.\d\d; each speaks Arabic\)"
    assert re.fullmatch(words, similar.text)
    assert set(similar.facts) == {("Rabat", "time_zone", "UTC"), *shared[1:]}
    assert similar.rule is None


def test_a_prediction_with_nothing_behind_it_says_so(fuzzy):
    graph = folq.load([("Lima", "city_in", "Peru"), ("Chad", "speaks", "French")])
    proof = ask(("Chad", "city_in", "French"), graph, fuzzy)[0].why()
    assert proof.facts[0].evidence == ()
    assert "no stored path or similar entity supports it" in str(proof)


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ("a binds g; b binds g; b treats d", "a binds g, as does b, which treats d"),
        ("a resembles b; b treats d", "a resembles b, which treats d"),
        ("a binds g; d associates g", "a binds g, and d associates g"),
        ("c includes a; c includes b; b treats d", "c includes a and b, which treats d"),
        ("b resembles a; b treats d", "b resembles a, and b treats d"),
    ],
)
def test_a_path_in_words(facts, words):
    assert _path_words([tuple(fact.split()) for fact in facts.split(";")]) == words


def test_a_similar_tail_in_words():
    shared = [("d", "presents", "cough"), ("b", "treats", "d")]
    assert _peer_words("d", "e", ("a", "treats", "e"), shared, 0.5) == (
        "d is like e, and a treats e (similarity 0.50; each presents cough; b treats both)"
    )
    assert _peer_words("d", "e", ("a", "treats", "e"), [], 0.1) == (
        "a treats e; d shares no fact with e, and their learned vectors have similarity 0.10"
    )


def test_every_view_shows_labels_as_text(world, fuzzy, tmp_path):
    zone = "=<b>Zone</b>\x1b"
    graph = folq.load(
        without(world, {MEKNES}).triples(), labels={"Africa/Casablanca": zone, "time_zone": "keeps the time of"}
    )
    answers = folq.query("city_in(Meknes, ?X)").answer(graph, fuzzy, top=1)
    proof = answers[0].why()
    best = proof.facts[0].evidence[0]
    assert best.text.startswith(f"Meknes keeps the time of {zone}, ")
    assert best.facts[0] == ("Meknes", "time_zone", "Africa/Casablanca")
    assert pickle.loads(pickle.dumps(proof)) == proof

    assert r"evidence: Meknes keeps the time of =<b>Zone</b>\x1b, " in answers.to_text(why=True)
    assert "keeps the time of =&lt;b&gt;Zone" in proof._repr_html_()
    assert "<b>" not in proof._repr_html_()
    answers.save(tmp_path / "a.json", why=True)
    written = json.loads((tmp_path / "a.json").read_text())[0]["why"]["facts"][0]["evidence"][0]
    assert (written["text"], written["rule"]["precision"]) == (best.text, best.rule.precision)
    assert written["labels"][0] == ["Meknes", "keeps the time of", zone]
    answers.save(tmp_path / "a.csv", why=True)
    with (tmp_path / "a.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["why"] == str(proof)
    pytest.importorskip("pygraphviz")
    assert "=&lt;b&gt;Zone" in proof.draw()._repr_svg_()


def test_rules_come_best_first(fuzzy):
    rules = fuzzy.rules()
    assert [rule.precision for rule in rules] == sorted((rule.precision for rule in rules), reverse=True)
    assert all(0 < rule.precision <= 1 and rule.support > 0 for rule in rules)
    assert fuzzy.rules("city_in") == [rule for rule in rules if rule.relation == "city_in"]
    assert rules[:2]._repr_html_().count("<tr>") == 3


@pytest.mark.parametrize("relation", ["speaks", "borders"])
def test_support_and_precision_are_what_the_rule_gives_as_a_query(relation, world, fuzzy):
    rules = [rule for rule in fuzzy.rules(relation) if "E" not in rule.text][:6]
    assert rules
    for rule in rules:
        body = re.fullmatch(rf"{relation}\(\?A, \?B\) := (.*);  # precision [\d.]+, support [\d,]+", str(rule))[1]
        inner = re.findall(r"\b[CD]\b", body.partition(":")[0])
        conditions = [f"{variable} != ?A" for variable in inner] + ["C != ?B"] * (f"{relation}(?A, C)" in body)
        joined = " and ".join([body, *conditions, "?A != ?B", f"exists T: {relation}(?A, T)"])
        pairs = {row.values for row in folq.query(f"?A = ?A and {joined}").answer(world)}
        hits = sum(world.confidence(head, relation, tail) for head, tail in pairs)
        assert (rule.support, rule.precision) == (hits, pytest.approx(hits / len(pairs)))


def test_a_saved_model_spells_its_rules_with_labels(fuzzy, tmp_path, capsys):
    names = Vocabulary(fuzzy.relation_names.names, Aliases({"city_in": ["lies in"]}))
    folq.Model(*fuzzy.contents._replace(relation_names=names)).save(tmp_path)
    assert main(["rules", str(tmp_path), "--relation", "lies in", "--top", "2"]) == 0
    assert [line[:21] for line in capsys.readouterr().out.splitlines()] == ['"lies in"(?A, ?B) := '] * 2
    assert main(["rules", "--model", str(tmp_path), "--format", "json"]) == 0
    assert [rule["support"] for rule in json.loads(capsys.readouterr().out)] == [r.support for r in fuzzy.rules()]


def test_the_shell_shows_evidence_and_rules(gaps, fuzzy, capsys):
    session = Session(gaps[0], fuzzy, "dnf", None)
    for line in ("city_in(Meknes, ?X)", ":why", ":rules capital"):
        session.run(line)
    printed = capsys.readouterr().out
    assert f"evidence: {evidence(MEKNES, gaps[0], fuzzy)[0]}" in printed
    assert printed.endswith(f"{fuzzy.rules('capital')[:40]}\n")


def test_rules_that_cannot_be_listed(fuzzy, cyle):
    with pytest.raises(folq.ModelError, match="cyle model has no path rules"):
        cyle.rules()
    with pytest.raises(folq.UnknownName, match="city_in"):
        fuzzy.rules("city_inn")


DRUGS = [
    *((drug, "treats", "flu") for drug in ("measured", "nauseous", "unmeasured")),
    ("measured", "causes", "rash"),
    ("nauseous", "causes", "nausea"),
]


@pytest.mark.parametrize(
    "text",
    [
        "treats(?Drug, flu) and not causes(?Drug, nausea)",
        "treats(?Drug, flu) and forall E: causes(?Drug, E) -> E = rash",
    ],
)
def test_an_absence_of_data_is_noted(text):
    answers = folq.query(text).answer(DRUGS)
    assert answers.notes == ("by absence of data: unmeasured has no causes fact at all",)
    assert [row.why().facts[-1].note for row in answers] == ["", "unmeasured has no causes fact at all"]
    assert "note: unmeasured has no causes fact at all" in str(answers[1].why())
    assert not any("data" in note for note in folq.query(text).answer(DRUGS, top=1).notes)


def test_an_absence_of_data_at_an_inner_variable_is_noted_in_the_proof():
    (row,) = folq.query("exists D: treats(D, ?X) and not causes(D, nausea) and not causes(D, rash)").answer(DRUGS)
    assert "unmeasured has no causes fact at all" in str(row.why())


def test_an_absence_of_data_names_the_argument_where_the_entity_has_the_other():
    assert folq.query("not parent(b, a)").answer([("a", "parent", "b")]).notes[-2:] == (
        "by absence of data: b has no parent fact at all as first argument",
        "by absence of data: a has no parent fact at all as second argument",
    )


@pytest.mark.parametrize("name", ["fuzzy", "cyle"])
def test_an_absence_of_data_is_noted_under_a_model(name, world, request):
    query = folq.query("on_continent(?C, Oceania) and not borders(Indonesia, ?C)")
    answers = query.answer(world, request.getfixturevalue(name))
    assert any(re.fullmatch(r"by absence of data: .* more have no borders fact at all", n) for n in answers.notes)
    assert "Fiji has no borders fact at all" in str(next(row for row in answers if row.entity == "Fiji").why())
