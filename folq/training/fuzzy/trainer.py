"""A whole run for the fuzzy backend: rules, then vectors, then the calibrator on held-out facts."""

from collections.abc import Callable
from time import monotonic
from typing import Any, cast

import numpy as np
import torch
from attrs import asdict

from folq.backends.devices.hardware import seeded
from folq.backends.devices.process_group import current_group
from folq.backends.devices.tensors import as_rows
from folq.backends.fuzzy.backend import Fuzzy
from folq.backends.fuzzy.calibrator import Calibrator
from folq.backends.fuzzy.feature_names import LATEST
from folq.backends.fuzzy.features import FeatureExtractor
from folq.backends.fuzzy.vectors import product
from folq.backends.model import Model
from folq.evaluation.protocol import held_out_queries, metrics_of, ranks_of
from folq.graph.graph import Graph
from folq.graph.sets import Ids
from folq.training.budget import Stage
from folq.training.checkpoints import State
from folq.training.fuzzy.calibration import calibrate
from folq.training.fuzzy.examples import Examples, draw_examples, row_count
from folq.training.fuzzy.learner import VectorLearner
from folq.training.fuzzy.profiles import fit_profiles
from folq.training.fuzzy.recipe import FuzzyRecipe
from folq.training.fuzzy.rules import compile_kernels, mine_rules
from folq.training.progress import clock
from folq.training.rng import StepRng
from folq.training.run import Run

_MOST_HELD_OUT = 20_000
_LEAST_MISSING_SHARE = 0.1
_LEAST_STEPS = 400
_REPORTS = 10
_MOST_FOR_CALIBRATION = 0.45
_FITTING_SECONDS_PER_ROW = 5e-4
_CALIBRATED_SCORES = 1 << 30
_SCORES_PER_VALIDATION = 1 << 24


def fit_fuzzy(graph: Graph, name: str, recipe: FuzzyRecipe, run: Run) -> Model:
    """Train on the `train` split of a `learnable` graph, and calibrate on `valid`."""
    graph, held_out = run.begin(graph, name, f"vectors of {recipe.dim}", _MOST_HELD_OUT)
    budget, rng = run.budget, np.random.default_rng(run.seed)
    if run.resumed:
        model = run.resumed[0]
    else:
        model, rng = current_group().from_main(lambda: (_with_rules(graph, name, recipe, held_out, rng, run), rng))
    backend = cast(Fuzzy, model.backend).cpu()
    learner = VectorLearner(graph.edges("train"), recipe, rng, StepRng(run.seed, run.device), run.bf16)
    if run.resumed:
        state = run.resumed[1]
        learner.restore(state["learner"], backend.entity_vectors, backend.relation_vectors)
        budget.restore(state["budget"])
        stage = Stage(budget, *state["stage"])
    else:
        _take_vectors(backend, learner)
        reserved = _calibration_seconds(backend, graph) / budget.seconds if budget.seconds else 0
        stage = budget.stage(1 - min(_MOST_FOR_CALIBRATION, reserved), least=0.2)
    with run.checkpoints.catching_signals():
        _learn_vectors(model, learner, graph, run, stage)
    del learner

    stored, valid = len(graph.facts("train")), len(graph.facts("valid"))
    missing = max(2 * valid, _LEAST_MISSING_SHARE * stored)
    if valid:
        backend.calibrator = current_group().from_main(lambda: _calibrated(backend, graph, valid / missing, rng, run))
    model.training |= {"missing_share": round(missing / (stored + missing), 4), "calibrated_on": valid} | run.record()
    run.reporter.say(f"Finished in {clock(budget.elapsed)}")
    return model


def _with_rules(
    graph: Graph, name: str, recipe: FuzzyRecipe, held_out: Ids, rng: np.random.Generator, run: Run
) -> Model:
    """A model with all that is found by counting."""
    edges = graph.edges("train")
    run.reporter.advance(0, "finding rules")
    compile_kernels()
    spent = run.budget.stage(0.2, least=0.15)
    rules = mine_rules(edges, recipe.rule_examples, rng, lambda done: max(done, spent()))
    profiled, profiles = fit_profiles(edges)
    run.reporter.say(f"Found {len(rules[0]):,} rules")
    sizes: dict[str, Any] = {
        "dim": recipe.dim,
        "hidden": recipe.hidden,
        "rules": len(rules[0]),
        "profiled": profiles.shape[1],
    }
    sizes["features"] = asdict(LATEST)
    with seeded(run.seed):
        backend = Fuzzy(edges.entity_count, edges.direction_count, **sizes).eval()
    backend.rule_relations, backend.rule_steps, backend.rule_weights = map(torch.from_numpy, rules)
    backend.profiled, backend.profiles = profiled, profiles
    record = {"recipe": asdict(recipe), "history": []}
    return Model(name, backend, sizes, graph.entity_names, graph.relation_names, held_out, record)


