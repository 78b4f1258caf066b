"""Splitting a graph, ranking its held-out links, and refusing the facts that a model has learned from."""

import json
import random

import numpy as np
import pytest
from attrs import evolve
from test_training import RING, train

import folq
from folq.cli.main import main
from folq.evaluation import links


@pytest.fixture(scope="module")
def parts(world):
    return world.split(0.2, relations=["speaks", "borders"], seed=1)


@pytest.fixture(scope="module")
def model(parts):
    return train(parts[0], "gqe", steps=100, validate=False)


def test_a_split_holds_out_its_share_with_the_mirrors(world, parts):
    kept, held_out = (set(part.triples()) for part in parts)
    assert kept | held_out == set(world.triples())
    assert not kept & held_out
    assert {relation for _, relation, _ in held_out} == {"speaks", "borders"}
    chosen = sum(relation in ("speaks", "borders") for _, relation, _ in world.triples())
    assert len(held_out) == pytest.approx(0.2 * chosen, abs=2)
    assert not any((tail, relation, head) in kept for head, relation, tail in held_out)
    assert {name for fact in kept for name in fact[::2]} == set(world.entities)


def test_a_split_follows_the_seed_and_not_the_order(world, parts):
    reordered = folq.load(list(world.triples())[::-1])
    same, other = (set(reordered.split(0.2, ["speaks", "borders"], seed)[1].triples()) for seed in (1, 2))
    assert same == set(parts[1].triples()) != other


def test_an_inverse_goes_along_with_its_fact():
    facts = RING + [(tail, "previous", head) for head, relation, tail in RING if relation == "next"]
    held_out = set(folq.load(facts).split(0.25, relations="next")[1].triples())
    assert len(held_out) == 20
    assert all((t, "previous" if r == "next" else "next", h) in held_out for h, r, t in held_out)


@pytest.mark.parametrize("options", [{"share": 0}, {"share": 20}, {"share": 1e-9}, {"relations": ["spoke"]}])
def test_a_bad_split_is_refused(world, options):
    with pytest.raises(folq.FolqError):
        world.split(**options)


def test_link_metrics_equal_their_definitions(world, parts, model, monkeypatch):
    monkeypatch.setattr(links, "_LEAST_OTHER_SOURCES", 10_000)
    held_out = {(head, tail) for head, relation, tail in parts[1].triples() if relation == "speaks"}
    true = {(head, tail) for head, relation, tail in world.triples() if relation == "speaks"}
    ranks, pooled = [], []
    for end, text in enumerate(("speaks($e, ?X)", "speaks(?X, $e)")):
        pooled.append([])
        for source in {pair[end] for pair in true}:
            scores = folq.query(text).scores(world, model, params={"e": source})
            pairs = [(other, source) if end else (source, other) for other in world.entities]
            false = scores[[pair not in true for pair in pairs]]
            own = scores[[pair in held_out for pair in pairs]]
            ranks += [1 + (false > score).sum() + (false == score).sum() / 2 for score in own]
            pooled[end].append((own, false))
    own, false = map(np.concatenate, zip(*min(pooled, key=len), strict=True))
    precisions = [(own >= score).sum() / ((own >= score).sum() + (false >= score).sum()) for score in own]

    found = folq.evaluate_links(model, parts[1], relations=["speaks"])
    assert (found.facts, found.queries, found.left_out) == (len(held_out), len(ranks), len(parts[1]) - len(held_out))
    assert found.mrr == pytest.approx(np.mean(1 / np.array(ranks)), abs=1e-3)
    assert found.hits10 == pytest.approx(np.mean(np.array(ranks) <= 10), abs=0.01)
    assert found.average_precision == pytest.approx(np.mean(precisions), rel=0.01)
    assert found.baseline.mrr > 0.05


def test_the_whole_graph_gives_the_same_figures_as_its_test_part(world, parts, model):
    assert folq.evaluate_links(model, world).to_dict() == folq.evaluate_links(model, parts[1]).to_dict()


def test_queries_keep_to_the_chosen_relations(parts, model):
    found = folq.evaluate(model, parts[1], relations=["borders"], shapes=["1p"], detailed=False)
    borders = [fact for fact in parts[1].triples() if fact[1] == "borders"]
    assert found["1p"].queries == 2 * len({head for head, _, _ in borders})
    assert f"{len(borders)} held-out facts; {len(parts[1]) - len(borders)} more facts were left out" in str(found)
    assert "frequency" in str(found)


def test_a_fact_with_a_new_name_is_a_miss_for_an_embedding(parts, model):
    graph = folq.Graph.from_names({"train": list(parts[0].triples()), "test": [("Atlantis", "speaks", "Greek")]})
    found = folq.evaluate_links(model, graph)
    assert found.mrr < 0.001
    assert "1 facts have a name that the model was not trained on" in str(found)


@pytest.mark.parametrize("records_its_facts", [True, False])
@pytest.mark.parametrize("split", ["valid", "test"])
@pytest.mark.parametrize("evaluate", [folq.evaluate, folq.evaluate_links])
def test_a_graph_divided_anew_is_refused(world, cyle, tmp_path, records_its_facts, split, evaluate):
    facts = sorted(world.triples())
    random.Random(0).shuffle(facts)
    (cyle if records_its_facts else evolve(cyle, seen={})).save(tmp_path)
    with pytest.raises(folq.ModelError, match=f"has learned from .* of the 200 {split} facts"):
        evaluate(tmp_path, folq.Graph.from_names({"train": facts[200:], split: facts[:200]}))


def test_one_learned_fact_among_the_new_is_refused(parts, model):
    first, *rest = parts[0].triples()
    graph = folq.Graph.from_names({"train": rest, "test": [first, *parts[1].triples()]})
    with pytest.raises(folq.ModelError, match="has learned from 1 of"):
        folq.evaluate_links(model, graph)


def test_the_command_ranks_links(model, tmp_path, capsys):
    model.save(tmp_path)
    assert main(["eval", "world", "--model", str(tmp_path), "--links", "--relation", "speaks", "--format", "json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["mrr"] == folq.evaluate_links(model, "world", ["speaks"]).mrr
    assert list(found["relations"]) == ["speaks"]
