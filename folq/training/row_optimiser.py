"""An optimiser for the entity table whose step costs only as much as the rows it touches."""

from typing import Any

import torch
from torch import Tensor

_DECAY, _EPSILON = 0.999, 1e-8


class RowAdam(torch.optim.Optimizer):
    """Adam with no momentum, on sparse gradients. It equals the dense update of the whole table.

    A row's second moment decays for the steps that it sat out, when it is next touched. torch's SparseAdam leaves
    that out, so rare entities learn more slowly under it.
    """

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for table in group["params"]:
                self._update(table, group["lr"])

    def _update(self, table: Tensor, rate: float) -> None:
        assert table.grad is not None
        if not (state := self.state[table]):
            # The counts are floats because `load_state_dict` casts them to the table's type.
            state.update(steps=0, squares=torch.zeros_like(table), touched_at=table.new_zeros(len(table)))
        state["steps"] += 1
        rows, places = table.grad._indices()[0].unique(return_inverse=True)
        gradient = table.new_zeros(len(rows), table.shape[1]).index_add_(0, places, table.grad._values())
        decay = _DECAY ** (state["steps"] - state["touched_at"][rows])
        state["touched_at"][rows] = state["steps"]
        squares = state["squares"].index_select(0, rows).mul_(decay[:, None])
        state["squares"].index_copy_(0, rows, squares.addcmul_(gradient, gradient, value=1 - _DECAY))
        unbiasing = (1 - _DECAY ** state["steps"]) ** 0.5
        table.index_add_(0, rows, gradient.div_(squares.sqrt_().add_(_EPSILON * unbiasing)), alpha=-rate * unbiasing)
