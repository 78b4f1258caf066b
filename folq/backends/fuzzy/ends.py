"""What an entity is like as one end of a fact: as the source of a directed relation, whatever the target."""

import math
from typing import Any

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray
from torch import Tensor

from folq.backends.forks import fork_safe_lock
from folq.backends.fuzzy.predictor import Learned
from folq.backends.fuzzy.walks import Adjacency
from folq.backends.kernels import simd
from folq.backends.kernels.launch import cached_kernel, kernel_threads
from folq.graph.directions import inverse
from folq.graph.edges import Edges
from folq.graph.sets import Ids

type Columns = dict[str, Tensor]
type Table = NDArray[np.float32]

_BY_RELATIONS = "log_degree", "presence_profile", "degree_profile", "best_overlap", "worst_overlap", "mean_overlap"
_OF_ENTITY = "log_total_degree", "log_relation_count", "has_vector", "vector_norm"
_OF_RELATION = "log_relation_size", "log_fan_out", "log_single_share", "log_source_share"
ROLE = *_BY_RELATIONS, "has_relation", *_OF_ENTITY, *_OF_RELATION
"""These are cheap enough to compute for every entity."""
NORMALISERS = "log_absent_total", "mean_stored_score"

_LANDMARK_SCORES, _FEWEST_LANDMARKS, _MOST_LANDMARKS = 1 << 18, 16, 128
_STORED_SCORED = 16
_CACHE_SLOTS = 1 << 21
_LOCK = fork_safe_lock()


class Ends:
    def __init__(self, learned: Learned, edges: Edges, adjacency: Adjacency, table: Tensor) -> None:
        """`table` has a vector for each entity, which is 0 where there is none."""
        self._adjacency, self._entity_count = adjacency, edges.entity_count
        self._vectors = table.numpy(), learned.relation_vectors.cpu().numpy()
        profiled, profiles = learned.profiled.cpu().numpy(), learned.profiles.cpu().numpy()
        overlaps = np.zeros(profiles.shape[1:], np.float32)
        with kernel_threads() as threads:
            _count_overlaps(adjacency.first, profiled[edges.group_relations], overlaps, threads)
        self._profiles = signature(edges.groups.counts)[1].copy(), profiled, profiles, overlaps

        self.degrees = np.bincount(edges.group_sources, edges.groups.counts, edges.entity_count)
        norms = table.norm(dim=1).numpy()
        of_entities = np.log1p(self.degrees), np.log1p(edges.groups_of_entity.counts), norms > 0, norms
        self._of_entities = np.stack(of_entities, 1, dtype=np.float32)
        self._of_relations = _describe_relations(edges)
        self._landmarks = _landmarks(edges)

        slots = min(_CACHE_SLOTS, edges.entity_count * edges.direction_count)
        self._cached_keys = np.zeros(slots, np.int64)
        self._cached = np.empty((slots, len(NORMALISERS)), np.float32)

    def roles(self, entities: Ids, relations: Ids | int) -> Table:
        """[entities, ROLE]"""
        out = np.empty((len(entities), len(ROLE)), np.float32)
        tables = self._adjacency, self._profiles, self._of_entities, self._of_relations
        with kernel_threads():
            _describe_roles(*tables, entities.copy(), np.full(len(entities), relations), out)
        return out

    def prior(self, entities: Ids, relations: Ids | int) -> Table:
        """Roughly how likely each entity is to have its relation at all. Never 0."""
        degree, likely, expected = self.roles(entities, relations).T[:3]
        prior: Table = np.sign(degree) + likely.clip(0, 1) + 0.1 * (degree + expected.clip(min=0)) + 0.01
        return prior

    def normalisers(self, entities: Ids, relations: Ids) -> Table:
        """[entities, NORMALISERS]: what a vector score from this end is to be compared with.

        A softmax over all targets would cost a row for each candidate. This one runs over the relation's landmarks.
        """
        keys = relations * self._entity_count + entities + 1
        slots = keys % len(self._cached)
        with _LOCK:
            out = self._cached[slots]
            lacking = np.flatnonzero(self._cached_keys[slots] != keys)
        if len(lacking):
            new_keys, places = np.unique(keys[lacking], return_inverse=True)
            new = np.empty((len(new_keys), len(NORMALISERS)), np.float32)
            with kernel_threads():
                _normalise(self._adjacency, *self._vectors, self._landmarks, new_keys - 1, new)
            out[lacking] = new[places]
            with _LOCK:
                self._cached_keys[new_keys % len(self._cached)] = new_keys
                self._cached[new_keys % len(self._cached)] = new
        return out


def signature(degrees: Ids) -> Table:
    """[2, groups]: the two ways in which a profile counts a relation that an entity has."""
    return np.stack([np.ones(len(degrees)), np.log1p(degrees)], dtype=np.float32)


def _describe_relations(edges: Edges) -> Table:
    sizes = np.bincount(edges.group_relations, edges.groups.counts, edges.direction_count)
    singles = np.bincount(edges.group_relations, edges.groups.counts == 1, edges.direction_count)
    single_share = (singles + 0.5) / (sizes + 1)  # Good and Turing's chance that the next fact has a new source.
    source_share = (edges.groups_of_relation.counts + 1) / (len(edges.linked) + 1)
    return np.log(np.stack([sizes + 1, edges.fan_out + 1, single_share, source_share], 1)).astype(np.float32)


