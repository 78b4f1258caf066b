"""A whole run for the fuzzy backend: rules, then vectors, then the calibrator on held-out facts."""

import math
from collections.abc import Callable
from time import monotonic
from typing import Any

import numpy as np
import torch
from attrs import asdict

from folq.backends.fuzzy.backend import Fuzzy
from folq.backends.fuzzy.evidence import Evidence
from folq.backends.fuzzy.vectors import product
from folq.backends.model import Model
from folq.errors import ModelError
from folq.graph.graph import Graph
from folq.training.evaluation import held_out_queries, metrics_of, ranks_of
from folq.training.fuzzy.calibration import calibrate
from folq.training.fuzzy.examples import Examples, draw_examples, row_count
from folq.training.fuzzy.learner import VectorLearner
from folq.training.fuzzy.profiles import fit_profiles
from folq.training.fuzzy.recipe import FuzzyRecipe
from folq.training.fuzzy.rules import mine_rules
from folq.training.progress import clock
from folq.training.run import Run

_MOST_HELD_OUT = 20_000
_LEAST_MISSING_SHARE = 0.1
_LEAST_STEPS = 400
_REPORTS = 10
_FITTING_SECONDS_PER_ROW = 5e-4
_SCORES_PER_VALIDATION = 1 << 24


def fit_fuzzy(graph: Graph, name: str, recipe: FuzzyRecipe, run: Run) -> Model:
    """Train on the `train` split of a `learnable` graph, and calibrate on `valid`."""
    graph, held_out = run.begin(graph, name, f"vectors of {recipe.dim}", _MOST_HELD_OUT)
    edges, budget, rng = graph.edges("train"), run.budget, np.random.default_rng(run.seed)
    run.reporter.advance(0, "finding rules")
    rules = mine_rules(edges, recipe.rule_examples, rng, budget.stage(0.15))
    profiled, profiles = fit_profiles(edges)
    run.reporter.say(f"Found {len(rules[0]):,} rules")

    sizes = {"dim": recipe.dim, "hidden": recipe.hidden, "rules": len(rules[0]), "profiled": profiles.shape[1]}
    with run.seeded():
        backend = Fuzzy(edges.entity_count, edges.direction_count, **sizes)
    backend.rule_relations, backend.rule_steps, backend.rule_weights = map(torch.from_numpy, rules)
    backend.profiled, backend.profiles = profiled, profiles

    learner = VectorLearner(edges, recipe, rng, run.device, run.bf16)
    backend.entity_vectors, backend.relation_vectors = learner.entities.cpu(), learner.relations.cpu()
    reserved = _calibration_seconds(backend, graph) / budget.seconds if budget.seconds else 0
    history = _learn_vectors(learner, graph, run, budget.stage(1 - min(0.45, reserved), least=0.2))
    backend.entity_vectors, backend.relation_vectors = learner.entities.cpu(), learner.relations.cpu()
    del learner

    stored, valid = len(graph.facts("train")), len(graph.facts("valid"))
    missing = max(2 * valid, _LEAST_MISSING_SHARE * stored)
    if valid:
        _calibrate(backend, graph, valid / missing, rng, run)
    record = {
        "recipe": asdict(recipe) | {"steps": history[-1]["step"]},
        "missing_share": round(missing / (stored + missing), 4),
    }
    record |= {"calibrated_on": valid, "history": history} | run.record()
    run.reporter.say(f"Finished in {clock(budget.elapsed)}")
    return Model(name, backend.eval(), sizes, graph.entity_names, graph.relation_names, held_out, record)


def _calibration_seconds(backend: Fuzzy, graph: Graph) -> float:
    """Roughly what calibration will take, from timing a few rows. The first round compiles the kernel."""
    evidence, valid = Evidence(backend, graph.edges("train")), graph.edges("valid")
    sources, relations = valid.group_sources[: evidence.rows_at_once], valid.group_relations[: evidence.rows_at_once]
    if not len(sources):
        return 0.0
    evidence.describe(sources, relations)
    started = monotonic()
    evidence.describe(sources, relations)
    return 2 + row_count(valid) * (2.5 * (monotonic() - started) / len(sources) + _FITTING_SECONDS_PER_ROW)


def _learn_vectors(learner: VectorLearner, graph: Graph, run: Run, spent: Callable[[], float]) -> list[dict[str, Any]]:
    budget, recipe, edges = run.budget, learner.recipe, learner.edges
    most_steps = budget.steps or max(_LEAST_STEPS, recipe.most_epochs * len(edges.groups) // learner.batch_size)
    validate = _validator(learner, graph) if run.validate else None
    history: list[dict[str, Any]] = []
    progress, losses = 0.0, []
    while progress < 1:
        losses.append(learner.step(progress))
        progress = max(learner.steps / most_steps, spent())
        run.reporter.advance(min(progress, 1), f"step {learner.steps:,}")
        if progress >= 1 or (progress * _REPORTS >= len(history) + 1 and len(losses) >= 100):
            loss, losses = torch.stack(losses).mean().item(), []
            if not math.isfinite(loss):
                raise ModelError(f"training diverged at step {learner.steps:,}", hint='Try precision="fp32".')
            mrr = {"1p": validate()} if validate else {}
            history.append({"step": learner.steps, "seconds": round(budget.elapsed, 1), "loss": loss, "valid_mrr": mrr})
            status = f"step {learner.steps:,}  loss {loss:.3f}  {clock(budget.seconds_left(learner.steps))} left"
            run.reporter.say(status + (f"  valid 1p MRR of the vectors alone {100 * mrr['1p']:.1f}" if mrr else ""))
    return history


def _validator(learner: VectorLearner, graph: Graph) -> Callable[[], float] | None:
    most = min(2000, max(50, _SCORES_PER_VALIDATION // len(graph.entities)))
    if "valid" not in graph.splits or not (found := held_out_queries(graph, "valid", ["1p"], most)[0]):
        return None
    queries = found[0]

    def validate() -> float:
        scores = product(learner.entities[queries.ids[:, 0]], learner.relations[queries.ids[:, 1]]) @ learner.entities.T
        return metrics_of(queries, ranks_of(queries, [scores.cpu().numpy()])).mrr

    return validate


def _calibrate(backend: Fuzzy, graph: Graph, held_out_share: float, rng: np.random.Generator, run: Run) -> None:
    run.reporter.advance(1, "calibrating")
    parts, spent = [], run.budget.stage_of_rest(0.7, least=0.1)
    for part in draw_examples(Evidence(backend, graph.edges("train")), graph.edges("valid"), rng):
        parts.append(part)
        if spent() * (1 + 1 / len(parts)) >= 1:  # There is no time for another.
            break
    examples = Examples.concatenate(parts)
    calibrate(backend.calibrator, examples, held_out_share, rng, run.budget.stage_of_rest(0.97, least=0.05))
    run.reporter.say(f"Calibrated on {examples.held_out_count:,} held-out links, counting both directions")
