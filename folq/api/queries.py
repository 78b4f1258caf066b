"""Asking: from a compiled query to its ranked rows."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from attrs import field, frozen

from folq.api.answers import Answers
from folq.api.graph import load
from folq.api.models import ModelLike, as_model, check_beam
from folq.backends.protocol import Scores
from folq.compiler.program import Program, compile_query
from folq.compiler.sparql import to_sparql
from folq.engine.executor import Executor
from folq.engine.names import Params, check_all_used, resolve, spelling
from folq.engine.rows import Selection
from folq.errors import FolqError, UnsupportedQuery
from folq.graph.directions import relation_of
from folq.limits import bounded_recursion
from folq.render.diagrams import Diagram, draw_plan
from folq.render.tables import preformatted


@frozen(repr=False)
class Query:
    """Made by `folq.query`. It belongs to no graph, and can be asked of any."""

    text: str
    union: str
    program: Program = field(eq=False)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.program.columns

    def __repr__(self) -> str:
        return f"folq.query({self.text!r}{'' if self.union == 'dnf' else f', union={self.union!r}'})"

    @bounded_recursion()
    def explain(self) -> str:
        """The formula, its normal form and its plans."""
        return self.program.explain()

    def _repr_html_(self) -> str:
        return preformatted(self.explain())

    @bounded_recursion()
    def draw(self) -> Diagram:
        """The operators of its plans, as a picture."""
        return draw_plan(self.program)

    @bounded_recursion()
    def to_sparql(self, kg: Any = None, *, params: Params | None = None) -> str:
        """SPARQL 1.1 that gives the exact answers. With `kg`, short names and labels become its full IRIs."""
        program, params = self.program, params or {}
        check_all_used([program], params)
        if kg is None:
            return to_sparql(program, {slot: spelling(slot, params) for slot in program.slots}, has_rdf_literals=False)
        graph = load(kg)
        program, numbers, _ = resolve(program, graph, params, None)
        ids = zip(program.slots, numbers, strict=True)
        names = {slot: graph.relations[relation_of(i)] if slot.is_relation else graph.entities[i] for slot, i in ids}
        return to_sparql(program, names, graph.entity_names.aliases.has_literals)

    def answer(
        self,
        kg: Any,
        model: ModelLike | None = None,
        *,
        top: int | None = None,
        new_only: bool = False,
        min_score: float | None = None,
        params: Params | None = None,
        beam: int | None = None,
    ) -> Answers:
        """The rows that the stored facts give and then, with a model, its predictions.

        `top` limits the rows; without it there are all known rows and 10 predictions. `new_only` leaves the
        known rows out. A row that the stored facts refute is never predicted. `beam` is the number of
        sources from which the fuzzy model predicts links at each hop.
        """
        options: dict[str, Any] = {"top": top, "new_only": new_only, "min_score": min_score, "beam": beam}
        return answer_all([self], kg, model, params=params, **options)[0]

    @bounded_recursion()
    def scores(
        self, kg: Any, model: ModelLike | None = None, *, params: Params | None = None, beam: int | None = None
    ) -> Scores:
        """The model's own score for each of `kg.entities`. Without a model, 1 or 0."""
        if len(self.columns) != 1:
            raise UnsupportedQuery(f"scores need one answer variable, not {len(self.columns)}", hint="Use answer().")
        graph, model = load(kg), None if model is None else as_model(model)
        check_beam(beam, model)
        (scores,) = Executor([self.program], params or {}, graph, model, beam).scores()
        return scores


def query(text: str, union: str = "dnf") -> Query:
    """Compile a query. `union="de-morgan"` lowers `or` through complements in place of DNF."""
    return Query(text, union, compile_query(text, union))


@bounded_recursion()
def answer_all(
    queries: Iterable[Query | str],
    kg: Any,
    model: ModelLike | None = None,
    *,
    top: int | None = None,
    new_only: bool = False,
    min_score: float | None = None,
    params: Params | None = None,
    beam: int | None = None,
) -> list[Answers]:
    """`Query.answer` for many queries, one result each. The model runs them in batches, across shapes."""
    if isinstance(queries, str) or not isinstance(queries, Iterable):
        raise FolqError("answer_all takes a list of queries", hint="For one, use folq.query(text).answer(kg).")
    check_top(top)
    if min_score is not None and not (isinstance(min_score, Real) and not np.isnan(min_score)):
        raise FolqError(f"min_score must be a number, not {min_score!r}")
    if new_only and model is None:
        raise FolqError("only a model predicts new answers", hint="Pass one from folq.train, or --model DIR.")
    programs = [(item if isinstance(item, Query) else query(item)).program for item in queries]
    graph, model = load(kg), None if model is None else as_model(model)
    check_beam(beam, model)
    results = Executor(programs, params or {}, graph, model, beam).results(Selection(top, new_only, min_score))
    return [Answers(result, graph) for result in results]


def check_top(top: object) -> None:
    if top is not None and not (isinstance(top, Integral) and int(top) >= 0):
        raise FolqError(f"top must be a whole number, 0 or more, not {top!r}")
