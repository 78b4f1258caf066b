"""The kernel that finds the other paths between the two ends of a stored edge.

It meets in the middle: the last steps into the target are listed first, then looked up from one or two steps out of
the source. It calls nothing compiled in another file, because numba's cache would not notice a change there.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, prange

from folq.backends.fuzzy.walks import HUB, MEASURES
from folq.backends.kernels.launch import cached_kernel

_BRANCHES_TRIED = 32  # Of each first step, when looking for paths of three.
_MOST_LAST_STEPS = 1 << 14
_MOST_WORK = 1 << 16  # For one example, in edges read. A dense graph has millions of paths between any two entities.
_WORK_PER_PATH = 8
_SLOTS = 1 << 12
_NO_STEP = -1
_LAST_STEP = np.dtype([(name, np.int64) for name in ("entity", "relation", "fan_out", "fan_in")])


class _Tally(NamedTuple):
    """A small hash table from path rules to their measures."""

    radix: int
    rules: Any
    measures: Any


class _LastSteps(NamedTuple):
    """Entity e has `counts[e]` edges into the target, from `steps[starts[e]]` on. Without any, its start is -1."""

    steps: Any
    starts: Any
    counts: Any


@cached_kernel
def find_paths(graph: Any, radix: int, examples: Any, found: Any, measured: Any, threads: int) -> None:
    """For each (source, relation, target), the path rules that a walk most likely follows, and their measures.

    A rule is a number whose digits in base `radix` are its relations plus 1. Unused places in `found` are left.
    """
    for thread in prange(threads):
        _find_paths(graph, radix, examples[thread::threads], found[thread::threads], measured[thread::threads])


@njit
def _find_paths(graph: Any, radix: int, examples: Any, found: Any, measured: Any) -> None:
    entities = len(graph.first) - 1
    tally = _Tally(radix, np.empty(_SLOTS, np.int64), np.empty((_SLOTS, MEASURES)))
    last = _LastSteps(np.empty(_MOST_LAST_STEPS, _LAST_STEP), np.full(entities, -1), np.zeros(entities, np.int64))
    steps = np.empty(_MOST_LAST_STEPS, _LAST_STEP)
    for row, (source, relation, target) in enumerate(examples):
        tally.rules.fill(-1)
        tally.measures.fill(0)
        count = _list_last_steps(graph, source, relation, target, tally, steps)
        _group_by_entity(steps[:count], last)
        work = _paths_of_two(graph, source, relation, target, last, tally)
        _paths_of_three(graph, source, relation, target, last, tally, work)
        for step in steps[:count]:
            last.starts[step.entity] = -1
            last.counts[step.entity] = 0
        for place, slot in enumerate(_largest(tally.measures[:, 1], found.shape[1])):
            found[row, place] = tally.rules[slot]
            for measure in range(MEASURES):
                measured[row, place, measure] = tally.measures[slot, measure]


@njit
def _list_last_steps(graph: Any, source: int, relation: int, target: int, tally: Any, steps: Any) -> int:
    """Put the edges into the target in `steps`, and return how many. One from the source is a whole path."""
    count = 0
    for group in range(graph.first[target], graph.first[target + 1]):
        inward = graph.relations[group] ^ 1  # The inverse.
        fan_in = _fan(graph.counts[group], inward == relation)
        for edge in range(graph.starts[group], graph.starts[group] + graph.counts[group]):
            entity = graph.targets[edge]
            fan_out = round(1 / graph.back[edge])
            if entity == source:
                if inward != relation:
                    _add(tally, inward, _NO_STEP, _NO_STEP, 1, 1 / fan_out, 1 / fan_in)
            elif entity != target and fan_out <= HUB and count < len(steps):
                step = steps[count]
                step.entity, step.relation, step.fan_out, step.fan_in = entity, inward, fan_out, fan_in
                count += 1
    return count


@njit
def _group_by_entity(steps: Any, last: Any) -> None:
    """A counting sort. Each entity's stretch is filled from its end."""
    for step in steps:
        last.counts[step.entity] += 1
    end = 0
    for step in steps:
        if last.starts[step.entity] < 0:
            end += last.counts[step.entity]
            last.starts[step.entity] = end
        last.starts[step.entity] -= 1
        last.steps[last.starts[step.entity]] = step


