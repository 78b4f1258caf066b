"""A run for an embedding backend: perhaps a teacher, then updates, keeping the parameters that validate best."""

from functools import partial
from typing import Any, cast

import torch
from attrs import asdict, astuple, evolve

from folq.backends.devices.hardware import check_room, seeded
from folq.backends.embedding import Embedding
from folq.backends.model import Model
from folq.backends.registry import backend_class
from folq.engine.evaluators import evaluator_for
from folq.errors import ModelError
from folq.evaluation.metrics import mean_over
from folq.evaluation.protocol import held_out_queries, measure, supported_shapes
from folq.evaluation.shapes import POSITIVE_SHAPES
from folq.graph.directions import count_directions
from folq.graph.graph import Graph
from folq.training.budget import STEPS_PER_MINUTE, Budget, least_steps
from folq.training.checkpoints import State
from folq.training.embedding import recipes
from folq.training.embedding.learner import Learner
from folq.training.embedding.pools import PseudoLabels, QuerySampler
from folq.training.embedding.recipes import Recipe
from folq.training.embedding.teacher import TEACHERS_SHARE, guess_missing_facts
from folq.training.loop import train_steps
from folq.training.run import Run
from folq.training.settings import Settings

_MOST_HELD_OUT = 2000
_SCORES_PER_SHAPE = 4_000_000  # In one validation, and as many again for each 5 minutes of the budget.


def plan(graph: Graph, settings: Settings) -> tuple[Recipe, Budget]:
    if settings.focus:
        raise ModelError(f"only the fuzzy model takes a focus, not {settings.model!r}", hint="Leave it out.")
    budget = Budget.of(settings.minutes, settings.steps, recipes.default_minutes(graph))
    if settings.preset == "paper":
        recipe = recipes.paper_recipe(settings.model, graph)
        if not (settings.minutes or settings.steps):
            budget = Budget.of(None, recipe.steps, 0)
    else:
        recipe = recipes.default_recipe(settings.model, graph, budget.minutes)
    if settings.sizes:
        recipe = recipes.with_sizes(recipe, backend_class(settings.model), settings.sizes)
    return evolve(recipe, batch_size=settings.batch_size or recipe.batch_size), budget


def fit(graph: Graph, name: str, recipe: Recipe, run: Run) -> Model:
    build = partial(backend_class(name), len(graph.entities), count_directions(len(graph.relations)), **recipe.sizes)
    with torch.device("meta"):
        weights = sum(parameter.numel() for parameter in build().parameters())
    check_room(weights * (12 if recipe.sparse_updates else 20), run.device)  # With Adam's state and the best copy.
    with seeded(run.seed):
        backend = build()
        if recipe.near_identity:
            backend.init_near_identity()
    graph, held_out = run.begin(graph, name, f"{weights:,} parameters", _MOST_HELD_OUT)
    model = Model(name, backend.to(run.device), recipe.sizes, graph.entity_names, graph.relation_names, held_out)
    model.training["history"] = []

    trainer = _Trainer(model, graph, recipe, run)
    if run.resumed and "learner" in run.resumed[1]:  # If not, it stopped while the teacher was training.
        trainer.restore(*run.resumed)
    is_sound = train_steps(trainer, run, "learning", share=1)
    kept_step = trainer.restore_best() if recipe.keeps_best or not is_sound else trainer.steps
    backend.eval()

    sampler = trainer.learner.sampler
    followed = evolve(recipe, shares=sampler.shares, steps=trainer.steps)
    model.training |= {
        "recipe": asdict(followed) | {"paper": recipe.loss == "margin"},
        "queries": "published" if sampler.is_published else "sampled with guesses" if sampler.guesses else "sampled",
        "kept_step": kept_step,
    }
    return run.finish(model, f", keeping the model of step {kept_step:,}")


def _pseudo_labels(model: Model, graph: Graph, recipe: Recipe, run: Run) -> PseudoLabels | None:
    if not recipe.guessing or "valid" not in graph.splits:
        return None
    if run.resumed and "guesses" in run.resumed[1]:
        return PseudoLabels(*run.resumed[1]["guesses"])
    return guess_missing_facts(model, graph, run).boosted(recipe.guessing)


class _Trainer:
    def __init__(self, model: Model, graph: Graph, recipe: Recipe, run: Run) -> None:
        self.model, self._graph = model, graph
        self._backend = cast(Embedding, model.backend)
        self._best: tuple[float, int, dict[str, torch.Tensor]] | None = None
        """The best mean MRR, its step, and the parameters then."""

        budget = run.budget
        guesses = _pseudo_labels(model, graph, recipe, run)
        step_seconds = recipes.step_seconds(recipe, self._backend)
        self.least_steps = least_steps(step_seconds)
        self._most_steps = budget.most_steps(step_seconds, share=1 - TEACHERS_SHARE if guesses else 1)

        shapes = supported_shapes(self._backend.operators)
        likely_steps = max(self.least_steps, budget.minutes * STEPS_PER_MINUTE) if budget.is_timed else self._most_steps
        sampler = QuerySampler(graph, recipe, shapes, run.seed, guesses, likely_steps)
        self.learner = Learner(self._backend, sampler, run.bf16)

        most = min(300, max(50, int(_SCORES_PER_SHAPE * (1 + budget.minutes / 5)) // len(graph.entities)))
        validates = run.validate and "valid" in graph.splits
        self._queries = held_out_queries(graph, "valid", shapes, most)[0] if validates else []

    @property
    def steps(self) -> int:
        return self.learner.steps

    @property
    def work_done(self) -> float:
        return (self.steps + 0.5) / self._most_steps  # Mid-step, so that no step has a rate of 0.

    def step(self, progress: float) -> torch.Tensor:
        return self.learner.step(progress)

    def is_sound(self) -> bool:
        return bool(torch.stack([part.detach().sum() for part in self._backend.parameters()]).isfinite().all())

    def validate(self) -> tuple[dict[str, Any], str]:
        """The best has the highest mean MRR over the positive shapes. With nothing to validate on, it is the latest."""
        self._backend.eval()
        measured = measure(evaluator_for(self.model, self._graph, self._graph.edges("train")), self._queries)
        own = self._backend.diagnostics([queries.batch() for queries in self._queries]) if self._queries else {}
        self._backend.train()
        mean = mean_over(POSITIVE_SHAPES, measured)
        merit = mean.mrr if mean else 0.0
        if self._best is None or merit >= self._best[0]:
            self._best = None  # Frees the last copy before the next is made.
            self._best = merit, self.steps, {name: value.clone() for name, value in self._backend.state_dict().items()}
        figures = {"valid_mrr": {shape: metrics.mrr for shape, metrics in measured.items()}} | own
        return figures, f"valid MRR {100 * merit:.1f}" if mean else ""

    def snapshot(self) -> State:
        guesses = self.learner.sampler.guesses
        return {"learner": self.learner.state(), "best": self._best, "guesses": guesses and astuple(guesses)}

    def restore(self, earlier: Model, state: State) -> None:
        self._backend.load_state_dict(cast(Embedding, earlier.backend).state_dict())
        self.model.training["history"] = earlier.training["history"]
        self.learner.restore(state["learner"])
        self._best = state["best"]

    def restore_best(self) -> int:
        """Returns their step."""
        assert self._best is not None
        _, step, parameters = self._best
        self._backend.load_state_dict(parameters)
        return step
