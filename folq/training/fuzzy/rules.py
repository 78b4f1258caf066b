"""Finding each relation's path rules in the training facts, and weighing them against each other.

Each stored edge is explained as a mixture of the other paths between its ends, fitted by expectation
maximisation. So a rule that only repeats a better one, or the popularity of the target, gets no weight.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from folq.backends.fuzzy.walks import LONGEST_RULE, MEASURES, Adjacency, measure_exposure
from folq.backends.kernels.launch import kernel_threads
from folq.graph.directions import inverse
from folq.graph.edges import Edges
from folq.graph.sets import Ids
from folq.training.fuzzy.paths import find_paths

_PATHS_PER_EDGE = 48
_RULES_WEIGHED, _RULES_KEPT = 384, 64  # For each directed relation.
_LEAST_EXAMPLES, _MOST_EXAMPLES = 50, 5000  # Likewise.
_FEWEST_IN_HASTE = 16
_ROUNDS = 20
_DOUBT = 3.0
"""Wrong predictions charged to every rule, so that a few lucky ones do not make it certain."""

type Weights = NDArray[np.float32]


def mine_rules(
    edges: Edges, examples: int, rng: np.random.Generator, progress: Callable[[float], float]
) -> tuple[Ids, Ids, Weights]:
    """Each path rule's relation, steps and weights, sorted, from about `examples` edges, each at a bounded cost.

    `progress` is told the share of the work that is done. It returns that, or the share of the time that is gone if
    that is more. Only then are fewer edges taken, so a run with no clock finds the same rules on any machine.
    """
    adjacency = Adjacency.of(edges)
    groups, targets = edges.groups.pairs()
    order = rng.permutation(len(groups))
    order = order[edges.group_relations[groups[order]].argsort(kind="stable")]
    sizes = np.bincount(edges.group_relations[groups], minlength=edges.direction_count)
    quotas = _quotas(sizes, examples)
    planned = quotas.cumsum()
    owners, steps, weights = [], [], []
    tried = 0
    affordable = 1.0  # The share of its quota that a relation has time for.
    for relation, members in enumerate(np.split(order, sizes.cumsum()[:-1])):
        chosen = members[: max(_FEWEST_IN_HASTE, int(affordable * quotas[relation]))]
        sources, ends = edges.group_sources[groups[chosen]], targets[chosen]
        popularity = (edges.follow(ends, inverse(relation)).counts - 0.9) / max(1, len(members))
        triples = np.stack([sources, np.full_like(sources, relation), ends], axis=1)
        found = _rules_of(
            adjacency, edges.direction_count + 1, triples, edges.groups.counts[groups[chosen]], popularity
        )
        owners.append(np.full(len(found[0]), relation))
        steps.append(found[0])
        weights.append(found[1])

        tried += len(chosen)
        done = float(planned[relation] / max(1, planned[-1]))
        spent = progress(done)
        affordable = 1.0
        if spent > done:
            examples_left = tried * (1 - spent) / spent  # At the pace so far.
            affordable = min(1.0, examples_left / max(1, planned[-1] - planned[relation]))
    return np.concatenate(owners), np.concatenate(steps), np.concatenate(weights).astype(np.float32)


def _quotas(sizes: Ids, examples: int) -> Ids:
    """Share the examples evenly among the relations, none taking more than it has edges."""
    choices = range(_LEAST_EXAMPLES, _MOST_EXAMPLES, 10)
    quota = max((q for q in choices if np.minimum(sizes, q).sum() <= examples), default=_LEAST_EXAMPLES)
    return np.minimum(sizes, quota)


def _rules_of(
    adjacency: Adjacency, radix: int, triples: Ids, degrees: Ids, popularity: NDArray[np.float64]
) -> tuple[Ids, NDArray[np.float64]]:
    found = np.full((len(triples), _PATHS_PER_EDGE), -1)
    measured = np.zeros((*found.shape, MEASURES))
    with kernel_threads() as threads:
        find_paths(adjacency, radix, triples, found, measured, threads)
    examples, measured = (found >= 0).nonzero()[0], measured[found >= 0]
    keys, rules, support = np.unique(found[found >= 0], return_inverse=True, return_counts=True)
    credit = _credit(examples, rules, measured[:, 1], popularity, np.full(len(keys), float(len(triples))))
    weighed = _largest(credit * (support > 1), _RULES_WEIGHED)
    steps = keys[weighed, None] // radix ** np.arange(LONGEST_RULE)[::-1] % radix - 1
    exposure = np.zeros((len(steps), MEASURES))
    with kernel_threads():
        measure_exposure(adjacency, steps, triples[:, 0].copy(), 1 / degrees, exposure)
    used = np.isin(rules, weighed)
    examples, rules, measured = examples[used], weighed.searchsorted(rules[used]), measured[used]
    credits = np.empty_like(exposure)
    for measure, background in enumerate((popularity * degrees, popularity, popularity * degrees)):
        # The estimate cannot be less than what was seen.
        seen = np.bincount(rules, measured[:, measure], len(steps))
        exposure[:, measure] = np.maximum(exposure[:, measure], seen) + _DOUBT
        credits[:, measure] = _credit(examples, rules, measured[:, measure], background, exposure[:, measure])
    kept = _largest(np.where(credits.max(axis=1) >= 1, credits.sum(axis=1), 0), _RULES_KEPT)
    precision = np.bincount(rules, measured[:, 0], len(steps)) / exposure[:, 0]
    return steps[kept], np.column_stack([credits / exposure, precision])[kept]


def _credit(
    examples: Ids,
    rules: Ids,
    measured: NDArray[np.float64],
    background: NDArray[np.float64],
    exposure: NDArray[np.float64],
) -> NDArray[np.float64]:
    """How many of the examples each rule accounts for."""
    credit: NDArray[Any] = np.ones(len(exposure))
    left = 1.0
    for _ in range(_ROUNDS):
        parts, rest = (credit / exposure)[rules] * measured, left / max(1, len(background)) * background + 1e-12
        totals = np.bincount(examples, parts, len(background)) + rest
        credit, left = np.bincount(rules, parts / totals[examples], len(exposure)), (rest / totals).sum()
    return credit.astype(np.float64)


def _largest(values: NDArray[np.float64], count: int) -> Ids:
    """The positions, in order, of at most `count` of the largest values above 0."""
    best = np.argsort(-values, kind="stable")[:count]
    return np.sort(best[values[best] > 0])
