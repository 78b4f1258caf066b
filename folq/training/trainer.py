"""A whole run for an embedding backend: prepare, update until the budget is spent, validate on the way."""

import math
import warnings
from typing import Any

import numpy as np
import torch
from attrs import asdict, evolve

from folq.backends.embedding import Embedding
from folq.backends.model import Model
from folq.backends.registry import backend_class
from folq.compiler.shapes import POSITIVE_SHAPES
from folq.errors import ModelError
from folq.graph.graph import Graph
from folq.training.budget import Budget
from folq.training.evaluation import held_out_queries, measure, supported_shapes
from folq.training.feed import Feed
from folq.training.learner import Learner
from folq.training.metrics import mean_over
from folq.training.progress import Reporter, clock
from folq.training.recipes import Recipe
from folq.training.run import Run

_MOST_HELD_OUT = 2000
_VALIDATIONS = 10
_STEPS_BETWEEN_VALIDATIONS = 100  # At least.
_STEPS_BETWEEN_LOOKS = 10  # At the loss, which makes a GPU wait.
_SCORES_PER_SHAPE = 4_000_000  # In one validation.


def fit(graph: Graph, name: str, recipe: Recipe, run: Run) -> Model:
    """Train on the `train` split of a `learnable` graph."""
    budget, reporter = run.budget, run.reporter
    with run.seeded():
        backend = backend_class(name)(len(graph.entities), 2 * len(graph.relations), **recipe.sizes)
        if not recipe.paper:
            backend.take_head_start()
    weights = sum(parameter.numel() for parameter in backend.parameters())
    graph, held_out = run.begin(graph, name, f"{weights:,} parameters", _MOST_HELD_OUT)
    model = Model(name, backend.to(run.device), recipe.sizes, graph.entity_names, graph.relation_names, held_out)

    shapes, rng = supported_shapes(backend.operators), np.random.default_rng(run.seed)
    feed = Feed(graph, {shape: share for shape, share in recipe.shares.items() if shape in shapes}, rng)
    learner = Learner(backend, recipe, feed, rng, run.bf16)
    validator = _Validator(model, backend, graph, shapes if run.validate else [], keep_best=not recipe.paper)
    _run(learner, validator, budget, reporter)
    model.training = {
        "recipe": asdict(evolve(recipe, shares=feed.shares, steps=learner.steps)),
        "queries": "published" if feed.is_published else "sampled",
        **run.record(),
        "kept_step": validator.restore_best() or learner.steps,
        "history": validator.history,
    }
    backend.zero_grad()
    backend.eval()
    reporter.say(f"Finished in {clock(budget.elapsed)}, keeping the model of step {model.training['kept_step']:,}")
    return model


def _run(learner: Learner, validator: "_Validator", budget: Budget, reporter: Reporter) -> None:
    losses: list[torch.Tensor] = []
    progress, due, validated_at = budget.progress(0), 1 / _VALIDATIONS, 0
    while progress < 1 or not learner.steps:
        losses.append(learner.step(min(progress, 1)))
        progress = budget.progress(learner.steps)
        is_due = progress >= 1 or (progress >= due and learner.steps - validated_at >= _STEPS_BETWEEN_VALIDATIONS)
        if not is_due and len(losses) < _STEPS_BETWEEN_LOOKS:
            continue
        loss, losses = torch.stack(losses).mean().item(), []
        if not math.isfinite(loss):
            problem = f"training diverged at step {learner.steps:,}"
            if validator.best is None:
                raise ModelError(problem, hint='Try another seed, or precision="fp32".')
            warnings.warn(f"{problem}; keeping the best model so far", stacklevel=4)
            return
        status = f"step {learner.steps:,}  loss {loss:.3f}  {clock(budget.seconds_left(learner.steps))} left"
        reporter.advance(progress, status)
        if is_due:
            before = budget.elapsed
            mrr = validator.check(learner.steps, before, loss)
            budget.reserved = budget.elapsed - before
            reporter.say(status if mrr is None else f"{status}  valid MRR {100 * mrr:.1f}")
            due, validated_at = (math.floor(progress * _VALIDATIONS) + 1) / _VALIDATIONS, learner.steps


class _Validator:
    """Measures a fixed sample of validation queries, and remembers the parameters that did best."""

    def __init__(self, model: Model, backend: Embedding, graph: Graph, shapes: list[str], keep_best: bool) -> None:
        self.model, self.backend, self.graph, self.keep_best = model, backend, graph, keep_best
        most = min(300, max(50, _SCORES_PER_SHAPE // len(graph.entities)))
        self.queries = held_out_queries(graph, "valid", shapes, most)[0] if shapes and "valid" in graph.splits else []
        self.history: list[dict[str, Any]] = []
        self.best: tuple[float, int, dict[str, torch.Tensor]] | None = None

    def check(self, step: int, seconds: float, loss: float) -> float | None:
        """The mean MRR over the positive shapes, if there is anything to validate on."""
        self.backend.eval()
        measured = measure(self.model, self.graph, self.graph.edges("train"), self.queries)
        self.backend.train()
        by_shape = {shape: metrics.mrr for shape, metrics in measured.items()}
        self.history.append({"step": step, "seconds": round(seconds, 1), "loss": loss, "valid_mrr": by_shape})
        if (mean := mean_over(POSITIVE_SHAPES, measured)) is None:
            return None
        if self.keep_best and (self.best is None or mean.mrr >= self.best[0]):
            self.best = mean.mrr, step, {name: value.clone() for name, value in self.backend.state_dict().items()}
        return mean.mrr

    def restore_best(self) -> int | None:
        if self.best is None:
            return None
        self.backend.load_state_dict(self.best[2])
        return self.best[1]
