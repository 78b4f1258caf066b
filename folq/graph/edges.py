"""The index that traversal and sampling run on."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from folq.graph.directions import count_directions, directed, inverse, is_backward, relation_of
from folq.graph.sets import Ids, Mask, Sets, distinct, find

_MANY_KEYS, _WORDS_PER_GROUP = 2048, 4
_LEAST_BLOOM_CELLS_PER_EDGE = 4
_SCATTER = 0x61C8864680B583EB  # Knuth's multiplicative hash.


def renumber(facts: Ids, entity_ids: Ids, relation_ids: Ids) -> Ids:
    """The facts under new ids, less those with a name that has none (-1)."""
    renumbered = np.stack([entity_ids[facts[:, 0]], relation_ids[facts[:, 1]], entity_ids[facts[:, 2]]], axis=1)
    return renumbered[(renumbered >= 0).all(axis=1)]


class Edges:
    """Facts in both directions, in groups that share a source and a directed relation. Never changes."""

    def __init__(self, facts: Ids, entity_count: int, relation_count: int) -> None:
        """`facts` is [n, 3]: head, undirected relation, tail. Repeats count once."""
        self.entity_count = entity_count
        self.direction_count = count_directions(relation_count)
        heads, relations, tails = facts.T
        forward, backward = self._key(heads, directed(relations)), self._key(tails, directed(relations, backward=True))
        self._keys, groups = np.unique(np.concatenate([forward, backward]), return_inverse=True)
        self._edge_keys = distinct(groups << 32 | np.concatenate([tails, heads]))
        counts = np.bincount(self._edge_keys >> 32, minlength=len(self._keys))
        self.groups = Sets.packed(self._edge_keys & 0xFFFFFFFF, counts)
        self.group_sources, self.group_relations = np.divmod(self._keys, self.direction_count)
        self._bloom_bits = (_LEAST_BLOOM_CELLS_PER_EDGE * len(self._edge_keys)).bit_length()

    def _key(self, sources: Ids, relations: Ids | int) -> Ids:
        return sources * self.direction_count + relations

    def group(self, sources: Ids, relations: Ids | int) -> tuple[Ids, Mask]:
        """The number of each (source, relation)'s group, and whether it has one."""
        return self._find(self._key(sources, relations))

    def _find(self, keys: Ids) -> tuple[Ids, Mask]:
        if len(keys) < _MANY_KEYS or self._bitmap is None:
            return find(self._keys, keys)
        words, groups_before = self._bitmap
        up_to_key = words.take(places := keys >> 6) << (~keys & 63).view(np.uint64)
        return np.maximum(groups_before.take(places) + np.bitwise_count(up_to_key) - 1, 0), up_to_key.view(np.int64) < 0

    def follow(self, sources: Ids, relations: Ids | int) -> Sets:
        """The targets of each source."""
        groups, found = self.group(sources, relations)
        return Sets(self.groups.values, self.groups.starts[groups], self.groups.counts[groups] * found)

    def has(self, sources: Ids, relations: Ids | int, targets: Ids) -> Mask:
        keys, found = self._key(sources, relations), np.zeros(len(targets), bool)
        many = len(keys) >= _MANY_KEYS
        kept = self._bloom_filter.take(self._cells(keys, targets)).nonzero()[0] if many else np.arange(len(keys))
        groups, is_group = self._find(keys.take(kept))
        found[kept] = is_group & find(self._edge_keys, groups << 32 | targets.take(kept))[1]
        return found

    def positions(self, sources: Ids, relations: Ids | int, targets: Ids) -> Ids:
        """Where each edge lies in `groups.values`. All of them must be stored."""
        return find(self._edge_keys, self.group(sources, relations)[0] << 32 | targets)[0]

    def range_of(self, relations: Ids) -> Sets:
        """All entities that each relation leads to."""
        return self.ranges.take(relations)

    def fan_out_of(self, relations: Ids) -> NDArray[np.float64]:
        return self.fan_out[relations]

    def adjacency(self, relation: int) -> tuple[Ids, Sets]:
        """The sources that have this relation, in order, and the targets of each."""
        groups = self.groups_of_relation.row(relation)
        return self.group_sources[groups], self.groups.take(groups)

    def renumbered(self, entity_ids: Ids, relation_ids: Ids, entity_count: int, relation_count: int) -> Edges:
        groups = np.flatnonzero(~is_backward(self.group_relations))
        owners, tails = self.groups.take(groups).pairs()
        groups = groups[owners]
        facts = np.stack([self.group_sources[groups], relation_of(self.group_relations[groups]), tails], axis=1)
        return Edges(renumber(facts, entity_ids, relation_ids), entity_count, relation_count)

    @cached_property
    def _bitmap(self) -> tuple[NDArray[np.uint64], Ids] | None:
        """A bit for each possible key, and how many are set before each word. It beats a search severalfold."""
        size = self.entity_count * self.direction_count // 64 + 1
        if size > _WORDS_PER_GROUP * len(self._keys):
            return None
        words = np.zeros(size, np.uint64)
        np.add.at(words, self._keys >> 6, np.uint64(1) << (self._keys & 63).view(np.uint64))
        counts = np.bitwise_count(words).astype(np.int64)
        return words, counts.cumsum() - counts

    @cached_property
    def _bloom_filter(self) -> Mask:
        """A Bloom filter with one hash. Most tested edges are absent, and an empty cell says so without a search."""
        cells = np.zeros(1 << self._bloom_bits, bool)
        cells[self._cells(self._keys.repeat(self.groups.counts), self.groups.values)] = True
        return cells

    def _cells(self, keys: Ids, targets: Ids) -> Ids:
        """A group's edges lie in one stretch, so that testing many of its targets stays in the cache."""
        return np.asarray(((keys * _SCATTER >> 32) + targets) & ((1 << self._bloom_bits) - 1))

    @cached_property
    def linked(self) -> Ids:
        """The entities that have a fact."""
        return self.groups_of_entity.counts.nonzero()[0]

    @cached_property
    def ranges(self) -> Sets:
        """For each directed relation, all entities that it leads to."""
        return Sets.from_pairs(inverse(self.group_relations), self.group_sources, self.direction_count)

    @cached_property
    def fan_out(self) -> NDArray[np.float64]:
        """For each directed relation, the size of a typical edge's group. Traversals meet hubs that often."""
        sizes = self.groups.counts.astype(np.float64)
        edges = np.bincount(self.group_relations, sizes, self.direction_count)
        return np.bincount(self.group_relations, sizes**2, self.direction_count) / np.maximum(edges, 1)

    @cached_property
    def groups_of_relation(self) -> Sets:
        """For each directed relation, the numbers of its groups."""
        return Sets.from_pairs(self.group_relations, np.arange(len(self._keys)), self.direction_count)

    @cached_property
    def groups_of_entity(self) -> Sets:
        """For each entity, the numbers of the groups that it is the source of. They are consecutive."""
        counts = np.bincount(self.group_sources, minlength=self.entity_count)
        return Sets.packed(np.arange(len(self._keys)), counts)
