"""`folq.train`. torch is imported only when it is called."""

import math
import os
from collections.abc import Mapping
from contextlib import closing
from numbers import Integral, Real
from time import monotonic
from typing import Any, cast

from attrs import evolve
lazy import torch

from folq.api.graph import load
from folq.backends.model import Model
from folq.backends.registry import backend_class
from folq.errors import DataError, ModelError, check_choice
from folq.evaluation.splits import learnable
from folq.graph.graph import Graph
from folq.training.budget import Budget
from folq.training.embedding import recipes
from folq.training.fuzzy import recipe as fuzzy_recipe
lazy from folq.backends.devices.hardware import choose_device, has_fast_bf16
lazy from folq.backends.devices.process_group import current_group
lazy from folq.backends.embedding.base import Embedding
lazy from folq.backends.fuzzy.backend import Fuzzy
lazy from folq.training.checkpoints import Checkpoints, fingerprint
lazy from folq.training.embedding.trainer import fit
lazy from folq.training.fuzzy.trainer import fit_fuzzy
lazy from folq.training.progress import reporting
lazy from folq.training.run import Run

DEFAULT_MODEL = "fuzzy"
PRESETS = ("default", "paper")
PRECISIONS = ("auto", "fp32")


def train(
    kg: Any,
    model: str = DEFAULT_MODEL,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    preset: str | None = None,
    sizes: Mapping[str, Any] | None = None,
    batch_size: int | None = None,
    precision: str = "auto",
    seed: int = 0,
    device: str | None = None,
    validate: bool = True,
    progress: bool = True,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> Model:
    """Train the backend `model` on the `train` split of `kg`, a graph or anything that `folq.load` reads.

    `minutes` bounds the whole call; `steps` counts optimiser updates instead. With neither, the budget is
    sized to the graph. `preset="paper"` takes the published sizes, loss and schedule. `sizes` replaces
    arguments of an embedding backend, as in `{"layers": 0}`.

    With `out`, that folder gets checkpoints and then the model, and `resume` goes on from the last of them.
    """
    started = monotonic()
    check_choice("preset", preset or "default", PRESETS, ModelError)
    check_choice("precision", precision, PRECISIONS, ModelError)
    _check_numbers(minutes, steps, batch_size, seed)
    graph = learnable(load(kg))
    if not len(graph.facts("train")):
        raise DataError("the train split has no facts")

    is_fuzzy = issubclass(backend_class(model), Fuzzy)
    if not (is_fuzzy or issubclass(backend_class(model), Embedding)):
        raise ModelError(f"{model!r} has nothing to train", hint="For exact answers, ask without a model.")
    given = Budget(steps and int(steps), minutes and 60 * float(minutes), started)
    recipe, budget = _plan(model, graph, is_fuzzy, preset, given)
    if sizes:
        if is_fuzzy or not isinstance(sizes, Mapping):
            raise ModelError("sizes is a mapping, for embedding backends", hint='As in "bidag", sizes={"layers": 0}.')
        recipe = recipes.with_sizes(recipe, backend_class(model), sizes)
    recipe = evolve(recipe, batch_size=int(batch_size or recipe.batch_size))
    target = choose_device(device)
    current_group().train_on(target)
    identity = {
        "graph": fingerprint(graph),
        "model": model,
        "minutes": budget.seconds and round(budget.minutes, 9),
        "steps": budget.steps,
        "preset": preset or "default",
        "sizes": dict(sizes or {}),
        "batch size": recipe.batch_size,
        "precision": precision,
        "seed": int(seed),
        "validation": bool(validate),
    }
    if recipe.batch_size < current_group().size:
        raise ModelError(f"a batch of {recipe.batch_size} cannot be shared among {current_group().size} processes")
    checkpoints = Checkpoints(out if current_group().is_main else None, identity)
    with closing(checkpoints), reporting(progress and current_group().is_main) as reporter:
        found = current_group().from_main(lambda: checkpoints.open(resume, overwrite, torch.device("cpu")))
        earlier, state = found or (None, None)
        if earlier and state is None:
            reporter.say(f"The run in {out} is finished already")
            cast(torch.nn.Module, earlier.backend).to(target)
            return earlier
        bf16, resumed = precision == "auto" and has_fast_bf16(target), (earlier, state) if earlier and state else None
        run = Run(budget, reporter, int(seed), target, bf16, validate, checkpoints, resumed)
        checkpoints.finish(trained := (fit_fuzzy if is_fuzzy else fit)(graph, model, recipe, run))
        cast(torch.nn.Module, trained.backend).to(target)  # A fuzzy model is put together on the CPU.
        if out is not None:
            reporter.say(f"Saved to {out}")
    return trained


def _plan(model: str, graph: Graph, is_fuzzy: bool, preset: str | None, budget: Budget) -> tuple[Any, Budget]:
    """The recipe, and the budget, which it sets if the caller did not."""
    is_given = budget.steps or budget.seconds
    if preset == "paper":
        recipe = recipes.paper_recipe(model, graph)
        return recipe, budget if is_given else evolve(budget, steps=recipe.steps)
    if not is_given:
        budget = evolve(budget, seconds=60 * (fuzzy_recipe if is_fuzzy else recipes).default_minutes(graph))
    if is_fuzzy:
        return fuzzy_recipe.default_recipe(graph, budget.minutes), budget
    return recipes.default_recipe(model, graph, budget.minutes), budget


def _check_numbers(minutes: object, steps: object, batch_size: object, seed: object) -> None:
    if minutes is not None and steps is not None:
        raise ModelError("give minutes or steps, not both")
    if minutes is not None and not (isinstance(minutes, Real) and 0 < float(minutes) < math.inf):
        raise ModelError(f"minutes must be a positive number, not {minutes!r}")
    for name, value in (("steps", steps), ("batch size", batch_size)):
        if value is not None and not (isinstance(value, Integral) and int(value) > 0):
            raise ModelError(f"{name} must be a positive whole number, not {value!r}")
    if not (isinstance(seed, Integral) and 0 <= int(seed) < 2**63):
        raise ModelError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
