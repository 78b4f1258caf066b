"""What the calibrator learns from: a weighted sample of all absent links, marked where one was held out."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from attrs import fields, frozen
from torch import Tensor

from folq.backends.fuzzy.features import FeatureExtractor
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


@frozen(eq=False)
class SampledLinks:
    """Sampled links, sorted by the row that owns them. Each stands for `weights` like it."""

    owners: Tensor
    features: Tensor
    held_out: Tensor
    weights: Tensor


@frozen(eq=False)
class Examples:
    sources: Tensor
    relations: Tensor
    candidates: SampledLinks
    others: SampledLinks
    """Their features are the log share, then the target's role."""

    @property
    def held_out_count(self) -> int:
        return int(self.candidates.held_out.sum() + self.others.held_out.sum())

    @classmethod
    def concatenate(cls, parts: Sequence[Examples]) -> Examples:
        shifts = np.cumsum([0, *(len(part.sources) for part in parts)])

        def join(links: list[SampledLinks]) -> SampledLinks:
            owners = torch.cat([part.owners + shift for part, shift in zip(links, shifts, strict=False)])
            return SampledLinks(
                owners, *(torch.cat([getattr(part, f.name) for part in links]) for f in fields(SampledLinks)[1:])
            )

        sources, relations = torch.cat([p.sources for p in parts]), torch.cat([p.relations for p in parts])
        return cls(sources, relations, join([p.candidates for p in parts]), join([p.others for p in parts]))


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


def _draw_rows(extractor: FeatureExtractor, held_out: Edges, rng: np.random.Generator) -> tuple[Ids, Ids, np.ndarray]:
    """Every row with a held-out link, and other rows by their prior, each weighted to its true share."""
    sources, relations, weights = [held_out.group_sources], [held_out.group_relations], [np.ones(len(held_out.groups))]
    sizes = extractor.edges.groups_of_relation.counts
    wanted = (row_count(held_out) - len(held_out.groups)) * sizes / sizes.sum()
    for relation in range(held_out.direction_count):
        prior = extractor.source_prior(relation).astype(np.float64) ** 1.5
        chances = np.minimum(1, (wanted[relation] + 1) * prior / prior.sum())
        chances[held_out.ranges.row(inverse(relation))] = 0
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
    weights: np.ndarray,
    rng: np.random.Generator,
) -> Examples:
    rows, missing, count = (
        extractor.describe(sources, relations),
        held_out.follow(sources, relations),
        held_out.entity_count,
    )
    true = missing.has(rows.owners, rows.candidates)
    interest = (rows.pair("log_share").exp() + rows.pair("log_rule_chance").exp()).sqrt().numpy()
    allowed = _CANDIDATES_PER_ROW * np.sqrt(1 + 0.2 * extractor.edges.follow(sources, relations).counts)
    chances = interest * (allowed / np.bincount(rows.owners, interest, len(sources)).clip(1e-9))[rows.owners]
    chances = np.where(true, 1, chances.clip(max=1))
    kept = rng.random(len(chances)) < chances
    owners = rows.owners[kept]
    candidates = _links(owners, rows.pairs[torch.from_numpy(kept)], true[kept], weights[owners] / chances[kept])

    holders, held = missing.pairs()
    drawn = rng.integers(count, size=(len(sources), _OTHERS_SEEN))
    interest = np.exp(0.5 * np.take_along_axis(rows.log_shares.numpy(), drawn, 1).clip(max=-np.log(count))) + 1e-30
    chances = (interest * (_OTHERS_PER_ROW / interest.sum(1, keepdims=True))).clip(max=1)
    kept = rng.random(chances.shape) < chances
    owners, targets = np.append(holders, kept.nonzero()[0]), np.append(held, drawn[kept])
    stands_for = np.append(np.ones(len(held)), count / _OTHERS_SEEN / chances[kept])
    true, log_shares = np.arange(len(owners)) < len(held), rows.log_shares.numpy()[owners, targets]
    covered = Sets.from_pairs(rows.owners, rows.candidates, len(sources)).has(owners, targets)
    usable = (~covered & (log_shares > STORED / 2) & (true == missing.has(owners, targets))).nonzero()[0]
    usable = usable[owners[usable].argsort(kind="stable")]
    owners = owners[usable]
    roles = extractor.describe_targets(relations[owners], targets[usable])
    features = torch.cat([torch.from_numpy(log_shares[usable, None]), roles], 1)
    others = _links(owners, features, true[usable], weights[owners] * stands_for[usable])
    return Examples(rows.sources, torch.from_numpy(relations), candidates, others)


def _links(owners: Ids, features: Tensor, held_out: np.ndarray, weights: np.ndarray) -> SampledLinks:
    return SampledLinks(
        torch.from_numpy(owners), features, torch.from_numpy(held_out), torch.from_numpy(weights).float()
    )
