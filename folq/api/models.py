"""Training, loading and evaluating models. torch is imported only when one of these is called."""

import math
import os
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from time import monotonic
from typing import Any

from attrs import evolve

from folq.backends.model import Model
from folq.backends.registry import backend_class
from folq.compiler.program import UNIONS
from folq.compiler.shapes import SHAPES
from folq.errors import DataError, FolqError, ModelError, check_choice
from folq.graph.edges import renumber
from folq.graph.graph import Graph
from folq.graph.loading import load
from folq.training import recipes
from folq.training.budget import Budget
from folq.training.fuzzy import recipe as fuzzy_recipe
from folq.training.metrics import Evaluation
from folq.training.splits import learnable, with_valid

DEFAULT_MODEL = "fuzzy"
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

    from folq.backends.embedding import Embedding
    from folq.backends.fuzzy.backend import Fuzzy
    from folq.backends.hardware import choose_device, has_fast_bf16
    from folq.training.checkpoints import Checkpoints, fingerprint
    from folq.training.fuzzy.trainer import fit_fuzzy
    from folq.training.progress import reporting
    from folq.training.run import Run
    from folq.training.trainer import fit

    is_fuzzy = issubclass(backend_class(model), Fuzzy)
    if not (is_fuzzy or issubclass(backend_class(model), Embedding)):
        raise ModelError(f"{model!r} has nothing to train", hint="For exact answers, ask without a model.")
    recipe: Any
    if preset == "paper":
        recipe = recipes.paper_recipe(model, graph)
        steps = steps or (None if minutes else recipe.steps)
    elif is_fuzzy:
        minutes = minutes or (None if steps else fuzzy_recipe.default_minutes(graph))
        recipe = fuzzy_recipe.default_recipe(graph, minutes, steps)
    else:
        minutes = minutes or (None if steps else recipes.default_minutes(graph))
        recipe = recipes.default_recipe(model, graph, minutes, steps)
    if sizes:
        if is_fuzzy or not isinstance(sizes, Mapping):
            raise ModelError("sizes is a mapping, for embedding backends", hint='As in "bidag", sizes={"layers": 0}.')
        recipe = recipes.with_sizes(recipe, backend_class(model), sizes)
    recipe = evolve(recipe, batch_size=int(batch_size or recipe.batch_size))
    budget, target = Budget(steps and int(steps), minutes and 60 * float(minutes), started), choose_device(device)
    identity = {
        "graph": fingerprint(graph),
        "model": model,
        "minutes": minutes and float(minutes),
        "steps": steps and int(steps),
    }
    identity |= {
        "preset": preset or "default",
        "batch size": recipe.batch_size,
        "precision": precision,
        "seed": int(seed),
    }
    checkpoints = Checkpoints(out, identity | {"validation": bool(validate), "sizes": dict(sizes or {})})
    earlier, state = checkpoints.open(resume, overwrite, target) or (None, None)
    with reporting(progress) as reporter:
        if earlier and state is None:
            reporter.say(f"The run in {out} is finished already")
            return earlier
        bf16, resumed = precision == "auto" and has_fast_bf16(target), (earlier, state) if earlier and state else None
        run = Run(budget, reporter, int(seed), target, bf16, validate, checkpoints, resumed)
        checkpoints.finish(trained := (fit_fuzzy if is_fuzzy else fit)(graph, model, recipe, run))
        if out is not None:
            reporter.say(f"Saved to {out}")
    return trained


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


def check_beam(beam: object, model: Model | None) -> None:
    if beam is not None and not (isinstance(beam, Integral) and int(beam) > 0):
        raise FolqError(f"beam must be a whole number, 1 or more, not {beam!r}")
    if beam is not None and not (model and model.searches):
        raise FolqError("only the fuzzy model has a beam", hint="Leave it out. To limit the rows, use top.")


def evaluate(
    model: ModelLike,
    kg: Any,
    split: str | None = None,
    stored: str = "train",
    union: str = "dnf",
    *,
    shapes: Iterable[str] | None = None,
    per_shape: int | None = None,
    beam: int | None = None,
    detailed: bool = True,
) -> Evaluation:
    """Filtered MRR and Hits@1/3/10 per shape, on `split`: by default `test`, or `valid` if there is no `test`.

    `stored` names the facts that a backend may consult while it scores. Embedding models consult none.
    `detailed` adds two baselines, the split by missing links and, for the fuzzy model, calibration.
    """
    from folq.training.cardinality import correlate_sizes
    from folq.training.evaluation import held_out_queries, measure, supported_shapes
    from folq.training.report import measure_in_detail

    if per_shape is not None and not (isinstance(per_shape, Integral) and per_shape > 0):
        raise FolqError(f"per_shape must be a whole number, 1 or more, not {per_shape!r}")
    check_choice("stored facts", stored, STORED_FACTS)
    check_choice("union", union, UNIONS)
    model = as_model(model)
    check_beam(beam, model)
    graph = _with_split(learnable(load(kg)), model)
    split = split or ("test" if "test" in graph.splits else "valid")
    check_choice("split", split, EVALUATED_SPLITS)
    if split not in graph.splits:
        others = [other for other in EVALUATED_SPLITS if other in graph.splits]
        hint = f"Evaluate on {others[0]}." if others else "Load a folder with train, valid and test files."
        raise DataError(f"the graph has no {split} facts about the entities of train", hint=hint)
    if split in stored:
        raise DataError("the split being evaluated cannot count as stored", hint="Use stored facts = train.")
    able, wanted = (
        supported_shapes(model.backend.operators, union),
        [shapes] if isinstance(shapes, str) else list(shapes or SHAPES),
    )
    for shape in wanted:
        check_choice("shape", shape, SHAPES)
    if union != "dnf" and "2u" not in able:
        raise ModelError(f"{model.name} has no complement, which De Morgan unions need", hint="Use DNF unions.")
    queries, published = held_out_queries(graph, split, [shape for shape in able if shape in wanted], per_shape)
    consulted, notes = graph.edges(*stored.split("+")), _caveats(model, split)
    if not detailed:
        measured = measure(model, graph, consulted, queries, union, beam)
        return Evaluation(model.name, split, stored, union, published, measured, notes=notes)
    cardinality = correlate_sizes(model, graph, queries, union)
    details = measure_in_detail(model, graph, consulted, graph.edges("train", "valid", split), queries, union, beam)
    return Evaluation(model.name, split, stored, union, published, *details, cardinality=cardinality, notes=notes)


def _caveats(model: Model, split: str) -> tuple[str, ...]:
    if "missing_share" not in model.training:
        return ()
    assumption = f"Scores assume that the stored facts lack {model.training['missing_share']:.1%} of the true ones."
    flattery = "The model was calibrated on valid, so these figures flatter it."
    return (assumption, flattery) if split == "valid" else (assumption,)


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
