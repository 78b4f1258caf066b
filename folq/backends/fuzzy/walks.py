"""The kernels that walk stored facts for the link predictor.

A path rule is a chain of directed relations that tends to join the same entities as the relation it predicts. It has
three measures for a pair: the number of such walks, and the chance that a random one arrives, from either end. No walk
is skipped for a reason that its other end would not see, so both ends of a fact find the same.

The kernels share a file because numba's cache watches only their own.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, prange

from folq.backends.kernels.launch import cached_kernel
from folq.graph.directions import inverse
from folq.graph.edges import Edges
from folq.graph.sets import Ids

LONGEST_RULE = 5
MEASURE_NAMES = "paths", "chance", "chance_back"
MEASURES = len(MEASURE_NAMES)
PRECISION = MEASURES
"""A rule has a weight for each measure, then its precision. Then come the same four, as its other end has them."""
WEIGHTS = MEASURES + 1

END_CHANNELS = *(f"rule_{name}" for name in MEASURE_NAMES), "best_precision", "total_precision"
PAIR_CHANNELS = "strength", "rules", "short_rule_chance", "direct_links", *(f"nearness_{n}" for n in (2, 3, 4, 5))
"""What the walks add up for a target: `END_CHANNELS` for the source's end, for the target's, and then these."""
_OTHER_END = len(END_CHANNELS)
_STRENGTH, _RULES, _SHORT, _DIRECT = range(2 * _OTHER_END, 2 * _OTHER_END + 4)
CHANNELS = 2 * _OTHER_END + len(PAIR_CHANNELS)

MOST_REACH = 6  # The last channel of nearness takes walks of five steps and of six.
HUB = 100  # Nearness does not pass through an entity with more links: it would cost much and say little.
IMPOSSIBLE = -1e4
"""The log odds of a link that is not to be predicted."""
_AMPLE_ARRIVALS = 128
_BINS, _BINS_PER_UNIT = 512, 16


class Adjacency(NamedTuple):
    """`Edges` as plain arrays, for numba. Entity e owns the groups `first[e]` to `first[e + 1]`, sorted by relation."""

    first: Ids
    relations: Ids
    starts: Ids
    counts: Ids
    targets: Ids
    back: Any
    """For each edge, the chance that a walk the other way takes it."""

    @classmethod
    def of(cls, edges: Edges) -> Adjacency:
        first = np.append(edges.groups_of_entity.starts, len(edges.groups))
        groups, targets = edges.groups.pairs()
        back = np.empty(len(targets), np.float32)
        # Sorted by their far end, the edges fall into the same groups again, reversed.
        back[(targets * edges.direction_count + inverse(edges.group_relations[groups])).argsort()] = (
            1 / edges.groups.counts[groups]
        )
        return cls(first, edges.group_relations, edges.groups.starts, edges.groups.counts, targets, back)


class Scratch(NamedTuple):
    """Each thread's space for walking, which is left clear. Pages that are never used cost nothing."""

    reached: Any
    """The frontier at each depth. The last row lists the targets that have anything in `channels`."""
    mass: Any
    channels: Any

    @classmethod
    def of(cls, threads: int, entities: int) -> Scratch:
        return cls(
            np.empty((threads, LONGEST_RULE + 2, entities), np.int32),
            np.zeros((threads, LONGEST_RULE + 1, entities, MEASURES), np.float32),
            np.zeros((threads, entities, CHANNELS), np.float32),
        )


class Found(NamedTuple):
    """Each thread's chosen links, one after another."""

    counts: Any
    links: Any
    """The row and the target."""
    channels: Any

    @classmethod
    def of(cls, threads: int, room: int) -> Found:
        links = np.empty((threads, room, 2), np.int32)
        return cls(np.zeros(threads, np.int64), links, np.empty((threads, room, CHANNELS), np.float32))


@njit
def _group(graph: Any, entity: int, relation: int) -> tuple[int, int]:
    """Where the entity's targets under the relation start, and how many there are."""
    low, high = graph.first[entity], graph.first[entity + 1]
    while low < high:
        middle = (low + high) >> 1
        if graph.relations[middle] == relation:
            return graph.starts[middle], graph.counts[middle]
        if graph.relations[middle] < relation:
            low = middle + 1
        else:
            high = middle
    return 0, 0


@njit
def _step(graph: Any, relation: int, depth: int, size: int, reached: Any, mass: Any) -> int:
    """Extend the frontier at `depth`, of `size` entities, by one relation. Returns the new frontier's size."""
    found = 0
    for i in range(size):
        entity = reached[depth, i]
        start, count = _group(graph, entity, relation)
        if count == 0:
            continue
        paths, chance, back = mass[depth, entity, 0], mass[depth, entity, 1] / np.float32(count), mass[depth, entity, 2]
        for edge in range(start, start + count):
            target = graph.targets[edge]
            if mass[depth + 1, target, 0] == 0:
                reached[depth + 1, found] = target
                found += 1
            mass[depth + 1, target, 0] += paths
            mass[depth + 1, target, 1] += chance
            mass[depth + 1, target, 2] += back * graph.back[edge]
    return found


