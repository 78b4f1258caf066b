"""The loss of one lesson, and its gradients."""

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


def backpropagate(model: Embedding, lesson: TrainingBatch, recipe: Recipe, bf16: bool = False) -> Tensor:
    """Add the loss's gradients to the model's, and return the loss. In a team, this process's part of both."""
    with torch.autocast(lesson.ids.device.type, torch.bfloat16, enabled=bf16):
        embedded = model.embed(lesson.batches())
    queries, total = embedded.detach().requires_grad_(), lesson.weights.new_zeros(())
    terms = _margin_terms(model, queries, lesson) if recipe.paper else [_softmax_loss(model, queries, lesson, recipe)]
    for term in terms:
        term.backward()
        total += term.detach()
    embedded.backward(queries.grad)
    return total


def _margin_terms(model: Embedding, queries: Tensor, lesson: TrainingBatch) -> Iterator[Tensor]:
    """They add up to Σ w (-log σ(s(v)) - mean log σ(-s(u))) / 2."""
    listed, signs = torch.cat([lesson.positives, lesson.negatives], 1), torch.ones_like(lesson.negatives)
    signs = torch.cat([-signs[:, :1], signs], 1)
    weights = lesson.weights[:, None] * torch.where(signs < 0, 0.5, 0.5 / lesson.negatives.shape[1])
    for pairs, scores in _listed_scores(model, queries, listed):
        yield (weights.flatten()[pairs] * softplus(signs.flatten()[pairs] * scores)).sum()


def _softmax_loss(model: Embedding, queries: Tensor, lesson: TrainingBatch, recipe: Recipe) -> Tensor:
    """Each positive against shared non-answers, plus the margin loss on the same scores.

    The softmax orders entities within a query. The margin term pins the scale, which unions compare across queries.
    """
    negative = model.similarity(model.distance(queries, model.entity_channels(model.entities(lesson.negatives))))
    typical = _LogSumExp.apply(negative, lesson.ignored) - (~is_repeat(lesson.negatives)).sum().log()
    everyone, owners = typical + math.log(model.entities.num_embeddings), _owners(lesson.positives)
    total = recipe.margin_weight * (lesson.weights * softplus(typical)).sum()
    for pairs, positive in _listed_scores(model, queries, lesson.positives):
        losses = softplus(everyone[owners[pairs]] - positive) + recipe.margin_weight * softplus(-positive)
        total = total + (lesson.weights[owners[pairs]] * losses).sum() / lesson.positives.shape[1]
    return total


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


def _owners(listed: Tensor) -> Tensor:
    return torch.arange(listed.numel(), device=listed.device) // listed.shape[1]


def _listed_scores(model: Embedding, queries: Tensor, listed: Tensor) -> Iterator[tuple[Tensor | slice, Tensor]]:
    """The scores of [queries, k] entities in parts, each with its places in the flattened list.

    A CPU takes each distinct entity once, and so few at a time that their channels and gradients stay small.
    """
    table = model.entities
    if not is_host(listed.device):
        ids = torch.arange(min(listed.numel(), table.num_embeddings), device=listed.device)
        ids, chosen = (ids, listed) if len(ids) < listed.numel() else (listed.flatten(), ids.view_as(listed))
        yield (
            slice(None),
            model.similarity(model.distance(queries, model.entity_channels(table(ids)), chosen)).flatten(),
        )
        return
    entities, order = listed.flatten().sort(stable=True)
    used, counts = entities.unique_consecutive(return_counts=True)
    size, owners = max(1, _FLOATS_PER_BLOCK // table.embedding_dim), _owners(listed)
    blocks = order.split([int(part.sum()) for part in counts.split(size)])
    for ids, repeats, pairs in zip(used.split(size), counts.split(size), blocks, strict=True):
        channels, columns = model.entity_channels(table(ids)), torch.repeat_interleave(repeats)
        yield pairs, model.similarity(model.distance.paired(queries, channels, owners[pairs], columns))
