"""The trained link predictor."""

import copy
import json
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, product
from unittest.mock import Mock, patch

import numpy as np
import pytest
import torch
from attrs import evolve

import folq
from folq.backends.cache import ArrayCache
from folq.backends.fuzzy import vectors
from folq.backends.fuzzy.calibrator import Calibrator
from folq.backends.fuzzy.feature_names import LATEST, FeatureNames
from folq.backends.fuzzy.features import FeatureExtractor
from folq.backends.fuzzy.predictor import PathRules
from folq.backends.fuzzy.walks import MEASURE_NAMES, MEASURES, Adjacency, sample_targets
from folq.cli.main import main
from folq.engine.exact import answer_sets
from folq.evaluation.hardness import missing_links
from folq.evaluation.reliability import calibration, top_predictions
from folq.evaluation.sampler import sample, shape_batch
from folq.evaluation.shapes import SHAPES
from folq.evaluation.splits import learnable, with_valid
from folq.graph.edges import Edges
from folq.graph.sets import Sets
from folq.training.fuzzy import rules
from folq.training.fuzzy.paths import find_paths
from folq.training.fuzzy.rules import mine_rules

NEIGHBOURS = "exists V: borders(Brazil, V) and speaks(V, ?L)"


def describe_all(learned, names, edges, sources, relations):
    extractor = FeatureExtractor(learned, names, edges)
    chances = np.ones((len(sources), edges.entity_count), np.float32)
    links = extractor.walk(sample_targets, sources, relations, chances, np.zeros((len(sources), 2)))
    return links, extractor.describe(sources, relations, links)


def rules_of(edges, examples=10_000, progress=lambda done: done):
    focused = np.zeros(edges.direction_count // 2, bool)
    return mine_rules(edges, edges.facts(), examples, focused, np.random.default_rng(0), progress)


def test_it_is_the_default_and_beats_the_baselines(world, fuzzy):
    assert folq.train(world, steps=1, progress=False).name == "fuzzy"
    report = folq.evaluate(fuzzy, world, per_shape=100)
    assert list(report) == list(SHAPES)
    assert report["1p"].mrr > 2 * report.baselines["frequency"]["1p"].mrr > 10 * report.baselines["traversal"]["1p"].mrr
    strata = report.by_missing_links.values()
    assert sum(part.share * part.mrr for part in strata) == pytest.approx(np.mean([m.mrr for m in report.values()]))
    assert report.by_missing_links[1].mrr > report.by_missing_links[2].mrr
    assert "flatter" in str(report)
    assert json.loads(json.dumps(report.to_dict()))["by_missing_links"]["1"]["share"] > 0.5


def test_scores_are_calibrated_on_facts_that_the_calibrator_never_saw(world):
    facts = sorted(world.triples())
    random.Random(0).shuffle(facts)
    cut = len(facts) // 20
    graph = folq.Graph.from_names({"train": facts[2 * cut :], "valid": facts[:cut], "test": facts[cut : 2 * cut]})
    model = folq.train(graph, steps=150, progress=False)

    def calibration_on_test():
        return folq.evaluate(model, graph, "test", shapes=["1p"]).calibration["one hop, any"]

    fitted = calibration_on_test()
    score, share_true = fitted.curve[-1]
    assert score > 0.6
    assert share_true == pytest.approx(score, abs=0.15)

    model = copy.deepcopy(model)
    model.backend.calibrator = Calibrator(2 * len(graph.relations), 2, LATEST)
    assert fitted.error < calibration_on_test().error / 2


def test_held_out_facts_count_as_stored_afterwards(world, fuzzy):
    head, relation, tail = fuzzy.held_out[0]
    names = {"h": fuzzy.entity_names.names[head], "r": fuzzy.relation_names.names[relation]}
    answers = folq.query("$r($h, ?X)").answer(world, fuzzy, params=names)
    assert (fuzzy.entity_names.names[tail], 1.0) in [(answer.entity, answer.score) for answer in answers]


def test_a_saved_model_meets_a_reordered_graph_by_name(world, fuzzy, tmp_path):
    fuzzy.save(tmp_path)
    shuffled = list(world.triples())[::-1]
    for text in (NEIGHBOURS, "borders(?A, ?B) and speaks(?B, Portuguese)"):
        expected, found = (folq.query(text).answer(*on, top=40) for on in ((world, fuzzy), (shuffled, tmp_path)))
        assert [answer.values for answer in found] == [answer.values for answer in expected]
        assert [answer.score for answer in found] == pytest.approx([answer.score for answer in expected], rel=1e-3)


def test_a_smaller_graph_gets_only_its_own_entities(world, fuzzy):
    graph = folq.load(fact for fact in world.triples() if "Peru" not in fact)
    answers = folq.query("borders(Chile, ?X)").answer(graph, fuzzy, top=10_000)
    assert {answer.entity for answer in answers} == set(graph.entities)


def test_new_facts_entities_and_relations_count_at_once(world, fuzzy):
    graph = folq.load(world.triples())
    graph.add([("Atlantis", "borders", "France"), ("Atlantis", "borders", "Spain"), ("Atlantis", "trades", "Peru")])
    (continent,) = folq.query("on_continent(Atlantis, ?X)").answer(graph, fuzzy, top=1)
    (neighbour,) = folq.query("borders(France, ?X)").answer(graph, fuzzy, top=1, new_only=True)
    assert (continent.entity, neighbour.entity) == ("Europe", "Atlantis")
    traded = folq.query("trades(?X, Peru)").answer(graph, fuzzy)
    assert [(answer.entity, answer.score) for answer in traded] == [("Atlantis", 1)]
    assert "never seen the relation 'trades'" in str(traded)


def test_a_model_gets_the_features_that_it_records_in_its_own_order(world, fuzzy):
    assert FeatureNames(**fuzzy.sizes["features"]) == LATEST
    edges, pair = learnable(world).edges("train"), ["is_loop", "strength"]
    rows = edges.group_sources[:20], edges.group_relations[:20]
    every, few = (describe_all(fuzzy.backend, names, edges, *rows)[1] for names in (LATEST, evolve(LATEST, pair=pair)))
    assert torch.equal(few.pairs, every.pairs[:, [LATEST.pair.index(name) for name in pair]])


def test_a_model_that_needs_an_unknown_feature_asks_for_an_upgrade(fuzzy, tmp_path):
    features = fuzzy.sizes["features"] | {"role": [*LATEST.role[:-1], "charm"]}
    folq.Model(*fuzzy.contents._replace(sizes=fuzzy.sizes | {"features": features})).save(tmp_path)
    with pytest.raises(folq.ModelError, match=r"(?s)'charm'.*Upgrade"):
        folq.load_model(tmp_path)


def test_nothing_borders_itself(world, fuzzy):
    assert folq.query("borders(Peru, Peru)").answer(world, fuzzy).score < 1e-9


def test_threads_share_a_model(world, fuzzy):
    queries = [query for drawn in folq.sample(world, count=2).values() for query in drawn]
    graph = folq.load(world.triples())  # New to the model, so the threads fill its caches.
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda query: query.scores(graph, fuzzy), queries))
    np.testing.assert_allclose(found, [query.scores(world, fuzzy) for query in queries], atol=1e-4)


