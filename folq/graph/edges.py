"""The index that traversal and sampling run on."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from folq.graph.directions import count_directions, directed, inverse, is_backward, relation_of
from folq.graph.sets import EXTENSION_SHARE, Floats, Ids, Mask, Sets, distinct, find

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
        if not len(self._keys):
            return Sets.repeated(self.groups.values, len(sources))
        return Sets(self.groups.values, self.groups.starts[groups], self.groups.counts[groups] * found)

    def has(self, sources: Ids, relations: Ids | int, targets: Ids) -> Mask:
        keys, found = self._key(sources, relations), np.zeros(len(targets), bool)
        many = len(keys) >= _MANY_KEYS
        kept = self._bloom_filter.take(self._cells(keys, targets)).nonzero()[0] if many else np.arange(len(keys))
        groups, is_group = self._find(keys.take(kept))
        found[kept] = is_group & find(self._edge_keys, groups << 32 | targets.take(kept))[1]
        return found

    def has_any(self, source: int, relation: int) -> bool:
        """Whether this one source has a target."""
        key = source * self.direction_count + relation
        place = self._keys.searchsorted(key)
        return bool(place < len(self._keys) and self._keys[place] == key)

    def targets(self, source: int, relation: int) -> Ids:
        """`follow` for one source, at a fraction of the cost."""
        key = source * self.direction_count + relation
        place = self._keys.searchsorted(key)
        return self.groups.row(int(place)) if place < len(self._keys) and self._keys[place] == key else self._keys[:0]

    def positions(self, sources: Ids, relations: Ids | int, targets: Ids) -> Ids:
        """Where each edge lies in `groups.values`. All of them must be stored."""
        return find(self._edge_keys, self.group(sources, relations)[0] << 32 | targets)[0]

    def range_of(self, relations: Ids) -> Sets:
        """All entities that each relation leads to."""
        return self.ranges.take(relations)

    def fan_out_of(self, relations: Ids) -> Floats:
        return self.fan_out[relations]

    def adjacency(self, relation: int) -> tuple[Ids, Sets]:
        """The sources that have this relation, in order, and the targets of each."""
        groups = self.groups_of_relation.row(relation)
        return self.group_sources[groups], self.groups.take(groups)

    def facts(self) -> Ids:
        groups = np.flatnonzero(~is_backward(self.group_relations))
        owners, tails = self.groups.take(groups).pairs()
        groups = groups[owners]
        return np.stack([self.group_sources[groups], relation_of(self.group_relations[groups]), tails], axis=1)

    def renumbered(self, entity_ids: Ids, relation_ids: Ids, entity_count: int, relation_count: int) -> Edges:
        return Edges(renumber(self.facts(), entity_ids, relation_ids), entity_count, relation_count)

    def extended(self, facts: Ids, entity_count: int, relation_count: int) -> Edges:
        """An index that also has these facts, all of them new. Its names may be more, under the same ids."""
        if 2 * len(facts) > EXTENSION_SHARE * len(self._edge_keys):
            return Edges(np.concatenate([self.facts(), facts]), entity_count, relation_count)
        return _Extended(self, Edges(facts, entity_count, relation_count))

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
    def fan_out(self) -> Floats:
        """For each directed relation, the size of a typical edge's group. Traversals meet hubs that often."""
        edges, squares = self._size_sums
        return np.asarray(squares / np.maximum(edges, 1))

    @cached_property
    def _size_sums(self) -> Floats:
        return _sums_by_relation(self.groups.counts, self)

    @cached_property
    def groups_of_relation(self) -> Sets:
        """For each directed relation, the numbers of its groups."""
        return Sets.from_pairs(self.group_relations, np.arange(len(self._keys)), self.direction_count)

    @cached_property
    def groups_of_entity(self) -> Sets:
        """For each entity, the numbers of the groups that it is the source of. They are consecutive."""
        counts = np.bincount(self.group_sources, minlength=self.entity_count)
        return Sets.packed(np.arange(len(self._keys)), counts)