@njit
def _follow_rules(graph: Any, steps: Any, weights: Any, source: int, reached: Any, mass: Any, channels: Any) -> int:
    """Add each path rule's measures from `source`, and return how many targets they reach."""
    sizes = np.zeros(LONGEST_RULE + 1, np.int64)
    sizes[0] = 1
    reached[0, 0] = source
    mass[0, source, 0] = mass[0, source, 1] = mass[0, source, 2] = 1
    touched = 0
    for rule in range(len(steps) + 1):
        depth = 0  # Rules are sorted, so that a common prefix is walked once.
        while 0 < rule < len(steps) and depth < LONGEST_RULE and 0 <= steps[rule, depth] == steps[rule - 1, depth]:
            depth += 1
        for later in range(depth + 1, LONGEST_RULE + 1):
            for i in range(sizes[later]):
                for measure in range(MEASURES):
                    mass[later, reached[later, i], measure] = 0
            sizes[later] = 0
        if rule == len(steps):
            break
        while depth < LONGEST_RULE and steps[rule, depth] >= 0:
            sizes[depth + 1] = _step(graph, steps[rule, depth], depth, sizes[depth], reached, mass)
            depth += 1
        for i in range(sizes[depth]):
            target = reached[depth, i]
            if channels[target, _RULES] == 0:
                reached[-1, touched] = target
                touched += 1
            paths, chance, back = mass[depth, target, 0], mass[depth, target, 1], mass[depth, target, 2]
            for end, there, home in ((0, chance, back), (1, back, chance)):
                first, weight = end * _OTHER_END, end * WEIGHTS
                precision = weights[rule, weight + PRECISION]
                channels[target, first] += weights[rule, weight] * paths
                channels[target, first + 1] += weights[rule, weight + 1] * there
                channels[target, first + 2] += weights[rule, weight + 2] * home
                channels[target, first + 3] = max(channels[target, first + 3], precision)
                channels[target, first + 4] += precision
            channels[target, _RULES] += 1
            if depth <= 2:
                channels[target, _SHORT] += weights[rule, 1] * chance + weights[rule, WEIGHTS + 1] * back
    return touched


@njit
def _spread(graph: Any, reach: int, source: int, touched: int, reached: Any, mass: Any, channels: Any) -> int:
    """Add the walks of any relations, up to `reach` steps. Each counts 1 over the degrees that it passes through."""
    size = 1
    reached[1, 0] = source
    mass[1, source, 0] = 1
    for length in range(1, reach + 2):
        here, there = 2 - length % 2, 1 + length % 2
        found = 0
        for i in range(size):
            entity = reached[here, i]
            weight = mass[here, entity, 0]
            mass[here, entity, 0] = 0
            if length > 1:
                if channels[entity, _RULES] == 0 and channels[entity, _STRENGTH] == 0:
                    reached[-1, touched] = entity
                    touched += 1
                channels[entity, min(_DIRECT + length - 2, CHANNELS - 1)] += weight
                channels[entity, _STRENGTH] += np.float32(0.01) * weight
            if length > reach or graph.first[entity] == graph.first[entity + 1]:
                continue
            last = graph.first[entity + 1] - 1
            start, end = graph.starts[graph.first[entity]], graph.starts[last] + graph.counts[last]
            if length > 1:
                if end - start > HUB:
                    continue
                weight /= np.float32(end - start)
            for edge in range(start, end):
                target = graph.targets[edge]
                if mass[there, target, 0] == 0:
                    reached[there, found] = target
                    found += 1
                mass[there, target, 0] += weight
        size = found
    return touched


@njit
def _walk(graph: Any, rules: Any, source: int, relation: int, reached: Any, mass: Any, channels: Any) -> Any:
    """Fill `channels`, and return the targets that have any."""
    first_rule, steps, weights, reach = rules
    low, high = first_rule[relation], first_rule[relation + 1]
    count = _follow_rules(graph, steps[low:high], weights[low:high], source, reached, mass, channels)
    touched = reached[-1, : _spread(graph, reach, source, count, reached, mass, channels)]
    for target in touched:
        total = channels[target, _STRENGTH] + channels[target, 1] + channels[target, _OTHER_END + 1]
        total += np.float32(0.1) * (channels[target, 3] + channels[target, _OTHER_END + 3])
        channels[target, _STRENGTH] = np.sqrt(np.sqrt(min(total, np.float32(2))))
    return touched


@njit
def _keep(found: Any, thread: int, row: int, target: int, channels: Any) -> None:
    place = found.counts[thread]
    found.counts[thread] += 1
    found.links[thread, place, 0] = row
    found.links[thread, place, 1] = target
    for channel in range(CHANNELS):
        found.channels[thread, place, channel] = channels[target, channel]


