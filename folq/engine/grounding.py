"""A lineage as a circuit over distinct facts, whose models can be counted."""

from collections.abc import Sequence
from typing import assert_never

import numpy as np

from folq.compiler.plan import Anchor, Node, Plan, Project, Ref, Whether
from folq.engine.confidences import StoredFacts
from folq.engine.lineage import AllOf, AnyOf, Claims, Lineage, NoneOf, claims_of
from folq.engine.negation import alternatives_of
from folq.engine.probability import FALSE, TRUE, Circuit, Estimates, Keys, Wires, combined, keys_of, negated
from folq.engine.traversal import Bindings
from folq.graph.sets import Ids, distinct_rows
from folq.language.syntax import Variable


class Grounding:
    """Each method gives a wire of `circuit` for each row or claim, which is true in the worlds where that holds."""

    def __init__(self, lineage: Lineage, stored: StoredFacts) -> None:
        self.circuit = Circuit()
        self._lineage, self._stored = lineage, stored

    def count(self, wires: Wires) -> Estimates:
        return self.circuit.probabilities(wires)

    def of_rows(self, plans: Sequence[Plan], answers: Sequence[Variable], rows: Ids) -> Wires:
        """That any of the plans gives each of `rows`, which is [rows, answers]."""
        by_plan = [self.circuit.both(*map(self.of_claims, claims_of(plan, answers, rows))) for plan in plans]
        return self.circuit.either(*by_plan) if plans else np.full(len(rows), FALSE)

    def of_claims(self, claims: Claims) -> Wires:
        wires = np.full(len(claims), FALSE)
        possible = self._lineage.scores(claims).nonzero()[0]
        wires[possible] = self._of_possible(claims.take(possible))
        return wires

    def _of_possible(self, claims: Claims) -> Wires:
        if not len(claims):
            return np.empty(0, np.int64)
        if alternatives := alternatives_of(claims.node):
            return self.circuit.either(*(self.of_claims(claims.about(part)) for part in alternatives))
        asked, kinds = _distinct(claims)
        match gate := self._lineage.unfold(asked):
            case AllOf(parts):
                wires = self.circuit.both(*map(self._of_possible, parts)) if parts else np.full(len(asked), TRUE)
            case NoneOf(excluded):
                wires = negated(self._with_caution(excluded, self.of_claims(excluded)))
            case AnyOf():
                wires = self._any_of(asked, gate)
            case _:
                assert_never(gate)
        return wires[kinds]

    def _any_of(self, claims: Claims, gate: AnyOf) -> Wires:
        wires = self._premises(gate)
        if gate.links is not None:
            uncertain = (gate.link_probabilities < 1).nonzero()[0]
            keys = self._stored.keys(gate.links.take(uncertain))
            links = self.circuit.facts(keys, gate.link_probabilities[uncertain])
            wires[uncertain] = self.circuit.both(wires[uncertain], links)
        return self.circuit.any_of(gate.supported, wires, len(claims))

    def _premises(self, gate: AnyOf) -> Wires:
        return self._of_possible(gate.premises)

    def _with_caution(self, excluded: Claims, wires: Wires) -> Wires:
        """Multiply their odds, by a made-up fact for each that makes it true, or that it needs."""
        caution = self._lineage.caution
        if caution == 1:
            return wires
        scale = 1 / (1 + (caution - 1) * self.count(wires).probabilities)
        keys = self._keys_for("caution", excluded)
        if caution > 1:
            return self.circuit.either(wires, self.circuit.facts(keys, 1 - scale))
        return self.circuit.both(wires, self.circuit.facts(keys, caution * scale))

    def _keys_for(self, purpose: str, claims: Claims) -> Keys:
        """For facts that are made up. Like a real fact's, they follow from names, whatever the order of the atoms."""
        keys = combined(self._digests(claims.node, claims.rows)[claims.owners], keys_of([purpose]))
        return keys if isinstance(claims.node, Whether) else combined(keys, self._stored.entity_keys(claims.entities))

    def _digests(self, node: Node, rows: Bindings) -> Keys:
        traversal = self._lineage.traversal
        if isinstance(node, Anchor) or (isinstance(node, Ref) and node.variable in rows.columns):
            return self._stored.entity_keys(traversal.members(node, rows).members())
        below = sum((self._digests(operand, rows) for operand in node.operands), np.zeros(rows.size, np.uint64))
        if isinstance(node, Project):
            return combined(below, self._stored.relation_keys(traversal.directions(node, rows)))
        return combined(below, keys_of([type(node).__name__]))


def _distinct(claims: Claims) -> tuple[Claims, Ids]:
    """One of each kind, so that what many rows rest on is grounded once; and each claim's kind."""
    if not isinstance(claims.node, Project | Whether):
        return claims, np.arange(len(claims))
    columns = [column[claims.owners] for key, column in claims.rows.columns.items() if key in claims.node.inputs]
    # A condition holds for all entities or for none.
    columns.append(np.zeros_like(claims.entities) if isinstance(claims.node, Whether) else claims.entities)
    asked, kinds = distinct_rows(columns)
    return claims.take(asked), kinds
