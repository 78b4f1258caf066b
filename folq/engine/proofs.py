"""Why a row is an answer, in the graph's names."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from attrs import Factory, evolve, frozen

from folq.backends.model import Model
from folq.compiler.conjuncts import Conjunct, Excluded, LogicalLiteral, as_formula, literal_formula, needs_absence
from folq.compiler.plan import Plan
from folq.compiler.program import Program
from folq.engine.absences import premise_without_data
from folq.engine.evaluators import evaluator_for
from folq.engine.evidence import Reason, reasons_for
from folq.engine.lineage import Lineage, claims_of
from folq.engine.witness import Factor, Witness, best_witnesses
from folq.errors import FolqError
from folq.graph.directions import relation_of
from folq.graph.graph import Extent, Graph
from folq.graph.sets import Ids
from folq.language.printing import show
from folq.language.syntax import Atom, Constant, Equal, Formula, Term
from folq.limits import bounded_recursion

_MANY_ROWS = 1024

type Prove = Callable[[Sequence[str], bool, int], list[Derivation]]
"""From a row's names and whether the stored facts give it, to so many of its best proofs. There is at least one."""


@frozen
class Premise:
    """One thing that a proof rests on."""

    text: str
    """As a query could spell it, with labels where they are unique. What is absent may be a whole formula."""
    triple: tuple[str, str, str] | None
    """(head, relation, tail), where it is one fact."""
    status: str
    """"stored", "predicted" or "absent". An outline has other kinds of line too, such as "derived"."""
    probability: float
    """That it is true: a confidence, or the model's probability. If absent, this is the doubt about the absence."""
    score: float
    """Its factor in the proof's score."""
    evidence: tuple[Reason, ...] = ()
    """For a predicted fact, what moved its probability, best first."""
    note: str = ""
    """For an absent one, the entities that have no fact of that relation at all."""


class Line(NamedTuple):
    """Of an outline. The deeper lines after it are what it rests on."""

    depth: int
    premise: Premise


@frozen
class Derivation:
    row: tuple[str, ...] = ()
    bindings: dict[str, str] = Factory(dict)
    premises: tuple[Premise, ...] = ()
    entity_texts: dict[str, str] = Factory(dict)
    """The plainest text for each entity that it names."""
    relation_texts: dict[str, str] = Factory(dict)
    score: float = 0
    """The product of its premises' scores."""
    adds_up: bool = False
    """Whether its row's score is the probability that any proof holds. An embedding's is not."""
    note: str = ""
    """Why there is no proof, where there is none."""
    outline: tuple[Line, ...] = ()
    """For a query with rules: the premises, among what was derived, computed and checked on the way."""

    @property
    def weakest(self) -> Premise | None:
        doubtful = [premise for premise in self.premises if premise.status != "stored" or premise.score < 1]
        return min(doubtful, key=lambda premise: premise.score, default=None)


