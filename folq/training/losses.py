"""The loss of one batch."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from folq.backends.embedding import Embedding
from folq.graph.sets import Ids, Sets
from folq.training.recipes import Recipe
from folq.training.sampler import Queries

_FILTERED = -1e3  # A score that counts for nothing, yet leaves the sums their precision.


def batch_loss(model: Embedding, batch: Sequence[Queries], recipe: Recipe, rng: np.random.Generator) -> Tensor:
    queries = model.embed([part.batch() for part in batch])
    loss = _margin_loss if recipe.paper else _softmax_loss
    return loss(model, queries, batch, recipe, rng)


def _margin_loss(
    model: Embedding, queries: Tensor, batch: Sequence[Queries], recipe: Recipe, rng: np.random.Generator
) -> Tensor:
    """Σ w (-log σ(s(v)) - mean log σ(-s(u))) / 2 Σ w, with w = (answers + 4)^-0.5.

    Negatives may be answers: the filter in the released code never matches.
    """
    positives = np.concatenate([part.answers.choose(rng) for part in batch])
    negatives = rng.integers(model.entities.num_embeddings, size=(len(queries), recipe.negatives))
    scores = _score_listed(model, queries, np.concatenate([positives, negatives], axis=1))
    weights = (scores.new_tensor(np.concatenate([part.answers.counts for part in batch])) + 4).rsqrt()
    losses = -logsigmoid(scores[:, 0]) - logsigmoid(-scores[:, 1:]).mean(1)
    return (weights * losses).sum() / (2 * weights.sum())


def _softmax_loss(
    model: Embedding, queries: Tensor, batch: Sequence[Queries], recipe: Recipe, rng: np.random.Generator
) -> Tensor:
    """Each positive against a uniform sample of all non-answers, plus the margin loss on the same scores.

    The softmax orders entities within a query. The margin term pins the scale, which unions compare across queries.
    """
    count, device = model.entities.num_embeddings, queries.device
    answers = Sets.concatenate([part.answers for part in batch])
    sampled = rng.choice(count, min(count, recipe.negatives), replace=False)
    candidates = model.entity_channels(model.entities(torch.as_tensor(sampled, device=device)))
    negative = model.similarity(model.distance(queries, candidates))
    rows, columns = torch.as_tensor(_answers_among(sampled, answers, count), device=device)
    negative[rows, columns] = _FILTERED
    positive = _score_listed(model, queries, answers.choose(rng, recipe.positives))
    # This is logsumexp, whose own kernel is several times slower on scores far below the best.
    rivals = negative[:, :1] - negative.log_softmax(1)[:, :1] + math.log(count / len(sampled))
    losses = (softplus(rivals - positive) + softplus(-positive)).mean(1) + softplus(negative).mean(1)
    weights = (positive.new_tensor(answers.counts) + 4) ** -0.25
    return (weights * losses).sum() / weights.sum()


def _answers_among(sampled: Ids, answers: Sets, entity_count: int) -> Ids:
    """[2, n]: the (query, column) pairs where a sampled entity is an answer."""
    column_of = np.full(entity_count, -1, np.int32)
    column_of[sampled] = np.arange(len(sampled))
    rows, entities = answers.pairs()
    columns = column_of[entities]
    return np.stack([rows[columns >= 0], columns[columns >= 0]])


def _score_listed(model: Embedding, queries: Tensor, entities: Ids) -> Tensor:
    """Score [n, k] entities, transforming each distinct one once."""
    rows = model.entities.weight
    if entities.size < len(rows):
        used, places = np.unique(entities, return_inverse=True)
        rows, entities = model.entities(torch.as_tensor(used, device=queries.device)), places.reshape(entities.shape)
    chosen = torch.as_tensor(entities, device=queries.device)
    return model.similarity(model.distance(queries, model.entity_channels(rows), chosen))
