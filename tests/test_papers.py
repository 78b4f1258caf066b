"""The papers' variants, baselines, measurements and tables."""

import numpy as np
import pandas
import pytest
import torch
from parity_models import EMBEDDINGS, parity_model, read_parity
from test_parity import as_batch
from test_training import RING, train

import folq
from folq.cli import reproduce
from folq.cli.main import main
from folq.cli.train import main as train_main
from folq.evaluation.cardinality import correlate_sizes
from folq.evaluation.sampler import sample
from folq.training.embedding.recipes import paper_recipe


@pytest.mark.parametrize("name", EMBEDDINGS[2:])
def test_a_baseline_learns_and_has_a_preset(name, world):
    model = train(RING, name, steps=200, validate=False)
    graph = folq.load(RING)
    scores = np.array([folq.query(f"next(n{i}, ?X)").scores(graph, model) for i in range(20)])
    own = scores[np.arange(20), graph.entity_names.lookup(f"n{i + 1}" for i in range(20))]
    assert (scores > own[:, None]).sum(1).mean() < 8  # Chance is 20.
    recipe = paper_recipe(name, world)
    assert (recipe.in_stages, recipe.steps) == (True, 900_000 if name == "cone" else 1_350_000)
    assert train(RING, name, preset="paper", steps=3, batch_size=4).sizes == recipe.sizes


def test_bidag_records_each_layers_change():
    for layers in (0, 3):
        (entry,) = train(RING, "bidag", steps=2, sizes={"layers": layers}).training["history"]
        assert len(entry["layer_change"]) == layers
        assert all(change > 0 for change in entry["layer_change"])


def test_without_the_residual_a_layer_replaces_the_state():
    model, batch = parity_model("bidag"), as_batch(read_parity("bidag")["cases"][0])
    layers, states = model.layers, {}
    for model.layers, model.residual in ((layers[:0], True), (layers[:1], True), (layers[:1], False)):
        states[len(model.layers), model.residual] = model.embed([batch])
    torch.testing.assert_close(states[1, True], states[0, True] + states[1, False])


def test_bidag_learns_to_exclude():
    facts = [(f"g{size}", "has", f"n{i}") for size in range(2, 8) for i in range(0, 60, size)]
    graph, model = folq.load(facts), train(facts, "bidag", steps=300, validate=False)
    scores = dict(zip(graph.entities, folq.query("has(g2, ?X) and not has(g3, ?X)").scores(graph, model), strict=True))
    kept, excluded = ([scores[f"n{i}"] for i in range(0, 60, 2) if bool(i % 3) == flag] for flag in (True, False))
    assert np.median(kept) > np.quantile(excluded, 0.8)


def test_bidag_ranks_a_bare_negation_by_negated_scores():
    model = train(RING, "bidag", steps=2)
    a, b, *negated = (
        folq.query(text).scores(RING, model)
        for text in (
            "next(n0, ?X)",
            "skip(n5, ?X)",
            "not next(n0, ?X)",
            "not next(n0, ?X) and not skip(n5, ?X)",
            "next(n0, ?X) -> skip(n5, ?X)",
        )
    )
    np.testing.assert_allclose(negated, [-a, -np.maximum(a, b), np.maximum(-a, b)], atol=1e-5)


def test_the_papers_bidag_has_no_negation(tmp_path):
    train(RING, "bidag", steps=1, sizes={"negation": False}, out=tmp_path)
    with pytest.raises(folq.UnsupportedQuery, match="this bidag model cannot represent negation"):
        folq.query("not next(n0, ?X)").answer(RING, tmp_path)


def test_sizes_are_saved_and_checked(tmp_path):
    command = ["world", "--model", "cyle", "--steps", "1", "--no-eval", "--size", "dim=5", "--size", "activation=ReLU"]
    assert train_main([*command, "--out", str(tmp_path)]) == 0
    backend = folq.load_model(tmp_path).backend
    assert (backend.relations.embedding_dim, type(backend.projection[1])) == (15, torch.nn.ReLU)
    for sizes in ({"layers": 1}, {"dim": 0}, {"dim": 1.5}, {"activation": "tanh"}, {"gamma": "wide"}):
        with pytest.raises(folq.ModelError, match=next(iter(sizes))):
            train(RING, "cyle", steps=1, sizes=sizes)


def test_apertures_are_correlated_with_answer_counts(world, cyle):
    queries = sample("2p", 60, np.random.default_rng(0), world.edges())
    frame = pandas.DataFrame({"size": cyle.set_sizes(queries.batch(), world), "count": queries.answers.counts})
    found = correlate_sizes(cyle, world, [queries], "dnf")["2p"]
    assert (found.spearman, found.pearson) == pytest.approx((frame.rank().corr().iloc[0, 1], frame.corr().iloc[0, 1]))
    assert set(folq.evaluate(cyle, world, per_shape=20, shapes=["2p", "2u"]).cardinality) == {"2p"}


def test_the_table_sets_our_runs_beside_the_published_ones(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(reproduce, "benchmark_of", lambda _: "NELL995")
    command = ["reproduce", "world", "--model", "cone", "--seeds", "2", "--steps", "2", "--out", str(tmp_path)]
    assert main(command) == 0
    ours, deviation, published = (line.split() for line in capsys.readouterr().out.splitlines()[3:6])
    runs = [100 * folq.evaluate(tmp_path / f"cone-{seed}", "world", shapes=["1p"])["1p"].mrr for seed in (0, 1)]
    assert (ours[1], deviation[2]) == (f"{np.mean(runs):.1f}", f"{np.std(runs, ddof=1):.2f}")
    assert (published[1], published[-1]) == ("53.1", "27.2")
