"""The kernel that finds the other paths between the two ends of a stored fact.

It meets in the middle: the last steps into the tail are listed first, then looked up from one or two steps out of the
head. It calls nothing compiled in another file, because numba's cache would not notice a change there.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, prange

from folq.backends.fuzzy.walks import MEASURES
from folq.backends.kernels.launch import cached_kernel

_FIRST_BRANCHES, _SECOND_BRANCHES = 32, 128  # A wider step is sampled.
_MOST_ENDINGS, _MOST_LONG_ENDINGS = 1 << 14, 1 << 11
_MOST_WORK = 1 << 15  # For one example, in edges read. A dense graph has millions of paths between any two entities.
_WORK_PER_PATH = 8
_SLOTS = 1 << 10
_ENDING = np.dtype(
    [("entity", np.int64), ("next", np.int64), ("rule", np.int64), ("chance", np.float64), ("back", np.float64)]
)
"""A path from `entity`, by way of `next`, to the tail."""


class _Tally(NamedTuple):
    """A small hash table from path rules to their measures."""

    radix: int
    rules: Any
    measures: Any


class _Endings(NamedTuple):
    """Entity e has `counts[e]` paths to the tail, from `paths[starts[e]]` on. Without any, its start is -1."""

    paths: Any
    starts: Any
    counts: Any


@cached_kernel
def find_paths(graph: Any, radix: int, longest: int, examples: Any, found: Any, measured: Any, threads: int) -> None:
    """For each (head, directed relation, tail), the path rules that a walk most likely follows, and their measures.

    A rule is a number whose digits in base `radix`, lowest first, are its relations plus 1. Unused places in `found`
    are left.
    """
    for thread in prange(threads):
        own = slice(thread, len(examples), threads)
        _find_paths(graph, radix, longest, examples[own], found[own], measured[own])


@njit
def _find_paths(graph: Any, radix: int, longest: int, examples: Any, found: Any, measured: Any) -> None:
    entities = len(graph.first) - 1
    tally = _Tally(radix, np.empty(_SLOTS, np.int64), np.empty((_SLOTS, MEASURES)))
    endings = _Endings(np.empty(_MOST_ENDINGS, _ENDING), np.full(entities, -1), np.zeros(entities, np.int64))
    listed = np.empty(_MOST_ENDINGS, _ENDING)
    for row, (head, relation, tail) in enumerate(examples):
        tally.rules.fill(-1)
        tally.measures.fill(0)
        start, count = 0, _list_last_steps(graph, head, relation, tail, tally, listed)
        for _ in range(3, longest):
            start, count = count, _lengthen(graph, head, tail, radix, listed, start, count)
        _group_by_entity(listed[:count], endings)
        work = _paths_of_two(graph, head, relation, tail, endings, tally)
        _longer_paths(graph, head, relation, tail, endings, tally, work)
        for ending in listed[:count]:
            endings.starts[ending.entity] = -1
            endings.counts[ending.entity] = 0
        for place, slot in enumerate(_likeliest(tally.measures, found.shape[1])):
            found[row, place] = tally.rules[slot]
            for measure in range(MEASURES):
                measured[row, place, measure] = tally.measures[slot, measure]


@njit
def _list_last_steps(graph: Any, head: int, relation: int, tail: int, tally: Any, listed: Any) -> int:
    """Put the edges into the tail in `listed`, and return how many. One from the head is a whole path."""
    count = 0
    for group in range(graph.first[tail], graph.first[tail + 1]):
        inward = graph.relations[group] ^ 1  # The inverse.
        back = 1 / _fan(graph.counts[group], inward == relation)
        for edge in range(graph.starts[group], graph.starts[group] + graph.counts[group]):
            entity = graph.targets[edge]
            if entity == head:
                if inward != relation:
                    _add(tally, inward + 1, 1, graph.back[edge], back)
            elif entity != tail and count < len(listed):
                new = listed[count]
                new.entity, new.next, new.rule, new.chance, new.back = entity, tail, inward + 1, graph.back[edge], back
                count += 1
    return count


@njit
def _lengthen(graph: Any, head: int, tail: int, radix: int, listed: Any, start: int, end: int) -> int:
    """List each of `listed[start:end]` with one more step before it, while there is room. Returns the new count."""
    count = end
    for ending in listed[start:end]:
        for group in range(graph.first[ending.entity], graph.first[ending.entity + 1]):
            if count >= _MOST_LONG_ENDINGS:
                return count
            width = graph.counts[group]
            if width > _SECOND_BRANCHES:
                continue
            for edge in range(graph.starts[group], graph.starts[group] + width):
                entity = graph.targets[edge]
                if entity != head and entity != tail and entity != ending.next:
                    new = listed[count]
                    new.entity, new.next = entity, ending.entity
                    new.rule = ending.rule * radix + (graph.relations[group] ^ 1) + 1
                    new.chance, new.back = ending.chance * graph.back[edge], ending.back / width
                    count += 1
    return count


@njit
def _group_by_entity(listed: Any, endings: Any) -> None:
    """A counting sort. Each entity's stretch is filled from its end, so the shortest come first."""
    for ending in listed:
        endings.counts[ending.entity] += 1
    end = 0
    for ending in listed[::-1]:
        if endings.starts[ending.entity] < 0:
            end += endings.counts[ending.entity]
            endings.starts[ending.entity] = end
        endings.starts[ending.entity] -= 1
        endings.paths[endings.starts[ending.entity]] = ending


