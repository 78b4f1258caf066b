"""Why a row is an answer."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from attrs import asdict, evolve, field, frozen

from folq.engine.proofs import Derivation, Premise
from folq.graph.values import Value, plain
from folq.render.answers import ProofSum, premise_text, proof_html, proof_text
from folq.render.diagrams import Diagram, draw_proof

_MOST_OTHERS = 3
_LEAST_SHOWN = 0.0005


class Fact(Premise):
    """One thing that a proof rests on."""

    __str__ = premise_text


def _plain(triple: tuple[str, str, str]) -> tuple[Any, ...]:
    """With its values as `kg.triples` gives them."""
    return tuple(map(plain, triple))


def _fact(premise: Premise) -> Fact:
    fields = asdict(premise, recurse=False)
    fields["triple"] = premise.triple and _plain(premise.triple)
    fields["evidence"] = tuple(evolve(reason, facts=tuple(map(_plain, reason.facts))) for reason in premise.evidence)
    return Fact(**fields)


@frozen(repr=False, slots=False)
class Proof:
    """One way for a row to be an answer. The row's score is the probability that any of its proofs holds."""

    _derivation: Derivation
    _row_score: float = 0
    _prove: Callable[[int], list[Derivation]] | None = field(default=None, eq=False)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no graph to find the others in."""
        return {**vars(self), "others": self.others, "_prove": None}

    @property
    def score(self) -> float:
        """The product of its facts' scores."""
        return self._derivation.score

    @cached_property
    def others(self) -> tuple[Proof, ...]:
        """The row's next best proofs, best first."""
        found = self._prove(1 + _MOST_OTHERS) if self._prove else []
        return tuple(Proof(derivation) for derivation in found if derivation != self._derivation)[:_MOST_OTHERS]

    @property
    def bindings(self) -> dict[str, str | Value]:
        """The entity that each inner variable stands for."""
        return {variable: plain(name) for variable, name in self._derivation.bindings.items()}

    @property
    def facts(self) -> tuple[Fact, ...]:
        return tuple(map(_fact, self._derivation.premises))

    @property
    def steps(self) -> tuple[tuple[int, Fact], ...]:
        """The facts among what rules derived and aggregates counted, each with its depth in that outline."""
        outline = self._derivation.outline or [(0, premise) for premise in self._derivation.premises]
        return tuple((depth, _fact(premise)) for depth, premise in outline)

    @property
    def weakest(self) -> Fact | None:
        """The fact that lowers the score most, of those that are not certain."""
        weakest = self._derivation.weakest
        return None if weakest is None else _fact(weakest)

    @property
    def note(self) -> str:
        """Why there is no proof, where there is none."""
        return self._derivation.note

    def to_dict(self) -> dict[str, Any]:
        facts = [asdict(fact) for fact in self.facts]
        weakest = self.weakest and self.weakest.text
        own: dict[str, Any] = {"bindings": self.bindings, "facts": facts, "weakest": weakest, "note": self.note}
        if outline := self._derivation.outline:
            own["steps"] = [{"depth": depth, "status": step.status, "text": step.text} for depth, step in outline]
        return own | {"score": self.score, "others": [other.to_dict() for other in self._contributing()]}

    def draw(self) -> Diagram:
        """The facts as arrows between their entities."""
        return draw_proof(self._derivation)

    def __repr__(self) -> str:
        return proof_text(self._derivation, self._sum())

    def _repr_html_(self) -> str:
        return proof_html(self._derivation, self._sum())

    def _contributing(self) -> tuple[Proof, ...]:
        """The others, where they raise the row's score by enough to show."""
        return self.others if self._is_one_of_several() else ()

    def _is_one_of_several(self) -> bool:
        return self._derivation.adds_up and self._row_score - self.score >= _LEAST_SHOWN

    def _sum(self) -> ProofSum | None:
        if not self._is_one_of_several():
            return None
        return ProofSum([other._derivation for other in self.others], self._row_score)


def best_proof(prove: Callable[[int], list[Derivation]], row_score: float) -> Proof:
    """The others are found only if they are asked for."""
    return Proof(prove(1)[0], row_score, prove)
