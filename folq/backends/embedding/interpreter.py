"""The batched interpreter: one operator call per (depth, operator, arity), across all plans at once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Protocol, assert_never

import torch
from attrs import define, field
from torch import Tensor

from folq.backends.protocol import Batch
from folq.compiler.plan import Anchor, Complement, Each, Everything, Intersect, Node, Project, Ref, Same, Whether
from folq.graph.directions import inverse


class Operators(Protocol):
    """A state is whatever tensor a model uses for a set of entities, with queries on its first axis."""

    def anchor(self, entities: Tensor) -> Tensor: ...
    def project(self, states: Tensor, relations: Tensor) -> Tensor: ...
    def intersect(self, branches: Tensor) -> Tensor: ...
    def complement(self, states: Tensor) -> Tensor: ...


class Placed(NamedTuple):
    """A `Batch` whose ids are on the model's device."""

    roots: tuple[Node, ...]
    ids: Tensor


@define(eq=False)
class Value:
    """One use of a plan node by one batch. Uses are never shared, as a model may send messages back."""

    node: Node
    operands: list[Value]
    depth: int
    size: int
    ids: Tensor | None
    """Each query's entity, for an anchor; its directed relation, for a projection."""
    states: Tensor = field(init=False)


type _Calls = dict[tuple[int, type, int], list[Value]]


def interpret(model: Operators, batches: Sequence[Batch | Placed], device: torch.device) -> list[Value]:
    """The computed root of every disjunct of every batch, in order."""
    calls: _Calls = defaultdict(list)
    slots = (torch.as_tensor(batch.ids, device=device).unbind(1) for batch in batches)
    roots = [_schedule(root, own, calls) for batch, own in zip(batches, slots, strict=True) for root in batch.roots]
    for key in sorted(calls, key=lambda key: key[0]):
        values = calls[key]
        results = _call(model, values).split([value.size for value in values])
        for value, states in zip(values, results, strict=True):
            value.states = states
    return roots


def _schedule(node: Node, slots: Sequence[Tensor], calls: _Calls) -> Value:
    operands = [_schedule(operand, slots, calls) for operand in node.operands]
    ids = slots[node.slot] if isinstance(node, Anchor | Project) else None
    if isinstance(node, Project) and node.inverse:
        ids = inverse(slots[node.slot])
    depth = max((operand.depth + 1 for operand in operands), default=0)
    value = Value(node, operands, depth, len(slots[0]), ids)
    calls[depth, type(node), len(operands)].append(value)
    return value


def _call(model: Operators, values: Sequence[Value]) -> Tensor:
    operands = [join([value.operands[i].states for value in values]) for i in range(len(values[0].operands))]
    ids = [value.ids for value in values if value.ids is not None]
    match node := values[0].node:
        case Anchor():
            return model.anchor(join(ids))
        case Project():
            return model.project(operands[0], join(ids))
        case Intersect():
            return model.intersect(torch.stack(operands))
        case Complement():
            return model.complement(operands[0])
        case Ref() | Everything() | Same() | Whether() | Each():
            raise TypeError(f"{type(node).__name__} should have been refused before it reached the interpreter")
        case _:
            assert_never(node)


def join(tensors: Sequence[Tensor]) -> Tensor:
    """`torch.cat`, without the copy when there is only one."""
    return tensors[0] if len(tensors) == 1 else torch.cat(list(tensors))
