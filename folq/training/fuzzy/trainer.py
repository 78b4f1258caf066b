"""A run for the fuzzy backend: path rules and vectors without the first fold, then with it, then the calibrator."""

import copy
from typing import Any, cast

import numpy as np
import torch
from attrs import asdict, evolve

from folq.backends.devices.hardware import seeded
from folq.backends.devices.process_group import current_group
from folq.backends.devices.tensors import as_rows
from folq.backends.fuzzy.backend import Fuzzy
from folq.backends.fuzzy.feature_names import LATEST, WITH_TEXT
from folq.backends.fuzzy.predictor import Learned
from folq.backends.fuzzy.vectors import product
from folq.backends.model import Model
from folq.errors import ModelError
from folq.evaluation.protocol import held_out_queries, metrics_of, ranks_of
from folq.graph.edges import Edges
from folq.graph.graph import Graph
from folq.graph.sets import Ids
from folq.training.budget import Budget, least_steps
from folq.training.checkpoints import State
from folq.training.fuzzy.counting import count
from folq.training.fuzzy.finishing import Finisher
from folq.training.fuzzy.folds import Folds
from folq.training.fuzzy.learner import VectorLearner
from folq.training.fuzzy.precision import count_precision
from folq.training.fuzzy.recipe import FuzzyRecipe, default_minutes, default_recipe, step_seconds
from folq.training.fuzzy.rules import choose_reach
from folq.training.loop import train_steps
from folq.training.rng import StepRng
from folq.training.run import Run
from folq.training.settings import Settings

_MOST_HELD_OUT = 20_000
_ENOUGH_STEPS = 400  # However small the graph.
_SCORES_PER_VALIDATION = 1 << 24
_RULES_SHARE, _VECTORS_SHARE = 0.08, 0.55  # Of the run.
_BEFORE_FIRST_FOLD = 0.8  # Of the vectors' steps.
_RESTART = 0.7  # The learning rate then goes back to where it was this far through.
_EDGES_PER_RULE_EXAMPLE = 2048  # Read to count the rules' precision.


def plan(graph: Graph, settings: Settings) -> tuple[FuzzyRecipe, Budget]:
    if settings.preset == "paper":
        raise ModelError(f"there is no paper preset for {settings.model!r}", hint="Leave the preset out.")
    if settings.sizes:
        raise ModelError("sizes is a mapping, for embedding backends", hint='As in "bidag", sizes={"layers": 0}.')
    budget = Budget.of(settings.minutes, settings.steps, default_minutes(graph))
    recipe = default_recipe(graph, budget.minutes)
    focus = tuple(graph.relation_names.lookup(settings.focus).tolist())
    return evolve(recipe, batch_size=settings.batch_size or recipe.batch_size, focus=focus), budget


def fit(graph: Graph, name: str, recipe: FuzzyRecipe, run: Run) -> Model:
    if run.resumed:
        recipe = evolve(recipe, dim=run.resumed[0].sizes["dim"])  # An earlier release may have chosen another.
    graph, held_out = run.begin(graph, name, f"vectors of {recipe.dim}", _MOST_HELD_OUT)
    folds = Folds(graph, held_out, recipe.focused(len(graph.relations)), run.seed)
    edges = folds.index(folds.first.stored)
    if run.resumed:
        model = run.resumed[0]
    else:
        model = current_group().from_main(lambda: _with_rules(graph, name, recipe, folds, edges, held_out, run))

    trainer = _Trainer(model, graph, recipe, folds, edges, run)
    train_steps(trainer, run, "learning vectors", _VECTORS_SHARE / (1 - _RULES_SHARE))
    trainer.keep_earlier()

    backend = cast(Fuzzy, model.backend)
    learned, backend.calibrator = current_group().from_main(Finisher(backend, recipe, folds, run).finish)
    if learned:
        learned.entity_vectors, learned.relation_vectors = backend.entity_vectors, backend.relation_vectors
        backend.take(learned)
        model.sizes["rules"] = len(learned.rule_steps)
    work = _EDGES_PER_RULE_EXAMPLE * recipe.rule_examples
    count_precision(backend, folds.index(folds.facts), work, np.random.default_rng(run.seed))
    if not len(held_out):
        backend.earlier = None
        model.sizes.pop("earlier_rules", None)
    model.training |= _missing_shares(graph, folds) | {"calibrated_on": len(folds.first.hidden)}
    return run.finish(model)


