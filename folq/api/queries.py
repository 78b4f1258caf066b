"""Asking: from a compiled query to its ranked rows."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from attrs import field, frozen

from folq.api.answers import Answers
from folq.api.graph import load
from folq.api.models import ModelLike, as_model, check_beam, check_caution
from folq.backends.protocol import Scores
from folq.compiler.program import Program
from folq.compiler.sparql import to_sparql
from folq.compiler.text import AnyProgram, compile_text
from folq.engine import dispatch
from folq.engine.columns import sort_keys
from folq.engine.executor import Request
from folq.engine.names import Params, check_all_used, resolve, spelling
from folq.engine.rows import Selection
from folq.errors import FolqError, UnsupportedQuery
from folq.graph.directions import relation_of
from folq.language.parser import parse_rules
from folq.limits import bounded_recursion
from folq.render.diagrams import Diagram, draw_plan
from folq.render.tables import preformatted
lazy from folq.engine.rules.sparql import rules_to_sparql
lazy from folq.render.table_plans import draw_table_plans

type Rules = str | Iterable[object]
"""Text, or several texts, or what `model.rules()` gives."""
type OrderBy = str | Iterable[str]


@frozen(repr=False)
class Query:
    """Made by `folq.query`. It belongs to no graph, and can be asked of any."""

    text: str
    union: str
    program: AnyProgram = field(eq=False)
    rules: str = ""

    @property
    def columns(self) -> tuple[str, ...]:
        return self.program.columns

    def __repr__(self) -> str:
        union = "" if self.union == "dnf" else f", union={self.union!r}"
        return f"folq.query({self.text!r}{union}{f', rules={self.rules!r}' if self.rules else ''})"

    @bounded_recursion()
    def explain(self) -> str:
        """The formula, its normal form and its plans."""
        return self.program.explain()

    def _repr_html_(self) -> str:
        return preformatted(self.explain())

    @bounded_recursion()
    def draw(self) -> Diagram:
        """The operators of its plans, as a picture."""
        return draw_plan(self.program) if isinstance(self.program, Program) else draw_table_plans(self.program)

    @bounded_recursion()
    def to_sparql(self, kg: Any = None, *, params: Params | None = None) -> str:
        """SPARQL 1.1 that gives the exact answers. With `kg`, short names and labels become its full IRIs."""
        program, params = self.program, params or {}
        check_all_used([program], params)
        if not isinstance(program, Program):
            return rules_to_sparql(program, None if kg is None else load(kg), params)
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
        caution: float = 1,
        order_by: OrderBy | None = None,
    ) -> Answers:
        """The rows that the stored facts give and then, with a model, its predictions.

        `top` limits the rows; without it there are all known rows and 10 predictions. `new_only` leaves the
        known rows out. A row that certain facts refute is never predicted. `beam` is the number of
        sources from which the fuzzy model predicts links at each hop. `caution` multiplies the odds of what a
        `not` excludes; only at 1 is a score a probability. `order_by` names the columns to sort by before `top` cuts,
        each with `-` before it for descending.
        """
        options: dict[str, Any] = {"top": top, "new_only": new_only, "min_score": min_score, "beam": beam}
        return answer_all([self], kg, model, params=params, caution=caution, order_by=order_by, **options)[0]

    @bounded_recursion()
    def scores(
        self,
        kg: Any,
        model: ModelLike | None = None,
        *,
        params: Params | None = None,
        beam: int | None = None,
        caution: float = 1,
    ) -> Scores:
        """The score that `answer` gives each of `kg.entities`."""
        if len(self.columns) != 1:
            raise UnsupportedQuery(f"scores need one answer variable, not {len(self.columns)}", hint="Use answer().")
        graph, model = load(kg), None if model is None else as_model(model)
        check_beam(beam, model)
        check_caution(caution, model)
        return dispatch.scores(self.program, Request(graph, params or {}, model, beam, float(caution)))


def query(text: str, union: str = "dnf", *, rules: Rules | None = None) -> Query:
    """Compile a query. It can use `rules` as if they stood before it.

    `union="de-morgan"` lowers `or` through complements in place of DNF.
    """
    if rules is None:
        return Query(text, union, compile_text(text, union))
    if not isinstance(rules, Iterable) or isinstance(rules, bytes):
        raise FolqError(f"rules are text, not {type(rules).__name__}", hint="For a file, pass path.read_text().")
    texts = [rules] if isinstance(rules, str) else list(map(str, rules))
    with bounded_recursion():
        shared = [rule for own in texts for rule in parse_rules(own)]
    return Query(text, union, compile_text(text, union, shared), "\n".join(texts))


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
    caution: float = 1,
    order_by: OrderBy | None = None,
) -> list[Answers]:
    """`Query.answer` for many queries, one result each. The model runs them in batches, across shapes."""
    if isinstance(queries, str) or not isinstance(queries, Iterable):
        raise FolqError("answer_all takes a list of queries", hint="For one, use folq.query(text).answer(kg).")
    check_top(top)
    if min_score is not None and not (isinstance(min_score, Real) and not np.isnan(min_score)):
        raise FolqError(f"min_score must be a number, not {min_score!r}")
    programs = [(item if isinstance(item, Query) else query(item)).program for item in queries]
    graph, model = load(kg), None if model is None else as_model(model)
    check_beam(beam, model)
    check_caution(caution, model)
    if new_only and model is None and not graph.split_confidences:
        raise FolqError("only a model predicts new answers", hint="Pass one from folq.train, or --model DIR.")
    request = Request(graph, params or {}, model, beam, float(caution))
    results = dispatch.results(programs, request, Selection(top, new_only, min_score, sort_keys(order_by)))
    return [Answers(result, graph) for result in results]


def check_top(top: object) -> None:
    if top is not None and not (isinstance(top, Integral) and int(top) >= 0):
        raise FolqError(f"top must be a whole number, 0 or more, not {top!r}")
