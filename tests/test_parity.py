"""The scores that the authors' released code gives, for every shape."""

import numpy as np
import pytest
import torch
from parity_models import EMBEDDINGS, our_names, parity_model, read_parity

from benchmarks.plain import PLAIN, fill, margin_loss
from folq.backends.protocol import Batch, roots_of
from folq.evaluation.shapes import template
from folq.io.formats.betae import STRUCTURES
from folq.training.embedding import losses
from folq.training.embedding.batches import TrainingBatch
from folq.training.embedding.losses import backpropagate
from folq.training.embedding.recipes import paper_recipe


def flatten(nested):
    return [leaf for item in nested for leaf in (flatten(item) if isinstance(item, list) else [item])]


def as_batch(case):
    shape, _, form = case["shape"].partition("-")
    plans = template(shape, "de-morgan" if form == "DM" else "dnf").plans
    return Batch(roots_of(plans), np.array([[i for i in flatten(case["query"]) if i >= 0]]))


@pytest.mark.parametrize("name", EMBEDDINGS)
def test_scores_match_singly_and_in_one_mixed_batch(name):
    model, cases = parity_model(name), read_parity(name)["cases"]
    expected = np.array([case["scores"] for case in cases])
    batches = [as_batch(case) for case in cases]
    np.testing.assert_allclose(np.concatenate([model.score([batch]) for batch in batches]), expected, atol=1e-4, rtol=0)
    np.testing.assert_allclose(model.score(batches), expected, atol=1e-4, rtol=0)


def plain_model(name):
    data = read_parity(name)
    entities, relations, *sizes = data["config"].values()
    model = PLAIN[name](entities, relations, *sizes)
    model.load_state_dict({key: torch.tensor(value) for key, value in data["parameters"].items()})
    return model


@pytest.mark.parametrize("name", ["bidag", "cyle"])
def test_the_benchmarks_baseline_matches_too(name):
    model = plain_model(name)
    for case in read_parity(name)["cases"]:
        if "u" not in case["shape"]:
            query = fill(STRUCTURES[case["shape"]], iter(torch.as_tensor(as_batch(case).ids).T))
            np.testing.assert_allclose(model(query, torch.arange(9)[None]).detach()[0], case["scores"], atol=1e-4)


@pytest.mark.parametrize("name", ["bidag", "cyle"])
def test_the_paper_loss_and_its_gradients_match_the_plain_transcription(name, world, monkeypatch):
    monkeypatch.setattr(losses, "_FLOATS_PER_BLOCK", 20)
    ours, plain, recipe = parity_model(name).train(), plain_model(name), paper_recipe(name, world)
    cases = [case for case in read_parity(name)["cases"] if "u" not in case["shape"]]
    ids = [torch.as_tensor(as_batch(case).ids) for case in cases]
    counts, candidates = (
        torch.arange(len(cases)) % 3 + 1,
        torch.randint(9, (len(cases), 129), generator=torch.Generator().manual_seed(0)),
    )
    padded = torch.cat([torch.nn.functional.pad(row, (0, 6 - row.shape[1])) for row in ids])
    layout, weights = tuple((case["shape"], 1) for case in cases), (counts + 4) ** -0.5
    loss = backpropagate(
        ours, TrainingBatch(layout, padded, weights / weights.sum(), *candidates.split([1, 128], 1)), recipe
    )

    queries = [fill(STRUCTURES[case["shape"]], iter(row.T)) for case, row in zip(cases, ids, strict=True)]
    scores = torch.cat([plain(query, row[None]) for query, row in zip(queries, candidates, strict=True)])
    expected = margin_loss(scores, weights)
    torch.testing.assert_close(loss, expected)

    expected.backward()
    theirs = our_names(name, {key: value.grad for key, value in plain.named_parameters()})
    torch.testing.assert_close(
        {key: value.grad for key, value in ours.named_parameters()}, theirs, atol=1e-5, rtol=1e-4
    )


def test_the_training_shapes_share_operator_calls(monkeypatch):
    model, calls = parity_model("cyle"), []
    for name in ("anchor", "project", "intersect", "complement"):
        operator = getattr(model, name)
        monkeypatch.setattr(model, name, lambda *inputs, operator=operator: calls.append(operator) or operator(*inputs))
    shapes = ["1p", "2p", "3p", "2i", "3i", "2in", "3in", "inp", "pin", "pni"]
    model.embed([as_batch(case) for case in read_parity("cyle")["cases"] if case["shape"] in shapes])
    assert len(calls) <= 12
