"""Finding each relation's path rules in the training facts, and weighing them against each other.

Each stored fact is explained as a mixture of the other paths between its ends, fitted by expectation maximisation,
once from each end. So a rule that only repeats a better one, or the popularity of the target, gets no weight.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import prange

from folq.backends.fuzzy.predictor import PathRules, reverse
from folq.backends.fuzzy.walks import HUB, LONGEST_RULE, MEASURES, MOST_REACH, PRECISION, Adjacency, measure_exposure
from folq.backends.kernels.launch import cached_kernel, kernel_threads
from folq.graph.directions import directed, inverse
from folq.graph.edges import Edges
from folq.graph.sets import Floats, Ids, Mask, distinct_rows
from folq.training.fuzzy.paths import find_paths

_PATHS_PER_FACT = 48
_RULES_WEIGHED, _RULES_KEPT = 512, 192  # For each relation.
_LEAST_EXAMPLES, _MOST_EXAMPLES = 50, 20_000  # Likewise.
_FEWEST_IN_HASTE = 16
_EXAMPLES_AT_ONCE = 2048
_SHARE_FOR_SEARCH = 0.7
_SPARSE_DEGREE = 8
_ROUNDS, _WALKS = 12, 2048
_DOUBT = 3.0
"""Wrong predictions charged to every rule, so that a few lucky ones do not make it certain."""
_EDGES_PER_ROW, _EDGES_PER_FOCUSED_ROW, _EDGES_FOR_NEARNESS = 8000, 100_000, 2500
"""About how many a row's walks may read."""


class _Paths(NamedTuple):
    """Each rule that joins the ends of an example, sorted by example."""

    examples: Ids
    rules: Ids
    measured: Floats

    def of_rules(self, kept: Ids) -> _Paths:
        """Renumbered by their places in the sorted `kept`."""
        numbers = np.full(self.rules.max(initial=0) + 1, -1)
        numbers[kept] = np.arange(len(kept))
        used = np.flatnonzero(numbers[self.rules] >= 0)
        return _Paths(self.examples[used], numbers[self.rules[used]], self.measured[used])


def mine_rules(
    edges: Edges,
    facts: Ids,
    most_examples: int,
    focused: Mask,
    rng: np.random.Generator,
    progress: Callable[[float], float],
) -> PathRules:
    """From about `most_examples` of the stored `facts`, each at a bounded cost. `focused` relations get more of all.

    `progress` is told the share of the work that is done, and returns the share of the stage that is over. Only if
    that ends early are fewer facts taken, so a run with no clock finds the same rules on any machine.
    """
    adjacency, radix = Adjacency.of(edges), edges.direction_count + 1
    examples, least = _choose_examples(facts, most_examples, focused, rng)
    examples, paths = _search(adjacency, radix, _longest_rule(edges), examples, least, progress)
    firsts, numbers = distinct_rows([examples[paths.examples, 1], paths.rules])
    owners = examples[paths.examples[firsts], 1]
    steps = np.empty((len(owners), LONGEST_RULE), np.int64)
    codes = paths.rules[firsts]
    for depth in range(LONGEST_RULE):
        codes, steps[:, depth] = codes // radix, codes % radix - 1
    paths = paths._replace(rules=numbers)
    ends = _End(edges, adjacency, examples, backward=False), _End(edges, adjacency, examples, backward=True)

    support = np.bincount(numbers, minlength=len(owners))
    tried = np.bincount(examples[:, 1], minlength=len(focused))
    credit = sum(end.credit(paths, 1, tried[owners].astype(np.float64)) for end in ends)
    is_short = steps[:, 2] < 0
    weighed = _best_of_each(owners, np.where((support > 1) | is_short, credit, 0), np.ones(len(owners)), _RULES_WEIGHED)
    owners, steps, support, paths = owners[weighed], steps[weighed], support[weighed], paths.of_rules(weighed)

    weights, credits, costs = zip(*(end.weigh(paths, owners, steps) for end in ends), strict=True)
    credit, cost = np.maximum(*credits), np.maximum(*costs)
    budgets = np.where(focused, _EDGES_PER_FOCUSED_ROW, _EDGES_PER_ROW)[owners]
    shares = np.maximum(cost / budgets, 1 / _RULES_KEPT).clip(max=0.5)
    kept = _best_of_each(owners, np.where(credit >= 0.3, credit / shares, 0), shares, 1)
    support = np.round(support * (np.bincount(facts[:, 1], minlength=len(tried))[owners] / tried[owners]))
    progress(1)
    figures = np.hstack(weights).astype(np.float32)
    rules = PathRules(directed(owners), steps, figures, support.astype(np.int64), figures[:, PRECISION])
    return rules.take(kept).both_ways()


def choose_reach(edges: Edges) -> int:
    """The most steps of any relation that a row can afford to walk."""
    groups, targets = edges.groups.pairs()
    sources = edges.group_sources[groups]
    degrees = np.bincount(sources, minlength=edges.entity_count)
    walks = np.bincount(targets, degrees[sources] / max(1, len(sources)), edges.entity_count)
    work = walks.sum()
    for reach in range(1, MOST_REACH):
        onward = np.where(degrees <= HUB, walks.clip(max=1), 0)  # Walks that meet go on as one.
        walks = np.bincount(targets, onward[sources], edges.entity_count)
        work += walks.sum()
        if work > _EDGES_FOR_NEARNESS and reach > 1:
            return reach
    return MOST_REACH


def _longest_rule(edges: Edges) -> int:
    """Long paths say little in a dense graph. A rule must also fit in one number."""
    degree = len(edges.groups.values) / len(edges.linked)
    return min(LONGEST_RULE if degree <= _SPARSE_DEGREE else 3, int(62 / math.log2(edges.direction_count + 1)))


