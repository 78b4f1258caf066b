"""Learning the ComplEx vectors, at a cost per step that does not grow with the graph.

The loss is a softmax over targets, with the N3 penalty (Lacroix et al., 2018). It runs over the batch's own
entities and some random ones, each corrected for its chance of being there.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from folq.backends.devices.hardware import is_host, upload
from folq.backends.devices.process_group import current_group
from folq.backends.fuzzy.vectors import product
from folq.graph.edges import Edges
from folq.training.fuzzy.recipe import FuzzyRecipe
from folq.training.rng import StepRng, is_among, is_repeat

_INITIAL_SIZE = 1e-3


class VectorLearner:
    def __init__(
        self, edges: Edges, recipe: FuzzyRecipe, rng: np.random.Generator, step_rng: StepRng, bf16: bool
    ) -> None:
        self.edges, self.recipe, self.rng, self.step_rng, self.steps = edges, recipe, rng, step_rng, 0
        self.batch_size = min(recipe.batch_size, max(2 * len(edges.groups), current_group().size))
        self.entities, self.relations = (
            (_INITIAL_SIZE * torch.from_numpy(rng.standard_normal((count, recipe.dim), np.float32))).to(step_rng.device)
            for count in (edges.entity_count, edges.direction_count)
        )
        self._squares = [torch.full_like(table, 1e-20) for table in (self.entities, self.relations)]
        self._dtype = torch.bfloat16 if bf16 else torch.float32
        self._kept: dict[tuple[str, torch.dtype], Tensor] = {}
        chances = edges.groups.counts**recipe.emphasis
        chances /= chances.sum()
        groups, targets = edges.groups.pairs()
        as_target = chances * (1 - (1 - 1 / edges.groups.counts) ** recipe.positives)
        appearances = self.batch_size * (
            np.bincount(targets, as_target[groups], edges.entity_count)
            + np.bincount(edges.group_sources, chances, edges.entity_count)
        )
        self._absence = upload(np.exp(-appearances).astype(np.float32), step_rng.device)
        self._cumulative = upload(cumulative := (chances * 2.0**48).astype(np.int64).cumsum(), step_rng.device)
        self._total, self._targets = int(cumulative[-1]), upload(edges.groups.values, step_rng.device)
        columns = edges.group_sources, edges.group_relations, edges.groups.starts, edges.groups.counts
        self._groups = upload(np.stack(columns, 1), step_rng.device)

    def step(self, progress: float) -> Tensor:
        """Update once, `progress` of the way through the run, and return the loss without its penalty.

        Gradients are taken by hand, which saves half the passes over memory.
        """
        recipe, dtype = self.recipe, self._dtype
        columns, sources, relations, targets, correction = self._draw()
        sources, relations, targets = (rows[current_group().share] for rows in (sources, relations, targets))
        table = self._rows("table", self.entities, columns)
        head, relation = table.index_select(0, sources), self.relations.index_select(0, relations)
        queries, narrow_table = product(head, relation).to(dtype), self._cast("table", table, dtype)
        # Only the products are narrow. A well-learned target's error is a small difference, which bf16 would round off.
        logits = self._multiplied("logits", queries, narrow_table.T).add_(correction)
        logits.scatter_(1, targets, logits.gather(1, targets) - correction[targets])  # These are there for certain.
        errors = torch.softmax(logits, 1, out=logits if logits.is_cpu else None)
        loss = -errors.gather(1, targets).clamp(min=1e-30).log().sum() / (self.batch_size * recipe.positives)
        errors.scatter_add_(1, targets, errors.new_full(targets.shape, -1 / recipe.positives))
        errors = self._cast("logits", errors, dtype)

        pull, tail = self._multiplied("pull", errors, narrow_table), table.index_select(0, targets[:, 0])
        gradient, relation_gradient = self._multiplied("gradient", errors.T, queries), torch.zeros_like(self.relations)
        gradient.index_add_(0, sources, self._with_n3(product(relation, pull, conjugate_left=True), head))
        gradient.index_add_(0, targets[:, 0], self._with_n3(torch.zeros_like(tail), tail))
        relation_gradient.index_add_(0, relations, self._with_n3(product(head, pull, conjugate_left=True), relation))
        current_group().all_reduce(gradient, relation_gradient, loss)

        rate = recipe.learning_rate * min(1, 2 * (1 - progress))
        squares = self._rows("squares", self._squares[0], columns)
        self._squares[0].index_copy_(0, columns, squares.addcmul_(gradient, gradient))  # Adagrad, on these rows.
        self.entities.index_copy_(0, columns, table.addcmul_(gradient, squares.rsqrt_(), value=-rate))
        self._squares[1].addcmul_(relation_gradient, relation_gradient)
        self.relations.addcmul_(relation_gradient, self._squares[1].rsqrt(), value=-rate)
        self.steps += 1
        return loss

    def state(self) -> dict[str, Any]:
        """All but the vectors."""
        return {"steps": self.steps, "squares": self._squares, "random": self.rng.bit_generator.state}

    def restore(self, state: dict[str, Any], entities: Tensor, relations: Tensor) -> None:
        self.steps, self.rng.bit_generator.state = state["steps"], state["random"]
        tables = zip(
            (self.entities, self.relations, *self._squares), (entities, relations, *state["squares"]), strict=True
        )
        for table, values in tables:
            table.copy_(values)

    def _room(self, name: str, dtype: torch.dtype, *shape: int) -> Tensor:
        """The same memory at every step. Fresh pages would cost a CPU a quarter of its time."""
        if (name, dtype) not in self._kept:
            self._kept[name, dtype] = self.entities.new_empty(shape, dtype=dtype)
        return self._kept[name, dtype].resize_(shape)

    def _rows(self, name: str, table: Tensor, ids: Tensor) -> Tensor:
        return torch.index_select(table, 0, ids, out=self._room(name, table.dtype, len(ids), table.shape[1]))

    def _cast(self, name: str, values: Tensor, dtype: torch.dtype) -> Tensor:
        return values if values.dtype == dtype else self._room(name, dtype, *values.shape).copy_(values)

    def _multiplied(self, name: str, left: Tensor, right: Tensor) -> Tensor:
        """The product in fp32, whatever the factors are."""
        narrow = torch.mm(left, right, out=self._room(name, left.dtype, len(left), right.shape[1]))
        return self._cast(name, narrow, torch.float32)

    def _with_n3(self, gradient: Tensor, vectors: Tensor) -> Tensor:
        """Add the gradient of the cubed moduli."""
        parts = vectors.unflatten(1, (2, -1))
        moduli = torch.addcmul(parts[:, :1].square(), parts[:, 1:], parts[:, 1:]).sqrt_()
        gradient.unflatten(1, (2, -1)).addcmul_(parts, moduli, value=3 * self.recipe.n3)
        return gradient

    def _draw(self) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """The softmax's entities; sources, relations and targets, as places among those; and the corrections."""
        step_rng, count = self.step_rng, self.edges.entity_count
        step_rng.turn_to(self.steps)
        groups = torch.searchsorted(self._cumulative, step_rng.below(self._total, self.batch_size), right=True)
        sources, relations, starts, counts = self._groups[groups].T.contiguous()
        targets = self._targets.take(step_rng.within(starts, counts, self.recipe.positives))
        needed = torch.cat([sources, targets.flatten()]).sort().values
        distinct = len(needed) - (repeats := is_repeat(needed)).sum()
        # Few different widths, because oneDNN compiles a product anew for each. Off the host, room for any batch.
        room = int(distinct) if is_host(step_rng.device) else len(needed)
        width = min(count, max(self.recipe.columns, 1024 * (2 + room // 1024)))
        extra = step_rng.shuffled(step_rng.distinct(count, width))
        spare = torch.cat([repeats, is_among(needed, extra)]).int()
        columns = torch.cat([needed, extra])[spare.argsort(stable=True)[:width]].sort().values
        passed_over = (count - width) / (count - distinct).clamp(min=1)
        correction = -torch.log1p(-passed_over * self._absence[columns])
        return (
            columns,
            torch.searchsorted(columns, sources),
            relations,
            torch.searchsorted(columns, targets),
            correction,
        )
