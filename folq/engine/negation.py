"""The score of a `not`, and the `or` that two layers of it spell."""

from collections.abc import Sequence
from typing import Any

from folq.compiler.plan import Complement, Everything, Intersect, Node


def cautious_complement(probabilities: Any, caution: float) -> Any:
    """1 − p, once the odds of p have been multiplied by `caution`. This is Sugeno's negation: two of them cancel."""
    if caution == 1:
        return 1 - probabilities
    return (1 - probabilities) / (1 + (caution - 1) * probabilities)


def union_of(parts: Sequence[Node]) -> Node:
    """Plans have no operator for it, so this is De Morgan's form."""
    if len(parts) == 1:
        return parts[0]
    return Complement(Intersect(tuple(map(Complement, parts))) if parts else Everything())


def alternatives_of(node: Node) -> list[Node]:
    """Its parts if it is a union, and otherwise none. A union excludes nothing, so caution does not apply to it."""
    match node:
        case Complement(Intersect(parts)) if all(isinstance(part, Complement) for part in parts):
            return [part.operands[0] for part in parts]
        case _:
            return []