def _with_rules(
    graph: Graph, name: str, recipe: FuzzyRecipe, folds: Folds, edges: Edges, held_out: Ids, run: Run
) -> Model:
    store = run.corpus.store(graph, run.device, run.reporter) if run.corpus else None
    stage, rng = run.stage("finding rules", _RULES_SHARE), np.random.default_rng(run.seed)
    learned = count(
        edges, folds.first.stored, choose_reach(edges), recipe, rng, stage, store.of_known() if store else None
    )
    run.say(f"Found {len(learned.rule_steps) // 2:,} rules")
    sizes: dict[str, Any] = {"dim": recipe.dim, "hidden": recipe.hidden, "features": asdict(LATEST)}
    sizes |= {"rules": len(learned.rule_steps), "profiled": learned.profiles.shape[1]}
    if store:
        sizes |= {"features": asdict(WITH_TEXT), "text": store.sizes}
    with seeded(run.seed):
        backend = Fuzzy(edges.entity_count, edges.direction_count, **sizes).eval()
    backend.take(learned)
    backend.texts = store
    record = {"recipe": asdict(recipe) | {"focus": graph.relation_names.spell(np.array(recipe.focus, np.int64))}}
    return Model(name, backend, sizes, graph.entity_names, graph.relation_names, held_out, record | {"history": []})


class _Trainer:
    """The model takes the vectors at each validation and checkpoint, so it holds sound ones if they later diverge.

    If the first fold is part of `train`, the last steps learn it too. The model keeps what it had learned before.
    """

    def __init__(self, model: Model, graph: Graph, recipe: FuzzyRecipe, folds: Folds, edges: Edges, run: Run) -> None:
        self.model = model
        self._backend = cast(Fuzzy, model.backend).cpu()
        self._folds = folds
        self._turn = _BEFORE_FIRST_FOLD if len(folds.first.stored) < len(folds.facts) else 1.0
        self._learner = VectorLearner(
            edges, recipe, np.random.default_rng(run.seed), StepRng(run.seed, run.device), run.bf16
        )
        if run.resumed:
            state = run.resumed[1]["learner"]
            self._learner.restore(state, self._backend.entity_vectors, self._backend.relation_vectors)
        if self._backend.earlier:
            self._learner.learn_from(folds.index(folds.facts))
        self._take_vectors()

        seconds = step_seconds(recipe, edges.entity_count)
        enough = max(_ENOUGH_STEPS, round(recipe.most_epochs * len(edges.groups) / self._learner.batch_size))
        self.least_steps = least_steps(seconds)
        self._most_steps = run.budget.most_steps(seconds, _VECTORS_SHARE, enough)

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
        if progress < self._turn:
            return self._learner.step(progress / self._turn)
        if not self._backend.earlier:
            self._take_vectors()
            self.keep_earlier()
            self._learner.learn_from(self._folds.index(self._folds.facts))
        return self._learner.step(_RESTART + (1 - _RESTART) * (progress - self._turn) / (1 - self._turn))

    def keep_earlier(self) -> None:
        backend = self._backend
        if self._turn < 1 and not backend.earlier:
            backend.earlier = Learned(0, 0, 0, 0, 0)
            for name, tensor in backend.named_buffers(recurse=False):
                setattr(backend.earlier, name, tensor.half() if name == "entity_vectors" else tensor.clone())
            backend.earlier.text_maps = copy.deepcopy(backend.text_maps)
            self.model.sizes["earlier_rules"] = len(backend.rule_steps)

    def is_sound(self) -> bool:
        return bool((self._learner.entities.sum() + self._learner.relations.sum()).isfinite())

    def validate(self) -> tuple[dict[str, Any], str]:
        self._take_vectors()
        self.model.training["recipe"]["steps"] = self.steps
        if not self._queries:
            return {"valid_mrr": {}}, ""
        (queries,) = self._queries
        entities, relations = self._learner.entities, self._learner.relations
        if earlier := self._backend.earlier:  # The later ones may have learned these facts.
            entities, relations = earlier.entity_vectors.float(), earlier.relation_vectors
        scores = product(entities[queries.ids[:, 0]], relations[queries.ids[:, 1]]) @ entities.T
        mrr = metrics_of(queries, ranks_of(queries, [as_rows(scores)])).mrr
        return {"valid_mrr": {"1p": mrr}}, f"valid 1p MRR of the vectors alone {100 * mrr:.1f}"

    def snapshot(self) -> State:
        self._take_vectors()
        return {"learner": self._learner.state()}

    def _take_vectors(self) -> None:
        self._backend.entity_vectors = self._learner.entities.to("cpu", copy=True)
        self._backend.relation_vectors = self._learner.relations.to("cpu", copy=True)


def _missing_shares(graph: Graph, folds: Folds) -> dict[str, Any]:
    """Of the true facts: over all, and for each relation."""
    overall = folds.missing[folds.facts[:, 1]].mean()
    shares = (folds.missing / (1 + folds.missing)).round(4).tolist()
    return {
        "missing_share": round(float(overall / (1 + overall)), 4),
        "missing_shares": dict(zip(graph.relations, shares, strict=True)),
    }
