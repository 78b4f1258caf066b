"""For which rows a plan can meet one fact twice. For all others, sum-product gives the true probability."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple, assert_never

import numpy as np

from folq.compiler.plan import Anchor, Complement, Each, Everything, Intersect, Node, Plan, Project, Ref, Same, Whether
from folq.graph.directions import is_backward, relation_of
from folq.graph.sets import Ids, Mask
from folq.language.syntax import Variable

type _Term = int | Variable | None
"""A constant, an answer variable, or None for an inner variable, which could be anything."""
type _Coincidence = list[tuple[int | Variable, int | Variable]]
"""Pairs of entities and answer variables. It occurs in a row where each pair is equal."""

_MOST_COMPARED = 64


class _Hop(NamedTuple):
    source: _Term
    slot: int
    is_inverse: bool
    target: _Term


def may_repeat(plans: tuple[Plan, ...], constants: Sequence[int]) -> bool:
    """Whether any row could meet a fact twice."""
    return bool(_coincidences(plans, constants))


def repeating_rows(plans: tuple[Plan, ...], constants: Sequence[int], answers: Sequence[Variable], rows: Ids) -> Mask:
    """Which of `rows`, which is [rows, answers], could meet a fact twice."""

    def values(term: int | Variable) -> Ids | int:
        return term if isinstance(term, int) else rows[:, answers.index(term)]

    repeats = np.zeros(len(rows), bool)
    for pairs in _coincidences(plans, constants):
        repeats |= np.all([values(one) == values(other) for one, other in pairs], axis=0)
    return repeats


def _coincidences(plans: tuple[Plan, ...], constants: Sequence[int]) -> list[_Coincidence]:
    """A row can meet a fact twice only where one of these occurs. An empty one occurs in every row."""
    hops = _hops_of(plans)
    if hops is None:
        return [[]]
    by_relation = defaultdict(list)
    for source, slot, is_inverse, target in hops:
        ends = [constants[term] if isinstance(term, int) else term for term in (source, target)]
        if is_inverse != is_backward(constants[slot]):
            ends.reverse()
        by_relation[relation_of(constants[slot])].append(ends)
    if any(len(atoms) > _MOST_COMPARED for atoms in by_relation.values()):
        return [[]]

    found = []
    for one, other in (pair for atoms in by_relation.values() for pair in combinations(atoms, 2)):
        pairs = [(a, b) for a, b in zip(one, other, strict=True) if a is not None and b is not None and a != b]
        if not any(isinstance(a, int) and isinstance(b, int) for a, b in pairs):
            found.append(pairs)
    return found


@lru_cache(256)
def _hops_of(plans: tuple[Plan, ...]) -> list[_Hop] | None:
    """With slots for constants. None if even a single atom's facts can be met twice."""
    steps = [step for plan in plans for step in plan]
    if not all(_is_read_once(step.values) for step in steps):
        return None
    answers: dict[Variable, _Term] = {step.variable: step.variable for step in steps if step.variable}
    return [hop for step in steps for hop in _hops(step.values, step.variable, answers)]


def _hops(node: Node, target: _Term, terms: Mapping[Variable, _Term]) -> Iterator[_Hop]:
    """`target` is the term that the node's members stand for."""
    match node:
        case Project(source, slot, is_inverse):
            own = _only_member(source, terms)
            yield _Hop(own, slot, is_inverse, target)
            yield from _hops(source, own, terms)
        case Whether(operand):
            yield from _hops(operand, _only_member(operand, terms), terms)
        case Each(variable, _, body):
            yield from _hops(body, None, {**terms, variable: target})
        case Anchor() | Ref() | Everything() | Same() | Complement() | Intersect():
            for operand in node.operands:
                yield from _hops(operand, target, terms)
        case _:
            assert_never(node)


def _only_member(node: Node, terms: Mapping[Variable, _Term]) -> _Term:
    match node:
        case Anchor(slot):
            return slot
        case Ref(variable):
            return terms.get(variable)
        case Intersect(parts):
            return next((term for part in parts if (term := _only_member(part, terms)) is not None), None)
        case _:
            return None


def _is_read_once(node: Node) -> bool:
    """Whether one entity's lineage has no fact twice, given that different atoms have different facts."""
    match node:
        case Project(operand) | Whether(operand):
            return _has_independent_members(operand)
        case Each(_, _, body):
            return _is_read_once(body)
        case Anchor() | Ref() | Everything() | Same() | Complement() | Intersect():
            return all(map(_is_read_once, node.operands))
        case _:
            assert_never(node)


def _has_independent_members(node: Node) -> bool:
    """Whether, besides, no two entities' lineages share a fact. After a second hop they share those of the first."""
    match node:
        case Project(operand) | Whether(operand):
            return not _has_hop(operand)
        case Each(_, _, body):
            return not _has_hop(body)
        case Anchor() | Ref() | Everything() | Same() | Complement() | Intersect():
            return all(map(_has_independent_members, node.operands))
        case _:
            assert_never(node)


def _has_hop(node: Node) -> bool:
    return isinstance(node, Project) or any(map(_has_hop, node.operands))
