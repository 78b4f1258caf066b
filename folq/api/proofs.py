"""Why a row is an answer."""

from typing import Any

from attrs import asdict, evolve, frozen

from folq.engine.proofs import Derivation, Premise
from folq.graph.values import Value, plain
from folq.render.answers import premise_text, proof_html, proof_text
from folq.render.diagrams import Diagram, draw_proof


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


@frozen(repr=False)
class Proof:
    """The product of the facts' scores is the row's score."""

    _derivation: Derivation

    @property
    def bindings(self) -> dict[str, str | Value]:
        """The entity that each inner variable stands for."""
        return {variable: plain(name) for variable, name in self._derivation.bindings.items()}

    @property
    def facts(self) -> tuple[Fact, ...]:
        return tuple(map(_fact, self._derivation.premises))

    @property
    def weakest(self) -> Fact | None:
        """The fact that lowers the score most, of those not stored."""
        weakest = self._derivation.weakest
        return None if weakest is None else _fact(weakest)

    @property
    def note(self) -> str:
        """Why there is no proof, where there is none."""
        return self._derivation.note

    def to_dict(self) -> dict[str, Any]:
        facts = [asdict(fact) for fact in self.facts]
        weakest = self.weakest and self.weakest.text
        return {"bindings": self.bindings, "facts": facts, "weakest": weakest, "note": self.note}

    def draw(self) -> Diagram:
        """The facts as arrows between their entities."""
        return draw_proof(self._derivation)

    def __repr__(self) -> str:
        return proof_text(self._derivation)

    def _repr_html_(self) -> str:
        return proof_html(self._derivation)
