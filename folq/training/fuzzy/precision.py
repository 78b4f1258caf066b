"""Counting each path rule's support and precision, as users are shown them.

Mining estimates both from a few random walks. That is enough to weigh the rules, but it can be ten times too high where
a rare hub makes most of a rule's predictions.
"""

from typing import Any

import numpy as np
import torch
from numba import njit, prange

from folq.backends.fuzzy.predictor import Learned, PathRules
from folq.backends.fuzzy.walks import Adjacency
from folq.backends.kernels.launch import cached_kernel, kernel_threads
from folq.graph.directions import is_backward
from folq.graph.edges import Edges
from folq.graph.sets import Ids, Sets

_LEAST_WORK = 1 << 14  # For one rule, in edges read.
_ENOUGH_HITS, _PATIENCE = 30, 16  # A rule with fewer hits gets this many times the work.
_UNREACHED, _SEVERAL = -1, -2


def count_precision(learned: Learned, edges: Edges, work: int, rng: np.random.Generator) -> None:
    """Set both figures. A rule that would read more than its share of `work` edges is counted on a sample of heads."""
    relations, steps, weights = (t.numpy() for t in (learned.rule_relations, learned.rule_steps, learned.rule_weights))
    forward = ~is_backward(relations)
    relations, steps, weights = relations[forward], steps[forward], weights[forward]
    groups = rng.permutation(len(edges.groups))
    groups = groups[edges.group_relations[groups].argsort(kind="stable")]
    heads = Sets.packed(edges.group_sources[groups], edges.groups_of_relation.counts).take(relations)

    counts = np.zeros((len(steps), 3), np.int64)
    share = max(_LEAST_WORK, work // max(1, len(steps)))
    with kernel_threads() as threads:
        _count(
            Adjacency.of(edges), relations, steps, (heads.values, heads.starts, heads.counts), share, counts, threads
        )
    hits, pairs, facts_seen = counts.T
    facts = np.bincount(edges.group_relations, edges.groups.counts, edges.direction_count)[relations]
    support: Ids = np.round(hits * facts / np.maximum(facts_seen, 1)).astype(np.int64)
    precision = (hits / np.maximum(pairs, 1)).astype(np.float32)
    rules = PathRules(relations, steps, weights, support, precision).both_ways()
    learned.rule_support, learned.rule_precision = torch.tensor(rules.support), torch.tensor(rules.precision)


@cached_kernel
def _count(graph: Any, relations: Any, steps: Any, heads: Any, work: int, out: Any, threads: int) -> None:
    """For each rule: the joined pairs that are stored facts, all joined pairs, and the facts of the heads tried."""
    entities, starts, counts = heads
    for thread in prange(threads):
        reached = np.empty((2, len(graph.first)), np.int64)
        origins = np.full((2, len(graph.first)), _UNREACHED)
        for rule in range(thread, len(steps), threads):
            read = 0
            for head in entities[starts[rule] : starts[rule] + counts[rule]]:
                side, size, cost = _reach(graph, head, steps[rule], reached, origins)
                # A fact is no evidence for itself, so a path that begins with it does not count.
                may_be_circular = steps[rule, 0] == relations[rule]
                tails = _targets(graph, head, relations[rule])
                for tail in tails:
                    if may_be_circular and origins[side, tail] == tail:
                        out[rule, 1] -= 1
                    elif origins[side, tail] != _UNREACHED:
                        out[rule, 0] += 1
                out[rule, 1] += size
                out[rule, 2] += len(tails)
                for entity in reached[side, :size]:
                    origins[side, entity] = _UNREACHED
                read += cost + len(tails)
                if read > (work if out[rule, 0] >= _ENOUGH_HITS else _PATIENCE * work):
                    break


@njit
def _reach(graph: Any, head: int, steps: Any, reached: Any, origins: Any) -> tuple[int, int, int]:
    """Follow the steps, never back to `head`. An entity's origin is where the paths to it first stop, if they agree.

    The frontier alternates between two rows of `reached` and `origins`. Returns its row, its size and the edges read.
    """
    here, size, read = 0, 1, 0
    reached[here, 0] = head
    for depth in range(len(steps)):
        if steps[depth] < 0:
            break
        there, found = 1 - here, 0
        for entity in reached[here, :size]:
            targets = _targets(graph, entity, steps[depth])
            read += 1 + len(targets)
            for target in targets:
                if target == head:
                    continue
                origin = origins[here, entity] if depth else target
                if origins[there, target] == _UNREACHED:
                    origins[there, target] = origin
                    reached[there, found] = target
                    found += 1
                elif origins[there, target] != origin:
                    origins[there, target] = _SEVERAL
            origins[here, entity] = _UNREACHED
        here, size = there, found
    return here, size, read


@njit
def _targets(graph: Any, entity: int, relation: int) -> Any:
    for group in range(graph.first[entity], graph.first[entity + 1]):
        if graph.relations[group] == relation:
            return graph.targets[graph.starts[group] : graph.starts[group] + graph.counts[group]]
    return graph.targets[:0]
