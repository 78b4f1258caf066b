"""A run for the fuzzy backend: path rules, then vectors, then the calibrator on held-out facts."""

from functools import partial
from typing import Any, cast

import numpy as np
import torch
from attrs import asdict, evolve

from folq.backends.devices.hardware import seeded
from folq.backends.devices.process_group import current_group
from folq.backends.devices.tensors import as_rows
from folq.backends.fuzzy.backend import Fuzzy
from folq.backends.fuzzy.calibrator import Calibrator
from folq.backends.fuzzy.feature_names import LATEST
from folq.backends.fuzzy.features import FeatureExtractor
from folq.backends.fuzzy.vectors import product
from folq.backends.model import Model
from folq.errors import ModelError
from folq.evaluation.protocol import held_out_queries, metrics_of, ranks_of
from folq.graph.graph import Graph
from folq.graph.sets import Ids
from folq.training.budget import Budget, least_steps
from folq.training.checkpoints import State
from folq.training.fuzzy.calibration import calibrate
from folq.training.fuzzy.examples import Examples, draw_examples, row_count
from folq.training.fuzzy.learner import VectorLearner
from folq.training.fuzzy.profiles import fit_profiles
from folq.training.fuzzy.recipe import FuzzyRecipe, default_minutes, default_recipe, step_seconds
from folq.training.fuzzy.rules import mine_rules
from folq.training.loop import train_steps
from folq.training.rng import StepRng
from folq.training.run import Run
from folq.training.settings import Settings

_MOST_HELD_OUT = 20_000
_LEAST_MISSING_SHARE = 0.1
_ENOUGH_STEPS = 400  # However small the graph.
_SCORES_PER_VALIDATION = 1 << 24
_RULES_SHARE, _VECTORS_SHARE = 0.2, 0.65  # Of the run.
_MOST_FOR_CALIBRATION = 0.55  # Of what the rules leave.
_FITTING_SECONDS_PER_ROW = 5e-4
_CALIBRATED_SCORES = 1 << 30  # At most, and as many again for each minute.
_LEAST_CALIBRATED_ROWS, _LEAST_CALIBRATED_SCORES = 4000, 1 << 27  # Whichever is less work.


def plan(graph: Graph, settings: Settings) -> tuple[FuzzyRecipe, Budget]:
    if settings.preset == "paper":
        raise ModelError(f"there is no paper preset for {settings.model!r}", hint="Leave the preset out.")
    if settings.sizes:
        raise ModelError("sizes is a mapping, for embedding backends", hint='As in "bidag", sizes={"layers": 0}.')
    budget = Budget.of(settings.minutes, settings.steps, default_minutes(graph))
    recipe = default_recipe(graph, budget.minutes)
    return evolve(recipe, batch_size=settings.batch_size or recipe.batch_size), budget


def fit(graph: Graph, name: str, recipe: FuzzyRecipe, run: Run) -> Model:
    graph, held_out = run.begin(graph, name, f"vectors of {recipe.dim}", _MOST_HELD_OUT)
    rng = np.random.default_rng(run.seed)
    if run.resumed:
        model = run.resumed[0]
    else:
        model, rng = current_group().from_main(lambda: (_with_rules(graph, name, recipe, held_out, rng, run), rng))
    _learn_vectors(model, graph, recipe, rng, run)

    stored, valid = len(graph.facts("train")), len(graph.facts("valid"))
    missing = max(2 * valid, _LEAST_MISSING_SHARE * stored)
    if valid:
        backend = cast(Fuzzy, model.backend)
        backend.calibrator = current_group().from_main(partial(_calibrated, backend, graph, valid / missing, rng, run))
    model.training |= {"missing_share": round(missing / (stored + missing), 4), "calibrated_on": valid}
    return run.finish(model)


def _with_rules(
    graph: Graph, name: str, recipe: FuzzyRecipe, held_out: Ids, rng: np.random.Generator, run: Run
) -> Model:
    """A model with all that is found by counting."""
    edges = graph.edges("train")
    rules = mine_rules(edges, recipe.rule_examples, rng, run.stage("finding rules", _RULES_SHARE))
    profiled, profiles = fit_profiles(edges)
    run.say(f"Found {len(rules[0]):,} rules")
    sizes: dict[str, Any] = {"dim": recipe.dim, "hidden": recipe.hidden, "features": asdict(LATEST)}
    sizes |= {"rules": len(rules[0]), "profiled": profiles.shape[1]}
    with seeded(run.seed):
        backend = Fuzzy(edges.entity_count, edges.direction_count, **sizes).eval()
    backend.rule_relations, backend.rule_steps, backend.rule_weights = map(torch.from_numpy, rules)
    backend.profiled, backend.profiles = profiled, profiles
    record = {"recipe": asdict(recipe), "history": []}
    return Model(name, backend, sizes, graph.entity_names, graph.relation_names, held_out, record)


