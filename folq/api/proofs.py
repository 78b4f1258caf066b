"""Why a row is an answer."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from attrs import Factory, asdict, evolve, frozen

from folq.compiler.conjuncts import Conjunct, Excluded, Literal, as_formula, needs_absence
from folq.compiler.lowering import Slot
from folq.compiler.program import Program
from folq.engine.search.scores import Search, complement
from folq.engine.search.tuples import score_rows
from folq.engine.search.witness import Witness
from folq.errors import FolqError
from folq.graph.vocabulary import Vocabulary
from folq.language.printing import printable, quote, show
from folq.language.syntax import Atom, Constant, Formula, Term, Variable
from folq.limits import bounded_recursion
from folq.render.diagrams import Diagram, draw_proof
from folq.render.tables import Page, Table


@frozen
class Fact:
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

    @property
    def verdict(self) -> str:
        """The status, with the probability where there is doubt."""
        return f"{self.status}, probability {self.probability:.3g}" if 0 < self.probability < 1 else self.status

    def __str__(self) -> str:
        figure = f"  (probability {self.probability:.3g})" if 0 < self.probability < 1 else ""
        return f"{self.status:<9}  {printable(self.text)}{figure}"


@frozen(repr=False)
class Proof:
    """The product of the facts' scores is the row's score."""

    bindings: dict[str, str]
    """The entity that each inner variable stands for."""
    facts: tuple[Fact, ...]
    note: str = ""
    """Why there is no proof, where there is none."""
    _row: tuple[str, ...] = ()
    _readable: dict[tuple[str, bool], str] = Factory(dict)
    """The plainest text for each name, by whether it is a relation."""

    @property
    def weakest(self) -> Fact | None:
        """The fact that lowers the score most, of those not stored."""
        return min((fact for fact in self.facts if fact.status != "stored"), key=lambda fact: fact.score, default=None)

    def to_dict(self) -> dict[str, Any]:
        facts = [asdict(fact) for fact in self.facts]
        weakest = self.weakest and self.weakest.text
        return {"bindings": self.bindings, "facts": facts, "weakest": weakest, "note": self.note}

    def draw(self) -> Diagram:
        """The facts as arrows between their entities."""
        return draw_proof(self, self._row, self._readable)

    def __repr__(self) -> str:
        lines = printable(self._bindings_line()), *map(str, self.facts), printable(self._weakest_line())
        return self.note or "\n".join(filter(None, lines))

    def _repr_html_(self) -> str:
        rows = [(fact.status, fact.text, f"{fact.probability:.3g}") for fact in self.facts]
        predicted = frozenset(i for i, fact in enumerate(self.facts) if fact.status == "predicted")
        table = Table(("status", "fact", "probability"), rows, numbers=[2], marked=predicted)
        return Page([self.note] if self.note else [self._bindings_line(), table, self._weakest_line()])._repr_html_()

    def _bindings_line(self) -> str:
        return ", ".join(f"{name} = {quote(self._readable[value, False])}" for name, value in self.bindings.items())

    def _weakest_line(self) -> str:
        if (weakest := self.weakest) is None:
            return "weakest link: none, as every fact is stored"
        return f"weakest link: {'the absence of ' * (weakest.status == 'absent')}{weakest.text}"


@frozen(eq=False)
class Prover:
    """Explains the rows of one result, from the facts as they stood when it was asked for."""

    program: Program
    entities: Vocabulary
    relations: Vocabulary
    search: Callable[[], Search]
    unexplained_model: str | None
    """The name of the model, if it cannot explain its predictions."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _detached, ()  # A pickled result does not drag its graph and model along.

    def __deepcopy__(self, _: Any) -> Prover:
        return self

    @bounded_recursion()
    def __call__(self, values: Sequence[str], known: bool) -> Proof:
        if self.unexplained_model and not known:
            reason = f"{self.unexplained_model} ranks by distance between vectors, so its predictions have no proof."
            return Proof({}, (), f"{reason} The fuzzy model explains each of its own.")
        program, search, row = self.program, self.search(), self.entities.lookup(values)
        merits = [
            (score_rows(search, plan, program.answers, row[None])[0], not needs_absence(conjunct))
            for plan, conjunct in zip(program.plans, program.conjuncts, strict=True)
        ]
        best = merits.index(max(merits))
        witness = Witness(search, program.plans[best], dict(zip(program.answers, row.tolist(), strict=True)))
        names = {term: self.entities.names[entity] for term, entity in witness.values.items()}

        def spell(term: Term, is_relation: bool = False, readable: bool = False) -> Any:
            vocabulary = self.relations if is_relation else self.entities
            if isinstance(term, Variable):
                name = names.get(term)
            else:
                name = vocabulary.names[search.constants[program.slots[Slot(term, is_relation)]] >> is_relation]
            return term if name is None else Constant(vocabulary.readable(name) if readable else name)

        conjunct = program.conjuncts[best]
        truths = sorted(witness.truths, key=lambda pair: conjunct.literals.index(pair[0]))
        facts = tuple(_fact(literal, truth, spell) for literal, truth in truths if _has_atom(literal))
        triples = [fact.triple for fact in facts if fact.triple]
        entities = [*values, *names.values(), *(end for triple in triples for end in triple[::2])]
        readable = {(name, False): self.entities.readable(name) for name in entities}
        readable |= {(relation, True): self.relations.readable(relation) for _, relation, _ in triples}
        bindings = {variable.name: names[variable] for variable in conjunct.variables}
        return Proof(bindings, facts, "", tuple(values), readable)


def _fact(literal: Literal, truth: float, spell: Callable[..., Any]) -> Fact:
    full, readable = (_formula(_filled(literal, partial(spell, readable=flag))) for flag in (False, True))
    triple = (full.head.name, full.relation.name, full.tail.name) if isinstance(full, Atom) else None
    if isinstance(literal, Excluded):
        return Fact(show(readable), triple, "absent", truth, float(complement(np.array(truth, np.float32))))
    return Fact(show(readable), triple, "stored" if truth == 1 else "predicted", truth, truth)


def _formula(literal: Literal) -> Formula:
    return as_formula(literal.body) if isinstance(literal, Excluded) else literal


def _filled(literal: Literal, spell: Callable[..., Any]) -> Literal:
    if isinstance(literal, Excluded):
        return Excluded(Conjunct(literal.body.variables, tuple(_filled(item, spell) for item in literal.body.literals)))
    literal = evolve(literal, head=spell(literal.head), tail=spell(literal.tail))
    return evolve(literal, relation=spell(literal.relation, True)) if isinstance(literal, Atom) else literal


def _has_atom(literal: Literal) -> bool:
    return any(map(_has_atom, literal.body.literals)) if isinstance(literal, Excluded) else isinstance(literal, Atom)


def _detached() -> Callable[[Sequence[str], bool], Proof]:
    return _refuse


def _refuse(values: Sequence[str], known: bool) -> Proof:
    raise FolqError("a pickled answer has lost its graph", hint="Call why() before pickling, or ask again.")
