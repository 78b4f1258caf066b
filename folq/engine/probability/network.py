"""A finished circuit, and its evaluation on bit vectors or on probabilities.

There is one kind of gate, which is true when at least so many of its inputs are. A wire is a node, negated or not,
so `or` has the threshold 1, and `and` is a negated `or` of negations.
"""

from typing import NamedTuple

import numpy as np
from attrs import frozen

from folq.engine.probability.worlds import Bits, Keys, packed, unpacked
from folq.graph.sets import Floats, Ids

type Wires = Ids
"""Twice a node's number, plus 1 if it is negated. Node 0 is always false."""

FALSE, TRUE = 0, 1
NEARLY_ZERO = 2.0**-53
"""The least that 1 can be lowered by. A probability is 0 or 1 only if it is so by logic, never by rounding."""


def negated(wires: Wires) -> Wires:
    return wires ^ 1


def nodes_of(wires: Wires) -> Ids:
    return wires >> 1


def rewired(wires: Wires, nodes: Ids) -> Wires:
    """From other nodes, negated as `wires` are."""
    return nodes << 1 | wires & 1


class Block(NamedTuple):
    """Gates that read only facts and earlier blocks."""

    gates: Ids
    inputs: Wires
    """[gates, inputs], padded with `FALSE`."""
    thresholds: Ids

    def take(self, places: Ids) -> Block:
        return Block(self.gates[places], self.inputs[places], self.thresholds[places])

    def renumbered(self, numbers: Ids) -> Block:
        return Block(numbers[self.gates], rewired(self.inputs, numbers[nodes_of(self.inputs)]), self.thresholds)


@frozen(eq=False)
class Network:
    size: int
    facts: Ids
    keys: Keys
    probabilities: Floats
    blocks: list[Block]
    roots: Wires

    def cone(self, roots: Wires) -> Network:
        """What these roots rest on, numbered anew, with one node for each key."""
        reached = np.zeros(self.size, bool)
        reached[nodes_of(roots)] = True
        blocks = []
        for block in reversed(self.blocks):
            if len(kept := reached[block.gates].nonzero()[0]):
                blocks.append(block.take(kept))
                reached[nodes_of(blocks[-1].inputs)] = True
        blocks.reverse()

        used = reached[self.facts]
        keys, kinds = np.unique(self.keys[used], return_inverse=True)
        probabilities = np.ones(len(keys))
        np.minimum.at(probabilities, kinds, self.probabilities[used])
        gates = np.concatenate([kinds[:0], *(block.gates for block in blocks)])
        numbers = np.zeros(self.size, np.int64)
        numbers[self.facts[used]] = 1 + kinds
        numbers[gates] = 1 + len(keys) + np.arange(len(gates))
        return Network(
            1 + len(keys) + len(gates),
            1 + np.arange(len(keys)),
            keys,
            probabilities,
            [block.renumbered(numbers) for block in blocks],
            rewired(roots, numbers[nodes_of(roots)]),
        )

    def truths(self, worlds: Bits) -> Bits:
        """[roots, words], given the facts' [facts, words]."""
        bits = np.empty((self.size, 2, worlds.shape[1]), np.uint64)
        by_wire = bits.reshape(2 * self.size, -1)

        def store(nodes: Ids, own: Bits) -> None:
            bits[nodes, 0] = own
            bits[nodes, 1] = ~own

        store(np.zeros(1, np.int64), np.zeros((1, 1), np.uint64))
        store(self.facts, worlds)
        for gates, inputs, thresholds in self.blocks:
            if thresholds.max() == 1:
                store(gates, np.bitwise_or.reduce(by_wire.take(inputs.T, axis=0)))
            else:
                store(gates, packed(unpacked(by_wire[inputs]).sum(1, dtype=np.int32) >= thresholds[:, None]))
        return by_wire[self.roots]


def read(values: Floats, wires: Wires) -> Floats:
    """The probabilities on these wires, from the nodes' [nodes, cases]."""
    return np.asarray(np.abs(values[nodes_of(wires)] - (wires & 1)[..., None]))


def propagate(blocks: list[Block], values: Floats) -> None:
    """Fill in the gates' rows of `values`, which is [nodes, cases], as if each gate's inputs were independent."""
    for gates, inputs, thresholds in blocks:
        chances = read(values, inputs.T)
        likely = _any(chances) if thresholds.max() == 1 else _at_least(chances, thresholds)
        is_certain = (chances == 1).sum(0) >= thresholds[:, None]
        values[gates] = np.where(is_certain, 1, np.minimum(likely, 1 - NEARLY_ZERO))


def _any(chances: Floats) -> Floats:
    return np.asarray(1 - (1 - chances).prod(0))


def _at_least(chances: Floats, thresholds: Ids) -> Floats:
    """The tail of a Poisson-binomial distribution. `chances` is [inputs, gates, cases]."""
    tails = np.zeros((thresholds.max() + 1, *chances.shape[1:]))
    tails[0] = 1
    for chance in chances:
        tails[1:] += chance * (tails[:-1] - tails[1:])
    likely = tails[thresholds, np.arange(len(thresholds))]
    is_possible = (chances > 0).sum(0) >= thresholds[:, None]
    return np.where(is_possible, np.maximum(likely, NEARLY_ZERO), 0)
