"""A fuzzy model, trained first, guesses which facts are missing, so that an embedding can learn to expect them.

Without guesses, the likeliest missing answers are the very negatives that a model is pushed hardest to reject.
"""

from pathlib import Path
from typing import cast

import numpy as np
import torch
from attrs import evolve

from folq.backends.devices.process_group import current_group
from folq.backends.fuzzy.backend import Fuzzy
from folq.backends.model import Model
from folq.backends.storage import contents_from, parts_of
from folq.graph.directions import is_backward, relation_of
from folq.graph.edges import Edges
from folq.graph.graph import Graph
from folq.graph.sets import Ids, distinct_rows
from folq.graph.types import Types
from folq.training.embedding.pools import PseudoLabels
from folq.training.fuzzy.recipe import default_recipe
from folq.training.fuzzy.trainer import fit
from folq.training.progress import Stage
from folq.training.run import Run

TEACHERS_SHARE = 0.2  # Of the run.
_SHARE_FOR_TRAINING = 0.09  # Likewise. Guessing has the rest.
_LEAST_SHARE_GUESSED = 0.1  # Of the sources, when time is short.
_LEAST_CHANCE = 0.003


def guess_missing_facts(student: Model, graph: Graph, run: Run) -> PseudoLabels:
    """From the `train` split, with chances calibrated on `valid`."""
    own_run = _teachers_run(student, run)
    teacher = cast(Fuzzy, fit(graph, "fuzzy", default_recipe(graph, own_run.budget.minutes), own_run).backend)
    stage = evolve(own_run, end=TEACHERS_SHARE).stage("guessing", 1)
    rng = np.random.default_rng(run.seed)
    links, chances = current_group().from_main(lambda: _likely_links(teacher, graph.edges("train"), rng, stage))
    facts = np.where(is_backward(links[:, 1:2]), links[:, ::-1], links)
    facts[:, 1] = relation_of(facts[:, 1])
    firsts = distinct_rows(list(facts.T))[0]  # A fact may be guessed from both its ends.
    own_run.say(f"Expects {chances[firsts].sum():,.0f} missing facts among {len(firsts):,} guesses")
    return PseudoLabels(facts[firsts], chances[firsts])


def _teachers_run(student: Model, run: Run) -> Run:
    """Its checkpoints are the student's, with the teacher inside."""
    resumed = None
    if run.resumed:
        parts, state = run.resumed[1]["teacher"]
        resumed = Model(*contents_from(parts, Path(), torch.device("cpu"))), state
    return evolve(
        run,
        budget=run.budget.part(_SHARE_FOR_TRAINING),
        validate=False,
        resumed=resumed,
        prefix="teacher: ",
        end=_SHARE_FOR_TRAINING,
        enclose=lambda teacher, state: (student, {"teacher": (parts_of(teacher.contents), state)}),
    )


def _likely_links(teacher: Fuzzy, edges: Edges, rng: np.random.Generator, stage: Stage) -> tuple[Ids, np.ndarray]:
    """[n, 3] absent links, directed, from each (source, relation) that has a stored one, while there is time."""
    ids = np.arange(edges.entity_count), np.arange(relation_of(edges.direction_count))
    scorer = teacher.link_scorer(edges, *ids, Types())
    links, chances = [], []
    groups = edges.group_relations.argsort(kind="stable")
    starts = rng.permutation(np.arange(0, len(groups), scorer.rows_at_once))
    for start in starts:
        chosen = groups[start : start + scorer.rows_at_once]
        sources, relations = edges.group_sources[chosen], edges.group_relations[chosen]
        rows = scorer.predict(sources, relations)
        owners, targets = np.divmod(np.flatnonzero(rows >= _LEAST_CHANCE), edges.entity_count)
        links.append(np.stack([sources[owners], relations[owners], targets], axis=1))
        chances.append(rows[owners, targets])
        work_done = len(links) / len(starts)
        if stage(work_done, work_done / _LEAST_SHARE_GUESSED) >= 1:
            break
    return np.concatenate(links), np.concatenate(chances)
