"""`folq.train`. torch is imported only when it is called."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from attrs import evolve

from folq.api.graph import load, relation_ids
from folq.api.models import Model
from folq.backends.text.texts import Text, texts_of
from folq.errors import DataError, ModelError
from folq.evaluation.splits import learnable
from folq.graph.graph import Graph
from folq.training.budget import Clock
from folq.training.settings import Settings, encoder_name
lazy from folq.training.fitting import fit_model

DEFAULT_MODEL = "fuzzy"


def train(
    kg: Any,
    model: str = DEFAULT_MODEL,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    focus: Iterable[str] | None = None,
    text: bool | str | os.PathLike[str] | None = False,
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

    With no budget, the work is sized to the graph, and the same graph and seed give the same model. `steps` sets the
    number of updates instead, and `minutes` lets the clock decide. `preset="paper"` takes the published sizes, loss
    and schedule. `sizes` replaces arguments of an embedding backend, as in `{"layers": 0}`. `focus` names the
    relations that a fuzzy model should spend more of its work on. With `text`, it learns from labels and
    descriptions too, through a pretrained encoder: the default one, another from the model hub, or that in a folder.

    With `out`, that folder gets checkpoints and then the model, and `resume` goes on from the last of them.
    """
    clock = Clock()
    settings = Settings.checked(
        model, preset, precision, validate, minutes=minutes, steps=steps, sizes=sizes, batch_size=batch_size, seed=seed
    )
    whole = load(kg)
    graph = learnable(whole)
    if not len(graph.facts("train")):
        raise DataError("the train split has no facts")
    if focus is not None:
        names = sorted(set(whole.relation_names.spell(relation_ids(whole, focus))))
        if lacking := [name for name in names if name not in graph.relation_names.ids]:
            raise DataError(f"the train split has no facts of {lacking[0]!r} to focus on")
        settings = evolve(settings, focus=tuple(names))
    settings = evolve(settings, encoder=encoder_name(text))
    with clock.paused():
        texts = {} if settings.encoder is None else _texts(whole, graph, model)
        fit = fit_model  # This is what imports torch.
    return Model(*fit(graph, settings, texts, clock, device, progress, out, resume, overwrite).contents)


def _texts(whole: Graph, learned: Graph, model: str) -> dict[str, Text]:
    """Of all the entities, those that `train` lacks included."""
    if model != "fuzzy":
        raise ModelError(f"only the fuzzy model learns from text, and {model!r} does not", hint="Leave text out.")
    texts = texts_of(whole, whole.entities)
    if texts.keys().isdisjoint(learned.entities):
        hint = "Load the graph with labels=, descriptions= or nodes= (--labels, --descriptions, --nodes)."
        raise DataError("no entity of train has a label, a description or a name made of words", hint=hint)
    return texts
