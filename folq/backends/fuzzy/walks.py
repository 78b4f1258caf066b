"""The kernels that walk stored facts for the link predictor.

A path rule is a chain of one to three directed relations that tends to join the same entities as the relation it
predicts. It has three measures for a pair: the number of such paths, and the chance that a random
walk along it arrives, from either end. The kernels share a file because numba's cache watches only their own.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, prange

from folq.backends.kernels.launch import cached_kernel
from folq.graph.directions import inverse
from folq.graph.edges import Edges
from folq.graph.sets import Ids

LONGEST_RULE = 3
MEASURE_NAMES = "paths", "chance", "chance_back"
MEASURES = len(MEASURE_NAMES)
RULE_CHANNELS = LONGEST_RULE * MEASURES
SUREST_RULE, DIRECT_LINKS, CHANNELS = range(RULE_CHANNELS, RULE_CHANNELS + 3)
"""What the walks add up for a target: each measure for each length of rule, then these two."""
STORED = -1e4
"""The score given to a stored target, so that a softmax shares out over the absent ones."""
HUB = 200  # After its first step, a path does not enter a larger group: it would cost much and say little.
_BINS = 1 << 12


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
    """Each thread's space for `describe_candidates`, which leaves it clear. Pages that it never uses cost nothing."""

    reached: Any
    mass: Any
    channels: Any
    strength: Any

    @classmethod
    def of(cls, threads: int, entities: int) -> Scratch:
        shapes = (LONGEST_RULE + 1, entities, MEASURES), (entities, CHANNELS), (entities,)
        sums = (np.zeros((threads, *shape), np.float32) for shape in shapes)
        return cls(np.empty((threads, LONGEST_RULE + 1, entities), np.int32), *sums)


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
def _step(graph: Any, relation: int, source: int, depth: int, size: int, reached: Any, mass: Any) -> int:
    """Extend the frontier at `depth`, of `size` entities, by one relation. Returns the new frontier's size."""
    found = 0
    for i in range(size):
        entity = reached[depth, i]
        start, count = _group(graph, entity, relation)
        if count == 0 or (depth > 0 and count > HUB):
            continue
        paths, chance, back = mass[depth, entity, 0], mass[depth, entity, 1] / np.float32(count), mass[depth, entity, 2]
        for edge in range(start, start + count):
            target = graph.targets[edge]
            if target != source:
                if mass[depth + 1, target, 0] == 0:
                    reached[depth + 1, found] = target
                    found += 1
                mass[depth + 1, target, 0] += paths
                mass[depth + 1, target, 1] += chance
                mass[depth + 1, target, 2] += back * graph.back[edge]
    return found


@njit
def _follow_rules(
    graph: Any, steps: Any, weights: Any, source: int, reached: Any, mass: Any, channels: Any, strength: Any
) -> None:
    """Add each path rule's measures from `source`. `mass` holds the frontier at each depth, and ends clear."""
    sizes = np.zeros(LONGEST_RULE + 1, np.int64)
    sizes[0], reached[0, 0] = 1, source
    mass[0, source, 0] = mass[0, source, 1] = mass[0, source, 2] = 1
    for rule in range(len(steps) + 1):
        depth = 0  # Rules are sorted, so that a common prefix is walked once.
        while 0 < rule < len(steps) and depth < LONGEST_RULE - 1 and steps[rule, depth] == steps[rule - 1, depth]:
            depth += 1
        for later in range(depth + 1, LONGEST_RULE + 1):
            for i in range(sizes[later]):
                for measure in range(MEASURES):
                    mass[later, reached[later, i], measure] = 0
            sizes[later] = 0
        if rule == len(steps):
            break
        while depth < LONGEST_RULE and steps[rule, depth] >= 0:
            sizes[depth + 1] = _step(graph, steps[rule, depth], source, depth, sizes[depth], reached, mass)
            depth += 1
        for i in range(sizes[depth]):
            target = reached[depth, i]
            for measure in range(MEASURES):
                channels[target, MEASURES * (depth - 1) + measure] += (
                    weights[rule, measure] * mass[depth, target, measure]
                )
            channels[target, SUREST_RULE] = max(channels[target, SUREST_RULE], weights[rule, MEASURES])
            strength[target] += weights[rule, 1] * mass[depth, target, 1] + 1e-12


