"""What the calibrator learns from: a weighted sample of a fold's absent links, marked where one was hidden."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from folq.backends.fuzzy.ends import Table
from folq.backends.fuzzy.features import FeatureExtractor, LinkFeatures
from folq.backends.fuzzy.walks import sample_targets
from folq.graph.directions import inverse, relation_of
from folq.graph.edges import Edges
from folq.graph.sets import Floats, Ids
from folq.training.fuzzy.folds import Fold

_OTHER_ROWS_PER_ROW, _LEAST_OTHER_ROWS = 0.5, 100
"""For each row with a hidden link, how many are drawn that have stored links, and how many that have none."""
_PROPOSALS_PER_ROW = 100
_BY_WALKS, _BY_VECTORS, _BY_TEXT, _BY_POPULARITY, _BY_CHANCE = 10, 12, 12, 4, 3
"""How many of a row's targets are drawn in each way."""


class Examples(NamedTuple):
    links: LinkFeatures
    is_hidden: Tensor
    weights: Tensor
    """How many links each stands for."""
    ratios: Tensor
    """That of its fold and relation."""
    with_vectors: Tensor
    """1 if its fold has vectors, else 0."""

    @classmethod
    def concatenate(cls, parts: Sequence[Examples]) -> Examples:
        links, *others = zip(*parts, strict=True)
        return cls(LinkFeatures(*map(torch.cat, zip(*links, strict=True))), *map(torch.cat, others))

    def take(self, places: Tensor | slice) -> Examples:
        return Examples(self.links.take(places), *(field[places] for field in self[1:]))


def draw_examples(
    extractor: FeatureExtractor, fold: Fold, has_vectors: bool, rng: np.random.Generator
) -> Iterator[tuple[Examples, int, int]]:
    """In parts, each with the rows so far and in all. However many are taken, together they are a fair sample."""
    edges = extractor.edges
    hidden = Edges(fold.hidden, edges.entity_count, len(fold.ratios))
    sources, relations, weights = _draw_rows(extractor, hidden, fold.ratios, rng)
    order = rng.permutation(len(sources))
    for start in range(0, len(order), extractor.rows_at_once):
        rows = order[start : start + extractor.rows_at_once]
        missing = hidden.follow(sources[rows], relations[rows])
        scales = np.sqrt(1 + 0.1 * edges.follow(sources[rows], relations[rows]).counts)
        chances = _chances(extractor, sources[rows], relations[rows], scales, has_vectors)
        chances[missing.pairs()] = 1
        extractor.rule_out(chances, sources[rows], relations[rows])
        draws = np.stack([_BY_WALKS * scales, rng.random(len(rows))], 1)
        links = extractor.walk(sample_targets, sources[rows], relations[rows], chances, draws)

        owners, targets, _ = links
        stands_for = weights[rows][owners] / chances[owners, targets].clip(max=1)
        examples = Examples(
            extractor.describe(sources[rows], relations[rows], links),
            torch.from_numpy(missing.has(owners, targets)),
            torch.from_numpy(stands_for).float(),
            torch.from_numpy(fold.ratios[relation_of(relations[rows][owners])]).float(),
            torch.full((len(owners),), float(has_vectors)),
        )
        yield examples, start + len(rows), len(order)


def _draw_rows(
    extractor: FeatureExtractor, hidden: Edges, ratios: Floats, rng: np.random.Generator
) -> tuple[Ids, Ids, Floats]:
    """Every row with a hidden link, and a sample of the others, each weighted to its true share."""
    edges = extractor.edges
    wanted = max(_LEAST_OTHER_ROWS, _OTHER_ROWS_PER_ROW * len(hidden.groups))
    interest = ratios[relation_of(edges.group_relations)] * np.sqrt(edges.groups.counts)
    groups, group_weights = _thin(interest, wanted, rng)

    shares = ratios.repeat(2) * (edges.groups_of_relation.counts + 1)
    shares /= shares.sum()
    count = int(_PROPOSALS_PER_ROW * wanted)
    sources, relations = rng.integers(edges.entity_count, size=count), rng.choice(len(shares), count, p=shares)
    interest = np.where(edges.group(sources, relations)[1], 0, extractor.ends.prior(sources, relations))
    empty, empty_weights = _thin(interest, wanted, rng)
    empty_weights *= edges.entity_count / (count * shares[relations[empty]])

    sources = np.concatenate([edges.group_sources[groups], sources[empty]])
    relations = np.concatenate([edges.group_relations[groups], relations[empty]])
    is_other = ~hidden.group(sources, relations)[1]
    return (
        np.concatenate([hidden.group_sources, sources[is_other]]),
        np.concatenate([hidden.group_relations, relations[is_other]]),
        np.concatenate([np.ones(len(hidden.groups)), np.concatenate([group_weights, empty_weights])[is_other]]),
    )


def _thin(interest: Floats, wanted: float, rng: np.random.Generator) -> tuple[Ids, Floats]:
    """About `wanted` places, in proportion to their interest, and how many each stands for."""
    chances = np.minimum(1, interest.astype(np.float64) * wanted / max(interest.sum(), 1e-9))
    kept = np.flatnonzero(rng.random(len(chances)) < chances)
    return kept, 1 / chances[kept]


def _chances(extractor: FeatureExtractor, sources: Ids, relations: Ids, scales: Floats, has_vectors: bool) -> Table:
    """[rows, entities]: the chance of drawing each target, before the walks add theirs."""
    edges = extractor.edges
    if has_vectors:
        scores = extractor.scores(sources, relations, 0.8)
        extractor.rule_out(scores.numpy(), sources, relations)
        torch.softmax(scores, 1, out=scores).mul_(torch.from_numpy(_BY_VECTORS * scales).float()[:, None])
        chances = scores.add_(_BY_CHANCE / edges.entity_count).numpy()
    else:
        chances = np.full((len(sources), edges.entity_count), _BY_CHANCE / edges.entity_count, np.float32)
    if extractor.text:
        scores = extractor.text.scores(sources, relations, 1.5)
        extractor.rule_out(scores.numpy(), sources, relations)
        chances += torch.softmax(scores, 1, out=scores).mul_(_BY_TEXT).numpy()
    in_range = edges.groups_of_relation.take(inverse(relations))
    owners, groups = in_range.pairs()
    popularity = edges.groups.counts[groups]
    per_fact = _BY_POPULARITY * scales / np.bincount(owners, popularity, len(sources)).clip(min=1)
    chances[owners, edges.group_sources[groups]] += per_fact[owners] * popularity
    return chances
