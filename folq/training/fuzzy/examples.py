"""What the calibrator learns from: a weighted sample of all absent links, marked where one was held out."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from attrs import frozen
from numpy.typing import NDArray
from torch import Tensor

from folq.backends.fuzzy.features import FeatureExtractor, LinkFeatures
from folq.backends.fuzzy.walks import STORED
from folq.graph.directions import inverse, relation_of
from folq.graph.edges import Edges
from folq.graph.sets import Ids, Sets

_EMPTY_ROWS_PER_ROW = 2
"""How many (source, relation) pairs with no held-out link are drawn for each that has one."""
_LEAST_EMPTY_ROWS = 2000
_CANDIDATES_PER_ROW, _OTHERS_PER_ROW = 32, 24
_OTHERS_SEEN = 512
_PARTS = 16

type Floats = NDArray[np.floating]


@frozen(eq=False)
class SampledLinks:
    """Sorted by the row that owns them. Each stands for `weights` like it."""

    owners: Tensor
    features: Tensor
    log_shares: Tensor
    held_out: Tensor
    weights: Tensor

    @classmethod
    def concatenate(cls, parts: Sequence[SampledLinks], first_rows: Ids) -> SampledLinks:
        return cls(
            torch.cat([part.owners + first for part, first in zip(parts, first_rows, strict=True)]),
            torch.cat([part.features for part in parts]),
            torch.cat([part.log_shares for part in parts]),
            torch.cat([part.held_out for part in parts]),
            torch.cat([part.weights for part in parts]),
        )


@frozen(eq=False)
class Examples:
    sources: Tensor
    relations: Tensor
    candidates: SampledLinks
    """With the features of a pair."""
    others: SampledLinks
    """With the features of a target."""

    @property
    def held_out_count(self) -> int:
        return int(self.candidates.held_out.sum() + self.others.held_out.sum())

    @classmethod
    def concatenate(cls, parts: Sequence[Examples]) -> Examples:
        first_rows = np.cumsum([0, *(len(part.sources) for part in parts[:-1])])
        return cls(
            torch.cat([part.sources for part in parts]),
            torch.cat([part.relations for part in parts]),
            SampledLinks.concatenate([part.candidates for part in parts], first_rows),
            SampledLinks.concatenate([part.others for part in parts], first_rows),
        )


def row_count(held_out: Edges) -> int:
    """About how many rows are drawn."""
    return len(held_out.groups) + max(_LEAST_EMPTY_ROWS, _EMPTY_ROWS_PER_ROW * len(held_out.groups))


def draw_examples(extractor: FeatureExtractor, held_out: Edges, rng: np.random.Generator) -> Iterator[Examples]:
    """In parts. However many are taken, together they are a fair sample."""
    sources, relations, weights = _draw_rows(extractor, held_out, rng)
    parts = max(1, min(_PARTS, len(sources) // 500), len(sources) // (100 * extractor.rows_at_once))
    for part in np.array_split(rng.permutation(len(sources)), parts):
        part = part[relation_of(relations[part]).argsort(kind="stable")]
        chunks = np.array_split(part, -(-len(part) // extractor.rows_at_once))
        yield Examples.concatenate(
            [_examples_of(extractor, held_out, sources[rows], relations[rows], weights[rows], rng) for rows in chunks]
        )


def _draw_rows(extractor: FeatureExtractor, held_out: Edges, rng: np.random.Generator) -> tuple[Ids, Ids, Floats]:
    """Every row with a held-out link, and other rows by their source's prior, each weighted to its true share."""
    sources, relations, weights = [held_out.group_sources], [held_out.group_relations], [np.ones(len(held_out.groups))]
    sizes = extractor.edges.groups_of_relation.counts
    wanted = (row_count(held_out) - len(held_out.groups)) * sizes / sizes.sum()
    for relation in range(held_out.direction_count):
        interest = extractor.source_prior(relation).astype(np.float64) ** 1.5
        chances = np.minimum(1, (wanted[relation] + 1) * interest / interest.sum())
        chances[held_out.ranges.row(inverse(relation))] = 0  # These rows are in already.
        drawn = (rng.random(len(chances)) < chances).nonzero()[0]
        sources.append(drawn)
        relations.append(np.full(len(drawn), relation))
        weights.append(1 / chances[drawn])
    return np.concatenate(sources), np.concatenate(relations), np.concatenate(weights)


