"""What a link scorer can say for a prediction, in ids."""

from attrs import frozen

from folq.graph.sets import Ids


@frozen
class MinedRule:
    """A chain of directed relations that tends to lead from the head of `relation` to its tail."""

    relation: int
    """Undirected."""
    steps: tuple[int, ...]
    support: int | None
    precision: float


@frozen(eq=False)
class PathEvidence:
    """A stored path that a rule follows from the predicted fact's head to its tail."""

    rule: MinedRule
    entities: Ids
    """One more than the rule has steps."""
    others: int
    """How many more of the rule's paths were found."""


@frozen(eq=False)
class PeerEvidence:
    """`entity` is one end of the predicted fact. `peer` is like it, and has the directed `relation` to `target`."""

    entity: int
    peer: int
    relation: int
    target: int
    shared: Ids
    """[n, 2]: a directed relation and a target that `entity` and `peer` both have."""
    similarity: float
    """The cosine of their vectors."""


type Evidence = PathEvidence | PeerEvidence
