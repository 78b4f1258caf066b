"""The network that turns features into the log odds that an absent link is true."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from folq.backends.fuzzy.feature_names import FeatureNames

_RELATION_WIDTH = 16
_PAIRS_AT_ONCE = 1 << 13  # Their hidden layer stays in a CPU's cache. A hub has a hundred times as many.
_FURTHEST = 6.0  # Standard deviations. The network has seen nothing beyond.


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
    """Untrained, it shares a rough number of missing targets out by the vectors' softmax. It learns corrections.

    A candidate goes through the whole network. Every other target costs one multiplication and two additions.
    """

    def __init__(self, directions: int, hidden: int, features: FeatureNames) -> None:
        super().__init__()
        self.features = features
        self._log_missing = features.source.index("log_missing")
        self._log_share = features.pair.index("log_share")
        self.relations = nn.Parameter(torch.zeros(directions, _RELATION_WIDTH))
        self.source_scale = Standardise(len(features.source))
        self.pair_scale = Standardise(len(features.pair))
        self.target_scale = Standardise(len(features.target))
        self.source = nn.Linear(len(features.source) + _RELATION_WIDTH, hidden)
        self.pair = nn.Linear(len(features.pair), hidden, bias=False)
        self.candidate = _network(hidden, hidden // 2, 1)
        self.other_source = _network(len(features.source), 16, 2)
        self.other_target = _network(len(features.target), 16, 1)

    def about(self, sources: Tensor, relations: Tensor) -> Tensor:
        return torch.cat([self.source_scale(sources), self.relations[relations]], 1)

    def candidates(self, sources: Tensor, relations: Tensor, owners: Tensor, pairs: Tensor) -> Tensor:
        about, corrections = self.source(self.about(sources, relations)), []
        size = _PAIRS_AT_ONCE if pairs.is_cpu else 64 * _PAIRS_AT_ONCE
        for own, features in zip(owners.split(size), pairs.split(size), strict=True):
            hidden = about.index_select(0, own) + self.pair(self.pair_scale(features))
            corrections.append(self.candidate(nn.functional.silu(hidden))[:, 0])
        return sources[owners, self._log_missing] + pairs[:, self._log_share] + torch.cat(corrections)

    def line(self, sources: Tensor, relations: Tensor) -> tuple[Tensor, Tensor]:
        """For the other targets of each row: an offset, and the slope on their log share."""
        offset, slope = self.other_source(self.source_scale(sources)).T
        return sources[:, self._log_missing] + offset, (0.1 * slope).exp()

    def target_offsets(self, targets: Tensor) -> Tensor:
        return self.other_target(self.target_scale(targets))[:, 0]
