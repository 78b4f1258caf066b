"""The network that turns features into the log odds that an absent link is true."""

from itertools import islice, pairwise
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear

from folq.backends.fuzzy.feature_names import FROM_VECTORS, FeatureNames
from folq.backends.fuzzy.features import LEAST_CHANNEL, LinkFeatures

_RELATION_WIDTH, _ROLE_HIDDEN = 8, 16
_LINKS_AT_ONCE = 1 << 12  # Their hidden layer stays in a CPU's cache. A hub has a hundred times as many.
_FURTHEST = 6.0  # Standard deviations. The network has seen nothing beyond.
_FIRST_SLOPE, _FIRST_GAIN, _FIRST_OFFSET, _FIRST_TRUST = 0.5, 6.0, -3.0, 0.7
_SURENESS = 8.0
_PACE = 3.0  # The few numbers that weigh whole terms have further to go than a network's weights.
_TEXT_SLOPE, _TELLING_TEXT_SCORE = 1.5, 9.0


class Standardise(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def fit(self, features: Tensor) -> None:
        if len(features) > 1:
            self.centre, self.spread = features.mean(0), features.std(0).clamp(min=0.1)

    def forward(self, features: Tensor) -> Tensor:
        return ((features - self.centre) / self.spread).clamp_(-_FURTHEST, _FURTHEST)


def _network(*widths: int) -> nn.Sequential:
    """It starts by giving 0."""
    layers = [nn.Linear(before, after) for before, after in pairwise(widths)]
    nn.init.zeros_(layers[-1].weight)
    nn.init.zeros_(layers[-1].bias)
    return nn.Sequential(*(part for layer in layers[:-1] for part in (layer, nn.SiLU())), layers[-1])


class Calibrator(nn.Module):
    """It looks at a fact from each end in turn and takes the mean, so neither end comes first.

    Untrained, it shares a rough number of missing targets out by the vectors and the rules. It learns corrections.
    """

    def __init__(self, directions: int, hidden: int, features: FeatureNames) -> None:
        super().__init__()
        self.features = features
        self.relations = nn.Parameter(torch.zeros(directions, _RELATION_WIDTH))
        self.end_scale = Standardise(len(features.end))
        self.pair_scale = Standardise(len(features.pair))
        self.network = _network(2 * len(features.end) + len(features.pair) + _RELATION_WIDTH, hidden, hidden // 2, 1)
        self.role_scale = Standardise(len(features.role))
        self.role = _network(len(features.role), _ROLE_HIDDEN, 1)
        self.term_weights = nn.Parameter(torch.zeros(4))
        """In the rough estimate, of the score, of the strength and of having vectors; then of the first guess."""
        self._from_vectors = [[name in FROM_VECTORS for name in names] for names in (features.end, features.pair)]
        ends, pairs = self._from_vectors
        # They count for nothing until it has learned that they should.
        self._first_layer.weight.data[:, np.flatnonzero([*ends, *ends, *pairs]).tolist()] = 0
        self._text_score = features.pair.index("text_score") if "text_score" in features.pair else None
        if self._text_score is not None:
            self.text_weight = nn.Parameter(torch.ones(()))
            """In the rough estimate."""

    def forward(self, links: LinkFeatures) -> Tensor:
        starts = range(0, max(1, len(links.pairs)), _LINKS_AT_ONCE)
        return torch.cat([self._log_odds(links.take(slice(start, start + _LINKS_AT_ONCE))) for start in starts])

    def rough(self, links: LinkFeatures, with_vectors: Tensor) -> Tensor:
        """An estimate that is cheap for a whole row: a weighted score and strength, and an offset for each end."""
        slope, gain, shift = self.rough_weights()
        offsets = self.offsets(links.ends[..., list(map(self.features.end.index, self.features.role))]).sum(1)
        score = links.ends[..., self.features.end.index("score")].mean(1)
        strength = links.pairs[:, self.features.pair.index("strength")]
        if self._text_score is not None:
            offsets = offsets + self.text_weight * links.pairs[:, self._text_score]
        return with_vectors * (slope * score + shift) + gain * strength + offsets

    def rough_weights(self) -> tuple[Tensor, Tensor, Tensor]:
        slope, gain, shift, _ = self.term_weights
        return _FIRST_SLOPE * (1 + _PACE * slope), _FIRST_GAIN * (1 + gain), _PACE**2 * shift

    def offsets(self, roles: Tensor) -> Tensor:
        correction: Tensor = self.role(self.role_scale(roles))[..., 0]
        return _FIRST_OFFSET + _log_missing(roles, self.features.role) / 2 + correction

    @property
    def _first_layer(self) -> nn.Linear:
        return cast(nn.Linear, self.network[0])

    def _log_odds(self, links: LinkFeatures) -> Tensor:
        names = self.features.end
        has_vectors = links.ends[..., names.index("has_vector")].prod(1, keepdim=True)
        end_gates, pair_gates = (torch.where(torch.tensor(own), has_vectors, 1) for own in self._from_vectors)
        ends = self.end_scale(links.ends).mul_(end_gates[:, None])
        pairs = self.pair_scale(links.pairs).mul_(pair_gates)[:, None].expand(-1, 2, -1)
        inputs = torch.cat([ends, ends.flip(1), pairs], 2)
        for_inputs, for_relations = self._first_layer.weight.split([inputs.shape[2], _RELATION_WIDTH], 1)
        by_relation = linear(self.relations, for_relations, self._first_layer.bias)
        hidden = linear(inputs, for_inputs) + embedding(links.relations, by_relation)
        for layer in islice(self.network, 1, None):
            hidden = layer(hidden)
        return (self._first_guess(links, has_vectors) + hidden[..., 0]).mean(1)

    def _first_guess(self, links: LinkFeatures, has_vectors: Tensor) -> Tensor:
        """[links, 2]: the targets that each end lacks, shared out by the rules and, on trust, by the vectors."""
        names = self.features.end
        chance = links.ends[..., names.index("log_rule_chance")].exp()
        if self._text_score is not None:
            chance = chance + (_TEXT_SLOPE * (links.pairs[:, self._text_score, None] - _TELLING_TEXT_SCORE)).sigmoid()
        by_rules = (chance + 1e-3).log()
        share = links.ends[..., names.index("log_share")].exp()
        by_both = (chance - 0.99 * LEAST_CHANNEL + share).log()
        trust = has_vectors * (_FIRST_TRUST + _PACE * self.term_weights[3])
        guess = _log_missing(links.ends, names) + by_rules + trust * (by_both - by_rules)
        # A rule that is nearly always right needs no share.
        return torch.logaddexp(guess, _SURENESS * links.ends[..., names.index("log_best_precision")])


def _log_missing(features: Tensor, names: list[str]) -> Tensor:
    """Roughly how many targets a source lacks."""
    degree, likely = features[..., names.index("log_degree")], features[..., names.index("presence_profile")]
    return (0.1 * (degree.expm1() + likely.clamp(0, 1) + 0.01)).log()