def _choose_examples(facts: Ids, most: int, focused: Mask, rng: np.random.Generator) -> tuple[Ids, int]:
    """Shared evenly among the relations, which take turns. Also how many are needed even in haste."""
    facts = rng.permutation(facts)
    facts = facts[facts[:, 1].argsort(kind="stable")]
    turns = np.arange(len(facts)) - facts[:, 1].searchsorted(facts[:, 1])
    quota = np.bincount(turns).cumsum().searchsorted(most, side="right")
    kept = turns < np.where(focused, _MOST_EXAMPLES, np.clip(quota, _LEAST_EXAMPLES, _MOST_EXAMPLES))[facts[:, 1]]
    return facts[kept][turns[kept].argsort(kind="stable")], int(np.sum(turns < _FEWEST_IN_HASTE))


def _search(
    adjacency: Adjacency, radix: int, longest: int, examples: Ids, least: int, progress: Callable[[float], float]
) -> tuple[Ids, _Paths]:
    """The examples that there was time for, and their paths. Rules are numbered as in `find_paths`."""
    parts, end = [], 0
    for start in range(0, max(1, len(examples)), _EXAMPLES_AT_ONCE):
        triples = examples[start : start + _EXAMPLES_AT_ONCE].copy()
        triples[:, 1] = directed(triples[:, 1])
        found = np.full((len(triples), _PATHS_PER_FACT), -1)
        measured = np.zeros((*found.shape, MEASURES))
        with kernel_threads() as threads:
            find_paths(adjacency, radix, longest, triples, found, measured, threads)
        parts.append((start + (found >= 0).nonzero()[0], found[found >= 0], measured[found >= 0]))
        end = start + len(triples)
        if progress(_SHARE_FOR_SEARCH * end / max(1, len(examples))) >= _SHARE_FOR_SEARCH and end >= least:
            break
    return examples[:end], _Paths(*map(np.concatenate, zip(*parts, strict=True)))


class _End:
    """The examples as their heads see them, or as their tails do."""

    def __init__(self, edges: Edges, adjacency: Adjacency, examples: Ids, backward: bool) -> None:
        self._adjacency, self._backward = adjacency, backward
        self._sources, self._relations, targets = (examples[:, ::-1] if backward else examples).T.copy()
        directions = directed(self._relations, backward)
        self._sizes = np.bincount(edges.group_relations, edges.groups.counts, edges.direction_count)
        self._tried = np.bincount(self._relations, minlength=edges.direction_count)
        self._degrees = edges.follow(self._sources, directions).counts
        self._popularity = (edges.follow(targets, inverse(directions)).counts - 0.9) / self._sizes[directions]
        self._measures = [0, 2, 1] if backward else [0, 1, 2]

    def credit(self, paths: _Paths, measure: int, exposure: Floats) -> Floats:
        """How many of the examples each rule accounts for."""
        background = self._popularity if measure == 1 else self._popularity * self._degrees
        background = background / self._tried[self._relations]
        starts = paths.examples.searchsorted(np.arange(len(background) + 1))
        measured = paths.measured[:, self._measures[measure]] / exposure[paths.rules]
        credit, left = np.ones(len(exposure)), np.ones(len(self._tried))
        parts = np.empty(len(measured))
        for _ in range(_ROUNDS):
            rest = left[self._relations] * background + 1e-12
            with kernel_threads():
                _share_out(starts, paths.rules, measured, credit, parts, rest)
            credit = np.bincount(paths.rules, parts, len(exposure)).astype(np.float64)
            left = np.bincount(self._relations, rest, len(left)).astype(np.float64)
        return credit

    def weigh(self, paths: _Paths, owners: Ids, steps: Ids) -> tuple[Floats, Floats, Floats]:
        """Each rule's weights and precision, its best credit, and the edges that it costs a row."""
        by_relation = self._sources[self._relations.argsort(kind="stable")]
        examples = by_relation, (self._tried.cumsum() - self._tried)[owners], self._tried[owners]
        rules = directed(owners, self._backward), reverse(steps) if self._backward else steps
        estimates = np.zeros((len(steps), MEASURES + 1))
        with kernel_threads():
            measure_exposure(self._adjacency, self._sizes, *rules, examples, _WALKS, estimates)
        seen = np.stack([np.bincount(paths.rules, paths.measured[:, m], len(steps)) for m in self._measures], 1)
        exposure = np.maximum(estimates[:, :MEASURES], seen) + _DOUBT  # An estimate cannot be less than what was seen.
        credits = np.stack([self.credit(paths, measure, exposure[:, measure]) for measure in range(MEASURES)], 1)
        weights = np.column_stack([credits / exposure, seen[:, 0] / exposure[:, 0]])
        return weights, credits.max(1), estimates[:, MEASURES]


@cached_kernel
def _share_out(starts: Any, rules: Any, measured: Any, credit: Any, parts: Any, rest: Any) -> None:
    """Divide each example between its rules, in `parts`, and the background, in `rest`."""
    for example in prange(len(rest)):
        total = rest[example]
        for path in range(starts[example], starts[example + 1]):
            parts[path] = credit[rules[path]] * measured[path]
            total += parts[path]
        for path in range(starts[example], starts[example + 1]):
            parts[path] /= total
        rest[example] /= total


def _best_of_each(owners: Ids, values: Floats, costs: Floats, budget: float) -> Ids:
    """The places, in order, of each owner's largest values above 0, as far as its budget goes."""
    order = np.lexsort((-values, owners))
    spent = np.append(0, costs[order].cumsum())
    before = spent[owners[order].searchsorted(owners[order])]
    best: Ids = order[(spent[1:] - before <= budget) & (values[order] > 0)]
    return np.sort(best)
