"""The batched interpreter: one operator call per (depth, operator, arity), across all plans at once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from attrs import define, field
from torch import Tensor

from folq.backends.protocol import Batch
from folq.compiler.plan import Anchor, Complement, Intersect, Node, Project
from folq.graph.sets import Ids


class Operators(Protocol):
    """A state is whatever tensor a model uses for a set of entities, with queries on its first axis."""

    def anchor(self, entities: Tensor) -> Tensor: ...
    def project(self, states: Tensor, relations: Tensor) -> Tensor: ...
    def intersect(self, branches: Tensor) -> Tensor: ...
    def complement(self, states: Tensor) -> Tensor: ...


@define(eq=False)
class Value:
    """One use of a plan node by one batch. Uses are never shared, as a model may send messages back."""

    node: Node
    operands: list["Value"]
    depth: int
    size: int
    ids: Ids | None
    """Each query's entity, for an anchor; its directed relation, for a projection."""
    states: Tensor = field(init=False)


_Calls = dict[tuple[int, type, int], list[Value]]


def interpret(model: Operators, batches: Sequence[Batch], device: torch.device) -> list[Value]:
    """The computed root of every disjunct of every batch, in order."""
    calls: _Calls = defaultdict(list)
    roots = [_schedule(root, batch, calls) for batch in batches for root in batch.roots]
    for key in sorted(calls, key=lambda key: key[0]):
        values = calls[key]
        results = _call(model, values, device).split([value.size for value in values])
        for value, states in zip(values, results, strict=True):
            value.states = states
    return roots


def _schedule(node: Node, batch: Batch, calls: _Calls) -> Value:
    operands = [_schedule(operand, batch, calls) for operand in node.operands]
    ids = batch.ids[:, node.slot] if isinstance(node, Anchor) else None
    if isinstance(node, Project):
        ids = batch.ids[:, node.slot] ^ node.inverse
    depth = max((operand.depth + 1 for operand in operands), default=0)
    calls[depth, type(node), len(operands)].append(value := Value(node, operands, depth, len(batch), ids))
    return value


def _call(model: Operators, values: Sequence[Value], device: torch.device) -> Tensor:
    operands = [join([value.operands[i].states for value in values]) for i in range(len(values[0].operands))]
    ids = [value.ids for value in values if value.ids is not None]
    match values[0].node:
        case Anchor():
            return model.anchor(torch.as_tensor(np.concatenate(ids), device=device))
        case Project():
            return model.project(operands[0], torch.as_tensor(np.concatenate(ids), device=device))
        case Intersect():
            return model.intersect(torch.stack(operands))
        case Complement():
            return model.complement(operands[0])
        case other:
            raise TypeError(f"{type(other).__name__} should have been refused before it reached the interpreter")


def join(tensors: Sequence[Tensor]) -> Tensor:
    """`torch.cat`, without the copy when there is only one."""
    return tensors[0] if len(tensors) == 1 else torch.cat(list(tensors))
