"""The loss of one batch, and its gradients."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus, threshold

from folq.backends.devices.hardware import is_host
from folq.backends.embedding.base import Embedding
from folq.training.embedding.batches import TrainingBatch
from folq.training.embedding.recipes import Recipe
from folq.training.rng import is_repeat

_FILTERED = -1e3  # A score that counts for nothing, yet leaves the sums their precision.
_NEGLIGIBLE = 0.003  # Of the best negative's share of the softmax.
_FLOATS_PER_BLOCK = 1 << 21  # Of the entity table.


def backpropagate(model: Embedding, batch: TrainingBatch, recipe: Recipe, bf16: bool = False) -> Tensor:
    """Add the loss's gradients to the model's, and return the loss. In a process group, this process's part of both."""
    with torch.autocast(batch.ids.device.type, torch.bfloat16, enabled=bf16):
        embedded = model.embed(batch.batches())
    queries = embedded.detach().requires_grad_()
    total = batch.weights.new_zeros(())
    terms = _margin_terms if recipe.loss == "margin" else _softmax_terms
    for term in terms(model, queries, batch, recipe):
        term.backward()
        total += term.detach()
    embedded.backward(queries.grad)
    return total


def _margin_terms(model: Embedding, queries: Tensor, batch: TrainingBatch, recipe: Recipe) -> Iterator[Tensor]:
    """They add up to Σ w (-log σ(s(v)) - mean log σ(-s(u))) / 2."""
    listed = torch.cat([batch.positives, batch.negatives], 1)
    signs = torch.cat([-torch.ones_like(batch.positives), torch.ones_like(batch.negatives)], 1)
    weights = batch.weights[:, None] * torch.where(signs < 0, 0.5, 0.5 / batch.negatives.shape[1])
    for pairs, _, scores in _listed_scores(model, queries, listed):
        yield (weights.flatten()[pairs] * softplus(signs.flatten()[pairs] * scores)).sum()


def _softmax_terms(model: Embedding, queries: Tensor, batch: TrainingBatch, recipe: Recipe) -> Iterator[Tensor]:
    """Each positive against shared non-answers, plus the margin loss on the same scores.

    The softmax orders entities within a query. The margin term pins the scale, which unions compare across queries.
    """
    negative = model.similarity(model.distance(queries, model.entity_channels(model.entities(batch.negatives))))
    typical = _LogSumExp.apply(negative, batch.ignored) - (~is_repeat(batch.negatives)).sum().log()
    everyone = typical + math.log(model.entities.num_embeddings)
    total = recipe.margin_weight * (batch.weights * softplus(typical)).sum()
    for _, owners, positive in _listed_scores(model, queries, batch.positives):
        losses = softplus(everyone[owners] - positive) + recipe.margin_weight * softplus(-positive)
        total = total + (batch.weights[owners] * losses).sum() / batch.positives.shape[1]
    yield total


class _LogSumExp(torch.autograd.Function):
    """Of each row, less the `ignored` scores.

    About 95% of the scores are too low to matter. They get a gradient of exactly 0, which the distance kernel skips.
    """

    @staticmethod
    def forward(context: Any, scores: Tensor, ignored: Tensor) -> Tensor:
        scores = torch.where(ignored, _FILTERED, scores)
        best = scores.amax(1, keepdim=True)
        shares = scores.sub_(best).clamp_(min=-30).exp_()  # exp is slow where it underflows.
        total = shares.sum(1, keepdim=True)
        context.save_for_backward(threshold(shares, _NEGLIGIBLE, 0, inplace=True))
        return (best + total.log())[:, 0]

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None]:
        (shares,) = context.saved_tensors
        return shares * (upstream / shares.sum(1))[:, None], None


def _listed_scores(model: Embedding, queries: Tensor, listed: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """For the [queries, k] entities, in parts: their places in the flattened list, their queries and their scores."""
    table = model.entities
    per_query = listed.shape[1]
    if not is_host(listed.device):
        places = torch.arange(listed.numel(), device=listed.device)
        if table.num_embeddings < listed.numel():
            ids, chosen = places[: table.num_embeddings], listed
        else:
            ids, chosen = listed.flatten(), places.view_as(listed)
        distances = model.distance(queries, model.entity_channels(table(ids)), chosen)
        yield places, places // per_query, model.similarity(distances).flatten()
        return

    # A CPU takes each distinct entity once, and so few at a time that their channels and gradients stay small.
    entities, order = listed.flatten().sort(stable=True)
    used, counts = entities.unique_consecutive(return_counts=True)
    size = max(1, _FLOATS_PER_BLOCK // table.embedding_dim)
    blocks = order.split([int(part.sum()) for part in counts.split(size)])
    for ids, repeats, places in zip(used.split(size), counts.split(size), blocks, strict=True):
        owners = places // per_query
        columns = torch.repeat_interleave(repeats)
        distances = model.distance.paired(queries, model.entity_channels(table(ids)), owners, columns)
        yield places, owners, model.similarity(distances)
