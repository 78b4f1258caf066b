"""A fact has one probability, and it makes sense."""

from collections import defaultdict

import numpy as np
import pytest
from test_training import RING, train

import folq
from folq.evaluation.splits import find_twins, learnable
from folq.training.fuzzy.folds import FOLDS, Folds


def targets_of(graph, relation):
    found = defaultdict(set)
    for head, own, tail in graph.triples():
        if own == relation:
            found[head].add(tail)
    return found


def rows_of(model, graph, relation, sources, backward=False):
    scorer = model.link_scorer(model.backend, graph, graph.edges())
    directions = np.full(len(sources), 2 * graph.relation_names.ids[relation] + backward)
    return np.array(list(scorer.rows(np.asarray(sources), directions)))


def folds_of(graph, focus=()):
    graph = learnable(graph)
    return graph, Folds(graph, graph.facts()[:0], np.isin(graph.relations, focus), 0)


@pytest.mark.parametrize("relation", ["borders", "speaks"])
def test_both_ends_of_a_fact_agree(world, fuzzy, relation):
    everyone = np.arange(len(world.entities))
    forward, backward = rows_of(fuzzy, world, relation, everyone), rows_of(fuzzy, world, relation, everyone, True).T
    shown = np.maximum(forward, backward) >= 0.01
    assert shown.sum() > 10
    np.testing.assert_allclose(forward[shown], backward[shown], rtol=1e-3)


def test_every_way_of_asking_agrees(world, fuzzy):
    for row in folq.query("speaks(?C, ?L)").answer(world, fuzzy, top=3, new_only=True):
        names = dict(zip("cl", row.values, strict=True))
        assert folq.query("speaks($c, $l)").answer(world, fuzzy, params=names).score == pytest.approx(row.score, 1e-3)
        for text, given, wanted in (("speaks($c, ?X)", "c", "l"), ("speaks(?X, $l)", "l", "c")):
            scores = folq.query(text).scores(world, fuzzy, params={given: names[given]})
            assert scores[world.entities.index(names[wanted])] == pytest.approx(row.score, 1e-3)


def test_no_second_capital_is_likely(world, fuzzy):
    countries = world.entity_names.lookup(list(targets_of(world, "capital")))
    assert rows_of(fuzzy, world, "capital", countries).max() < 0.05


def test_a_time_zone_gives_a_citys_country_away(world, fuzzy):
    country, cities = targets_of(world, "city_in"), defaultdict(list)
    for city, (zone, *_) in sorted(targets_of(world, "time_zone").items()):
        cities[zone].append(city)
    hidden = [own[0] for own in cities.values() if len(own) > 3 and all(country[c] == country[own[0]] for c in own)]
    graph = folq.load(fact for fact in world.triples() if fact[1] != "city_in" or fact[0] not in hidden)
    rows = rows_of(fuzzy, graph, "city_in", graph.entity_names.lookup(hidden))
    assert [{graph.entities[best]} for best in rows.argmax(1)] == [country[city] for city in hidden]
    assert rows.max(1).min() > 0.8


def test_default_rows_are_plausible_and_top_gives_more(world, fuzzy):
    continents = targets_of(world, "on_continent")
    query = folq.query("on_continent($c, ?X)")
    shown = {row.entity for name in sorted(continents)[::5] for row in query.answer(world, fuzzy, params={"c": name})}
    assert shown <= set().union(*continents.values())
    assert len(query.answer(world, fuzzy, params={"c": "Peru"}, top=20)) == 20


def test_a_declared_type_rules_an_entity_in_or_out(world, fuzzy, tmp_path):
    nodes = [(name, "Country") for name in [*targets_of(world, "borders"), "Atlantis"]] + [("Excalibur", "Sword")]
    (tmp_path / "nodes.tsv").write_text("".join(f"{name}\t{kind}\n" for name, kind in [("id", "type"), *nodes]))
    graph = folq.load(list(world.triples()), nodes=tmp_path / "nodes.tsv")
    scores = dict(zip(graph.entities, folq.query("borders(Peru, ?X)").scores(graph, fuzzy), strict=True))
    assert scores["Excalibur"] < scores["Atlantis"] / 100


def test_the_model_learns_what_it_held_out_and_is_measured_without_it(world, fuzzy, tmp_path):
    fuzzy.save(tmp_path)
    model = folq.load_model(tmp_path)
    honest = folq.evaluate_links(model, world, most=100).mrr
    model.backend.earlier = None
    assert folq.evaluate_links(model, world, most=100).mrr > honest + 0.03


def test_folds_hide_each_fact_once_and_most_mirrors_with_it(world):
    _, folds = folds_of(world)
    later = [folds.later(number) for number in range(FOLDS)]
    assert sorted(np.concatenate([fold.hidden for fold in later]).tolist()) == sorted(folds.facts.tolist())
    paired = sum(np.count_nonzero(find_twins(fold.hidden) != np.arange(len(fold.hidden))) for fold in later)
    assert 0.7 < paired / np.count_nonzero(find_twins(folds.facts) != np.arange(len(folds.facts))) < 0.95


def test_an_entity_that_lacks_a_relation_wholesale_may_have_its_common_targets():
    rng = np.random.default_rng(0)
    facts = [(f"drug{i}", "binds", f"gene{gene}") for i in range(450) for gene in rng.integers(50, size=2)]
    facts += [(f"drug{i}", "causes", f"effect{effect}") for i in range(300) for effect in rng.integers(200, size=20)]
    facts += [(f"drug{i}", "causes", "nausea") for i in range(260)]
    graph = folq.load(facts)
    model = folq.train(graph, steps=40, validate=False, progress=False)
    unmeasured = graph.entity_names.lookup([f"drug{i}" for i in range(300, 450)])
    rows = rows_of(model, graph, "causes", unmeasured)
    assert np.median(rows[:, graph.entities.index("nausea")]) > max(0.005, 2 * np.median(rows))


def test_a_valid_split_of_one_relation_changes_only_its_own_missing_share(world):
    kept, held_out = world.split(0.2, relations=["speaks"])
    graph, folds = folds_of(folq.Graph.from_names({"train": list(kept.triples()), "valid": list(held_out.triples())}))
    shares = dict(zip(graph.relations, folds.missing, strict=True))
    assert shares.pop("speaks") == pytest.approx(0.25, abs=0.02)
    assert set(shares.values()) == {0.1}
    assert set(folds.first.hidden[:, 1]) == set(range(len(graph.relations)))


def test_a_focus_gets_the_later_folds_and_is_checked(world):
    graph, folds = folds_of(world, ["speaks"])
    assert set(folds.later(1).hidden[:, 1]) == {graph.relations.index("speaks")}
    assert train(RING, "fuzzy", steps=2, focus="skip").training["recipe"]["focus"] == ["skip"]
    with pytest.raises(folq.UnknownName, match="hop"):
        train(RING, "fuzzy", steps=2, focus=["hop"])
    with pytest.raises(folq.ModelError, match="only the fuzzy"):
        train(RING, "cyle", steps=2, focus=["skip"])


def test_vectors_come_in_the_graphs_order(world, fuzzy, cyle):
    graph = folq.load([("Atlantis", "borders", "Spain"), *list(world.triples())[::-1]])
    for model in (fuzzy, cyle):
        vectors = model.vectors(graph)
        np.testing.assert_array_equal(vectors[graph.entity_names.lookup(world.entities)], model.vectors(world))
        assert np.isnan(vectors[graph.entities.index("Atlantis")]).all() == (model is cyle)
