"""Why a row is an answer, in the graph's names."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from attrs import Factory, evolve, frozen

from folq.backends.model import Model
from folq.compiler.conjuncts import Conjunct, Excluded, LogicalLiteral, as_formula, needs_absence
from folq.compiler.program import Program
from folq.engine.absences import premise_without_data
from folq.engine.evaluators import evaluator_for
from folq.engine.evidence import Reason, reasons_for
from folq.engine.lineage import Claims, Lineage
from folq.engine.search.scores import complement
from folq.engine.witness import Witness, claims_of
from folq.errors import FolqError
from folq.graph.directions import relation_of
from folq.graph.graph import Extent, Graph
from folq.language.printing import show
from folq.language.syntax import Atom, Constant, Formula, Term
from folq.limits import bounded_recursion

type Prove = Callable[[Sequence[str], bool], Derivation]
"""From a row's names, and whether the stored facts give it."""


@frozen
class Premise:
    """One thing that a proof rests on."""

    text: str
    """As a query could spell it, with labels where they are unique. What is absent may be a whole formula."""
    triple: tuple[str, str, str] | None
    """(head, relation, tail), where it is one fact."""
    status: str
    """"stored", "predicted" or "absent"."""
    probability: float
    """That it is true: 1 if stored. If absent, the model's doubt about the absence, or 0 without one."""
    score: float
    """Its factor in the row's score."""
    evidence: tuple[Reason, ...] = ()
    """For a predicted fact, what moved its probability, best first."""
    note: str = ""
    """For an absent one, the entities that have no fact of that relation at all."""


@frozen
class Derivation:
    row: tuple[str, ...] = ()
    bindings: dict[str, str] = Factory(dict)
    premises: tuple[Premise, ...] = ()
    entity_texts: dict[str, str] = Factory(dict)
    """The plainest text for each entity that it names."""
    relation_texts: dict[str, str] = Factory(dict)
    note: str = ""
    """Why there is no proof, where there is none."""

    @property
    def weakest(self) -> Premise | None:
        doubtful = [premise for premise in self.premises if premise.status != "stored"]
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

    def __reduce__(self) -> tuple[Any, ...]:
        return _detached, ()  # A pickled result does not drag its graph and model along.

    def __deepcopy__(self, _: Any) -> Prover:
        return self

    @bounded_recursion()
    def __call__(self, values: Sequence[str], known: bool) -> Derivation:
        graph = self.graph.as_of(self.extent)
        evaluator = evaluator_for(self.model, graph, graph.edges(), self.beam)
        if not known and evaluator.why_no_proofs:
            return Derivation(note=evaluator.why_no_proofs)
        lineage = evaluator.lineage(self.ids)
        row = dict(zip(self.program.answers, graph.entity_names.lookup(values).tolist(), strict=True))
        claims = [claims_of(plan, row) for plan in self.program.plans]
        best, score = self._best_plan(lineage, claims)
        if score == 0:  # A known row whose score has underflowed. The stored facts still prove it.
            lineage = Lineage(lineage.traversal)
            best, _ = self._best_plan(lineage, claims)
        witness = Witness(lineage, claims[best], graph.entity_names.sort_keys)
        return self._in_names(witness, self.program.conjuncts[best], tuple(values), graph)

    def _best_plan(self, lineage: Lineage, claims: Sequence[Sequence[Claims]]) -> tuple[int, float]:
        """Its number and score. Of equals, one that needs no absent fact."""
        scores = [float(prod(lineage.scores(claim)[0] for claim in steps)) for steps in claims]
        best = max(range(len(scores)), key=lambda n: (scores[n], not needs_absence(self.program.conjuncts[n])))
        return best, scores[best]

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

        premises = []
        for literal, probability in sorted(witness.probabilities, key=lambda pair: conjunct.literals.index(pair[0])):
            if _has_atom(literal):
                text = show(_formula(_filled(literal, readable_entities, readable_relations)))
                filled = _filled(literal, entities, relations)
                premises.append(self._explained(_premise(filled, text, probability), filled, graph))
        bindings = {variable.name: entities[variable] for variable in conjunct.variables}
        return Derivation(row, bindings, tuple(premises), entity_texts, relation_texts)

    def _explained(self, premise: Premise, literal: LogicalLiteral, graph: Graph) -> Premise:
        if premise.status == "predicted" and premise.triple:
            return evolve(premise, evidence=reasons_for(premise.triple, graph, self.model))
        return evolve(premise, note=premise_without_data(literal, graph))


def _premise(literal: LogicalLiteral, text: str, probability: float) -> Premise:
    atom = _formula(literal)
    triple = (atom.head.name, atom.relation.name, atom.tail.name) if isinstance(atom, Atom) else None
    if isinstance(literal, Excluded):
        return Premise(text, triple, "absent", probability, float(complement(np.array(probability, np.float32))))
    return Premise(text, triple, "stored" if probability == 1 else "predicted", probability, probability)


def _formula(literal: LogicalLiteral) -> Formula:
    return as_formula(literal.body) if isinstance(literal, Excluded) else literal


def _filled(literal: LogicalLiteral, entities: Mapping[Term, str], relations: Mapping[Term, str]) -> LogicalLiteral:
    """With these names in place of its terms."""
    if isinstance(literal, Excluded):
        inner = tuple(_filled(item, entities, relations) for item in literal.body.literals)
        return Excluded(Conjunct(literal.body.variables, inner))
    head, tail = (Constant(entities[term]) if term in entities else term for term in (literal.head, literal.tail))
    if isinstance(literal, Atom):
        return Atom(Constant(relations[literal.relation]), head, tail)
    return evolve(literal, head=head, tail=tail)


def _has_atom(literal: LogicalLiteral) -> bool:
    return any(map(_has_atom, literal.body.literals)) if isinstance(literal, Excluded) else isinstance(literal, Atom)


def _detached() -> Prove:
    return _refuse


def _refuse(values: Sequence[str], known: bool) -> Derivation:
    raise FolqError("a pickled answer has lost its graph", hint="Call why() before pickling, or ask again.")
