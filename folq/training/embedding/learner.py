"""One optimiser update at a time."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from folq.backends.devices.hardware import seeded
from folq.backends.devices.process_group import current_group
from folq.backends.embedding.base import Embedding
from folq.training.embedding.batches import BatchLoader, TrainingBatch
from folq.training.embedding.cuda_graphs import CudaGraphRunner
from folq.training.embedding.losses import backpropagate
from folq.training.embedding.pools import QuerySampler
from folq.training.optimisers import Adam, RowAdam
from folq.training.rng import step_seed


class Learner:
    def __init__(self, model: Embedding, sampler: QuerySampler, bf16: bool) -> None:
        self.model, self.sampler, self.bf16 = model, sampler, bf16
        self.recipe = sampler.recipe
        self.steps = self._stage = 0
        entities = model.entities.weight
        self.loader = BatchLoader(sampler, entities.device)
        self.rate = entities.new_zeros(())
        tables = {part.weight: None for part in model.modules() if isinstance(part, nn.Embedding)}
        self._networks = Adam(parameter for parameter in model.parameters() if parameter not in tables)
        self._rows = RowAdam(entities) if self.recipe.sparse_updates else None
        self._table_grad = None if self._rows else torch.zeros_like(entities)
        self._tables = Adam(table for table in tables if table is not entities or not self._rows)
        self.moments = self._networks.state + self._tables.state + (self._rows.state if self._rows else [])
        self._drops = any(isinstance(part, nn.Dropout) and part.p for part in model.modules())
        can_record = entities.is_cuda and current_group().size == 1
        self._replay = CudaGraphRunner(entities.device, model.zero_grad) if can_record else None

    def step(self, progress: float) -> Tensor:
        """Update once, `progress` of the way through the run, and return the loss."""
        batch = self.loader.at(self.steps)
        self.rate.fill_(self.recipe.learning_rate * self._schedule(progress))
        # Dropout follows the run's own seed, so that a seed decides the model, resumed or not.
        with seeded(step_seed(self.sampler.seed, self.steps) + 1, self.rate.device) if self._drops else nullcontext():
            loss = self._replay(self._update, batch) if self._replay else self._update(batch)
        self.steps += 1
        return loss

    def state(self) -> dict[str, Any]:
        return {"steps": self.steps, "stage": self._stage, "moments": self.moments}

    def restore(self, state: dict[str, Any]) -> None:
        self.steps, self._stage = state["steps"], state["stage"]
        for tensor, saved in zip(self.moments, state["moments"], strict=True):
            tensor.copy_(saved)

    @torch.enable_grad()
    def _update(self, batch: TrainingBatch) -> Tensor:
        touched: list[tuple[Tensor, Tensor]] = []

        def collect(ids: Tensor, gradients: Tensor) -> None:
            if self._table_grad is None:
                touched.append((ids, gradients))
            else:
                self._table_grad.index_add_(0, ids, gradients)

        def detach(_: nn.Module, inputs: tuple[Tensor], rows: Tensor) -> Tensor:
            """Autograd would make a table-sized gradient for each look-up."""
            rows = rows.detach().requires_grad_()
            rows.register_post_accumulate_grad_hook(lambda own: collect(inputs[0].flatten(), own.grad.flatten(0, -2)))
            return rows

        self.model.entities.weight.grad = self._table_grad
        with self.model.entities.register_forward_hook(detach):
            loss = backpropagate(self.model, batch, self.recipe, self.bf16)
        current_group().all_reduce_gradients(list(self.model.parameters()))
        current_group().all_reduce(loss)
        self._networks.step(self.rate)
        self._tables.step(table_rate := self.rate * self.recipe.table_rate)
        if self._rows:
            self._rows.step(table_rate, *current_group().gather_rows(*map(torch.cat, zip(*touched, strict=True))))
        if self._table_grad is not None:
            self._table_grad.zero_()
        self.model.zero_grad()
        return loss

    def _schedule(self, progress: float) -> float:
        if self.recipe.warmup is not None:
            return min(progress / self.recipe.warmup, (1 - progress) / (1 - self.recipe.warmup))
        stage = 0 if progress < 0.5 else 1 if progress < 0.75 else 2
        if stage != self._stage:
            self._stage = stage
            for tensor in self.moments:  # The released code discards Adam's state.
                tensor.zero_()
        return 0.2**stage
