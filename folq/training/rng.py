"""Random draws on a device. Their sizes never depend on their values, so the host need not wait for them."""

import numpy as np
import torch
from torch import Tensor

_WIDE = 1 << 62


class StepRng:
    """What they give follows from the seed and the step, so a checkpoint needs none of their state."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self.seed, self.device, self._generator = seed, device, torch.Generator(device)

    def turn_to(self, step: int) -> None:
        self._generator.manual_seed(step_seed(self.seed, step))

    def below(self, bound: int, *shape: int) -> Tensor:
        return torch.randint(bound, shape, generator=self._generator, device=self.device)

    def within(self, starts: Tensor, counts: Tensor, draws: int) -> Tensor:
        """[*ranges, draws], with replacement. No range may be empty."""
        return starts[..., None] + self.below(_WIDE, *starts.shape, draws) % counts[..., None]

    def distinct(self, bound: int, *shape: int) -> Tensor:
        """Rows of distinct numbers below `bound`, each as likely as any: one from each stretch of a ring."""
        ends = torch.arange(shape[-1] + 1, device=self.device) * bound // shape[-1]
        places = self.within(ends[:-1].expand(shape), ends.diff(), 1)[..., 0]
        return (places + self.below(bound, *shape[:-1], 1)) % bound

    def shuffled(self, rows: Tensor) -> Tensor:
        return rows.gather(-1, self.below(_WIDE, *rows.shape).argsort())


def step_seed(seed: int, step: int) -> int:
    return int(np.random.SeedSequence([seed, step]).generate_state(1)[0])


def is_repeat(ordered: Tensor) -> Tensor:
    """Whether each sorted id equals the one before it."""
    return ordered.diff(prepend=ordered[:1] - 1) == 0


def is_among(ordered: Tensor, ids: Tensor) -> Tensor:
    return ordered.take(torch.searchsorted(ordered, ids).clamp_(max=len(ordered) - 1)) == ids
