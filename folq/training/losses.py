"""The loss of one batch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from folq.backends.embedding import Embedding
from folq.graph.sets import Ids, Sets
from folq.training.recipes import Recipe
from folq.training.sampler import Queries


def batch_loss(model: Embedding, batch: Sequence[Queries], recipe: Recipe, rng: np.random.Generator) -> Tensor:
    queries = model.embed([part.batch() for part in batch])
    loss = _margin_loss if recipe.paper else _softmax_loss
    return loss(model, queries, batch, recipe, rng)


def _margin_loss(model: Embedding, queries: Tensor, batch: Sequence[Queries], recipe: Recipe, rng: np.random.Generator) -> Tensor:
    """Σ w (-log σ(s(v)) - mean log σ(-s(u))) / 2 Σ w, with w = (answers + 4)^-0.5.

    Negatives may be answers: the filter in the released code never matches.
    """
    positives = np.concatenate([part.answers.choose(rng) for part in batch])
    negatives = rng.integers(model.entities.num_embeddings, size=(len(queries), recipe.negatives))
    scores = _score_listed(model, queries, np.concatenate([positives, negatives], axis=1))
    weights = (scores.new_tensor(np.concatenate([part.answers.counts for part in batch])) + 4).rsqrt()
    losses = -logsigmoid(scores[:, 0]) - logsigmoid(-scores[:, 1:]).mean(1)
    return (weights * losses).sum() / (2 * weights.sum())


def _softmax_loss(model: Embedding, queries: Tensor, batch: Sequence[Queries], recipe: Recipe, rng: np.random.Generator) -> Tensor:
    X = recipe.x
    count, device = model.entities.num_embeddings, queries.device
    answers = Sets.concatenate([part.answers for part in batch])
    negatives = rng.choice(count, min(count, recipe.negatives), replace=False)
    columns = np.full(count, -1, np.int32)
    columns[negatives] = np.arange(len(negatives))
    rows, entities = answers.pairs()
    true = np.stack([rows, columns[entities]])
    true = torch.as_tensor(true[:, true[1] >= 0], device=device)
    candidates = model.entity_channels(model.entities(torch.as_tensor(negatives, device=device)))
    T = X.get("T", 1.0)
    negative = T * model.similarity(model.distance(queries, candidates))
    negative[true[0], true[1]] = -1e4
    positive = T * _score_listed(model, queries, answers.choose(rng, recipe.positives))
    n = positive.new_tensor(answers.counts)
    rivals = negative.logsumexp(1, keepdim=True) + np.log(count / len(negatives)) + X.get("shift", 0.0) - X.get("npow", 0.0) * n.log()[:, None]
    losses = softplus(rivals - positive).mean(1)
    if X.get("margin"):
        losses = losses + X["margin"] * (softplus(-positive).mean(1) + softplus(negative).mean(1))
    weights = (n + 4) ** -X.get("wpow", 0.5)
    return (weights * losses).sum() / weights.sum()


def _score_listed(model: Embedding, queries: Tensor, entities: Ids) -> Tensor:
    """Score [n, k] entities, transforming each distinct one once."""
    rows = model.entities.weight
    if entities.size < len(rows):
        used, places = np.unique(entities, return_inverse=True)
        rows, entities = model.entities(torch.as_tensor(used, device=queries.device)), places.reshape(entities.shape)
    chosen = torch.as_tensor(entities, device=queries.device)
    return model.similarity(model.distance(queries, model.entity_channels(rows), chosen))
