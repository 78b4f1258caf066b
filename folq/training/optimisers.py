"""Adam, for whole parameters and for rows of a table.

Rates and counts are tensors that change in place, so that a CUDA graph can replay a step. torch's optimiser
classes would also import its compiler, which costs a second.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam

from folq.backends.devices.hardware import is_host
from folq.training.rng import is_repeat

_MOMENTUM, _DECAY, _EPSILON = 0.9, 0.999, 1e-8


class Adam:
    """It passes over the parameters that have no gradient. With a `weight_decay` it is AdamW."""

    def __init__(self, parameters: Iterable[Tensor], beta2: float = _DECAY, weight_decay: float = 0.0) -> None:
        self._beta2, self._weight_decay = beta2, weight_decay
        self._moments = {p: (torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(())) for p in parameters}
        self.state = [tensor for moments in self._moments.values() for tensor in moments]

    @torch.no_grad()
    def step(self, rate: Tensor | float) -> None:
        if used := [(p, p.grad, *moments) for p, moments in self._moments.items() if p.grad is not None]:
            parameters, gradients, means, squares, steps = map(list, zip(*used, strict=True))
            adam(
                *(parameters, gradients, means, squares, [], steps),
                fused=True,
                amsgrad=False,
                beta1=_MOMENTUM,
                beta2=self._beta2,
                lr=rate,
                weight_decay=self._weight_decay,
                decoupled_weight_decay=bool(self._weight_decay),
                eps=_EPSILON,
                maximize=False,
            )


class RowAdam:
    """Adam with no momentum, whose step costs only as much as the rows it touches. It equals the dense update.

    A row's second moment decays for the steps that it sat out, when it is next touched. torch's SparseAdam leaves
    that out, so rare entities learn more slowly under it.
    """

    def __init__(self, table: Tensor) -> None:
        self.table, rows = table, len(table) + 1  # The last takes the writes that pad a step to a fixed size.
        self.state = [
            table.new_zeros(rows, table.shape[1]),
            *(table.new_zeros(s, dtype=torch.int64) for s in (rows, 1)),
        ]

    @torch.no_grad()
    def step(self, rate: Tensor, ids: Tensor, gradients: Tensor) -> None:
        """`gradients` has a row for each of `ids`, which may repeat."""
        all_squares, touched_at, steps = self.state
        if is_host(ids.device):
            rows, places = ids.unique(return_inverse=True)
        else:  # How many are distinct is not known without waiting.
            rows = ids.sort().values
            places = torch.searchsorted(rows, ids)
        slots = torch.where(is_repeat(rows), len(self.table), rows)
        gradient = gradients.new_zeros(len(rows), gradients.shape[1]).index_add_(0, places, gradients)
        steps += 1
        squares = all_squares.index_select(0, slots).mul_(_decay_over(steps - touched_at[slots])[:, None])
        touched_at.index_copy_(0, slots, steps.expand_as(slots))
        all_squares.index_copy_(0, slots, squares.addcmul_(gradient, gradient, value=1 - _DECAY))
        unbiasing = (1 - _decay_over(steps)).sqrt()
        self.table.index_add_(
            0, rows, gradient.mul_(-rate * unbiasing).div_(squares.sqrt_().add_(_EPSILON * unbiasing))
        )


def _decay_over(steps: Tensor) -> Tensor:
    return (steps * math.log(_DECAY)).exp()