@frozen(eq=False)
class Prover:
    """Explains the rows of one result. It keeps no index, only how far the graph had grown when it was asked."""

    program: Program
    ids: Sequence[int]
    graph: Graph
    extent: Extent
    model: Model | None
    beam: int | None
    caution: float

    def __reduce__(self) -> tuple[Any, ...]:
        return detached, ()  # A pickled result does not drag its graph and model along.

    def __deepcopy__(self, _: Any) -> Prover:
        return self

    @bounded_recursion()
    def __call__(self, values: Sequence[str], known: bool, count: int) -> list[Derivation]:
        graph = self.graph.as_of(self.extent)
        evaluator = evaluator_for(self.model, graph, graph.edges(), self.beam, self.caution)
        if not known and evaluator.why_no_proofs:
            return [Derivation(note=evaluator.why_no_proofs)]
        row = graph.entity_names.lookup(values).reshape(1, -1)
        found = self._witnesses(evaluator.lineage(self.program, self.ids), row, count, graph)
        if not found and known:  # Its score is 0, but the stored facts still prove it.
            found = self._witnesses(evaluator.known_lineage(self.ids), row, count, graph)
        found = found[:1] + [(witness, conjunct) for witness, conjunct in found[1:] if witness.score]
        derivations = [self._in_names(witness, conjunct, tuple(values), graph) for witness, conjunct in found]
        return derivations or [Derivation(note="its proofs lie outside the beam; ask again with a wider one")]

    def _witnesses(self, lineage: Lineage, row: Ids, count: int, graph: Graph) -> list[tuple[Witness, Conjunct]]:
        """The best first. Of equals, those that need no absent fact."""
        lineage.traversal.fewest_rows_to_list = _MANY_ROWS
        program = self.program
        found: list[tuple[Witness, Conjunct]] = []
        for conjunct, plan in sorted(zip(program.conjuncts, program.plans, strict=True), key=_needs_absence):
            if len(found) == count and found[-1][0].score == 1:
                break
            claims = claims_of(plan, program.answers, row)
            if all(lineage.scores(claim)[0] for claim in claims):
                witnesses = best_witnesses(lineage, claims, graph.entity_names.sort_keys, count)
                found += [(witness, conjunct) for witness in witnesses]
                found = sorted(found, key=lambda pair: -pair[0].score)[:count]
        return found

    def _in_names(self, witness: Witness, conjunct: Conjunct, row: tuple[str, ...], graph: Graph) -> Derivation:
        entities: dict[Term, str] = {term: graph.entities[entity] for term, entity in witness.values.items()}
        relations: dict[Term, str] = {}
        for slot, number in zip(self.program.slots, self.ids, strict=True):
            if slot.is_relation:
                relations[slot.name] = graph.relations[relation_of(number)]
            else:
                entities[slot.name] = graph.entities[number]
        entity_texts = {name: graph.entity_names.readable(name) for name in entities.values()}
        relation_texts = {name: graph.relation_names.readable(name) for name in relations.values()}
        readable_entities = {term: entity_texts[name] for term, name in entities.items()}
        readable_relations = {term: relation_texts[name] for term, name in relations.items()}

        premises: dict[LogicalLiteral, Premise] = {}
        for factor in sorted(witness.factors, key=lambda factor: conjunct.literals.index(factor.literal)):
            filled = _filled(factor.literal, entities, relations)
            if _has_atom(filled) and filled not in premises:
                text = show(_formula(_filled(factor.literal, readable_entities, readable_relations)))
                premises[filled] = self._explained(_premise(filled, text, factor, graph), filled, graph)
        bindings = {variable.name: entities[variable] for variable in conjunct.variables}
        adds_up = self.model is None or self.model.backend.gives_probabilities
        return Derivation(row, bindings, tuple(premises.values()), entity_texts, relation_texts, witness.score, adds_up)

    def _explained(self, premise: Premise, literal: LogicalLiteral, graph: Graph) -> Premise:
        if premise.status == "predicted" and premise.triple:
            return evolve(premise, evidence=reasons_for(premise.triple, graph, self.model))
        return evolve(premise, note=premise_without_data(literal, graph))


def _needs_absence(conjunct_and_plan: tuple[Conjunct, Plan]) -> bool:
    return needs_absence(conjunct_and_plan[0])


def _premise(literal: LogicalLiteral, text: str, factor: Factor, graph: Graph) -> Premise:
    atom = _formula(literal)
    triple = (atom.head.name, atom.relation.name, atom.tail.name) if isinstance(atom, Atom) else None
    status = "absent"
    if isinstance(literal, Atom):
        status = "stored" if factor.probability == 1 or graph.has_facts(np.array([factor.fact]))[0] else "predicted"
    return Premise(text, triple, status, factor.probability, factor.score)


def _formula(literal: LogicalLiteral) -> Formula:
    return as_formula(literal.body) if isinstance(literal, Excluded) else literal_formula(literal)


def _filled(literal: LogicalLiteral, entities: Mapping[Term, str], relations: Mapping[Term, str]) -> LogicalLiteral:
    """With these names in place of its terms."""
    if isinstance(literal, Excluded):
        inner = tuple(_filled(item, entities, relations) for item in literal.body.literals)
        return Excluded(Conjunct(literal.body.variables, inner))
    assert isinstance(literal, Atom | Equal)
    head, tail = (Constant(entities[term]) if term in entities else term for term in (literal.head, literal.tail))
    if isinstance(literal, Atom):
        return Atom(Constant(relations[literal.relation]), head, tail)
    return evolve(literal, head=head, tail=tail)


def _has_atom(literal: LogicalLiteral) -> bool:
    return any(map(_has_atom, literal.body.literals)) if isinstance(literal, Excluded) else isinstance(literal, Atom)


def detached() -> Prove:
    return _refuse


def _refuse(values: Sequence[str], known: bool, count: int) -> list[Derivation]:
    raise FolqError("a pickled answer has lost its graph", hint="Call why() before pickling, or ask again.")
