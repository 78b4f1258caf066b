"""From a query with rules to its result: the known rows, then their scores and the rows that are only possible."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from folq import limits
from folq.backends.devices.host import BELOW_ONE
from folq.backends.protocol import Scores
from folq.compiler.rules.absence import without_absences
from folq.compiler.rules.clauses import Clause, Computed, RuleSet
from folq.compiler.rules.inlining import inline_small
from folq.compiler.rules.program import RuleProgram
from folq.compiler.rules.unfolding import Obstacle, Part, unfold
from folq.engine.absences import denials_without_data
from folq.engine.columns import Columns, ComputedColumns
from folq.engine.confidences import StoredFacts
from folq.engine.exact import Known
from folq.engine.executor import Executor, Request, Result
from folq.engine.notes import model_caveats, slips, unseen_relations
from folq.engine.proofs import Prove
from folq.engine.rows import Selection, rank
from folq.engine.rules.counting import probabilities
from folq.engine.rules.domain import Domain
from folq.engine.rules.evaluator import TableEvaluator
from folq.engine.rules.gates import OverBudget
from folq.engine.rules.grounding import GATE, Grounder
from folq.engine.rules.links import Predictor, predictor_of
from folq.engine.rules.names import Resolution, relation_id
from folq.engine.rules.proofs import RuleProver
from folq.engine.rules.tables import Packing, Table, in_order
from folq.engine.top_k import TopK
from folq.errors import QueryTooLarge, UnsupportedQuery
from folq.graph.directions import directed
from folq.graph.quantities import to_value
from folq.graph.sets import Ids, Mask, distinct
from folq.language.syntax import Atom, Name, Term, Variable

_WIDENING, _MOST_FILTERED = 8, 1 << 14
_NARROWING, _QUICK_GATES = 4, 150_000


class _Scored(NamedTuple):
    """Rows that are known or possible. One that comes twice has the higher of its scores."""

    rows: Ids
    scores: Scores
    estimated_count: float | None
    why_approximate: str = ""
    prove: Prove | None = None


class RuleExecutor:
    """Runs one program on one graph. Making it refuses one that cannot run."""

    def __init__(self, program: RuleProgram, request: Request) -> None:
        self._program, self._request, self._graph = program, request, request.graph
        self._resolution = Resolution(program, request.graph, request.params)
        self._rules = inline_small(self._resolution.rules)
        self._columns = self._rules.columns or list(program.answers)
        self._domain = Domain(request.graph.entity_names)
        self._notes = dict.fromkeys(self._resolution.notes)
        self._parts = self._unfolded()

    def _unfolded(self) -> list[Part] | None:
        """Where a model can score it as it does first-order queries."""
        if (model := self._request.model) is None:
            return None
        program, is_embedding = self._program, not model.backend.gives_probabilities
        try:
            parts = unfold(self._resolution.rules, program.answers, program.union, is_embedding)
        except QueryTooLarge:
            if is_embedding:
                raise
            return None
        if not is_embedding:  # Probabilities of parts cannot be added up.
            return None if isinstance(parts, Obstacle) or len(parts) > 1 else parts
        if isinstance(parts, Obstacle):
            hint = 'Backends that can answer it: "exact", "fuzzy". For exact answers, ask without a model.'
            raise UnsupportedQuery(f"{model.name} cannot {parts.reason}", parts.span, hint)
        return parts

    def scores(self) -> Scores:
        """Of every entity, where the one answer variable holds entities."""
        if isinstance(self._columns[0], Computed):
            raise UnsupportedQuery("scores are for entities, and this query's column is computed", hint="Use answer().")
        size = len(self._graph.entities)
        if self._parts is not None:
            every, refused = np.arange(size)[:, None], np.float32(0 if self._gives_probabilities else -np.inf)
            scores = Executor([part.program for part in self._parts], self._request).scores()
            by_part = [
                np.where(self._meets(part, every), own, refused) for part, own in zip(self._parts, scores, strict=True)
            ]
            return np.asarray(np.max(by_part, axis=0))
        found = np.zeros(size, np.float32)
        known = self._known()
        scored = self._grounded(known) if self._is_uncertain else _certain(known)
        found[scored.rows[:, 0]] = scored.scores
        return found

    def result(self, selection: Selection) -> Result:
        graph, model = self._graph, self._request.model
        known = self._known()
        if self._parts is not None:
            scored = self._by_parts(self._parts, selection.most_predictions)
        else:
            scored = self._grounded(known) if self._is_uncertain else _certain(known)
        known, top, computed = self._sorted(known, scored)
        columns = Columns(self._program.columns, graph.entity_names, computed)
        rows, left_out = rank(known, top, selection, columns, self._gives_probabilities)
        notes = [*self._notes, *dict.fromkeys(self._remarks(known, rows.entities[rows.by_absence]))]
        if left_out:
            notes.append(f"top={selection.top} left out {left_out:,} stored rows")
        if scored.why_approximate:
            notes.append(f"approximate: {scored.why_approximate}")
        has_absences = self._firm_rules is not None
        prover = RuleProver(
            self._resolution.rules,
            graph,
            graph.extent,
            graph.entity_types,
            model,
            self._request.beam,
            has_absences,
            scored.prove,
        )
        return Result(self._program.columns, rows, tuple(notes), top.approximate, top.estimated_count, prover, computed)

    def _remarks(self, known: Known, by_absence: Ids) -> Iterator[str]:
        graph, model = self._graph, self._request.model
        yield from slips(self._resolution.arguments, graph, len(known.rows) > 0)
        if len(by_absence):
            conjuncts = [clause.body for clause in self._rules.clauses[self._rules.query]]
            values: dict[Term, Ids] = dict(zip(self._columns, by_absence.T, strict=True))
            yield from denials_without_data(conjuncts, values, self._id_of, graph)
        if model is not None:
            yield from model_caveats(graph, model)
            yield from unseen_relations(self._relations.tolist(), graph, model)

    def _id_of(self, name: Name, is_relation: bool) -> int:
        return (
            directed(self._graph.relation_names.ids[name.name])
            if is_relation
            else self._graph.entity_names.ids[name.name]
        )

    @cached_property
    def _gives_probabilities(self) -> bool:
        return self._request.model is not None and self._request.model.backend.gives_probabilities

    @cached_property
    def _firm_rules(self) -> RuleSet | None:
        return without_absences(self._rules)

    @cached_property
    def _relations(self) -> Ids:
        atoms = (literal for literal in self._rules.literals() if isinstance(literal, Atom))
        return np.array([relation_id(self._graph, atom) for atom in atoms], np.int64)

    @property
    def _is_uncertain(self) -> bool:
        if self._request.model is not None:
            return True
        return bool(self._graph.split_confidences) and not StoredFacts(self._graph, self._graph.edges()).are_certain(
            self._relations
        )

    def _rows(self, table: Table) -> Ids:
        """[rows, answer variables]"""
        rows = np.empty((table.size, len(self._columns)), np.int64)
        for position, column in enumerate(self._columns):
            rows[:, position] = table[column]
        return rows

    def _known(self) -> Known:
        """Not yet in order."""
        evaluator = TableEvaluator(self._rules, self._graph, self._domain)
        rows = self._rows(evaluator.answers())
        self._notes |= evaluator.notes
        if self._firm_rules is None or not len(rows):
            return Known(rows, np.zeros(len(rows), bool))
        firm = self._rows(TableEvaluator(self._firm_rules, self._graph, self._domain).answers())
        return Known(rows, ~_are_among(rows, firm))

    def _ground(self, predictor: Predictor | None) -> tuple[Grounder, Table]:
        """Unless a beam was asked for, it follows fewer links from each source until the circuit is quick to count."""
        while True:
            grounder = Grounder(self._rules, self._graph, predictor, domain=self._domain)
            if predictor is None or predictor.width == 1 or self._request.beam:
                return grounder, grounder.answers()
            grounder.gates.budget = min(_QUICK_GATES, limits.GATES.value - 1)
            with suppress(OverBudget):
                table = grounder.answers()
                grounder.gates.budget = limits.GATES.value
                return grounder, table
            predictor = predictor._replace(width=max(1, predictor.width // _NARROWING))

    def _grounded(self, known: Known) -> _Scored:
        predictor = predictor_of(self._request.model, self._graph, self._request.beam)
        grounder, table = self._ground(predictor)
        if grounder.denies_doubts and self._request.caution != 1:
            hint = "Leave it out, or write the query without recursion, aggregates or inner types and comparisons."
            raise UnsupportedQuery("caution acts only on first-order queries", hint=hint)
        if grounder.numeric_gates:  # A computed column shows the stored facts' value, so rows may coincide.
            for column in (column for column in self._columns if isinstance(column, Computed)):
                table = table.having(column, grounder.stored_ids(table[column]))
            table = grounder.keep(table, self._columns)
        chances, is_exact = probabilities(grounder.gates, table[GATE].tolist())
        rows, reasons = self._rows(table), []
        if grounder.links.has_unscored_sources and self._firm_rules is not None:  # Such a link could refute a row.
            is_firm = _are_among(rows, known.rows[~known.by_absence])
            chances = np.where(is_firm, chances, np.minimum(chances, BELOW_ONE))
        if predictor is not None and grounder.links.are_incomplete:
            reasons.append(f"a beam of {predictor.beam} limited the predictions; a wider one may change scores")
        if not is_exact.all():
            reasons.append("some scores are estimated from sampled worlds, to within 0.03")
        return _Scored(
            rows[chances > 0], chances[chances > 0].astype(np.float32), float(chances.sum()), "; ".join(reasons)
        )

    def _by_parts(self, parts: Sequence[Part], count: int) -> _Scored:
        executors = [Executor([part.program], self._request) for part in parts]
        found = [self._by_part(part, executor, count) for part, executor in zip(parts, executors, strict=True)]
        return found[0]._replace(
            rows=np.concatenate([own.rows for own in found]), scores=np.concatenate([own.scores for own in found])
        )

    def _by_part(self, part: Part, executor: Executor, count: int) -> _Scored:
        """Rows that fail its condition make room for others, so more are asked for until there are enough."""
        asked = count
        if part.condition.literals:
            asked = len(self._graph.entities) if len(self._columns) == 1 else _WIDENING * count
        while True:
            known, top = executor.best(asked)
            rows, scores = (
                np.concatenate([known.rows, top.others]),
                np.concatenate([top.known_scores, top.other_scores]),
            )
            meets = self._meets(part, rows)
            is_complete = len(top.others) < asked or len(self._columns) <= 1 or meets[len(known.rows) :].sum() >= count
            if is_complete or asked >= max(count, _MOST_FILTERED):
                break
            asked *= _WIDENING
        total = top.estimated_count
        if total is not None and part.condition.literals:
            total = float(scores[meets].sum())
        why_approximate = executor.why_approximate if top.approximate or not is_complete else ""
        return _Scored(rows[meets], scores[meets], total, why_approximate, executor.prover(0))

    def _meets(self, part: Part, rows: Ids) -> Mask:
        if not part.condition.literals or not len(rows):
            return np.ones(len(rows), bool)
        query, columns = self._rules.query, dict[Variable, Ids](zip(self._columns, rows.T, strict=True))
        rules = RuleSet(query, {query: (Clause(self._rules.clauses[query][0].head, part.condition),)})
        return _are_among(rows, self._rows(TableEvaluator(rules, self._graph).answers(Table(len(rows), columns))))

    def _sorted(self, known: Known, scored: _Scored) -> tuple[Known, TopK, ComputedColumns]:
        """The known rows in order of name, with their scores; and the ids of computed values in order of size."""
        rows = known.rows if scored.rows is known.rows else np.concatenate([known.rows, scored.rows])
        computed = {}
        for position in (n for n, column in enumerate(self._columns) if isinstance(column, Computed)):
            ids = distinct(rows[:, position])
            values = self._domain.values(ids)
            order = np.lexsort(values[::-1])
            computed[position] = list(map(to_value, *values[:, order].tolist()))
            rows[:, position] = order.argsort()[ids.searchsorted(rows[:, position])]
        keys = _keys(Columns((), self._graph.entity_names, computed).name_order(rows), len(rows))
        by_name = in_order(keys[: len(known.rows)])[1]
        ordered = Known(rows.take(by_name, axis=0), known.by_absence[by_name])
        if scored.rows is known.rows:
            return ordered, TopK(scored.scores, rows[:0], scored.scores[:0], scored.estimated_count), computed
        _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
        scores = np.full(len(firsts), -np.inf if self._parts else 0, np.float32)
        np.maximum.at(scores, kinds[len(known.rows) :], scored.scores)
        is_new = firsts >= len(known.rows)
        top = TopK(
            scores[kinds[by_name]],
            rows[firsts[is_new]],
            scores[is_new],
            scored.estimated_count,
            bool(scored.why_approximate),
        )
        return ordered, top, computed


def _certain(known: Known) -> _Scored:
    return _Scored(known.rows, np.ones(len(known.rows), np.float32), float(len(known.rows)))


def _keys(columns: Sequence[Ids], size: int) -> Ids:
    return Packing.fitting(columns).keys(columns) if len(columns) else np.zeros(size, np.int64)


def _are_among(rows: Ids, others: Ids) -> Mask:
    keys = _keys(list(np.concatenate([rows, others]).T), len(rows) + len(others))
    return np.isin(keys[: len(rows)], keys[len(rows) :])