def test_the_same_seed_and_steps_give_the_same_model(world):
    first, second = (folq.train(world, steps=5, seed=3, progress=False).backend.state_dict() for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_rules_are_found_and_their_evidence_counts_paths():
    rng = random.Random(0)
    parents = {(f"p{child}", "parent", f"p{rng.randrange(child // 2, child)}") for child in range(2, 300) for _ in "ab"}
    facts = parents | {(a, "grandparent", d) for (a, _, b), (c, _, d) in product(parents, repeat=2) if b == c}
    graph = learnable(folq.load(sorted(facts)))
    grandparent, parent = (2 * graph.relation_names.ids[name] for name in ("grandparent", "parent"))
    owners, steps, weights, support, _ = rules_of(graph.edges())
    best = np.where(owners == grandparent, weights[:, 0], 0).argmax()
    assert steps[best].tolist() == [parent, parent, -1, -1, -1]
    assert weights[best, MEASURES] > 0.9
    assert support[best] == len(facts - parents)

    backend = folq.train(graph, steps=1, progress=False).backend
    chain = [parent, parent ^ 1, parent, parent, parent ^ 1]
    steps = np.array([chain[:length] + [-1] * (5 - length) for length in range(1, 6)])
    own = PathRules(np.full(5, grandparent), steps, np.ones((5, 8), np.float32), *np.ones((2, 5))).both_ways()
    backend.rule_relations, backend.rule_steps, backend.rule_weights = map(torch.tensor, own[:3])
    links = np.zeros((len(graph.entities),) * 2)
    links[tuple(graph.facts()[graph.facts()[:, 1] == parent // 2][:, ::2].T)] = 1
    found, features = describe_all(
        backend, LATEST, graph.edges(), np.arange(len(links)), np.full(len(links), grandparent)
    )
    for measure, axis in zip(MEASURE_NAMES, (None, 1, 0), strict=True):
        matrices = [links.T if step & 1 else links for step in chain]
        matrices = [step if axis is None else step / step.sum(axis, keepdims=True).clip(1) for step in matrices]
        expected = sum(accumulate(matrices, np.matmul))[found.owners, found.targets]
        measured = features.ends[:, 0, LATEST.end.index(f"log_rule_{measure}")].exp() - 1e-4
        np.testing.assert_allclose(measured, expected, rtol=1e-4, atol=1e-4)


def dense_edges(entities, relations):
    facts = np.argwhere(np.random.default_rng(0).random((entities, relations, entities)) < 0.3)
    return Edges(facts, entities, relations)


def test_the_same_rules_are_found_on_any_number_of_threads():
    found, before = [], torch.get_num_threads()
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            found.append(tuple(rules_of(dense_edges(14, 20), 0)))
    finally:
        torch.set_num_threads(before)
    assert len(found[0][0]) > 0
    np.testing.assert_equal(*found)


@pytest.mark.parametrize(("time_gone", "expected"), [(0, 400), (0.5, 400), (2, 40)])
def test_mining_takes_fewer_examples_only_when_its_time_is_up(monkeypatch, time_gone, expected):
    monkeypatch.setattr(rules, "_EXAMPLES_AT_ONCE", 20)
    with patch.object(rules, "find_paths", wraps=rules.find_paths) as search:
        rules_of(dense_edges(40, 2), 400, lambda done: max(done, time_gone))
    searched = np.concatenate([call.args[3] for call in search.call_args_list])
    assert np.bincount(searched[:, 1] // 2).tolist() == [expected // 2] * 2


def test_the_search_for_one_examples_paths_is_bounded():
    edges = Edges(np.argwhere(np.ones((150, 3, 150))), 150, 3)  # Millions of paths of three join any two entities.
    found, measured = np.full((1, 300), -1), np.zeros((1, 300, MEASURES))
    find_paths(Adjacency.of(edges), edges.direction_count + 1, 3, np.array([[0, 0, 1]]), found, measured, 1)
    assert 2_000 < measured[0, :, 0].sum() < 50_000


def test_missing_links_are_the_fewest_on_any_proof():
    stored = [("a", "r", "b"), ("b", "r", "x"), ("c", "r", "y"), ("d", "r", "a"), ("z", "r", "a")]
    hidden = [("a", "r", "c"), ("a", "r", "d"), ("d", "r", "y"), ("d", "r", "z")]
    graph = folq.Graph.from_names({"train": stored, "valid": hidden})
    batch, answers = shape_batch("2p", np.zeros((1, 3), np.int64)), graph.entity_names.lookup("xyz")
    assert missing_links(batch, Sets.from_lists([answers]), graph.edges(), graph.edges("train")).tolist() == [0, 1, 2]


def test_every_hard_answer_needs_a_missing_link(world, fuzzy):
    graph = with_valid(learnable(world), fuzzy.held_out)
    full, stored = graph.edges(), graph.edges("train")
    for shape in SHAPES:
        queries = sample(shape, 20, np.random.default_rng(0), full, stored)
        assert missing_links(queries.batch(), queries.answers, full, stored).min() >= 1
        assert not missing_links(queries.batch(), answer_sets(queries.batch(), stored), stored, stored).any()


def test_calibration_error_of_the_top_predictions():
    scores = np.random.default_rng(0).random((3, 50), np.float32)
    best = np.argsort(-scores)
    found, true = top_predictions(scores, Sets.from_lists(best[:, :2]), Sets.from_lists(best[:, :5]))
    assert found.tolist() == np.take_along_axis(scores, best[:, 2:12], 1).ravel().tolist()
    assert true.tolist() == ([True] * 3 + [False] * 7) * 3
    result = calibration(np.array([0.95, 0.95, 0.25, 0.25], np.float32), np.array([True, False, True, False]))
    assert (result.error, result.mean_score, result.share_true) == pytest.approx((0.35, 0.6, 0.5))


def test_a_cache_keeps_to_its_size():
    cache = ArrayCache(megabytes=1)
    for key in range(5):
        cache.keep(key, np.zeros(400_000, np.uint8))
    cache.keep("too large", np.zeros(2_000_000, np.uint8))
    assert [key for key in [*range(5), "too large"] if cache.get(key) is not None] == [3, 4]


def test_the_command_shows_reasons(fuzzy, tmp_path, capsys):
    fuzzy.save(tmp_path)
    ask = ["ask", "world", NEIGHBOURS, "--model", str(tmp_path), "--new-only", "--top", "1", "--why"]
    assert main(ask) == 0
    shown = capsys.readouterr().out
    assert all(word in shown for word in ("V = ", "weakest link", "approximate"))
    assert main([*ask, "--format", "json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)
    assert np.prod([fact["score"] for fact in row["why"]["facts"]]) == pytest.approx(row["why"]["score"])
    assert row["why"]["score"] <= row["score"] + 1e-6
    assert main([*ask, "--format", "json", "--min-score", "1"]) == 0
    assert json.loads(capsys.readouterr().out) == []


@pytest.mark.parametrize("rows", [5, 64, 150])
def test_a_table_scored_in_blocks_gives_the_plain_products(monkeypatch, rows):
    monkeypatch.setattr(vectors, "_ROWS_AT_ONCE", 64)
    queries, table = torch.randn(3 + rows, 32, generator=torch.Generator().manual_seed(0)).split([3, rows])
    torch.testing.assert_close(vectors.products_with(table)(queries), queries @ table.T)


@pytest.mark.parametrize("operator", ["_reorder_linear_weight", "_linear_pointwise"])
@pytest.mark.parametrize("error", [AttributeError, RuntimeError])
def test_products_do_without_torchs_private_operators(monkeypatch, operator, error):
    monkeypatch.setattr(torch.ops.mkldnn, operator, Mock(side_effect=error), raising=False)
    queries, table = torch.randn(2, 5, 32, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(vectors.products_with(table)(queries), queries @ table.T)