@njit(fastmath=True)
def _dot(left: Any, right: Any) -> Any:
    total = np.float32(0)
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@njit
def _choose(log_shares: Any, strength: Any, floor: float, keys: Any, chosen: Any, most: int) -> int:
    """Put at most about `most` of the likeliest targets first in `chosen`, and return how many."""
    count = 0
    histogram = np.zeros(_BINS, np.int64)
    for entity in range(len(log_shares)):
        key = log_shares[entity]
        if strength[entity] > 1e-6 and key > STORED / 2:
            key = np.log(np.exp(key) + strength[entity])
        if key > floor:
            chosen[count], keys[count] = entity, int(max(key / floor, 0) * (_BINS - 1))
            histogram[keys[count]] += 1
            count += 1
    # Whole bins are taken or left, so that the order of ids cannot matter.
    cut = taken = 0
    while cut < _BINS and taken + histogram[cut] <= most:
        taken += histogram[cut]
        cut += 1
    taken = 0
    for i in range(count):
        if keys[i] < cut:
            chosen[taken] = chosen[i]
            taken += 1
    return taken


@cached_kernel
def describe_candidates(
    graph: Any,
    rules: Any,
    scratch: Any,
    table: Any,
    sources: Any,
    relations: Any,
    log_shares: Any,
    probes: Any,
    floor: float,
    offsets: Any,
    targets: Any,
    out: Any,
    threads: int,
) -> None:
    """Choose each row's candidates into `targets[offsets[row] : offsets[row + 1]]`, and describe them in `out`.

    The columns are the channels, then the product with each of the row's probes.
    """
    first_rule, steps, weights = rules
    count = len(table)
    for thread in prange(threads):
        reached, mass = scratch.reached[thread], scratch.mass[thread]
        channels, strength = scratch.channels[thread], scratch.strength[thread]
        for row in range(thread, len(sources), threads):
            source, low, high = sources[row], first_rule[relations[row]], first_rule[relations[row] + 1]
            _follow_rules(graph, steps[low:high], weights[low:high], source, reached, mass, channels, strength)
            for group in range(graph.first[source], graph.first[source + 1]):
                for edge in range(graph.starts[group], graph.starts[group] + graph.counts[group]):
                    channels[graph.targets[edge], DIRECT_LINKS] += 1
                    strength[graph.targets[edge]] += 1e-12
            room = offsets[row + 1] - offsets[row]
            for i in range(_choose(log_shares[row], strength, floor, reached[1], reached[2], room)):
                target, place = reached[2, i], offsets[row] + i
                targets[place] = target
                for channel in range(CHANNELS):
                    out[place, channel] = channels[target, channel]
                for probe in range(probes.shape[1]):
                    out[place, CHANNELS + probe] = _dot(probes[row, probe], table[target])
            for entity in range(count):
                if strength[entity] > 0:
                    strength[entity] = 0
                    for channel in range(CHANNELS):
                        channels[entity, channel] = 0


@cached_kernel
def describe_roles(
    graph: Any, log_degrees: Any, profiled: Any, profiles: Any, relations: Any, entities: Any, out: Any
) -> None:
    """Each entity's log degree under its relation, then what each of the two profiles makes of all its relations."""
    first, others = graph.first, graph.relations
    for i in prange(len(entities)):
        own, degree, by_presence, by_degree = profiled[relations[i]], 0.0, 0.0, 0.0
        for group in range(first[entities[i]], first[entities[i] + 1]):
            if others[group] == relations[i]:
                degree = log_degrees[group]
            by_presence += profiles[0, own, profiled[others[group]]]
            by_degree += profiles[1, own, profiled[others[group]]] * log_degrees[group]
        out[0, i], out[1, i], out[2, i] = degree, by_presence, by_degree


@cached_kernel
def measure_exposure(graph: Any, steps: Any, sources: Any, shares: Any, out: Any) -> None:
    """How much each rule predicts from `sources` in each measure, estimated by one walk from each."""
    for rule in prange(len(steps)):
        for i in range(len(sources)):
            entity, paths, back = sources[i], 1.0, 1.0
            for depth in range(LONGEST_RULE):
                if steps[rule, depth] >= 0 and paths:
                    start, count = _group(graph, entity, steps[rule, depth])
                    if count:
                        edge = start + ((i + depth * 7919) * 2654435761 >> 8) % count
                        entity, back = graph.targets[edge], back * graph.back[edge]
                    is_blocked = entity == sources[i] or (depth > 0 and count > HUB)
                    paths = 0 if is_blocked else paths * count
            out[rule, 0] += paths * shares[i]
            out[rule, 1] += paths > 0
            out[rule, 2] += paths * back * shares[i]
