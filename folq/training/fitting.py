"""A whole run: choose its recipe and budget, open its folder, and hand it to the backend's trainer."""

from collections.abc import Mapping
from contextlib import closing
from functools import partial
from types import ModuleType
from typing import Any, cast

import torch
from numba.core import event

from folq.backends.devices.hardware import choose_device, has_fast_bf16
from folq.backends.devices.process_group import current_group
from folq.backends.embedding import Embedding
from folq.backends.fuzzy.backend import Fuzzy
from folq.backends.model import Model
from folq.backends.registry import backend_class
from folq.backends.storage import Folder
from folq.backends.text.texts import Text
from folq.errors import ModelError
from folq.evaluation.splits import seen_facts
from folq.graph.graph import Graph
from folq.training.budget import Clock
from folq.training.checkpoints import Checkpoints, identity_of
from folq.training.corpus import Corpus
from folq.training.embedding import trainer as embedding_trainer
from folq.training.fuzzy import trainer as fuzzy_trainer
from folq.training.progress import reporting
from folq.training.run import Run
from folq.training.settings import Settings

_TRAINERS: dict[type, ModuleType] = {Fuzzy: fuzzy_trainer, Embedding: embedding_trainer}
"""Each has `plan(graph, settings)`, which gives a recipe and a budget, and `fit(graph, name, recipe, run)`."""


def fit_model(
    graph: Graph,
    settings: Settings,
    texts: Mapping[str, Text],
    clock: Clock,
    device: str | None,
    progress: bool,
    out: Folder | None,
    resume: bool,
    overwrite: bool,
) -> Model:
    """Train on the `train` split of a `learnable` graph, and on the `texts` if the settings name an encoder."""
    group = current_group()
    with clock.paused():
        trainer = _trainer_of(settings.model)
        target = choose_device(device)
        group.train_on(target)
    recipe, budget = trainer.plan(graph, settings)
    if recipe.batch_size < group.size:
        raise ModelError(f"a batch of {recipe.batch_size} cannot be shared among {group.size} processes")

    identity = identity_of(graph, settings, budget, recipe.batch_size)
    corpus = None
    if settings.encoder is not None:
        with clock.paused():
            corpus = group.from_main(partial(Corpus.of, settings.encoder, texts, progress))
        identity |= corpus.identity

    checkpoints = Checkpoints(out if group.is_main else None, identity)
    with closing(checkpoints), event.install_listener("numba:compiler_lock", _PauseWhileCompiling(clock)):
        model, state = group.from_main(lambda: checkpoints.open(resume, overwrite)) or (None, None)
        if state:
            clock.restore(state["elapsed"])
        with reporting(progress and group.is_main, budget, clock) as reporter:
            if model and not state:
                reporter.say(f"The run in {out} is finished already")
            else:
                bf16 = settings.precision == "auto" and has_fast_bf16(target)
                resumed = (model, state) if model and state else None
                run = Run(
                    budget, reporter, settings.seed, target, bf16, settings.validate, checkpoints, resumed, corpus
                )
                model = cast(Model, trainer.fit(graph, settings.model, recipe, run))
                model.seen = seen_facts(graph, model.held_out)
                checkpoints.finish(model)
                if out is not None:
                    reporter.say(f"Saved to {out}")
    cast(torch.nn.Module, model.backend).to(target)  # A fuzzy model is put together on the CPU.
    return model


def _trainer_of(name: str) -> ModuleType:
    for family, trainer in _TRAINERS.items():
        if issubclass(backend_class(name), family):
            return trainer
    raise ModelError(f"{name!r} has nothing to train", hint="For exact answers, ask without a model.")


class _PauseWhileCompiling(event.Listener):  # type: ignore[misc]
    """numba holds its compiler's lock while it compiles a kernel, or loads one from its cache."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock

    def on_start(self, _: Any) -> None:
        self._clock.pause()

    def on_end(self, _: Any) -> None:
        self._clock.resume()
