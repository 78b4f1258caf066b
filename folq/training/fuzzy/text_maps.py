"""Fitting the maps of the text score: regularised canonical correlation analysis, which has a closed form."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from folq.backends.fuzzy.text import Contexts
from folq.backends.fuzzy.text_maps import TextMaps
from folq.backends.text.store import EntityTexts
from folq.graph.directions import directed, relation_of
from folq.graph.edges import Edges
from folq.graph.sets import Ids, Sets

_FACTS_READ, _LEAST_FACTS_READ = 400_000, 1000  # Shared among the relations, and for each.
_PRIOR_FACTS = 400
"""A relation's covariances lean to those of all relations, as if it had so many more facts. So do those, to a prior."""
_PRIOR_CORRELATION = 0.3  # Linked entities have similar texts.
_MOST_CORRELATION = 0.99


class _Moments(NamedTuple):
    facts: int
    means: Tensor
    """[2, width]: of the heads and of the tails."""
    scatter: Tensor
    """[3, width, width], about the means: of the heads, of the tails, and between them."""

    def covariances(self, prior: Tensor) -> Tensor:
        return (self.scatter + _PRIOR_FACTS * prior) / (self.facts + _PRIOR_FACTS)


def fit_text_maps(texts: EntityTexts, edges: Edges) -> TextMaps:
    contexts, facts = Contexts(texts, edges), edges.facts()
    relations, width = relation_of(edges.direction_count), contexts.table.shape[1]
    fitted = TextMaps(relations, contexts.dim)
    shared = len(fitted.scales) - 1
    by_relation = Sets.from_pairs(facts[:, 1], np.arange(len(facts)), relations)
    most = max(_LEAST_FACTS_READ, _FACTS_READ // relations)

    own = []
    count = 0
    scatter = torch.zeros(3, width, width)
    for rank, relation in enumerate(np.argsort(-by_relation.counts, kind="stable").tolist()):
        moments = _moments(contexts, facts[np.random.default_rng(0).permutation(by_relation.row(relation))[:most]])
        count += moments.facts
        scatter += moments.scatter
        fitted.slots[relation] = min(rank, shared)
        if rank < shared:
            own.append(moments)

    within, between = (scatter[0] + scatter[1]) / 2, (scatter[2] + scatter[2].T) / 2
    pooled = _Moments(count, torch.zeros(2, width), torch.stack([within, within, between]))
    prior = pooled.covariances(torch.tensor([1, 1, _PRIOR_CORRELATION])[:, None, None] * torch.eye(width))
    for slot, moments in enumerate([*own, _moments(contexts, facts[:0])]):
        maps, fitted.scales[slot] = _canonical_maps(moments.covariances(prior), fitted.maps.shape[2])
        places = directed(slot, torch.arange(2))
        fitted.maps[places] = maps.half()
        fitted.centres[places] = (moments.means[:, None] @ maps)[:, 0]
    return fitted


def _moments(contexts: Contexts, facts: Ids) -> _Moments:
    """Each end is seen without the other as its neighbour, as the ends of an absent link are."""
    heads, _, tails = facts.T
    ends = torch.stack([contexts.without(heads, tails), contexts.without(tails, heads)])
    means = ends.sum(1) / (len(facts) + 1)
    left, right = ends.sub_(means[:, None])
    return _Moments(len(facts), means, torch.stack([left.T @ left, right.T @ right, left.T @ right]))


def _canonical_maps(covariances: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """[2, width, rank], and the scale. A pair of variates weighs what it does in a Gaussian likelihood ratio."""
    whitening = torch.linalg.inv(torch.linalg.cholesky(covariances[:2].double())).float()
    left, correlations, right = torch.linalg.svd(whitening[0] @ covariances[2] @ whitening[1].T)
    correlations = correlations[:rank].clamp(1e-6, _MOST_CORRELATION)
    weights = correlations / (1 - correlations**2)
    return whitening.mT @ torch.stack([left, right.T])[:, :, :rank] * weights.sqrt(), weights.sum() / weights.norm()
