"""`folq.evaluate` and `folq.report`."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from attrs import asdict

from folq.api.graph import load
from folq.api.models import ModelLike, as_model, check_beam
from folq.backends.model import Model
from folq.compiler.program import UNIONS
from folq.errors import DataError, FolqError, ModelError, check_choice
from folq.evaluation.metrics import Results
from folq.evaluation.shapes import SHAPES
from folq.evaluation.splits import learnable, with_valid
from folq.extras import optional
from folq.graph.edges import renumber
from folq.graph.graph import Graph
from folq.render.evaluation import evaluation_page
from folq.render.export import FilePath, write_file
from folq.render.report import report_page
lazy from folq.evaluation.cardinality import correlate_sizes
lazy from folq.evaluation.details import measure_in_detail
lazy from folq.evaluation.protocol import held_out_queries, measure, supported_shapes

EVALUATED_SPLITS = ("valid", "test")
STORED_FACTS = ("train", "train+valid")


class Evaluation(Results):
    """What `folq.evaluate` returns: a mapping from shape to metrics, which prints as tables."""

    def to_pandas(self) -> Any:
        return optional("pandas", "to_pandas").DataFrame(self._records())

    def to_polars(self) -> Any:
        return optional("polars", "to_polars").DataFrame(self._records())

    def __repr__(self) -> str:
        return repr(evaluation_page(self))

    def _repr_html_(self) -> str:
        return evaluation_page(self)._repr_html_()

    def _records(self) -> list[dict[str, Any]]:
        return [{"shape": shape, **asdict(metrics)} for shape, metrics in self.items()]


def report(model: ModelLike, path: FilePath, evaluation: Evaluation | None = None) -> None:
    """Chart the model's training in an .html file. An `evaluation` adds its tables and calibration curves."""
    write_file(path, ("html",), lambda _: report_page(as_model(model), evaluation).encode(errors="backslashreplace"))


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
    able = supported_shapes(model.backend.operators, union)
    wanted = [shapes] if isinstance(shapes, str) else list(shapes or SHAPES)
    for shape in wanted:
        check_choice("shape", shape, SHAPES)
    if union != "dnf" and "2u" not in able:
        raise ModelError(f"{model.name} has no complement, which De Morgan unions need", hint="Use DNF unions.")
    queries, published = held_out_queries(graph, split, [shape for shape in able if shape in wanted], per_shape)
    consulted = graph.edges(*stored.split("+"))
    notes = _caveats(model, split)
    if not detailed:
        measured = measure(model, graph, consulted, queries, union, beam)
        return Evaluation(model.name, split, stored, union, published, measured, notes=notes)
    cardinality = correlate_sizes(model, graph, queries, union)
    details = measure_in_detail(model, graph, consulted, graph.edges("train", "valid", split), queries, union, beam)
    return Evaluation(model.name, split, stored, union, published, *details, cardinality=cardinality, notes=notes)


def _caveats(model: Model, split: str) -> tuple[str, ...]:
    if "missing_share" not in model.training:
        taught = split == "valid" and model.training.get("queries") == "sampled with guesses"
        return ("The model's teacher was calibrated on valid, so these figures flatter it a little.",) if taught else ()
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