@njit
def _paths_of_two(graph: Any, source: int, relation: int, target: int, last: Any, tally: Any) -> int:
    """Returns the work that it took."""
    work = 0
    for group in _first_groups(graph, source, relation, target):
        first = graph.relations[group]
        fan_out = _fan(graph.counts[group], first == relation)
        for edge in range(graph.starts[group], graph.starts[group] + graph.counts[group]):
            if work > _MOST_WORK:
                return work
            middle = graph.targets[edge]
            for place in range(last.starts[middle], last.starts[middle] + last.counts[middle]):
                step = last.steps[place]
                chance = 1 / (fan_out * step.fan_out)
                _add(tally, first, step.relation, _NO_STEP, 1, chance, graph.back[edge] / step.fan_in)
                work += _WORK_PER_PATH
    return work


@njit
def _paths_of_three(graph: Any, source: int, relation: int, target: int, last: Any, tally: Any, work: int) -> None:
    """A wide first step is sampled, and each branch that is tried stands for `stride` of them."""
    for group in _first_groups(graph, source, relation, target):
        first = graph.relations[group]
        fan_out = _fan(graph.counts[group], first == relation)
        stride = 1 + (fan_out - 1) // _BRANCHES_TRIED
        for branch in range(graph.starts[group], graph.starts[group] + graph.counts[group], stride):
            middle = graph.targets[branch]
            if middle == source or middle == target:  # noqa: SIM109
                continue
            for second in range(graph.first[middle], graph.first[middle + 1]):
                if work > _MOST_WORK:
                    return
                width = graph.counts[second]
                if width > HUB:
                    continue
                work += width
                for edge in range(graph.starts[second], graph.starts[second] + width):
                    entity = graph.targets[edge]
                    for place in range(last.starts[entity], last.starts[entity] + last.counts[entity]):
                        step = last.steps[place]
                        chance = stride / (fan_out * width * step.fan_out)
                        chance_back = stride * graph.back[branch] * graph.back[edge] / step.fan_in
                        _add(tally, first, graph.relations[second], step.relation, stride, chance, chance_back)
                        work += _WORK_PER_PATH


@njit
def _first_groups(graph: Any, source: int, relation: int, target: int) -> Any:
    """The source's groups. Each example starts somewhere else, so that running out of work favours no relation."""
    count = graph.first[source + 1] - graph.first[source]
    shift = _hash(source + 7919 * target + relation)
    return [graph.first[source] + (turn + shift) % count for turn in range(count)]


@njit
def _fan(size: int, holds_example: bool) -> int:
    """A group's size without the edge that is being explained."""
    return max(1, size - 1) if holds_example else size


@njit
def _hash(number: int) -> int:
    return number * 2654435761 >> 12


@njit
def _add(tally: Any, first: int, second: int, third: int, paths: int, chance: float, chance_back: float) -> None:
    """A full table drops the entry."""
    rule = ((first + 1) * tally.radix + second + 1) * tally.radix + third + 1
    for probe in range(8):
        slot = (_hash(rule) + probe) & (_SLOTS - 1)
        if tally.rules[slot] == rule or tally.rules[slot] < 0:
            tally.rules[slot] = rule
            tally.measures[slot, 0] += paths
            tally.measures[slot, 1] += chance
            tally.measures[slot, 2] += chance_back
            return


@njit
def _largest(values: Any, most: int) -> Any:
    """The places of the largest values above 0, best first. An insertion sort, as few get in."""
    best, count = np.empty(most + 1, np.int64), 0
    for candidate, value in enumerate(values):
        if value > 0:
            place = count
            while place > 0 and values[best[place - 1]] < value:
                best[place] = best[place - 1]
                place -= 1
            best[place] = candidate
            count = min(count + 1, most)
    return best[:count]
