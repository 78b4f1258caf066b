"""A graph as training and evaluation see it."""

import numpy as np

from folq.graph.graph import Graph
from folq.graph.sets import Ids, distinct, distinct_rows
from folq.graph.vocabulary import Vocabulary

_HELD_OUT_SHARE = 0.05


def learnable(graph: Graph) -> Graph:
    """The graph over the names of `train` alone. Held-out facts with other names are dropped, as benchmarks do.

    Names and facts are sorted, so neither the order of a file nor its `test` split can change a model.
    A benchmark folder keeps its ids, which its published queries use.
    """
    if graph.published is not None:
        return graph
    train = graph.facts("train")
    entities = _in_order(graph.entity_names, train[:, ::2].ravel())
    return graph.restricted(entities, _in_order(graph.relation_names, train[:, 1]))


def choose_held_out(facts: Ids, rng: np.random.Generator, most: int, share: float = _HELD_OUT_SHARE) -> Ids:
    """A random share of the facts, such that each entity and relation keeps a fact among the rest."""
    facts = rng.permutation(facts)
    spare = np.ones(len(facts), bool)
    spare[distinct_rows([facts[:, ::2].ravel()])[0] // 2] = False
    spare[distinct_rows([facts[:, 1]])[0]] = False
    return facts[spare][: min(int(share * len(facts)), most)]


def with_valid(graph: Graph, held_out: Ids) -> Graph:
    """The graph with those of the `held_out` facts that are in `train` moved to `valid`."""
    train = graph.facts("train")
    kinds = distinct_rows(list(np.concatenate([train, held_out]).T))[1]
    moved = np.isin(kinds[: len(train)], kinds[len(train) :])
    return graph.with_splits({**graph.splits, "train": train[~moved], "valid": train[moved]})


def _in_order(names: Vocabulary, used: Ids) -> Ids:
    used = distinct(used)
    return used[names.sort_keys[used].argsort()]
