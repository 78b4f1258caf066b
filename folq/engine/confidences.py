"""What is uncertain about the stored facts, and the keys that tell one fact from another."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from attrs import define, frozen

from folq.engine.probability import Keys, combined, keys_of
from folq.engine.relations import Relations
from folq.graph.directions import directed, is_backward, relation_of
from folq.graph.edges import Edges
from folq.graph.graph import Graph
from folq.graph.sets import Floats, Ids, Mask, distinct
from folq.graph.vocabulary import Vocabulary


class Links(NamedTuple):
    sources: Ids
    relations: Ids
    """Directed."""
    targets: Ids

    def take(self, places: Ids | Mask) -> Links:
        return Links(self.sources[places], self.relations[places], self.targets[places])

    def joined(self, other: Links) -> Links:
        return Links._make(np.concatenate(pair) for pair in zip(self, other, strict=True))

    def facts(self) -> Ids:
        """[links, 3]: head, undirected relation and tail."""
        ends = np.where(is_backward(self.relations), [self.targets, self.sources], [self.sources, self.targets])
        return np.stack([ends[0], relation_of(self.relations), ends[1]], axis=1)


@define
class _Derived:
    is_uncertain: Mask
    """For each undirected relation, whether any of its facts is."""
    certain: Edges | None = None


# An index never changes, and a graph that gains facts or confidence makes a new one.
_DERIVED: WeakKeyDictionary[Relations, _Derived] = WeakKeyDictionary()
_NAME_KEYS: WeakKeyDictionary[Vocabulary, Keys] = WeakKeyDictionary()


@frozen(eq=False)
class StoredFacts:
    """The facts of `graph` that an evaluator may consult, with their confidences. Relations are directed."""

    graph: Graph
    index: Relations

    def are_certain(self, relations: Ids) -> bool:
        """Whether every fact of these relations has confidence 1."""
        return not (self.graph.split_confidences and self._derived().is_uncertain[relation_of(relations)].any())

    def confidences(self, links: Links) -> Floats:
        """All of these links must be stored."""
        if self.are_certain(links.relations):
            return np.ones(len(links.sources))
        return self.graph.confidences_of(links.facts())

    def certain_index(self) -> Relations:
        """Of those with confidence 1."""
        graph, derived = self.graph, self._derived()
        if derived.certain is None:
            facts = graph.facts()[graph.confidences() == 1]
            consulted = facts[self.index.has(facts[:, 0], directed(facts[:, 1]), facts[:, 2])]
            derived.certain = Edges(consulted, len(graph.entities), len(graph.relations))
        return derived.certain

    def keys(self, links: Links) -> Keys:
        """They follow from the names alone, and are the same from either end. The links need not be stored."""
        heads, relations, tails = links.facts().T
        return combined(self.entity_keys(heads), self.relation_keys(directed(relations)), self.entity_keys(tails))

    def entity_keys(self, entities: Ids) -> Keys:
        return _name_keys(self.graph.entity_names, entities)

    def relation_keys(self, relations: Ids) -> Keys:
        return np.asarray(_name_keys(self.graph.relation_names, relation_of(relations)) + is_backward(relations))

    def _derived(self) -> _Derived:
        if (derived := _DERIVED.get(self.index)) is None:
            doubted = self.graph.facts()[self.graph.confidences() < 1, 1]
            derived = _DERIVED[self.index] = _Derived(np.bincount(doubted, minlength=len(self.graph.relations)) > 0)
        return derived


def _name_keys(names: Vocabulary, ids: Ids) -> Keys:
    """A name is hashed when it is first needed. Until then its key is 0."""
    if (keys := _NAME_KEYS.get(names)) is None:
        keys = _NAME_KEYS[names] = np.zeros(len(names), np.uint64)
    if len(lacking := distinct(ids[keys[ids] == 0])):
        keys[lacking] = keys_of(names.spell(lacking))
    return keys[ids]
