"""A graph as training and evaluation see it."""

import hashlib
import json

import numpy as np

from folq.graph.graph import Graph
from folq.graph.sets import Ids, Mask, Sets, distinct, distinct_rows
from folq.graph.vocabulary import Vocabulary

_HELD_OUT_SHARE = 0.05
_LEAST_SHARE_REVERSED = 0.5
_MIX = 0x9E3779B97F4A7C15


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


def choose_held_out(
    facts: Ids, rng: np.random.Generator, most: int, share: float = _HELD_OUT_SHARE, relations: Ids | None = None
) -> Ids:
    """A random share of the facts, or of those of some relations. Each entity and relation keeps a fact in the rest.

    A fact takes its mirror or inverse along, since that would give it away.
    """
    facts = rng.permutation(facts)
    spare = np.ones(len(facts), bool)
    spare[distinct_rows([facts[:, ::2].ravel()])[0] // 2] = False
    spare[distinct_rows([facts[:, 1]])[0]] = False
    wanted = np.ones(len(facts), bool) if relations is None else np.isin(facts[:, 1], relations)
    twins = find_twins(facts)
    firsts = np.flatnonzero(spare & spare[twins] & (wanted | wanted[twins]) & (twins >= np.arange(len(facts))))
    sizes = np.where(twins[firsts] == firsts, 1, wanted[firsts].astype(np.int64) + wanted[twins[firsts]])
    chosen = firsts[sizes.cumsum() <= min(int(share * wanted.sum()), most)]
    return facts[distinct(np.concatenate([chosen, twins[chosen]]))]


def find_twins(facts: Ids) -> Ids:
    """For each fact, the place of the one that says the same from its other end, or its own place if none does.

    Two relations are each other's inverse, or one is symmetric, if most facts of each have the other's reversed.
    """
    heads, relations, tails = facts.T
    count = int(relations.max(initial=0)) + 1
    pairs = distinct_rows([np.concatenate([heads, tails]), np.concatenate([tails, heads])])[1]
    by_pair = Sets.from_pairs(pairs[: len(facts)], np.arange(len(facts)), 2 * len(facts))
    own, reverse = by_pair.take(pairs[len(facts) :]).pairs()

    kinds, overlaps = np.unique(relations[own] * count + relations[reverse], return_counts=True)
    firsts, seconds = np.divmod(kinds, count)
    sizes = np.bincount(relations)
    shares = overlaps / np.maximum(sizes[firsts], sizes[seconds])
    partners = np.full(count, -1)
    for kind in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > _LEAST_SHARE_REVERSED)]:
        if partners[firsts[kind]] < 0 and partners[seconds[kind]] < 0:
            partners[firsts[kind]] = seconds[kind]
            partners[seconds[kind]] = firsts[kind]

    twins = np.arange(len(facts))
    matched = partners[relations[own]] == relations[reverse]
    twins[own[matched]] = reverse[matched]
    return twins


def in_name_order(graph: Graph, facts: Ids) -> Ids:
    """So that a random choice among them does not depend on the order of a file."""
    entities, relations = graph.entity_names.sort_keys, graph.relation_names.sort_keys
    return facts[distinct_rows([entities[facts[:, 0]], relations[facts[:, 1]], entities[facts[:, 2]]])[0]]


def are_among(facts: Ids, others: Ids) -> Mask:
    kinds = distinct_rows(list(np.concatenate([facts, others]).T))[1]
    return np.isin(kinds[: len(facts)], kinds[len(facts) :])


def with_valid(graph: Graph, held_out: Ids) -> Graph:
    """The graph with those of the `held_out` facts that are in `train` moved to `valid`."""
    train = graph.facts("train")
    moved = are_among(train, held_out)
    return graph.with_splits({**graph.splits, "train": train[~moved], "valid": train[moved]})


def fingerprint(graph: Graph) -> str:
    """Of the names and facts that training reads from a `learnable` graph."""
    digest = hashlib.sha256(json.dumps([graph.entities, graph.relations, len(graph.facts("train"))]).encode())
    digest.update(graph.facts("train", "valid").astype("<i8").tobytes())
    return digest.hexdigest()


def digests(facts: Ids) -> Ids:
    """A 64-bit hash of each fact. Models store these, so the function is part of their format."""
    mixed = np.zeros(len(facts), np.uint64)
    for column in facts.astype(np.uint64).T:
        mixed = (mixed + column + np.uint64(1)) * np.uint64(_MIX)
        mixed ^= mixed >> np.uint64(29)
    return mixed.view(np.int64)


def seen_facts(graph: Graph, held_out: Ids) -> dict[str, Ids]:
    """The sorted digests of the facts that a run on this `learnable` graph trains on, and validates on."""
    validated = np.sort(digests(np.concatenate([graph.facts("valid"), held_out])))
    return {"train": np.setdiff1d(digests(graph.facts("train")), validated), "valid": validated}


def _in_order(names: Vocabulary, used: Ids) -> Ids:
    used = distinct(used)
    return used[names.sort_keys[used].argsort()]
