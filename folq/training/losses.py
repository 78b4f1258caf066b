"""The loss of one batch."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus, threshold

from folq.backends.embedding import Embedding
from folq.graph.sets import Ids, Sets, distinct, find
from folq.training.recipes import Recipe
from folq.training.sampler import Queries
from folq.training.team import team

_FILTERED = -1e3  # A score that counts for nothing, yet leaves the sums their precision.
_NEGLIGIBLE = 0.003  # Of the best negative's share of the softmax.


def batch_loss(model: Embedding, batch: Sequence[Queries], recipe: Recipe, rng: np.random.Generator) -> Tensor:
    """In a team, this process's part of it."""
    queries = model.embed([part.batch() for part in team().own_queries(batch)])
    loss = _margin_loss if recipe.paper else _softmax_loss
    return loss(model, queries, batch, recipe, rng)


def _margin_loss(
    model: Embedding, queries: Tensor, batch: Sequence[Queries], recipe: Recipe, rng: np.random.Generator
) -> Tensor:
    """Σ w (-log σ(s(v)) - mean log σ(-s(u))) / 2 Σ w, with w = (answers + 4)^-0.5.

    Negatives may be answers: the filter in the released code never matches.
    """
    positives = np.concatenate([part.answers.choose(rng) for part in batch])
    negatives = rng.integers(model.entities.num_embeddings, size=(len(positives), recipe.negatives))
    listed = np.concatenate([positives, negatives], axis=1)[team().share]
    scores = _score_listed(model, queries, listed, whole_table=listed.size >= model.entities.num_embeddings)
    weights = (scores.new_tensor(np.concatenate([part.answers.counts for part in batch])) + 4).rsqrt()
    losses = -logsigmoid(scores[:, 0]) - logsigmoid(-scores[:, 1:]).mean(1)
    return (weights[team().share] * losses).sum() / (2 * weights.sum())


def _softmax_loss(
    model: Embedding, queries: Tensor, batch: Sequence[Queries], recipe: Recipe, rng: np.random.Generator
) -> Tensor:
    """Each positive against shared non-answers, plus the margin loss on the same scores.

    The softmax orders entities within a query. The margin term pins the scale, which unions compare across queries.
    """
    count, device = model.entities.num_embeddings, queries.device
    answers = Sets.concatenate([part.answers for part in batch])
    positives = answers.choose(rng, recipe.positives)
    sampled = _negatives(positives[:, 0], count, recipe, rng)
    candidates = model.entity_channels(model.entities(torch.as_tensor(sampled, device=device)))
    negative = model.similarity(model.distance(queries, candidates))
    filtered = torch.as_tensor(_answers_among(sampled, answers.take(team().share), count), device=device)
    typical = _LogSumExp.apply(negative, filtered) - math.log(len(sampled))
    positive = _score_listed(model, queries, positives[team().share])
    margin = softplus(-positive) + softplus(typical)
    return (softplus(typical + math.log(count) - positive) + recipe.margin_weight * margin).sum() / positives.size


def _negatives(positives: Ids, entity_count: int, recipe: Recipe, rng: np.random.Generator) -> Ids:
    """Distinct entities: some of the batch's `positives`, then random ones."""
    size = min(entity_count, recipe.negatives)
    likely = rng.permutation(distinct(positives))[: int(recipe.borrowed_share * size)]
    drawn = rng.choice(entity_count, size, replace=False)
    return np.append(likely, drawn[~find(np.sort(likely), drawn)[1]])[:size]


class _LogSumExp(torch.autograd.Function):
    """Of each row, less the `filtered` pairs.

    About 95% of the scores are too low to matter. They get a gradient of exactly 0, which the distance kernel skips.
    """

    @staticmethod
    def forward(context: Any, scores: Tensor, filtered: Tensor) -> Tensor:
        scores = scores.index_put(tuple(filtered), scores.new_tensor(_FILTERED))
        best = scores.amax(1, keepdim=True)
        shares = scores.sub_(best).clamp_(min=-30).exp_()  # exp is slow where it underflows.
        total = shares.sum(1, keepdim=True)
        context.save_for_backward(threshold(shares, _NEGLIGIBLE, 0, inplace=True))
        return best + total.log()

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
        (shares,) = context.saved_tensors
        return shares * (upstream / shares.sum(1, keepdim=True)), None


def _answers_among(sampled: Ids, answers: Sets, entity_count: int) -> Ids:
    """[2, n]: the (query, column) pairs where a sampled entity is an answer."""
    column_of = np.full(entity_count, -1, np.int32)
    column_of[sampled] = np.arange(len(sampled))
    rows, entities = answers.pairs()
    columns = column_of[entities]
    return np.stack([rows[columns >= 0], columns[columns >= 0]])


def _score_listed(model: Embedding, queries: Tensor, entities: Ids, whole_table: bool = False) -> Tensor:
    """Score [n, k] entities, transforming each distinct one once. Only `whole_table` makes a dense gradient."""
    rows = model.entities.weight
    if not whole_table:
        used, places = np.unique(entities, return_inverse=True)
        rows, entities = model.entities(torch.as_tensor(used, device=queries.device)), places.reshape(entities.shape)
    chosen = torch.as_tensor(entities, device=queries.device)
    return model.similarity(model.distance(queries, model.entity_channels(rows), chosen))
