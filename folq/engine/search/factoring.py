"""A union of plans as one operator, with what they share taken out. DNF repeats facts that the query had once."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache

from attrs import evolve

from folq.compiler.plan import Anchor, Everything, Intersect, Node, Project, Ref, Whether
from folq.engine.negation import union_of


@lru_cache(256)
def factored(roots: tuple[Node, ...]) -> Node:
    """It serves for scores, not proofs: its operators' literals and variables are those of any one conjunct."""
    waiting = [_parts(root) for root in roots]
    alternatives = []
    while shared := _most_shared(waiting):
        rests = [[part for part in parts if part != shared] for parts in waiting if shared in parts]
        alternatives.append(_intersection([shared, *_parts(factored(tuple(map(_intersection, rests))))]))
        waiting = [parts for parts in waiting if shared not in parts]
    alternatives += map(_intersection, waiting)
    if Everything() in alternatives:
        return Everything()

    by_last_step: dict[Hashable, list[Node]] = defaultdict(list)
    for node in alternatives:
        by_last_step[_last_step(node)].append(node)
    return union_of(list(map(_merged, by_last_step.values())))


def _parts(node: Node) -> list[Node]:
    return list(node.parts) if isinstance(node, Intersect) else [node]


def _intersection(parts: Sequence[Node]) -> Node:
    if len(parts) == 1:
        return parts[0]
    return Intersect(tuple(parts)) if parts else Everything()


def _most_shared(conjuncts: Sequence[Sequence[Node]]) -> Node | None:
    uses = Counter(part for parts in conjuncts for part in dict.fromkeys(parts))
    return next((part for part, count in uses.most_common(1) if count > 1), None)


def _last_step(node: Node) -> Hashable:
    """Equal for the alternatives that differ only in their operand. A hop from one entity needs no beam, and stays."""
    match node:
        case Project(source, slot, is_inverse) if not isinstance(source, Anchor | Ref):
            return slot, is_inverse
        case Whether():
            return Whether
        case _:
            return node


def _merged(alike: Sequence[Node]) -> Node:
    first = alike[0]
    if len(set(alike)) == 1:
        return first
    operand = factored(tuple(node.operands[0] for node in alike))
    return evolve(first, source=operand) if isinstance(first, Project) else Whether(operand)