def _sums_by_relation(sizes: Ids, edges: Edges) -> Floats:
    """[2, directed relations]: the sum of a size for each group, and of its square."""
    weights = sizes.astype(np.float64)
    return np.stack(
        [np.bincount(edges.group_relations, w, edges.direction_count) for w in (weights, weights**2)], dtype=np.float64
    )


class _Extended(Edges):
    """A few facts beside a large index, which is shared and unchanged.

    Exact queries look in both. Whatever needs the arrays of one index gets those of `_whole`, built on first use.
    """

    _ARRAYS = ("groups", "group_sources", "group_relations", "_keys", "_edge_keys", "_bloom_bits")

    def __init__(self, base: Edges, added: Edges) -> None:
        self._base, self._added = base, added
        self.entity_count, self.direction_count = added.entity_count, added.direction_count
        self._whole: Edges | None = None

    def __getattr__(self, name: str) -> Any:
        if name not in self._ARRAYS:
            raise AttributeError(name)
        if self._whole is None:
            facts = np.concatenate([self._base.facts(), self._added.facts()])
            self._whole = Edges(facts, self.entity_count, relation_of(self.direction_count))
        return getattr(self._whole, name)

    def extended(self, facts: Ids, entity_count: int, relation_count: int) -> Edges:
        if self._whole is not None:
            return self._whole.extended(facts, entity_count, relation_count)
        return self._base.extended(np.concatenate([self._added.facts(), facts]), entity_count, relation_count)

    def follow(self, sources: Ids, relations: Ids | int) -> Sets:
        if self._whole is not None:
            return self._whole.follow(sources, relations)
        old = self._follow_base(sources, relations)
        groups, grown = self._added.group(sources, relations)
        return old.replaced(grown.nonzero()[0], self._grown_groups.take(groups[grown])) if grown.any() else old

    def has(self, sources: Ids, relations: Ids | int, targets: Ids) -> Mask:
        inside = self._is_in_base(sources, relations)
        in_base = self._base.has(np.where(inside, sources, 0), np.where(inside, relations, 0), targets)
        return (inside & in_base) | self._added.has(sources, relations, targets)

    def has_any(self, source: int, relation: int) -> bool:
        in_base = relation < self._base.direction_count and self._base.has_any(source, relation)
        return in_base or self._added.has_any(source, relation)

    def targets(self, source: int, relation: int) -> Ids:
        added = self._added.targets(source, relation)
        if relation >= self._base.direction_count:
            return added
        return np.concatenate([self._base.targets(source, relation), added])

    def _is_in_base(self, sources: Ids, relations: Ids | int) -> Mask:
        return (sources < self._base.entity_count) & (relations < self._base.direction_count)

    def _follow_base(self, sources: Ids, relations: Ids | int) -> Sets:
        inside = self._is_in_base(sources, relations)
        found = self._base.follow(np.where(inside, sources, 0), np.where(inside, relations, 0))
        return Sets(found.values, found.starts, np.where(inside, found.counts, 0))

    @cached_property
    def _grown_groups(self) -> Sets:
        """The old and new targets of each group of `_added`."""
        return self._follow_base(self._added.group_sources, self._added.group_relations).union(self._added.groups)

    @cached_property
    def ranges(self) -> Sets:
        old, added = self._base.ranges, self._added.ranges
        padding = 0, self.direction_count - len(old)
        old = Sets(old.values, np.pad(old.starts, padding), np.pad(old.counts, padding))
        grown = added.counts.nonzero()[0]
        return old.replaced(grown, old.take(grown).union(added.take(grown)))

    @cached_property
    def _size_sums(self) -> Floats:
        added = self._added
        old = self._follow_base(added.group_sources, added.group_relations).counts
        sums = _sums_by_relation(old + added.groups.counts, added) - _sums_by_relation(old, added)
        sums[:, : self._base.direction_count] += self._base._size_sums
        return sums