@njit
def _paths_of_two(graph: Any, head: int, relation: int, tail: int, endings: Any, tally: Any) -> int:
    """Returns the work that it took."""
    work = 0
    for group in _first_groups(graph, head, relation, tail):
        first = graph.relations[group]
        fan_out = _fan(graph.counts[group], first == relation)
        for edge in range(graph.starts[group], graph.starts[group] + graph.counts[group]):
            if work > _MOST_WORK:
                return work
            middle = graph.targets[edge]
            for place in range(endings.starts[middle], endings.starts[middle] + endings.counts[middle]):
                ending = endings.paths[place]
                if ending.next != tail:
                    break
                rule = ending.rule * tally.radix + first + 1
                _add(tally, rule, 1, ending.chance / fan_out, graph.back[edge] * ending.back)
                work += _WORK_PER_PATH
    return work


@njit
def _longer_paths(graph: Any, head: int, relation: int, tail: int, endings: Any, tally: Any, work: int) -> None:
    """Each branch of a wide step that is tried stands for `stride` of them."""
    for group in _first_groups(graph, head, relation, tail):
        first = graph.relations[group]
        fan_out = _fan(graph.counts[group], first == relation)
        stride = 1 + (fan_out - 1) // _FIRST_BRANCHES
        for branch in range(graph.starts[group], graph.starts[group] + graph.counts[group], stride):
            middle = graph.targets[branch]
            if middle == head or middle == tail:  # noqa: SIM109
                continue
            for second in range(graph.first[middle], graph.first[middle + 1]):
                if work > _MOST_WORK:
                    return
                width, start = graph.counts[second], graph.starts[second]
                skip = 1 + (width - 1) // _SECOND_BRANCHES
                paths = stride * skip
                work += width // skip
                for edge in range(start + _hash(head + tail) % skip, start + width, skip):
                    entity = graph.targets[edge]
                    for place in range(endings.starts[entity], endings.starts[entity] + endings.counts[entity]):
                        ending = endings.paths[place]
                        if ending.next != middle:
                            rule = (ending.rule * tally.radix + graph.relations[second] + 1) * tally.radix + first + 1
                            back = paths * graph.back[branch] * graph.back[edge] * ending.back
                            _add(tally, rule, paths, paths * ending.chance / (fan_out * width), back)
                        work += _WORK_PER_PATH


@njit
def _first_groups(graph: Any, head: int, relation: int, tail: int) -> Any:
    """The head's groups. Each example starts somewhere else, so that running out of work favours no relation."""
    count = graph.first[head + 1] - graph.first[head]
    shift = _hash(head + 7919 * tail + relation)
    return [graph.first[head] + (turn + shift) % count for turn in range(count)]


@njit
def _fan(size: int, holds_example: bool) -> int:
    """A group's size without the edge that is being explained."""
    return max(1, size - 1) if holds_example else size


@njit
def _hash(number: int) -> int:
    return (number * 2654435761 >> 12) & 0xFFFFFFFF


@njit(inline="always")
def _add(tally: Any, rule: int, paths: int, chance: float, chance_back: float) -> None:
    """A full table drops the entry."""
    for probe in range(8):
        slot = (_hash(rule ^ rule >> 20) + probe) & (_SLOTS - 1)
        if tally.rules[slot] == rule or tally.rules[slot] < 0:
            tally.rules[slot] = rule
            tally.measures[slot, 0] += paths
            tally.measures[slot, 1] += chance
            tally.measures[slot, 2] += chance_back
            break


@njit
def _likeliest(measures: Any, most: int) -> Any:
    """The places with the best chances from both ends together, best first. An insertion sort, as few get in."""
    best, values, count = np.empty(most + 1, np.int64), np.empty(most + 1), 0
    for candidate in range(len(measures)):
        value = measures[candidate, 1] * measures[candidate, 2]
        if value > 0:
            place = count
            while place > 0 and values[place - 1] < value:
                best[place], values[place] = best[place - 1], values[place - 1]
                place -= 1
            best[place], values[place] = candidate, value
            count = min(count + 1, most)
    return best[:count]
