"""A fuzzy model, trained first, guesses which facts are missing, so that an embedding can learn to expect them.

Without guesses, the likeliest missing answers are the very negatives that a model is pushed hardest to reject.
"""

from pathlib import Path
from time import monotonic

import numpy as np
import torch
from attrs import evolve

from folq.backends.devices.process_group import current_group
from folq.backends.fuzzy.backend import Fuzzy
from folq.backends.fuzzy.features import FeatureExtractor
from folq.backends.model import Model
from folq.backends.storage import contents_from, parts_of
from folq.graph.edges import Edges
from folq.graph.graph import Graph
from folq.graph.sets import Ids, distinct_rows
from folq.training.budget import Budget, Stage
from folq.training.embedding.pools import PseudoLabels
from folq.training.fuzzy.recipe import default_recipe
from folq.training.fuzzy.trainer import fit_fuzzy
from folq.training.run import Run

_SHARE_FOR_TRAINING, _SHARE_IN_ALL = 0.09, 0.2  # Of the budget.
_LEAST_CHANCE = 0.003


def guess_missing_facts(student: Model, graph: Graph, run: Run) -> PseudoLabels:
    """From the `train` split, with chances calibrated on `valid`."""
    whole, own_run = run.budget, _teachers_run(student, run)
    recipe = default_recipe(graph, own_run.budget.minutes)
    teacher = fit_fuzzy(graph, "fuzzy", recipe, own_run).backend
    assert isinstance(teacher, Fuzzy)
    own_run.reporter.advance(1, "guessing")
    rng, stage = np.random.default_rng(run.seed), whole.stage(_SHARE_IN_ALL)
    links, chances = current_group().from_main(lambda: _likely_links(teacher, graph.edges("train"), rng, stage))
    # A fact may be guessed from either end, and then takes the mean.
    facts = np.where(links[:, 1:2] & 1, links[:, ::-1], links) // [1, 2, 1]
    firsts, kinds = distinct_rows(list(facts.T))
    chances = np.bincount(kinds, chances) / np.bincount(kinds)
    kept = chances >= _LEAST_CHANCE
    own_run.reporter.say(f"Expects {chances[kept].sum():,.0f} missing facts among {kept.sum():,} guesses")
    return PseudoLabels(facts[firsts[kept]], chances[kept].astype(np.float32))


def _teachers_run(student: Model, run: Run) -> Run:
    """Its checkpoints are the student's, with the teacher inside."""
    whole, resumed = run.budget, None
    if run.resumed:
        whole.restore(run.resumed[1]["budget"])
        parts, state = run.resumed[1]["teacher"]
        resumed = Model(*contents_from(parts, Path(), torch.device("cpu"))), state
    steps = whole.steps and max(1, round(_SHARE_FOR_TRAINING * whole.steps))
    return evolve(
        run,
        budget=Budget(steps, whole.seconds and _SHARE_FOR_TRAINING * whole.seconds, monotonic()),
        reporter=run.reporter.within("teacher"),
        validate=False,
        resumed=resumed,
        enclose=lambda teacher, state: (
            student,
            {"teacher": (parts_of(teacher.contents), state), "budget": whole.state()},
        ),
    )


@torch.no_grad()
def _likely_links(teacher: Fuzzy, edges: Edges, rng: np.random.Generator, spent: Stage) -> tuple[Ids, np.ndarray]:
    """[n, 3] absent links, directed, from each (source, relation) that has a stored one, while there is time."""
    extractor, links, chances = FeatureExtractor(teacher, edges), [], []
    groups = edges.group_relations.argsort(kind="stable")
    for start in rng.permutation(np.arange(0, len(groups), extractor.rows_at_once)):
        chosen = groups[start : start + extractor.rows_at_once]
        sources, relations = edges.group_sources[chosen], edges.group_relations[chosen]
        rows = extractor.describe(sources, relations)
        owners = torch.from_numpy(rows.owners)
        odds = teacher.calibrator.candidates(rows.sources, torch.from_numpy(relations), owners, rows.pairs)
        likely = (chance := odds.sigmoid().numpy()) >= _LEAST_CHANCE / 3
        links.append(np.stack([sources[rows.owners], relations[rows.owners], rows.candidates], axis=1)[likely])
        chances.append(chance[likely])
        if spent() >= 1:
            break
    return np.concatenate(links), np.concatenate(chances)