def _examples_of(
    extractor: FeatureExtractor,
    held_out: Edges,
    sources: Ids,
    relations: Ids,
    weights: Floats,
    rng: np.random.Generator,
) -> Examples:
    rows = extractor.describe(sources, relations)
    missing = held_out.follow(sources, relations)

    def links(owners: Ids, targets: Ids, features: Tensor, weights: Floats) -> SampledLinks:
        log_shares = rows.log_shares[owners, targets]
        is_held_out = torch.from_numpy(missing.has(owners, targets))
        return SampledLinks(
            torch.from_numpy(owners), features, log_shares, is_held_out, torch.from_numpy(weights).float()
        )

    kept, chances = _sample_candidates(rows, missing, extractor.edges.follow(sources, relations).counts, rng)
    owners = rows.owners[kept]
    candidates = links(owners, rows.candidates[kept], rows.pairs[kept], weights[owners] / chances)
    owners, targets, stands_for = _sample_others(rows, missing, rng)
    others = links(
        owners, targets, extractor.describe_targets(relations[owners], targets), weights[owners] * stands_for
    )
    return Examples(rows.sources, torch.from_numpy(relations), candidates, others)


def _sample_candidates(rows: LinkFeatures, missing: Sets, degrees: Ids, rng: np.random.Generator) -> tuple[Ids, Floats]:
    """The places of every held-out candidate and of some more, favouring likely ones; and each one's chance."""
    interest = (rows.pair("log_share").exp() + rows.pair("log_rule_chance").exp()).sqrt().numpy()
    wanted = _CANDIDATES_PER_ROW * np.sqrt(1 + 0.2 * degrees)
    total_interest = np.bincount(rows.owners, interest, len(degrees)).clip(1e-9)
    chances = (interest * (wanted / total_interest)[rows.owners]).clip(max=1)
    chances[missing.has(rows.owners, rows.candidates)] = 1
    kept = (rng.random(len(chances)) < chances).nonzero()[0]
    return kept, chances[kept]


def _sample_others(rows: LinkFeatures, missing: Sets, rng: np.random.Generator) -> tuple[Ids, Ids, Floats]:
    """Likewise for absent links to other targets: each one's row, in order, its target, and how many it stands for."""
    log_shares = rows.log_shares.numpy()
    entity_count = log_shares.shape[1]

    # A uniform draw, thinned by interest, so that the cost does not grow with the graph.
    seen = rng.integers(entity_count, size=(len(log_shares), _OTHERS_SEEN))
    interest = np.exp(0.5 * np.take_along_axis(log_shares, seen, 1).clip(max=-np.log(entity_count))) + 1e-30
    chances = (interest * (_OTHERS_PER_ROW / interest.sum(1, keepdims=True))).clip(max=1)
    kept = rng.random(chances.shape) < chances
    owners, targets = kept.nonzero()[0], seen[kept]
    stands_for = entity_count / _OTHERS_SEEN / chances[kept]

    # Held-out links come in once each, for certain.
    is_unmarked = ~missing.has(owners, targets)
    held_owners, held_targets = missing.pairs()
    owners = np.append(held_owners, owners[is_unmarked])
    targets = np.append(held_targets, targets[is_unmarked])
    stands_for = np.append(np.ones(len(held_targets)), stands_for[is_unmarked])

    is_candidate = Sets.from_pairs(rows.owners, rows.candidates, len(log_shares)).has(owners, targets)
    is_absent = log_shares[owners, targets] > STORED / 2
    usable = (is_absent & ~is_candidate).nonzero()[0]
    usable = usable[owners[usable].argsort(kind="stable")]
    return owners[usable], targets[usable], stands_for[usable]