def _take_vectors(backend: Fuzzy, learner: VectorLearner) -> None:
    backend.entity_vectors, backend.relation_vectors = (
        t.to("cpu", copy=True) for t in (learner.entities, learner.relations)
    )


def _calibration_seconds(backend: Fuzzy, graph: Graph) -> float:
    """Roughly what calibration will take, from timing a few rows. The first round compiles the kernel."""
    extractor, valid = FeatureExtractor(backend, graph.edges("train")), graph.edges("valid")
    sources, relations = valid.group_sources[: extractor.rows_at_once], valid.group_relations[: extractor.rows_at_once]
    if not len(sources):
        return 0.0
    extractor.describe(sources, relations)
    started = monotonic()
    extractor.describe(sources, relations)
    return 2 + row_count(valid) * (2.5 * (monotonic() - started) / len(sources) + _FITTING_SECONDS_PER_ROW)


def _learn_vectors(model: Model, learner: VectorLearner, graph: Graph, run: Run, stage: Stage) -> None:
    """The model takes the vectors at each report and checkpoint, so it holds sound ones if they later diverge."""
    budget, backend, history = run.budget, cast(Fuzzy, model.backend), model.training["history"]
    epoch = len(learner.edges.groups) / learner.batch_size
    most_steps = budget.steps or max(_LEAST_STEPS, round(learner.recipe.most_epochs * epoch))
    validate = _validator(learner, graph) if run.validate else None
    # One running sum: a small tensor kept from each step would pin that step's freed memory in the heap.
    total, counted = learner.entities.new_zeros(()), 0
    progress = run.resumed[1]["progress"] if run.resumed else 0.0

    def is_sound() -> bool:
        return bool((total + learner.entities.sum() + learner.relations.sum()).isfinite())

    def snapshot() -> tuple[Model, State] | None:
        if not is_sound():
            return None
        _take_vectors(backend, learner)
        clocks = {"budget": budget.state(), "stage": (stage.began, stage.length), "progress": progress}
        return model, {"learner": learner.state(), **clocks}

    while progress < 1:
        total, counted = total.add_(learner.step(progress)), counted + 1
        progress = max(learner.steps / most_steps, current_group().from_main(stage))
        run.reporter.advance(min(progress, 1), f"step {learner.steps:,}")
        if progress >= 1 or (progress * _REPORTS >= len(history) + 1 and counted >= 100):
            if not is_sound():
                return run.diverged(learner.steps, has_model=bool(history))
            _take_vectors(backend, learner)
            loss, mrr = total.item() / counted, {"1p": validate()} if validate else {}
            total, counted, model.training["recipe"]["steps"] = total.zero_(), 0, learner.steps
            history.append({"step": learner.steps, "seconds": round(budget.elapsed, 1), "loss": loss, "valid_mrr": mrr})
            status = (
                f"step {learner.steps:,}  loss {loss:.3f}  at most {clock(budget.seconds_left(learner.steps))} left"
            )
            run.reporter.say(status + (f"  valid 1p MRR of the vectors alone {100 * mrr['1p']:.1f}" if mrr else ""))
        run.offer_checkpoint(snapshot, now=progress >= 1)
    return None


def _validator(learner: VectorLearner, graph: Graph) -> Callable[[], float] | None:
    most = min(2000, max(50, _SCORES_PER_VALIDATION // len(graph.entities)))
    if "valid" not in graph.splits or not (found := held_out_queries(graph, "valid", ["1p"], most)[0]):
        return None
    queries = found[0]

    def validate() -> float:
        scores = product(learner.entities[queries.ids[:, 0]], learner.relations[queries.ids[:, 1]]) @ learner.entities.T
        return metrics_of(queries, ranks_of(queries, [as_rows(scores)])).mrr

    return validate


def _calibrated(backend: Fuzzy, graph: Graph, held_out_share: float, rng: np.random.Generator, run: Run) -> Calibrator:
    run.reporter.advance(1, "calibrating")
    parts, spent, rows = [], run.budget.stage_of_rest(0.7, least=0.1), 0
    # A budget in steps has no clock, yet a few steps on a large graph must not end in an hour of calibration.
    most_rows = _CALIBRATED_SCORES * (1 + run.budget.minutes) / len(graph.entities) if run.budget.steps else np.inf
    for part in draw_examples(FeatureExtractor(backend, graph.edges("train")), graph.edges("valid"), rng):
        parts.append(part)
        if (rows := rows + len(part.sources)) >= most_rows or spent() * (1 + 1 / len(parts)) >= 1:
            break
    examples = Examples.concatenate(parts)
    calibrate(backend.calibrator, examples, held_out_share, rng, run.budget.stage_of_rest(0.97, least=0.05))
    run.reporter.say(f"Calibrated on {examples.held_out_count:,} held-out links, counting both directions")
    return backend.calibrator
