"""Learning the ComplEx vectors, at a cost per step that does not grow with the graph.

The loss is a softmax over targets, with the N3 penalty (Lacroix et al., 2018). It runs over the batch's own
entities and some random ones, each corrected for its chance of being there. A second softmax tells each link's
relation from its ends (Chen et al., 2021).
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from folq.backends.devices.process_group import current_group
from folq.backends.fuzzy.vectors import product, softmax_in_place
from folq.graph.edges import Edges
from folq.training.fuzzy.batches import LinkBatch, LinkSampler
from folq.training.fuzzy.recipe import FuzzyRecipe
from folq.training.rng import StepRng

_INITIAL_SIZE = 1e-3


class VectorLearner:
    def __init__(
        self, edges: Edges, recipe: FuzzyRecipe, rng: np.random.Generator, step_rng: StepRng, bf16: bool
    ) -> None:
        self.recipe, self.rng = recipe, rng
        self._step_rng = step_rng
        self.steps = 0
        self.batch_size = min(recipe.batch_size, max(2 * len(edges.groups), current_group().size))
        self.entities, self.relations = (
            (_INITIAL_SIZE * torch.from_numpy(rng.standard_normal((count, recipe.dim), np.float32))).to(step_rng.device)
            for count in (edges.entity_count, edges.direction_count)
        )
        self._squares = [torch.full_like(table, 1e-20) for table in (self.entities, self.relations)]
        self._dtype = torch.bfloat16 if bf16 else torch.float32
        self._workspace = _Workspace(step_rng.device)
        self.learn_from(edges)

    def learn_from(self, edges: Edges) -> None:
        self._sampler = LinkSampler(edges, self.recipe, self.batch_size, self._step_rng)

    def step(self, progress: float) -> Tensor:
        """Update once, `progress` of the way through the run, and return the loss without its penalty."""
        batch = self._sampler.draw(self.steps)
        table = self._workspace.rows("table", self.entities, batch.columns)
        loss, table_gradient, relation_gradient = self._gradients(batch, table)
        current_group().all_reduce(table_gradient, relation_gradient, loss)

        rate = self.recipe.learning_rate * min(1, 2 * (1 - progress))
        self._adagrad(batch.columns, table, table_gradient, relation_gradient, rate)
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

    def _gradients(self, batch: LinkBatch, table: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """This process's share of the loss, and of its gradients for `table` and the relations.

        They are taken by hand, which saves half the passes over memory.
        """
        workspace, share = self._workspace, current_group().share
        sources, relations, targets = batch.sources[share], batch.relations[share], batch.targets[share]
        head, relation = table.index_select(0, sources), self.relations.index_select(0, relations)
        # Only the products are narrow. A well-learned target's error is a small difference, which bf16 would round off.
        queries = product(head, relation).to(self._dtype)
        narrow_table = workspace.cast("table", table, self._dtype)
        logits = workspace.matmul("logits", queries, narrow_table.T)
        loss, errors = self._cross_entropy(logits, targets, batch.corrections)
        errors = workspace.cast("logits", errors, self._dtype)

        query_gradient = workspace.matmul("query gradient", errors, narrow_table)
        head_gradient = product(relation, query_gradient, conjugate_left=True)
        tail = table.index_select(0, targets[:, 0])
        table_gradient = workspace.matmul("table gradient", errors.T, queries)
        pair_gradient, relation_gradient = self._predict_relations(product(head, tail, conjugate_left=True), relations)
        head_gradient += product(pair_gradient, tail, conjugate_left=True)
        table_gradient.index_add_(0, sources, self._with_n3(head_gradient, head))
        table_gradient.index_add_(0, targets[:, 0], self._with_n3(product(head, pair_gradient), tail))
        by_row = self._with_n3(product(head, query_gradient, conjugate_left=True), relation)
        return loss, table_gradient, relation_gradient.index_add_(0, relations, by_row)

    def _predict_relations(self, pairs: Tensor, relations: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients of the second softmax, for the products of each link's ends and for all the relations."""
        pairs, table = pairs.to(self._dtype), self.relations.to(self._dtype)
        errors = softmax_in_place((pairs @ table.T).float())
        errors.scatter_add_(1, relations[:, None], errors.new_full((len(relations), 1), -1))
        errors = errors.mul_(self.recipe.relation_weight).to(self._dtype)
        return (errors @ table).float(), (errors.T @ pairs).float()

    def _cross_entropy(self, logits: Tensor, targets: Tensor, corrections: Tensor) -> tuple[Tensor, Tensor]:
        """The mean loss, and the gradient of each row's loss. It overwrites `logits`."""
        positives = self.recipe.positives
        logits.add_(corrections)
        logits.scatter_(1, targets, logits.gather(1, targets) - corrections[targets])  # These are there for certain.
        shares = softmax_in_place(logits)
        loss = -shares.gather(1, targets).clamp(min=1e-30).log().sum() / (self.batch_size * positives)
        return loss, shares.scatter_add_(1, targets, shares.new_full(targets.shape, -1 / positives))

    def _with_n3(self, gradient: Tensor, vectors: Tensor) -> Tensor:
        """Add the gradient of the cubed moduli."""
        parts = vectors.unflatten(1, (2, -1))
        moduli = torch.addcmul(parts[:, :1].square(), parts[:, 1:], parts[:, 1:]).sqrt_()
        gradient.unflatten(1, (2, -1)).addcmul_(parts, moduli, value=3 * self.recipe.n3)
        return gradient

    def _adagrad(
        self, columns: Tensor, table: Tensor, gradient: Tensor, relation_gradient: Tensor, rate: float
    ) -> None:
        """Update every relation, and the entities `columns`, whose vectors `table` holds."""
        entity_squares, relation_squares = self._squares
        squares = self._workspace.rows("squares", entity_squares, columns).addcmul_(gradient, gradient)
        entity_squares.index_copy_(0, columns, squares)
        table.addcmul_(gradient, squares.rsqrt_(), value=-rate)
        self.entities.index_copy_(0, columns, table)
        relation_squares.addcmul_(relation_gradient, relation_gradient)
        self.relations.addcmul_(relation_gradient, relation_squares.rsqrt(), value=-rate)


class _Workspace:
    """Gives a result of the same name the same memory at every step. Fresh pages cost a CPU a quarter of its time."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._buffers: dict[tuple[str, torch.dtype], Tensor] = {}

    def rows(self, name: str, table: Tensor, ids: Tensor) -> Tensor:
        return torch.index_select(table, 0, ids, out=self._buffer(name, table.dtype, len(ids), table.shape[1]))

    def cast(self, name: str, values: Tensor, dtype: torch.dtype) -> Tensor:
        return values if values.dtype == dtype else self._buffer(name, dtype, *values.shape).copy_(values)

    def matmul(self, name: str, left: Tensor, right: Tensor) -> Tensor:
        """The product in fp32, whatever the factors are."""
        narrow = torch.mm(left, right, out=self._buffer(name, left.dtype, len(left), right.shape[1]))
        return self.cast(name, narrow, torch.float32)

    def _buffer(self, name: str, dtype: torch.dtype, *shape: int) -> Tensor:
        if (name, dtype) not in self._buffers:
            self._buffers[name, dtype] = torch.empty(shape, dtype=dtype, device=self._device)
        return self._buffers[name, dtype].resize_(shape)
