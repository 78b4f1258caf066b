"""Weighted model counting, by the cheapest method that each root allows.

1. Where no fact is met twice, probabilities multiply up from the facts.
2. With few facts in all, every world is enumerated.
3. A root that meets few facts twice is conditioned on those, which leaves case 1.
4. The rest are estimated from sampled worlds.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from folq.backends.devices.host import BELOW_ONE
from folq.engine.probability import worlds
from folq.engine.probability.network import Block, Network, Wires, nodes_of, propagate, read, rewired
from folq.graph.sets import Floats, Ids, Mask, distinct_rows

EFFORT = 1 << 24
"""Steps of exact counting for one circuit: about a tenth of a second."""
_UNFOLDING_COST = 8
_FREE_COPIES = 16
_CELLS_AT_ONCE = 1 << 19
_FEWEST_WORDS_AT_ONCE = 4


class Estimates(NamedTuple):
    probabilities: Floats
    """0 or 1 only for what is impossible or certain."""
    is_exact: Mask


def count(network: Network, effort: int, words: int) -> Estimates:
    values = np.zeros((network.size, 1))
    values[network.facts, 0] = network.probabilities
    propagate(network.blocks, values)
    is_module, tree_sizes = _modules(network)
    probabilities = read(values, network.roots)[:, 0]
    is_exact = is_module[nodes_of(network.roots)]

    if not is_exact.all() and _enumeration_cost(network) <= effort:
        probabilities = _enumerated(network)
        is_exact[:] = True
    if len(rest := (~is_exact).nonzero()[0]):
        # A large circuit may spend in proportion to its size, unless it was asked for less than the usual effort.
        effort += _FREE_COPIES * _UNFOLDING_COST * network.size * effort // EFFORT
        rest = rest[_affordable(_UNFOLDING_COST * tree_sizes[nodes_of(network.roots[rest])], effort)]
        for counted, own in _conditioned(_unfolded(network, network.roots[rest], is_module), values, effort):
            probabilities[rest[counted]] = own
            is_exact[rest[counted]] = True
    if not is_exact.all():
        probabilities[~is_exact] = _sampled(network.cone(network.roots[~is_exact]), words)
    return Estimates(np.where(probabilities == 1, 1, np.minimum(probabilities, BELOW_ONE)), is_exact)


def _modules(network: Network) -> tuple[Mask, Floats]:
    """The nodes that share nothing below them, and so are as good as facts; and each node's size as a tree of those."""
    inputs = np.concatenate([np.zeros(1, np.int64), *(block.inputs.ravel() for block in network.blocks)])
    is_private = np.bincount(nodes_of(inputs), minlength=network.size) == 1
    is_private[0] = True
    is_module, sizes = np.ones(network.size, bool), np.ones(network.size)
    for block in network.blocks:
        below = nodes_of(block.inputs)
        is_module[block.gates] = (is_module[below] & is_private[below]).all(1)
        sizes[block.gates] = np.where(is_module[block.gates], 1, 1 + sizes[below].sum(1))
    return is_module, sizes


def _affordable(costs: Floats, effort: float) -> Ids:
    """The cheapest that fit. Equal costs are in or out together, so that their order cannot matter."""
    ordered = np.sort(costs)
    too_costly = ordered[ordered.cumsum() > effort]
    return np.flatnonzero(costs < too_costly.min(initial=np.inf))


def _runs(total: int, size: int) -> Iterator[range]:
    return (range(start, min(start + size, total)) for start in range(0, total, size))


def _assignments(cases: range, bits: Ids) -> Mask:
    """[bits, cases]: counting through the cases in binary gives every assignment."""
    return np.asarray(np.arange(cases.start, cases.stop) >> bits[:, None] & 1 == 1)


def _weights(truths: Mask, probabilities: Floats) -> Floats:
    """The probability of each assignment. `truths` is [facts, cases], and `probabilities` [..., facts]."""
    return np.asarray(np.exp(np.log(probabilities) @ truths + np.log1p(-probabilities) @ ~truths))


def _share(true_mass: Floats, false_mass: Floats) -> Floats:
    return np.asarray(np.where(false_mass == 0, 1, np.minimum(true_mass, BELOW_ONE)))


def _enumeration_cost(network: Network) -> float:
    wires = sum(block.inputs.size for block in network.blocks)
    return float(2 ** min(len(network.facts), 64) * (wires / worlds.WORD + len(network.roots) + len(network.facts)))


def _enumerated(network: Network) -> Floats:
    total = max(worlds.WORD, 1 << len(network.facts))  # Fewer worlds are repeated to fill a word.
    true_mass, false_mass = np.zeros((2, len(network.roots)))
    for cases in _runs(total, worlds.WORD * _words_at_once(network)):
        truths = _assignments(cases, np.arange(len(network.facts)))
        weights = _weights(truths, network.probabilities) * (1 << len(network.facts)) / total
        holds = worlds.unpacked(network.truths(worlds.packed(truths)))
        true_mass += holds @ weights
        false_mass += (1 - holds) @ weights
    return _share(true_mass, false_mass)


