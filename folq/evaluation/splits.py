"""A graph as training and evaluation see it."""

import numpy as np

from folq.graph.edges import renumber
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
    entities, entity_ids = _sorted_subset(graph.entity_names, train[:, ::2].ravel())
    relations, relation_ids = _sorted_subset(graph.relation_names, train[:, 1])
    splits = {split: renumber(facts, entity_ids, relation_ids) for split, facts in graph.splits.items()}
    return Graph(
        entities, relations, {split: facts[distinct_rows(list(facts.T))[0]] for split, facts in splits.items()}
    )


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
    splits = {**graph.splits, "train": train[~moved], "valid": train[moved]}
    return Graph(graph.entity_names, graph.relation_names, splits, graph.published)


def _sorted_subset(names: Vocabulary, used: Ids) -> tuple[Vocabulary, Ids]:
    used = distinct(used)
    used = used[names.sort_keys[used].argsort()]
    new_ids = np.full(len(names), -1)
    new_ids[used] = np.arange(len(used))
    return Vocabulary(names.spell(used)), new_ids
