"""What the graph that is asked says against an entity having a relation, beyond anything that a model has learned."""

import numpy as np

from folq.backends.cache import ArrayCache
from folq.backends.fuzzy.ends import Table
from folq.graph.edges import Edges
from folq.graph.sets import Ids
from folq.graph.types import Types

_MISSING_SHARE = 0.1
_CACHE_MEGABYTES = 128


class Plausibility:
    def __init__(self, edges: Edges, types: Types) -> None:
        self._edges = edges
        self._types, self._members = types.members.pairs()
        self._type_count = len(types)
        # An entity is without facts in training only if they are all missing. A table of nodes may list any number.
        degrees = np.bincount(edges.group_sources, edges.groups.counts, edges.entity_count)
        unlinked, nearly = np.bincount(degrees.astype(np.int64), minlength=2)[:2].tolist()
        share = min(1, (1 + _MISSING_SHARE * nearly) / max(1, unlinked))
        self._unlinked = np.where(degrees == 0, np.log(share), 0).astype(np.float32)
        self._penalties = ArrayCache(_CACHE_MEGABYTES)

    def penalties(self, relation: int, entities: Ids | slice = slice(None)) -> Table:
        """What to add to the log odds of a link from each entity."""
        if not self._type_count:
            return self._unlinked[entities]
        if (penalties := self._penalties.get(relation)) is None:
            penalties = self._penalties.keep(relation, self._unlinked + self._by_type(relation))
        return np.asarray(penalties[entities])

    def _by_type(self, relation: int) -> Table:
        """An entity with declared types, none of which any source of the relation has, would be a first of its kind."""
        is_source = np.zeros(self._edges.entity_count, bool)
        is_source[self._edges.adjacency(relation)[0]] = True
        is_used = np.bincount(self._types, is_source[self._members], self._type_count) > 0
        penalties = np.zeros(len(is_source), np.float32)
        penalties[self._members] = -2 * np.log1p(np.count_nonzero(is_source))
        penalties[self._members[is_used[self._types]]] = 0
        return penalties