def _landmarks(edges: Edges) -> Ids:
    """[directed relations, landmarks]: the commonest targets of each, then -1."""
    count = min(_MOST_LANDMARKS, max(_FEWEST_LANDMARKS, _LANDMARK_SCORES // edges.entity_count))
    groups = np.lexsort((-edges.groups.counts, edges.group_relations))
    relations = edges.group_relations[groups]
    ranks = np.arange(len(groups)) - relations.searchsorted(relations)
    kept = ranks < count
    landmarks = np.full((edges.direction_count, count), -1)
    landmarks[inverse(relations[kept]), ranks[kept]] = edges.group_sources[groups[kept]]
    return landmarks


@cached_kernel
def _count_overlaps(first: Any, places: Any, out: Any, threads: int) -> None:
    """How many entities have each two relations."""
    for thread in prange(threads):
        for entity in range(len(first) - 1):
            own = places[first[entity] : first[entity + 1]]
            for one in own:
                if one % threads == thread:
                    for other in own:
                        out[one, other] += 1


@cached_kernel
def _describe_roles(
    graph: Any, profiles: Any, of_entities: Any, of_relations: Any, entities: Any, relations: Any, out: Any
) -> None:
    """An overlap is the share of the other entities with one of this entity's other relations that have this one."""
    log_degrees, profiled, weights, overlaps = profiles
    for i in prange(len(entities)):
        low, high = graph.first[entities[i]], graph.first[entities[i] + 1]
        own, degree = profiled[relations[i]], 0.0
        for group in range(low, high):
            if graph.relations[group] == relations[i]:
                degree = log_degrees[group]
        has = 1.0 if degree else 0.0
        by_presence, by_degree, best, worst, total = 0.0, 0.0, 0.0, 1.0, 0.0
        for group in range(low, high):
            if graph.relations[group] != relations[i]:
                other = profiled[graph.relations[group]]
                by_presence += weights[0, own, other]
                by_degree += weights[1, own, other] * log_degrees[group]
                overlap = (overlaps[own, other] - has + 0.01) / overlaps[other, other]
                best, worst, total = max(best, overlap), min(worst, overlap), total + overlap
        others = high - low - has
        out[i, 0], out[i, 1], out[i, 2] = degree, by_presence, by_degree
        out[i, 3] = math.log(best + 1e-4) if others else 0
        out[i, 4] = math.log(worst + 1e-4) if others else 0
        out[i, 5] = total / max(others, 1)
        out[i, 6] = has
        for column in range(len(_OF_ENTITY)):
            out[i, 7 + column] = of_entities[entities[i], column]
        for column in range(len(_OF_RELATION)):
            out[i, 7 + len(_OF_ENTITY) + column] = of_relations[relations[i], column]


@njit
def dot(left: Any, right: Any) -> Any:
    """In a fixed order. Under `fastmath`, fresh and cached code add up differently, and a first run would differ."""
    whole = len(left) - len(left) % simd.WIDTH
    sums = simd.zeros()
    for start in range(0, whole, simd.WIDTH):
        sums = sums + simd.load_flat(left, start) * simd.load_flat(right, start)
    total = simd.total(sums)
    for i in range(whole, len(left)):
        total += left[i] * right[i]
    return total


@njit
def _multiply(left: Any, right: Any, out: Any) -> None:
    half = len(out) // 2
    for i in range(half):
        out[i] = left[i] * right[i] - left[half + i] * right[half + i]
        out[half + i] = left[i] * right[half + i] + left[half + i] * right[i]


@cached_kernel
def _normalise(graph: Any, table: Any, relation_vectors: Any, landmarks: Any, keys: Any, out: Any) -> None:
    for i in prange(len(keys)):
        relation, entity = divmod(keys[i], len(table))
        query = np.empty(table.shape[1], np.float32)
        _multiply(table[entity], relation_vectors[relation], query)
        stored = graph.targets[:0]
        for group in range(graph.first[entity], graph.first[entity + 1]):
            if graph.relations[group] == relation:
                stored = graph.targets[graph.starts[group] : graph.starts[group] + graph.counts[group]]
        total = float(len(table))  # Any other target scores about 0.
        for target in landmarks[relation]:
            place = np.searchsorted(stored, target)
            if target >= 0 and target != entity and (place == len(stored) or stored[place] != target):
                total += math.exp(min(dot(query, table[target]), 80.0))
        scored, summed = stored[:: 1 + len(stored) // _STORED_SCORED], 0.0
        for target in scored:
            summed += dot(query, table[target])
        out[i, 0], out[i, 1] = math.log(total), summed / max(len(scored), 1)


@cached_kernel
def probe(probes: Any, owners: Any, table: Any, targets: Any, out: Any) -> None:
    """The product of each target's vector with each of its owner's probes."""
    for i in prange(len(targets)):
        for column in range(probes.shape[1]):
            out[column, i] = dot(probes[owners[i], column], table[targets[i]])