def _learn_vectors(model: Model, graph: Graph, recipe: FuzzyRecipe, rng: np.random.Generator, run: Run) -> None:
    trainer = _Trainer(model, graph, recipe, rng, run)
    calibration = _calibration_seconds(cast(Fuzzy, model.backend), graph, run)
    if run.budget.is_timed:
        left = max(1e-9, run.budget.seconds * (run.end - run.reporter.position) / run.end)
        share = 1 - min(_MOST_FOR_CALIBRATION, calibration / left)
    else:  # It only sets the pace of the bar.
        share = trainer.planned_seconds / (trainer.planned_seconds + calibration)
    train_steps(trainer, run, "learning vectors", share)


class _Trainer:
    """The model takes the vectors at each validation and checkpoint, so it holds sound ones if they later diverge."""

    def __init__(self, model: Model, graph: Graph, recipe: FuzzyRecipe, rng: np.random.Generator, run: Run) -> None:
        self.model = model
        self._backend = cast(Fuzzy, model.backend).cpu()
        edges = graph.edges("train")
        self._learner = VectorLearner(edges, recipe, rng, StepRng(run.seed, run.device), run.bf16)
        if run.resumed:
            state = run.resumed[1]["learner"]
            self._learner.restore(state, self._backend.entity_vectors, self._backend.relation_vectors)
        self._take_vectors()

        seconds = step_seconds(recipe, edges.entity_count)
        enough = max(_ENOUGH_STEPS, round(recipe.most_epochs * len(edges.groups) / self._learner.batch_size))
        self.least_steps = least_steps(seconds)
        self._most_steps = run.budget.most_steps(seconds, _VECTORS_SHARE, enough)
        self.planned_seconds = seconds * self._most_steps

        most = min(2000, max(50, _SCORES_PER_VALIDATION // edges.entity_count))
        validates = run.validate and "valid" in graph.splits
        self._queries = held_out_queries(graph, "valid", ["1p"], most)[0] if validates else []

    @property
    def steps(self) -> int:
        return self._learner.steps

    @property
    def work_done(self) -> float:
        return self.steps / self._most_steps

    def step(self, progress: float) -> torch.Tensor:
        return self._learner.step(progress)

    def is_sound(self) -> bool:
        return bool((self._learner.entities.sum() + self._learner.relations.sum()).isfinite())

    def validate(self) -> tuple[dict[str, Any], str]:
        self._take_vectors()
        self.model.training["recipe"]["steps"] = self.steps
        if not self._queries:
            return {"valid_mrr": {}}, ""
        (queries,) = self._queries
        entities, relations = self._learner.entities, self._learner.relations
        scores = product(entities[queries.ids[:, 0]], relations[queries.ids[:, 1]]) @ entities.T
        mrr = metrics_of(queries, ranks_of(queries, [as_rows(scores)])).mrr
        return {"valid_mrr": {"1p": mrr}}, f"valid 1p MRR of the vectors alone {100 * mrr:.1f}"

    def snapshot(self) -> State:
        self._take_vectors()
        return {"learner": self._learner.state()}

    def _take_vectors(self) -> None:
        self._backend.entity_vectors = self._learner.entities.to("cpu", copy=True)
        self._backend.relation_vectors = self._learner.relations.to("cpu", copy=True)


def _most_calibrated_rows(graph: Graph, run: Run) -> float:
    """A few steps on a large graph must not end in an hour of calibration."""
    return _CALIBRATED_SCORES * (1 + run.budget.minutes) / len(graph.entities)


def _calibration_seconds(backend: Fuzzy, graph: Graph, run: Run) -> float:
    """Roughly what calibration will take, from timing a few rows."""
    valid = graph.edges("valid")
    if not len(valid.groups):
        return 0.0
    extractor = FeatureExtractor(backend, graph.edges("train"))
    sources, relations = valid.group_sources[: extractor.rows_at_once], valid.group_relations[: extractor.rows_at_once]
    extractor.describe(sources, relations)  # The first round sets its buffers up.
    started = run.reporter.clock.elapsed
    extractor.describe(sources, relations)
    row_seconds = 2.5 * (run.reporter.clock.elapsed - started) / len(sources) + _FITTING_SECONDS_PER_ROW
    return 2 + row_seconds * min(row_count(valid), _most_calibrated_rows(graph, run))


def _calibrated(backend: Fuzzy, graph: Graph, held_out_share: float, rng: np.random.Generator, run: Run) -> Calibrator:
    valid = graph.edges("valid")
    most_rows = _most_calibrated_rows(graph, run)
    least_rows = min(_LEAST_CALIBRATED_ROWS, _LEAST_CALIBRATED_SCORES / len(graph.entities))
    stage = run.stage("scoring held-out links", 0.5)
    parts, rows = [], 0
    for part in draw_examples(FeatureExtractor(backend, graph.edges("train")), valid, rng):
        parts.append(part)
        rows += len(part.sources)
        work_done = max(rows / most_rows, min(0.99, rows / row_count(valid)))  # That count is only an estimate.
        if stage(work_done, rows / least_rows) >= 1:
            break
    examples = Examples.concatenate(parts)
    steps = calibrate(backend.calibrator, examples, held_out_share, rng, run.stage("calibrating", 0.97))
    run.say(f"Calibrated in {steps:,} steps on {examples.held_out_count:,} held-out links, counting both directions")
    return backend.calibrator
