"""Building a circuit, an array of gates at a time. What is certain is folded away as it is met."""

import numpy as np

from folq.engine.probability.counting import EFFORT, Estimates, count
from folq.engine.probability.network import FALSE, NEARLY_ZERO, TRUE, Block, Network, Wires, negated
from folq.engine.probability.worlds import WORDS, Keys
from folq.graph.sets import Floats, Ids


class Circuit:
    """Each method gives an array of wires. `FALSE` and `TRUE` are wires too, and `negated` is `not`.

    The gates take their inputs in any order, each with the number of its gate among the `size` that are made.
    """

    def __init__(self) -> None:
        self._size = 1
        self._facts: list[tuple[Ids, Keys, Floats]] = [(np.empty(0, np.int64), np.empty(0, np.uint64), np.empty(0))]
        self._blocks: list[Block] = []

    def facts(self, keys: Keys, probabilities: Floats) -> Wires:
        """Independent facts. Equal keys are one fact, here or in another call."""
        wires = np.where(probabilities >= 1, TRUE, FALSE)
        uncertain = ((probabilities > 0) & (probabilities < 1)).nonzero()[0]
        nodes = self._new_nodes(len(uncertain))
        chances = np.maximum(probabilities[uncertain].astype(np.float64), NEARLY_ZERO)
        self._facts.append((nodes, keys[uncertain], chances))
        wires[uncertain] = 2 * nodes
        return wires

    def any_of(self, owners: Ids, inputs: Wires, size: int) -> Wires:
        return self.at_least(np.ones(size, np.int64), owners, inputs)

    def all_of(self, owners: Ids, inputs: Wires, size: int) -> Wires:
        return negated(self.any_of(owners, negated(inputs), size))

    def either(self, *parts: Wires) -> Wires:
        """Place by place, the `or` of equally long arrays."""
        if len(parts) == 1:
            return parts[0]
        size = len(parts[0])
        return self.any_of(np.arange(size).repeat(len(parts)), np.stack(parts, 1).ravel(), size)

    def both(self, *parts: Wires) -> Wires:
        """Place by place, the `and` of equally long arrays."""
        return negated(self.either(*map(negated, parts)))

    def at_least(self, thresholds: Ids, owners: Ids, inputs: Wires) -> Wires:
        """One gate for each threshold: whether that many of its inputs are true."""
        size = len(thresholds)
        needed = thresholds - np.bincount(owners[inputs == TRUE], minlength=size)
        kept = ((inputs > TRUE) & (needed[owners] > 0)).nonzero()[0]
        inputs = inputs[kept[owners[kept].argsort(kind="stable")]]
        counts = np.bincount(owners[kept], minlength=size)
        starts = counts.cumsum() - counts

        wires = np.where(needed > 0, FALSE, TRUE)
        is_open = (needed > 0) & (needed <= counts)
        is_lone = is_open & (counts == 1)
        wires[is_lone] = inputs[starts[is_lone]]
        # Gates of about the same width share a block, so that padding at most doubles it.
        widths = np.where(is_open & ~is_lone, np.frexp(counts - 1)[1], 0)
        for width in np.bincount(widths)[1:].nonzero()[0] + 1:
            own = (widths == width).nonzero()[0]
            places = np.arange(counts[own].max())
            padded = np.where(places < counts[own, None], inputs.take(starts[own, None] + places, mode="clip"), FALSE)
            self._blocks.append(Block(self._new_nodes(len(own)), padded, needed[own]))
            wires[own] = 2 * self._blocks[-1].gates
        return wires

    def probabilities(self, roots: Wires, effort: int = EFFORT, words: int = WORDS) -> Estimates:
        """`effort` bounds the steps of exact counting. What that leaves is estimated from `words` of 64 worlds."""
        if roots.max(initial=FALSE) <= TRUE:
            return Estimates(roots.astype(np.float64), np.ones(len(roots), bool))
        facts, keys, probabilities = map(np.concatenate, zip(*self._facts, strict=True))
        return count(Network(self._size, facts, keys, probabilities, self._blocks, roots).cone(roots), effort, words)

    def _new_nodes(self, number: int) -> Ids:
        self._size += number
        return np.arange(self._size - number, self._size)
