"""Why a row of a query with rules is an answer: the facts, and an outline of how rules and aggregates use them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen

from folq.backends.model import Model
from folq.compiler.conjuncts import (
    Aggregation,
    Conjunct,
    Derived,
    Excluded,
    Leaf,
    LogicalLiteral,
    all_literals,
    as_formula,
    literal_formula,
    map_terms,
)
from folq.compiler.rules.clauses import Computed, RuleSet, map_leaves, only
from folq.compiler.rules.components import components
from folq.compiler.rules.demand import FOUND
from folq.engine.absences import premise_without_data
from folq.engine.evidence import reasons_for
from folq.engine.proofs import Derivation, Line, Premise, Prove, detached
from folq.engine.rules.counting import as_stored, probabilities
from folq.engine.rules.gates import TRUE, Fact
from folq.engine.rules.grounding import GATE
from folq.engine.rules.links import predictor_of
from folq.engine.rules.tables import UNIT, Table
from folq.engine.rules.tracing import START, TRACE, Check, Cost, Group, Tracer
from folq.graph.graph import Extent, Graph
from folq.graph.quantities import to_value
from folq.graph.types import Types
from folq.graph.values import cell_text, parse, value_text
from folq.language.printing import show, show_term
from folq.language.syntax import Atom, Call, Compare, Constant, Equal, Term, Variable
from folq.limits import bounded_recursion

_MOST_PREDICTED_BINDINGS = 5
_MOST_DETOURS = 64


@frozen(eq=False)
class RuleProver:
    """Explains the rows of one result. `unfolded` explains those of a first-order form of it, where one was scored."""

    rules: RuleSet
    graph: Graph
    extent: Extent
    types: Types
    model: Model | None
    beam: int | None
    has_absences: bool
    unfolded: Prove | None

    def __reduce__(self) -> tuple[Any, ...]:
        return detached, ()

    def __deepcopy__(self, _: Any) -> RuleProver:
        return self

    @bounded_recursion()
    def __call__(self, values: Sequence[str], known: bool, count: int) -> list[Derivation]:
        graph = self.graph.as_of(self.extent)
        if graph is not self.graph:
            graph.entity_types = self.types
        row = dict(zip(self.rules.columns, values, strict=True))
        entities = {
            column: graph.entity_names.lookup([name])
            for column, name in row.items()
            if not isinstance(column, Computed)
        }
        is_settled = known and not self.has_absences and not graph.split_confidences
        predictor = None if is_settled else predictor_of(self.model, graph, self.beam)
        start = Table(1, entities)
        attempts = [(predictor, True, start)]
        if known:  # Its score may be 0, and the stored facts still prove it.
            attempts.append((None, False, start))
        elif self.unfolded is None:  # From the row, the search may follow other links than it did at first.
            attempts.append((predictor, True, UNIT))
        elif predictor is None:
            attempts = []
        for own_predictor, has_doubts, start in attempts:
            tracer = Tracer(self.rules, graph, own_predictor, has_doubts)
            if (root := _trace_of(tracer, tracer.answers(start), row)) is not None:
                return _Reading(
                    tracer, root, self.model, tuple(values[n] for n, own in enumerate(row) if own in entities)
                ).best(count)
        if self.unfolded is not None:
            return self.unfolded(values, known, count)
        return [Derivation(note="its proofs lie outside the beam; ask again with a wider one")]


def _trace_of(tracer: Tracer, table: Table, row: Mapping[Variable, str]) -> int | None:
    for column, name in row.items():
        if isinstance(column, Computed):
            shown = tracer.domain.values(tracer.stored_ids(table[column])).T.tolist()
            table = table.where(np.array([to_value(*own) == parse(value_text(name) or name) for own in shown], bool))
        else:
            table = table.where(table[column] == tracer.graph.entity_names.ids[name])
    return int(tracer.keep(table, [])[TRACE][0]) if table.size else None


class _Reading:
    def __init__(self, tracer: Tracer, root: int, model: Model | None, row: tuple[str, ...]) -> None:
        self._tracer, self._root, self._model, self._row = tracer, root, model, row
        self._graph = tracer.graph
        cone = tracer.cone(root)
        checks = (trace for number in cone if isinstance(trace := tracer.traces[number], Check))
        gates = list({check.gate for check in checks if not isinstance(check.literal, Derived)})
        self._chances = dict(zip(gates, probabilities(tracer.gates, gates).probabilities.tolist(), strict=True))
        self._costs, self._taken = tracer.cheapest(cone, self._cost)
        self._entity_texts: dict[str, str] = {}
        self._relation_texts: dict[str, str] = {}

    def _cost(self, check: Check) -> Cost:
        chance = 1 if isinstance(check.literal, Derived) else self._chances[check.gate]
        return -math.log(max(chance, math.ulp(0))), isinstance(check.literal, Excluded), 1

    def best(self, count: int) -> list[Derivation]:
        """The others each take a different option at one choice of the best."""
        choices: list[int] = []
        found = [self._derivation({}, choices)]
        detours = sorted(
            (self._costs[option][0] - self._costs[number][0], option, number)
            for number in (choices if count > 1 else [])
            for option in self._tracer.parts(number)
            if option != self._taken[number] and option in self._costs
        )
        for _, option, number in detours[:_MOST_DETOURS]:
            if len(found) < count and not self._rests_on(option, number):
                other = self._derivation({number: option}, [])
                if other.score and not any(_essence(own) <= _essence(other) for own in found):
                    found.append(other)
        return [found[0], *sorted(found[1:], key=lambda own: -own.score)]

    def _rests_on(self, start: int, choice: int) -> bool:
        """Whether the best proof of `start` goes through `choice`, so that it cannot be an option of that."""

        def parts(number: int) -> Sequence[int]:
            trace = self._tracer.traces[number]
            return self._tracer.parts(number) if isinstance(trace, Check) else [self._taken[number]]

        return any(choice in component for component in components([start], parts))

    def _chain(self, number: int, detour: dict[int, int], choices: list[int]) -> list[Check]:
        """The checks that lead to a trace, in the order that they were made."""
        checks = []
        while number != START:
            if isinstance(trace := self._tracer.traces[number], Check):
                checks.append(trace)
                number = trace.before
            else:
                choices.append(number)
                number = detour.get(number, self._taken[number])
        return checks[::-1]

    def _derivation(self, detour: dict[int, int], choices: list[int]) -> Derivation:
        top = self._chain(self._root, detour, choices)
        outline: list[Line] = []
        premises: dict[tuple[str, Any], Premise] = {}
        shown: set[int] = set()
        # What is still to be written, last first; each with its depth, and whether the proof's score rests on it.
        pending: list[tuple[Check | Premise, int, bool]] = [(check, 0, True) for check in reversed(top)]
        while pending:
            check, depth, is_needed = pending.pop()
            if isinstance(check, Premise):
                outline.append(Line(depth, check))
                continue
            if (premise := self._premise(check)) is not None:
                outline.append(Line(depth, premise := premise if is_needed else evolve(premise, score=1)))
                depth += 1
                if premise.status in ("stored", "predicted", "absent") or premise.score < 1:
                    earlier = premises.get(key := (premise.text, premise.triple), premise)
                    premises[key] = min(earlier, premise, key=lambda own: own.score)
            if check.below in shown or check.below == START:
                continue
            shown.add(check.below)
            if isinstance(group := self._tracer.traces[check.below], Group):
                pending += reversed(list(self._bindings(check, group, depth)))
            else:
                below = self._chain(check.below, detour, choices if is_needed else [])
                pending += [(inner, depth, is_needed) for inner in reversed(below)]
        inner = {own: value for check in top for own, value in check.values.items() if not isinstance(own, Computed)}
        columns = self._tracer.planner.rules.columns
        bindings = {own.name: self._entity(value) for own, value in inner.items() if own not in columns}
        score = math.prod(premise.score for premise in premises.values())
        adds_up = self._model is None or self._model.backend.gives_probabilities
        texts = self._entity_texts, self._relation_texts
        return Derivation(self._row, bindings, tuple(premises.values()), *texts, score, adds_up, outline=tuple(outline))

    def _bindings(self, check: Check, group: Group, depth: int) -> Iterator[tuple[Check | Premise, int, bool]]:
        """What an aggregate ran over: all that the stored facts give, and the likeliest of the rest."""
        assert isinstance(check.literal, Aggregation)
        table, binders = group.bindings, check.literal.variables
        texts = [
            ", ".join(
                f"{binder.name} = {show_term(self._term(binder, value))}"
                for binder, value in zip(binders, row, strict=True)
            )
            for row in self._tracer.rows_of(binders, table)
        ]
        traces, are_stored = table[TRACE].tolist(), as_stored(self._tracer.gates, table[GATE].tolist())
        stored = sorted((n for n in range(table.size) if are_stored[n]), key=texts.__getitem__)
        if check.literal.function in ("min", "max"):  # The one that gave the result comes first.
            amounts = np.fmax(*self._tracer.domain.evaluate(binders[0], table))
            stored.sort(
                key=np.nan_to_num(amounts if check.literal.function == "min" else -amounts, nan=np.inf).__getitem__
            )
        possible = sorted((n for n in range(table.size) if not are_stored[n]), key=lambda n: self._costs[traces[n]])
        for n in (*stored, *possible[:_MOST_PREDICTED_BINDINGS]):
            yield Premise(texts[n], None, "counted" if are_stored[n] else "possible", 1, 1), depth, False
            yield from ((inner, depth + 1, False) for inner in self._chain(traces[n], {}, []))

    def _premise(self, check: Check) -> Premise | None:
        """None for what a reader need not see."""
        literal = check.literal
        if isinstance(literal, Derived):
            role = literal.predicate.role
            is_shown = not role or (role.startswith(FOUND) and not literal.predicate.repeat)
            return Premise(self._text(check), None, "derived", 1, 1) if is_shown else None
        chance = self._chances[check.gate]
        if isinstance(literal, Atom):
            return self._fact(check, chance)
        if isinstance(literal, Call):
            return Premise(self._text(check), None, "stored", 1, 1)
        if isinstance(literal, Aggregation):
            return Premise(self._aggregate_text(check, literal), None, "computed", chance, chance)
        leaves = [leaf for leaf in all_literals(only(literal)) if not isinstance(leaf, Excluded)]
        if isinstance(literal, Excluded) and not all(isinstance(leaf, Equal | Compare) for leaf in leaves):
            return self._absence(check, chance)
        if all(isinstance(leaf, Equal) for leaf in leaves) or (_is_renaming(literal) and check.gate == TRUE):
            return None
        return Premise(self._text(check), None, "checked", chance, chance)

    def _fact(self, check: Check, chance: float) -> Premise:
        triple = _triple(self._in_full_names(check))
        assert triple is not None
        gate = self._tracer.gates[check.gate]
        if isinstance(gate, Fact) and not gate.is_stored:
            return Premise(
                self._text(check), triple, "predicted", chance, chance, reasons_for(triple, self._graph, self._model)
            )
        return Premise(self._text(check), triple, "stored", chance, chance)

    def _absence(self, check: Check, chance: float) -> Premise:
        filled = self._in_full_names(check)
        assert isinstance(filled, Excluded)
        triple = _triple(filled.body.literals[0]) if len(filled.body.literals) == 1 else None
        text = show(as_formula(self._readable(filled.body, check)))
        return Premise(text, triple, "absent", 1 - chance, chance, note=premise_without_data(filled, self._graph))

    def _aggregate_text(self, check: Check, literal: Aggregation) -> str:
        text = self._text(check)
        if (result := check.values[literal.result]) not in self._tracer.numeric_gates:
            return text
        return f"{text}, which has {self._value_text(result) or 'no value'} by the stored facts"

    def _in_full_names(self, check: Check) -> LogicalLiteral:
        def named(term: Term) -> Term:
            is_entity = isinstance(term, Variable) and not isinstance(term, Computed) and term in check.values
            return Constant(self._entity(check.values[term])) if is_entity and isinstance(term, Variable) else term

        return map_terms(check.literal, named)

    def _text(self, check: Check) -> str:
        return show(literal_formula(self._readable(only(check.literal), check).literals[0]))

    def _readable(self, conjunct: Conjunct, check: Check) -> Conjunct:
        def term(own: Term) -> Term:
            if isinstance(own, Variable):
                return self._term(own, check.values[own]) if own in check.values else own
            is_entity = own.name in self._graph.entity_names.ids
            return Constant(self._entity_text(own.name) if is_entity else value_text(own.name) or own.name)

        def relation(leaf: Leaf) -> Conjunct:
            if isinstance(leaf, Atom | Call):
                leaf = evolve(leaf, relation=Constant(self._relation_text(leaf.relation.name)))
            elif isinstance(leaf, Derived):
                leaf = evolve(
                    leaf, predicate=evolve(leaf.predicate, written=Constant(self._relation_text(leaf.predicate.name)))
                )
            return only(leaf)

        renamed = map_leaves(conjunct, relation)
        return Conjunct(renamed.variables, tuple(map_terms(literal, term) for literal in renamed.literals))

    def _term(self, variable: Variable, value: int) -> Term:
        """A value that varies from world to world keeps its variable."""
        if not isinstance(variable, Computed):
            return Constant(self._entity_text(self._graph.entities[value]))
        return variable if value in self._tracer.numeric_gates else Constant(self._value_text(value))

    def _value_text(self, value: int) -> str:
        return cell_text(
            to_value(*self._tracer.domain.values(self._tracer.stored_ids(np.array([value])))[:, 0].tolist())
        )

    def _entity(self, value: int) -> str:
        self._entity_text(name := self._graph.entities[value])
        return name

    def _entity_text(self, name: str) -> str:
        if name not in self._entity_texts:
            self._entity_texts[name] = self._graph.entity_names.readable(name)
        return self._entity_texts[name]

    def _relation_text(self, name: str) -> str:
        if name not in self._relation_texts:
            is_type = name not in self._graph.relation_names.ids
            self._relation_texts[name] = (
                self._graph.entity_types.names if is_type else self._graph.relation_names
            ).readable(name)
        return self._relation_texts[name]


def _essence(derivation: Derivation) -> set[Premise]:
    """Proofs that differ only in certain facts are true in the same worlds."""
    return {premise for premise in derivation.premises if premise.score < 1} or set(derivation.premises)


def _triple(literal: LogicalLiteral) -> tuple[str, str, str] | None:
    if isinstance(literal, Atom) and isinstance(literal.head, Constant) and isinstance(literal.tail, Constant):
        return literal.head.name, literal.relation.name, literal.tail.name
    return None


def _is_renaming(literal: LogicalLiteral) -> bool:
    sides = (literal.left, literal.right) if isinstance(literal, Compare) and literal.operator == "=" else ()
    return bool(sides) and all(isinstance(side, Variable) for side in sides)