@njit
def _clear(channels: Any, touched: Any) -> None:
    for target in touched:
        for channel in range(CHANNELS):
            channels[target, channel] = 0


@njit
def _cut(odds: Any, threshold: float, wanted: int) -> float:
    """The lowest log odds, at most `threshold`, that no more than `wanted` exceed."""
    histogram = np.zeros(_BINS + 1, np.int32)
    for value in odds:
        histogram[int(min(max((threshold - value) * _BINS_PER_UNIT + 1, 0), _BINS))] += 1
    # Whole bins are taken or left, so that the order of ids cannot matter.
    bins, taken = 0, histogram[0]
    while bins < _BINS - 1 and taken + histogram[bins + 1] <= wanted:
        bins += 1
        taken += histogram[bins]
    return threshold - bins / _BINS_PER_UNIT


@cached_kernel
def choose_candidates(
    graph: Any, rules: Any, scratch: Any, rows: Any, found: Any, odds: Any, gain: float, threshold: float, wanted: Any
) -> None:
    """Add `gain` times the strength to `odds`. Keep all above `threshold`, and the next best up to a row's `wanted`."""
    threads = len(found.counts)
    for thread in prange(threads):
        reached, mass, channels = scratch.reached[thread], scratch.mass[thread], scratch.channels[thread]
        for row in range(thread, len(rows), threads):
            touched = _walk(graph, rules, rows[row, 0], rows[row, 1], reached, mass, channels)
            own = odds[row]
            for target in touched:
                own[target] += gain * channels[target, _STRENGTH]
            cut = _cut(own, threshold, wanted[row])
            for target in range(len(own)):
                if own[target] > cut:
                    _keep(found, thread, row, target, channels)
            _clear(channels, touched)


@cached_kernel
def sample_targets(graph: Any, rules: Any, scratch: Any, rows: Any, found: Any, chances: Any, draws: Any) -> None:
    """Keep each target with its chance, to which the walks add `draws[row, 0]` in all, by their strength.

    The sample is systematic, from the uniform number `draws[row, 1]`. A negative chance stays so.
    """
    threads = len(found.counts)
    for thread in prange(threads):
        reached, mass, channels = scratch.reached[thread], scratch.mass[thread], scratch.channels[thread]
        for row in range(thread, len(rows), threads):
            touched = _walk(graph, rules, rows[row, 0], rows[row, 1], reached, mass, channels)
            own, total = chances[row], 0.1
            for target in touched:
                if own[target] >= 0:
                    total += channels[target, _STRENGTH] ** 3
            for target in touched:
                own[target] += draws[row, 0] / total * channels[target, _STRENGTH] ** 3
            due = draws[row, 1]
            for target in range(len(own)):
                due += min(max(own[target], 0), 1)
                if due >= 1:
                    due -= 1
                    _keep(found, thread, row, target, channels)
            _clear(channels, touched)


@cached_kernel
def measure_exposure(graph: Any, sizes: Any, relations: Any, steps: Any, examples: Any, walks: int, out: Any) -> None:
    """How much each rule predicts in each measure from the sources of its examples, and the edges that a row reads.

    `examples` has their sources, and each rule's first and count. `sizes` has each relation's edges. Both figures are
    estimated by at most `walks` random walks.
    """
    sources, firsts, counts = examples
    for rule in prange(len(steps)):
        read, rows, tries = np.zeros(LONGEST_RULE), 0.0, 0
        for i in range(min(walks, 32 + 4 * counts[rule])):
            if out[rule, 1] >= _AMPLE_ARRIVALS:
                break
            tries += 1
            source = sources[firsts[rule] + i % counts[rule]]
            share = 1 / _group(graph, source, relations[rule])[1]
            rows += share
            entity, paths, back, own_target = source, 1.0, 1.0, -1
            for depth in range(LONGEST_RULE):
                if steps[rule, depth] < 0:
                    break
                start, count = _group(graph, entity, steps[rule, depth])
                paths *= count
                if count == 0:
                    break
                read[depth] += paths * share
                edge = start + ((i * 7 + depth * 7919 + 1) ** 2 * 2654435761 >> 16) % count
                entity, back = graph.targets[edge], back * graph.back[edge]
                if depth == 0 and steps[rule, 0] == relations[rule]:
                    own_target = entity
                elif entity in (source, own_target):  # A fact is no evidence for itself.
                    paths = 0
                    break
            out[rule, 0] += paths * share
            out[rule, 1] += paths > 0
            out[rule, 2] += paths * back * share
        for measure in range(MEASURES):
            out[rule, measure] *= counts[rule] / tries
        for depth in range(LONGEST_RULE):
            if steps[rule, depth] >= 0:
                out[rule, MEASURES] += min(read[depth] / rows, sizes[steps[rule, depth]])
