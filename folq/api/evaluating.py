"""`folq.evaluate`, `folq.evaluate_links` and `folq.report`."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from attrs import asdict

from folq.api.graph import load, relation_ids
from folq.api.models import ModelLike, as_model, check_beam
from folq.backends.model import Model
from folq.compiler.program import UNIONS
from folq.engine.evaluators import evaluator_for
from folq.errors import DataError, FolqError, ModelError, check_choice
from folq.evaluation.hardness import frequency_baseline
from folq.evaluation.held_out import caveats, check_has_split, held_out_split
from folq.evaluation.metrics import LinkMetrics, LinkResults, Results
from folq.evaluation.shapes import SHAPES
from folq.evaluation.splits import in_name_order, learnable
from folq.extras import optional
from folq.graph.graph import Graph
from folq.graph.sets import Ids, distinct
from folq.render.evaluation import evaluation_page, links_page
from folq.render.export import FilePath, write_file
from folq.render.report import report_page
from folq.render.tables import Page
lazy from folq.evaluation.cardinality import correlate_sizes
lazy from folq.evaluation.details import measure_in_detail
lazy from folq.evaluation.links import measure_relation
lazy from folq.evaluation.protocol import held_out_queries, measure, supported_shapes

STORED_FACTS = ("train", "train+valid")


class _Views:
    """Tables for a terminal, a notebook and a DataFrame."""

    def to_pandas(self) -> Any:
        return optional("pandas", "to_pandas").DataFrame(self._records())

    def to_polars(self) -> Any:
        return optional("polars", "to_polars").DataFrame(self._records())

    def __repr__(self) -> str:
        return repr(self._page())

    def _repr_html_(self) -> str:
        return self._page()._repr_html_()

    def _page(self) -> Page:
        raise NotImplementedError

    def _records(self) -> list[dict[str, Any]]:
        raise NotImplementedError


class Evaluation(_Views, Results):
    """What `folq.evaluate` returns: a mapping from shape to metrics."""

    def _page(self) -> Page:
        return evaluation_page(self)

    def _records(self) -> list[dict[str, Any]]:
        return [{"shape": shape, **asdict(metrics)} for shape, metrics in self.items()]


class LinkEvaluation(_Views, LinkResults):
    """What `folq.evaluate_links` returns."""

    def _page(self) -> Page:
        return links_page(self)

    def _records(self) -> list[dict[str, Any]]:
        return [{"relation": name, **asdict(metrics)} for name, metrics in self.relations.items()]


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
    relations: Iterable[str] | None = None,
    per_shape: int | None = None,
    beam: int | None = None,
    detailed: bool = True,
) -> Evaluation:
    """Filtered MRR and Hits@1/3/10 per shape, on `split`: by default `test`, or `valid` if there is no `test`.

    `stored` names the facts that a backend may consult while it scores. Embedding models consult none. With
    `relations`, only their held-out facts are to be found. `detailed` adds the traversal baseline, the split by
    missing links and, for the fuzzy model, calibration.
    """
    _check_count("per_shape", per_shape)
    check_choice("union", union, UNIONS)
    model, whole, split = _prepared(model, kg, split, stored)
    check_beam(beam, model)
    graph = learnable(whole)
    check_has_split(graph, split)
    _check_knows(model, graph)
    able = supported_shapes(model.backend.operators, union)
    wanted = [shapes] if isinstance(shapes, str) else list(shapes or SHAPES)
    for shape in wanted:
        check_choice("shape", shape, SHAPES)
    if union != "dnf" and "2u" not in able:
        raise ModelError(f"{model.name} has no complement, which De Morgan unions need", hint="Use DNF unions.")

    chosen = None if relations is None else relation_ids(whole, relations)
    if chosen is not None:
        chosen = graph.relation_names.lookup(whole.relation_names.spell(chosen))
    facts = len(_facts_of(graph, split, chosen))
    queries, published = held_out_queries(graph, split, [shape for shape in able if shape in wanted], per_shape, chosen)
    consulted = graph.edges(*stored.split("+"))
    title = model.name, split, stored, union, published
    basis: dict[str, Any] = {"facts": facts, "left_out": len(whole.facts(split)) - facts}
    basis["notes"] = tuple(caveats(model, split))
    if not detailed:
        measured = measure(evaluator_for(model, graph, consulted, beam), queries, union)
        return Evaluation(
            *title, measured, {"frequency": measure(frequency_baseline(graph, consulted), queries)}, **basis
        )
    details = measure_in_detail(model, graph, consulted, graph.edges("train", "valid", split), queries, union, beam)
    return Evaluation(*title, *details, cardinality=correlate_sizes(model, graph, queries, union), **basis)


def evaluate_links(
    model: ModelLike,
    kg: Any,
    relations: Iterable[str] | None = None,
    *,
    split: str | None = None,
    stored: str = "train",
    most: int | None = None,
) -> LinkEvaluation:
    """Filtered MRR, hits and average precision over the held-out facts, each asked for from both its ends.

    `relations` keeps to their facts, and `most` to a random sample. `split` and `stored` are as in `evaluate`.
    """
    _check_count("most", most)
    model, graph, split = _prepared(model, kg, split, stored)
    facts = _facts_of(graph, split, None if relations is None else relation_ids(graph, relations))
    facts = np.random.default_rng(0).permutation(in_name_order(graph, facts))[:most]

    consulted = graph.edges(*stored.split("+"))
    evaluator = evaluator_for(model, graph, consulted)
    baseline = frequency_baseline(graph, consulted)
    everyone = np.ones(len(graph.entities), bool)
    seen_entities, seen_relations = model.entity_ids(graph) >= 0, model.relation_ids(graph) >= 0
    can_ask = everyone if model.backend.is_inductive else seen_entities
    own, frequency = {}, {}
    for relation in distinct(facts[:, 1]).tolist():
        name, its_facts = graph.relations[relation], facts[facts[:, 1] == relation]
        own[name] = measure_relation(evaluator, graph.edges(), its_facts, can_ask & seen_relations[relation])
        frequency[name] = measure_relation(baseline, graph.edges(), its_facts, everyone)

    notes = caveats(model, split)
    if unseen := np.count_nonzero(~(seen_entities[facts[:, ::2]].all(axis=1) & seen_relations[facts[:, 1]])):
        notes.append(f"{unseen:,} facts have a name that the model was not trained on. They count like the others.")
    overall = asdict(LinkMetrics.mean(own.values()))
    left_out = len(graph.facts(split)) - len(facts)
    return LinkEvaluation(
        **overall,
        model=model.name,
        split=split,
        stored=stored,
        relations=own,
        frequency=frequency,
        left_out=left_out,
        notes=tuple(notes),
    )


def _prepared(model: ModelLike, kg: Any, split: str | None, stored: str) -> tuple[Model, Graph, str]:
    check_choice("stored facts", stored, STORED_FACTS)
    model, loaded = as_model(model), load(kg)
    graph, split = held_out_split(loaded.split_from or loaded, model, split)
    if split in stored:
        raise DataError("the split being evaluated cannot count as stored", hint="Use stored facts = train.")
    return model.before_held_out() if split == "valid" else model, graph, split


def _facts_of(graph: Graph, split: str, relations: Ids | None) -> Ids:
    facts = graph.facts(split)
    if relations is not None:
        facts = facts[np.isin(facts[:, 1], relations)]
    if not len(facts):
        raise DataError(f"{split} has no facts of those relations", hint="Hold some out with kg.split(relations=...).")
    return facts


def _check_count(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, Integral) and int(value) > 0):
        raise FolqError(f"{name} must be a whole number, 1 or more, not {value!r}")


def _check_knows(model: Model, graph: Graph) -> None:
    for kind, names, ids in (
        ("entities", graph.entities, model.entity_ids(graph)),
        ("relations", graph.relations, model.relation_ids(graph)),
    ):
        if unseen := [names[i] for i in (ids < 0).nonzero()[0]]:
            message = f"the model has never seen {len(unseen):,} of the graph's {kind}, such as {unseen[0]!r}"
            raise ModelError(message, hint="Evaluate it on the graph it was trained on.")
