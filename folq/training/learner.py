"""One optimiser update at a time."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from folq.backends.embedding import Embedding
from folq.backends.hardware import seeded
from folq.training.feed import Feed
from folq.training.losses import batch_loss
from folq.training.recipes import Recipe
from folq.training.row_optimiser import RowAdam
from folq.training.sampler import Queries
from folq.training.team import team

_PATHS = ("1p", "2p", "3p")


class Learner:
    def __init__(self, model: Embedding, recipe: Recipe, feed: Feed, rng: np.random.Generator, bf16: bool) -> None:
        self.model, self.recipe, self.feed, self.rng, self.bf16 = model, recipe, feed, rng, bf16
        self.steps = self._stage = 0
        table = model.entities
        self._sparse = not recipe.paper
        # Look-ups give sparse gradients. For dense Adam they add into one buffer, with no table-sized temporary.
        table.sparse = True
        self._table_grad = table.weight.grad = None if self._sparse else torch.zeros_like(table.weight)
        self._drops = any(isinstance(part, torch.nn.Dropout) and part.p for part in model.modules())
        self.optimisers = self._new_optimisers()

    def next_batch(self) -> list[Queries]:
        shapes: tuple[str, ...] = ()
        if self.recipe.in_stages:
            shapes = tuple(shape for shape in self.feed.shares if (shape in _PATHS) != (self.steps % 3 == 1))
        self.steps += 1
        return self.feed.draw(self.recipe.batch_size, shapes)

    @torch.enable_grad()
    def step(self, progress: float) -> Tensor:
        """Update once, `progress` of the way through the run, and return the loss."""
        batch, table = self.next_batch(), self.model.entities.weight
        with torch.autocast(table.device.type, torch.bfloat16, enabled=self.bf16), self._seeded():
            loss = batch_loss(self.model, batch, self.recipe, self.rng)
        loss.backward()
        team().add_up_gradients(list(self.model.parameters()))
        team().add_up(loss := loss.detach())
        rate = self.recipe.learning_rate * self._schedule(progress)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group["factor"]
            optimiser.step()
        self.model.zero_grad()
        table.grad = None if self._table_grad is None else self._table_grad.zero_()
        return loss

    def is_sound(self) -> bool:
        return all(parameter.detach().sum().isfinite() for parameter in self.model.parameters())

    def state(self) -> dict[str, Any]:
        moments = [optimiser.state_dict()["state"] for optimiser in self.optimisers]
        return {"steps": self.steps, "stage": self._stage, "moments": moments, "feed": self.feed.state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.steps, self._stage = state["steps"], state["stage"]
        self.feed.restore(state["feed"])
        for optimiser, moments in zip(self.optimisers, state["moments"], strict=True):
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})

    def _seeded(self) -> AbstractContextManager[None]:
        """Dropout follows the run's own generator, so that a seed decides the model, resumed or not."""
        return seeded(int(self.rng.integers(2**63))) if self._drops else nullcontext()

    def _schedule(self, progress: float) -> float:
        if self.recipe.warmup is not None:
            return min(progress / self.recipe.warmup, (1 - progress) / (1 - self.recipe.warmup))
        if (stage := (progress >= 0.5) + (progress >= 0.75)) != self._stage:
            self._stage, self.optimisers = stage, self._new_optimisers()  # The released code discards Adam's state.
        return 0.2**stage

    def _new_optimisers(self) -> list[torch.optim.Optimizer]:
        entities, optimisers = self.model.entities.weight, []
        tables = [module.weight for module in self.model.modules() if isinstance(module, torch.nn.Embedding)]
        networks = [parameter for parameter in self.model.parameters() if all(parameter is not t for t in tables)]
        if self._sparse:
            tables = [table for table in tables if table is not entities]
            optimisers.append(RowAdam([{"params": [entities], "factor": self.recipe.table_rate}]))
        groups = [{"params": tables, "factor": self.recipe.table_rate}, {"params": networks, "factor": 1.0}]
        return [*optimisers, torch.optim.Adam(groups, fused=True)]