class _Forest(NamedTuple):
    """A tree for each root, whose nodes are copies of a network's. The roots' copies come first."""

    originals: Ids
    trees: Ids
    is_leaf: Mask
    blocks: list[Block]
    roots: Wires


def _unfolded(network: Network, roots: Wires, is_module: Mask) -> _Forest:
    originals, trees = [nodes_of(roots)], [np.arange(len(roots))]
    size = len(roots)
    # The copies whose inputs are not yet copied, as rows of: number, original, tree.
    waiting = np.stack([trees[0], originals[0], trees[0]])[:, ~is_module[originals[0]]]
    blocks = []
    for block in reversed(network.blocks):
        is_here = waiting[1] >= block.gates[0]  # A cone numbers its gates block by block.
        if not is_here.any():
            continue
        copies, gates, own_trees = waiting[:, is_here]
        _, inputs, thresholds = block.take(gates - block.gates[0])
        fresh = size + np.arange(inputs.size)
        size += inputs.size
        blocks.append(Block(copies, rewired(inputs, fresh.reshape(inputs.shape)), thresholds))
        originals.append(nodes_of(inputs).ravel())
        trees.append(own_trees.repeat(inputs.shape[1]))
        below = np.stack([fresh, originals[-1], trees[-1]])[:, ~is_module[originals[-1]]]
        waiting = np.concatenate([waiting[:, ~is_here], below], axis=1)
    every = np.concatenate(originals)
    return _Forest(every, np.concatenate(trees), is_module[every], blocks[::-1], rewired(roots, trees[0]))


def _conditioned(forest: _Forest, values: Floats, effort: int) -> Iterator[tuple[Ids, Floats]]:
    """The trees that the effort covers, with their probabilities. Those with as many repeated leaves go together."""
    leaves = (forest.is_leaf & (forest.originals > 0)).nonzero()[0]
    firsts, kinds = distinct_rows([forest.trees[leaves], forest.originals[leaves]])
    is_repeated = np.bincount(kinds, minlength=len(firsts)) > 1
    repeated = leaves[firsts[is_repeated]]  # One copy of each, tree by tree.
    repeats = np.bincount(forest.trees[repeated], minlength=len(forest.roots))
    bits = np.full(len(forest.trees), -1)
    bits[leaves] = is_repeated.cumsum()[kinds] - 1 - (repeats.cumsum() - repeats)[forest.trees[leaves]]
    bits[leaves[~is_repeated[kinds]]] = -1

    chosen = _affordable(np.bincount(forest.trees) * 2.0 ** np.minimum(repeats, 64), effort)
    for number in np.unique(repeats[chosen]).tolist():
        trees = chosen[repeats[chosen] == number]
        is_inside = np.isin(forest.trees, trees)
        numbers = is_inside.cumsum() - 1
        blocks = [block.take(is_inside[block.gates].nonzero()[0]).renumbered(numbers) for block in forest.blocks]
        chances = values[forest.originals[repeated[is_inside[repeated]]], 0].reshape(len(trees), number)
        roots = rewired(forest.roots[trees], numbers[trees])
        yield trees, _summed_out(blocks, roots, values[forest.originals[is_inside]], bits[is_inside], chances)


def _summed_out(blocks: list[Block], roots: Wires, values: Floats, bits: Ids, chances: Floats) -> Floats:
    """A node with a bit of 0 or more is its tree's repeated leaf of that number. `chances` is [trees, those leaves]."""
    blocks = [block for block in blocks if len(block.gates)]
    fixed = (bits >= 0).nonzero()[0]
    true_mass, false_mass = np.zeros((2, len(roots)))
    for cases in _runs(1 << chances.shape[1], max(1, _CELLS_AT_ONCE // len(values))):
        truths = _assignments(cases, np.arange(chances.shape[1]))
        given = values.repeat(len(cases), axis=1)
        given[fixed] = truths[bits[fixed]]
        propagate(blocks, given)
        holds, weights = read(given, roots), _weights(truths, chances)
        true_mass += (weights * holds).sum(1)
        false_mass += (weights * (1 - holds)).sum(1)
    return _share(true_mass, false_mass)


def _words_at_once(network: Network) -> int:
    widest = max((block.inputs.size for block in network.blocks), default=0)
    return max(_FEWEST_WORDS_AT_ONCE, _CELLS_AT_ONCE // max(network.size, widest, 8 * len(network.roots), 512))


def _sampled(network: Network, words: int) -> Floats:
    true_counts = np.zeros(len(network.roots), np.int64)
    for run in _runs(words, _words_at_once(network)):
        true_counts += worlds.count_true(network.truths(worlds.sample(network.keys, network.probabilities, run)))
    return worlds.estimate(true_counts, words)
