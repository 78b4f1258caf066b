"""Which entities have which types."""

from functools import cached_property

import numpy as np
from attrs import Factory, frozen

from folq.graph.sets import Ids, Sets
from folq.graph.vocabulary import Vocabulary


@frozen(eq=False, slots=False)
class Types:
    """An entity may have any number of types."""

    names: Vocabulary = Factory(Vocabulary)
    members: Sets = Factory(lambda: Sets.from_lists([]))
    """For each type, its entities."""

    @classmethod
    def from_pairs(cls, names: Vocabulary, types: Ids, entities: Ids) -> Types:
        """Pairs whose entity has no id (-1) are left out, and so is a type that then has no entity."""
        kept = entities >= 0
        members = Sets.from_pairs(types[kept], entities[kept], len(names))
        used = members.counts.nonzero()[0]
        return cls(Vocabulary(names.spell(used), names.aliases), members.take(used))

    def __len__(self) -> int:
        return len(self.names)

    def of(self, entity: int) -> list[str]:
        entities, types = self._by_entity
        return self.names.spell(types[entities.searchsorted(entity) : entities.searchsorted(entity, "right")])

    @cached_property
    def _by_entity(self) -> tuple[Ids, Ids]:
        types, entities = self.members.pairs()
        order = np.argsort(entities, kind="stable")
        return entities[order], types[order]

    def renumbered(self, entity_ids: Ids) -> Types:
        types, entities = self.members.pairs()
        return Types.from_pairs(self.names, types, entity_ids[entities])

    def union(self, other: Types) -> Types:
        if not other:
            return self
        names = self.names.extended(other.names.names)
        types, entities = self.members.pairs()
        other_types, other_entities = other.members.pairs()
        other_types = names.lookup(other.names.names)[other_types]
        return Types.from_pairs(names, np.concatenate([types, other_types]), np.concatenate([entities, other_entities]))
