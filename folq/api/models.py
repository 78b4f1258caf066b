"""Training, loading and evaluating models. torch is imported only when one of these is called."""

import math
import os
from numbers import Integral, Real
from time import monotonic
from typing import Any

from attrs import evolve

from folq.backends.model import Model
from folq.backends.registry import backend_class
from folq.compiler.program import UNIONS
from folq.errors import DataError, ModelError, check_choice
from folq.graph.graph import Graph
from folq.graph.loading import load
from folq.training.budget import Budget
from folq.training.metrics import Evaluation
from folq.training.recipes import default_minutes, default_recipe, paper_recipe
from folq.training.splits import learnable, renumber, with_valid

DEFAULT_MODEL = "cyle"
PRESETS = ("default", "paper")
PRECISIONS = ("auto", "fp32")
EVALUATED_SPLITS = ("valid", "test")
STORED_FACTS = ("train", "train+valid")

ModelLike = Model | str | os.PathLike[str]


def train(
    kg: Any,
    model: str = DEFAULT_MODEL,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    preset: str | None = None,
    batch_size: int | None = None,
    precision: str = "auto",
    seed: int = 0,
    device: str | None = None,
    validate: bool = True,
    progress: bool = True,
) -> Model:
    """Train the backend `model` on the `train` split of `kg`, a graph or anything that `folq.load` reads.

    `minutes` bounds the whole call; `steps` counts optimiser updates instead. With neither, the budget is
    sized to the graph. `preset="paper"` takes the published sizes, loss and schedule.
    """
    started = monotonic()
    check_choice("preset", preset or "default", PRESETS, ModelError)
    check_choice("precision", precision, PRECISIONS, ModelError)
    _check_numbers(minutes, steps, batch_size, seed)
    graph = learnable(load(kg))
    if not len(graph.facts("train")):
        raise DataError("the train split has no facts")

    from folq.backends.embedding import Embedding
    from folq.backends.hardware import choose_device
    from folq.training.progress import reporting
    from folq.training.trainer import fit

    if not issubclass(backend_class(model), Embedding):
        raise ModelError(f"{model!r} has nothing to train", hint="For exact answers, ask without a model.")
    if preset == "paper":
        recipe = paper_recipe(model, graph)
        steps = steps or (None if minutes else recipe.steps)
    else:
        minutes = minutes or (None if steps else default_minutes(graph))
        recipe = default_recipe(model, graph, minutes, steps)
    recipe = evolve(recipe, batch_size=int(batch_size or recipe.batch_size))
    budget = Budget(steps, minutes and 60 * minutes, started)
    with reporting(progress) as reporter:
        return fit(
            graph,
            model,
            recipe,
            budget,
            reporter,
            seed=int(seed),
            device=choose_device(device),
            reduced_precision=precision == "auto",
            validate=validate,
        )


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


def load_model(folder: str | os.PathLike[str], device: str | None = None) -> Model:
    """Open a folder that `Model.save` wrote, on `device` or, by default, on CUDA where there is one."""
    from folq.backends.storage import read_model

    return read_model(folder, device)


def as_model(model: ModelLike) -> Model:
    if isinstance(model, str | os.PathLike):
        return load_model(model)
    if not isinstance(model, Model):
        raise ModelError(
            f"{type(model).__name__} is not a model", hint="Pass what folq.train or folq.load_model returns."
        )
    return model


def evaluate(
    model: ModelLike, kg: Any, split: str | None = None, stored: str = "train", union: str = "dnf"
) -> Evaluation:
    """Filtered MRR and Hits@1/3/10 per shape, on `split`: by default `test`, or `valid` if there is no `test`.

    `stored` names the facts that a backend may consult while it scores. BiDAG and CylE consult none.
    """
    from folq.training.evaluation import held_out_queries, measure, supported_shapes

    check_choice("stored facts", stored, STORED_FACTS)
    check_choice("union", union, UNIONS)
    model = as_model(model)
    graph = _with_split(learnable(load(kg)), model)
    split = split or ("test" if "test" in graph.splits else "valid")
    check_choice("split", split, EVALUATED_SPLITS)
    if split not in graph.splits:
        others = [other for other in EVALUATED_SPLITS if other in graph.splits]
        hint = f"Evaluate on {others[0]}." if others else "Load a folder with train, valid and test files."
        raise DataError(f"the graph has no {split} facts about the entities of train", hint=hint)
    if split in stored:
        raise DataError("the split being evaluated cannot count as stored", hint="Use stored facts = train.")
    shapes = supported_shapes(model.backend.operators, union)
    if union != "dnf" and "2u" not in shapes:
        raise ModelError(f"{model.name} has no complement, which De Morgan unions need", hint="Use DNF unions.")
    queries, published = held_out_queries(graph, split, shapes)
    measured = measure(model, graph, graph.edges(*stored.split("+")), queries, union)
    return Evaluation(model.name, split, stored, union, published, measured)


def _with_split(graph: Graph, model: Model) -> Graph:
    """Check that the model knows the graph. One with no `valid` gets the facts that training held out."""
    for kind, names, ids in (
        ("entities", graph.entities, model.entity_ids(graph)),
        ("relations", graph.relations, model.relation_ids(graph)),
    ):
        if unseen := [names[i] for i in (ids < 0).nonzero()[0]]:
            message = f"the model has never seen {len(unseen):,} of the graph's {kind}, such as {unseen[0]!r}"
            raise ModelError(message, hint="Evaluate it on the graph it was trained on.")
    if "valid" in graph.splits or not len(model.held_out):
        return graph
    entity_ids = graph.entity_names.lookup(model.entity_names.names)
    relation_ids = graph.relation_names.lookup(model.relation_names.names)
    return with_valid(graph, renumber(model.held_out, entity_ids, relation_ids))
