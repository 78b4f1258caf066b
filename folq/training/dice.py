"""Random draws on a device. Their sizes never depend on their values, so the host need not wait for them."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

_WIDE = 1 << 62
_SEEDS_AT_ONCE = 64  # One at a time, from cold caches, each takes ten times as long.


class Dice:
    """What they give follows from the seed and the step, so a checkpoint needs none of their state."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self.seed, self.device, self._generator = seed, device, torch.Generator(device)

    def turn_to(self, step: int) -> int:
        """Returns the step's own seed."""
        self._generator.manual_seed(own := _step_seeds(self.seed, step // _SEEDS_AT_ONCE)[step % _SEEDS_AT_ONCE])
        return own

    def below(self, bound: int, *shape: int) -> Tensor:
        return torch.randint(bound, shape, generator=self._generator, device=self.device)

    def within(self, starts: Tensor, counts: Tensor, draws: int) -> Tensor:
        """[ranges, draws], with replacement. No range may be empty."""
        return starts[:, None] + self.below(_WIDE, len(starts), draws) % counts[:, None]

    def distinct(self, bound: int, size: int) -> Tensor:
        """Distinct numbers below `bound`, each as likely as any: one from each of `size` stretches of a ring."""
        ends = torch.arange(size + 1, device=self.device) * bound // size
        return (self.within(ends[:-1], ends.diff(), 1)[:, 0] + self.below(bound, 1)) % bound

    def shuffled(self, values: Tensor) -> Tensor:
        return values[self.below(_WIDE, len(values)).argsort()]


@lru_cache(maxsize=1)
def _step_seeds(seed: int, block: int) -> list[int]:
    steps = range(block * _SEEDS_AT_ONCE, (block + 1) * _SEEDS_AT_ONCE)
    return [int(np.random.SeedSequence([seed, step]).generate_state(1)[0]) for step in steps]


def is_repeat(ordered: Tensor) -> Tensor:
    """Whether each sorted id equals the one before it."""
    return ordered.diff(prepend=ordered[:1] - 1) == 0


def is_among(ordered: Tensor, ids: Tensor) -> Tensor:
    return ordered.take(torch.searchsorted(ordered, ids).clamp_(max=len(ordered) - 1)) == ids
