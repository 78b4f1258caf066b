"""A whole run for an embedding backend: prepare, update until the budget is spent, validate on the way."""

import math
from functools import partial
from typing import Any, cast

import torch
from attrs import asdict, astuple, evolve

from folq.backends.devices.hardware import check_room, seeded
from folq.backends.devices.process_group import current_group
from folq.backends.embedding.base import Embedding
from folq.backends.model import Model
from folq.backends.registry import backend_class
from folq.evaluation.metrics import mean_over
from folq.evaluation.protocol import held_out_queries, measure, supported_shapes
from folq.evaluation.shapes import POSITIVE_SHAPES
from folq.graph.graph import Graph
from folq.training.checkpoints import State
from folq.training.embedding.learner import Learner
from folq.training.embedding.pools import PseudoLabels, QuerySampler
from folq.training.embedding.recipes import Recipe
from folq.training.embedding.teacher import guess_missing_facts
from folq.training.progress import clock
from folq.training.run import Run

_MOST_HELD_OUT = 2000
_VALIDATIONS = 10
_STEPS_BETWEEN_VALIDATIONS = 100  # At least.
_STEPS_BETWEEN_LOOKS = 10  # At the loss, which makes a GPU wait.
_SCORES_PER_SHAPE = 4_000_000  # In one validation, and as many again for each 5 minutes of the budget.


def fit(graph: Graph, name: str, recipe: Recipe, run: Run) -> Model:
    """Train on the `train` split of a `learnable` graph."""
    budget, reporter = run.budget, run.reporter
    build = partial(backend_class(name), len(graph.entities), 2 * len(graph.relations), **recipe.sizes)
    with torch.device("meta"):
        weights = sum(parameter.numel() for parameter in build().parameters())
    check_room(
        weights * (12 if recipe.sparse_updates else 20), run.device
    )  # With the optimiser's state and the best copy.
    with seeded(run.seed):
        backend = build()
        if recipe.near_identity:
            backend.init_near_identity()
    graph, held_out = run.begin(graph, name, f"{weights:,} parameters", _MOST_HELD_OUT)
    model = Model(name, backend.to(run.device), recipe.sizes, graph.entity_names, graph.relation_names, held_out)

    shapes = supported_shapes(backend.operators)
    sampler = QuerySampler(graph, recipe, shapes, run.seed, _guesses(model, graph, recipe, run), budget.rough_steps)
    learner = Learner(backend, sampler, run.bf16)
    validator = _Validator(model, backend, graph, shapes if run.validate else [], budget.minutes)
    if run.resumed and "learner" in run.resumed[1]:  # If not, it stopped while the teacher was training.
        earlier, state = run.resumed
        backend.load_state_dict(cast(Embedding, earlier.backend).state_dict())
        learner.restore(state["learner"])
        validator.history, validator.best, validator.due = state["validator"]
        budget.restore(state["budget"])
    with run.checkpoints.catching_signals():
        diverged = _run(learner, validator, run)
    model.training = {
        "recipe": asdict(evolve(recipe, shares=sampler.shares, steps=learner.steps)),
        "queries": "published" if sampler.is_published else "sampled with guesses" if sampler.guesses else "sampled",
        **run.record(),
        "kept_step": validator.restore_best() if diverged or recipe.keeps_best else learner.steps,
        "history": validator.history,
    }
    backend.eval()
    reporter.say(f"Finished in {clock(budget.elapsed)}, keeping the model of step {model.training['kept_step']:,}")
    return model


def _guesses(model: Model, graph: Graph, recipe: Recipe, run: Run) -> PseudoLabels | None:
    if not recipe.guessing or "valid" not in graph.splits:
        return None
    if run.resumed and "guesses" in run.resumed[1]:
        return PseudoLabels(*run.resumed[1]["guesses"])
    return guess_missing_facts(model, graph, run).boosted(recipe.guessing)


def _run(learner: Learner, validator: _Validator, run: Run) -> bool:
    """Returns whether it diverged."""
    budget, losses = run.budget, list[torch.Tensor]()

    def snapshot() -> tuple[Model, State] | None:
        if not learner.is_sound():
            return None
        kept = validator.history, validator.best, validator.due
        state = {"learner": learner.state(), "validator": kept, "budget": budget.state()}
        return validator.model, state | {"guesses": learner.sampler.guesses and astuple(learner.sampler.guesses)}

    def agreed_progress() -> float:
        return current_group().from_main(lambda: budget.progress(learner.steps))

    progress = min(agreed_progress(), 1 - 1e-9)  # A run takes at least one step, and ends on a validation.
    while progress < 1:
        losses.append(learner.step(progress))
        progress = agreed_progress()
        is_due = validator.is_due(progress, learner.steps)
        if not is_due and len(losses) < _STEPS_BETWEEN_LOOKS:
            continue
        loss, losses = torch.stack(losses).mean().item(), []
        if not math.isfinite(loss) or (is_due and not learner.is_sound()):
            run.diverged(learner.steps, has_model=validator.best is not None)
            return True
        status = f"step {learner.steps:,}  loss {loss:.3f}  {clock(budget.seconds_left(learner.steps))} left"
        run.reporter.advance(progress, status)
        if is_due:
            before = budget.elapsed
            mrr = validator.check(progress, learner.steps, before, loss)
            budget.reserved = budget.elapsed - before
            run.reporter.say(status if mrr is None else f"{status}  valid MRR {100 * mrr:.1f}")
        if progress < 1:
            run.offer_checkpoint(snapshot)
    return False


class _Validator:
    """Measures a fixed sample of validation queries, and remembers the parameters that did best."""

    def __init__(self, model: Model, backend: Embedding, graph: Graph, shapes: list[str], minutes: float) -> None:
        self.model, self.backend, self.graph, self.due = model, backend, graph, 1 / _VALIDATIONS
        most = min(300, max(50, int(_SCORES_PER_SHAPE * (1 + minutes / 5)) // len(graph.entities)))
        self.queries = held_out_queries(graph, "valid", shapes, most)[0] if shapes and "valid" in graph.splits else []
        self.history: list[dict[str, Any]] = []
        self.best: tuple[float, int, dict[str, torch.Tensor]] | None = None

    def is_due(self, progress: float, step: int) -> bool:
        last = self.history[-1]["step"] if self.history else 0
        return progress >= 1 or (progress >= self.due and step - last >= _STEPS_BETWEEN_VALIDATIONS)

    def check(self, progress: float, step: int, seconds: float, loss: float) -> float | None:
        """The mean MRR over the positive shapes, if there is anything to validate on. If not, the latest is best."""
        self.backend.eval()
        measured = measure(self.model, self.graph, self.graph.edges("train"), self.queries)
        own = self.backend.diagnostics([queries.batch() for queries in self.queries]) if self.queries else {}
        self.backend.train()
        by_shape = {shape: metrics.mrr for shape, metrics in measured.items()}
        self.history.append({"step": step, "seconds": round(seconds, 1), "loss": loss, "valid_mrr": by_shape} | own)
        self.due = (math.floor(progress * _VALIDATIONS) + 1) / _VALIDATIONS
        mean = mean_over(POSITIVE_SHAPES, measured)
        if (merit := mean.mrr if mean else 0.0) >= (self.best[0] if self.best else 0.0):
            self.best = None  # Frees the last copy before the next is made.
            self.best = merit, step, {name: value.clone() for name, value in self.backend.state_dict().items()}
        return mean.mrr if mean else None

    def restore_best(self) -> int:
        assert self.best is not None
        self.backend.load_state_dict(self.best[2])
        return self.best[1]
