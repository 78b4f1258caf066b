"""Stored facts with confidences, and no model: the rows that are possible, and their lineage."""

from collections.abc import Sequence

from folq.compiler.plan import Complement, Node
from folq.engine.confidences import StoredFacts
from folq.engine.grounding import Grounding
from folq.engine.lineage import AnyOf, Claims, Lineage
from folq.engine.traversal import Bindings, Traversal
from folq.graph.sets import Floats, Ids, Mask


class PossibleTraversal(Traversal):
    """What could be true: any stored fact supports a row, and only a certain one refutes it."""

    def __init__(self, stored: StoredFacts, constants: Sequence[int], opposite: Traversal | None = None) -> None:
        """With an `opposite`, it is that one's counterpart under a `not`, which finds what must be true."""
        super().__init__(stored.index if opposite is None else stored.certain_index(), constants)
        self._stored, self._opposite = stored, opposite

    def contains(self, node: Node, rows: Bindings, entities: Ids) -> Mask:
        if not isinstance(node, Complement):
            return super().contains(node, rows, entities)
        if self._opposite is None:
            self._opposite = PossibleTraversal(self._stored, self._constants, self)
            self._opposite.fewest_rows_to_list = self.fewest_rows_to_list
        return ~self._opposite.contains(node.operand, rows, entities)


class UncertainLineage(Lineage):
    _stored: StoredFacts

    def __init__(self, stored: StoredFacts, constants: Sequence[int], caution: float) -> None:
        super().__init__(PossibleTraversal(stored, constants), stored, caution)

    def probabilities(self, claims: Claims) -> Floats:
        grounding = Grounding(self, self._stored)
        return grounding.count(grounding.of_claims(claims)).probabilities

    def premise_bounds(self, gate: AnyOf) -> Floats:
        return self.probabilities(gate.premises) if len(gate.premises) > 1 else super().premise_bounds(gate)
