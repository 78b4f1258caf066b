"""A computed plan seen as a graph of anchors and variables, for models that pass messages over it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from attrs import Factory, define
from torch import Tensor

from folq.backends.embedding.interpreter import Value, join
from folq.compiler.plan import Complement, Intersect
from folq.graph.directions import inverse


@define(eq=False)
class Vertex:
    """One anchor or variable, for all queries of a batch. An intersection is a vertex with several edges."""

    states: Tensor
    senders: list[tuple[Vertex, Tensor]] = Factory(list)
    """Each neighbour, with the directed relations that lead from it to here."""

    @classmethod
    def of(cls, value: Value, negation: int) -> Vertex:
        """A complement is an edge too, with the label `negation`."""
        vertex = cls(value.states)
        for edge in value.operands if isinstance(value.node, Intersect) else [value]:
            labels = edge.ids
            if isinstance(edge.node, Complement):
                labels = torch.full((edge.size,), negation, device=value.states.device)
            if edge.operands and labels is not None:
                source = cls.of(edge.operands[0], negation)
                vertex.senders.append((source, labels))
                source.senders.append((vertex, inverse(labels)))
        return vertex

    @staticmethod
    def incoming(group: Sequence[Vertex]) -> tuple[Tensor, Tensor]:
        """For vertices of equal degree: the relations [n, degree] and the senders' states [n, degree, ...]."""
        by_position = list(zip(*(vertex.senders for vertex in group), strict=True))
        relations = torch.stack([join([ids for _, ids in edges]) for edges in by_position], dim=1)
        states = torch.stack([join([sender.states for sender, _ in edges]) for edges in by_position], dim=1)
        return relations, states


@contextmanager
def variable_graphs(roots: Sequence[Value], negation: int) -> Iterator[list[Vertex]]:
    """Each root's target. The links are cut afterwards, or their cycles would keep every state in memory."""
    targets = [Vertex.of(root, negation) for root in roots]
    yield targets
    linked = list(targets)
    while linked:
        vertex = linked.pop()
        linked += [sender for sender, _ in vertex.senders]
        vertex.senders = []


def vertices_near(targets: Sequence[Vertex], hops: int) -> list[Vertex]:
    reached = dict.fromkeys(targets)
    for _ in range(hops):
        reached.update({sender: None for vertex in reached for sender, _ in vertex.senders})
    return list(reached)
