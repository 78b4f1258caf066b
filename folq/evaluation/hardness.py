"""How many missing links an answer needs, and a baseline that shows what a figure is worth."""

from collections.abc import Iterator

import numpy as np

from folq.backends.protocol import Batch, Scores
from folq.compiler.plan import Anchor, Complement, Intersect, Node, Project
from folq.engine.exact import batch_bindings
from folq.engine.traversal import Bindings, Traversal
from folq.graph.edges import Edges
from folq.graph.sets import Ids, Sets, distinct, find


def missing_links(batch: Batch, answers: Sets, full: Edges, stored: Edges) -> Ids:
    """For each answer in order, the fewest links that `stored` lacks on any proof of it in `full`. 0 if it has none.

    The batch is of one of the benchmark's shapes.
    """
    traversal, rows = Traversal(full), batch_bindings(batch)
    keys, costs = _least(
        *map(np.concatenate, zip(*(_costs(root, rows, traversal, stored) for root in batch.roots), strict=True))
    )
    owners, entities = answers.pairs()
    places, found = find(keys, owners << 32 | entities)
    return np.append(costs, 0)[np.where(found, places, -1)]


def _costs(node: Node, rows: Bindings, full: Traversal, stored: Edges) -> tuple[Ids, Ids]:
    """The node's members as sorted keys of row and entity, and the missing links that each needs."""
    match node:
        case Anchor(slot):
            return np.arange(rows.size) << 32 | rows.columns[slot], np.zeros(rows.size, np.int64)
        case Project(source, slot, inverse):
            keys, costs = _costs(source, rows, full, stored)
            sources, relations = keys & 0xFFFFFFFF, rows.columns[slot][keys >> 32] ^ inverse
            steps, targets = full.edges.follow(sources, relations).pairs()
            absent = ~stored.has(sources[steps], relations[steps], targets)
            return _least(keys[steps] >> 32 << 32 | targets, costs[steps] + absent)
        case Intersect(parts):
            first, *others = sorted(parts, key=lambda part: isinstance(part, Complement))
            keys, costs = _costs(first, rows, full, stored)
            for part in others:
                if isinstance(part, Complement):
                    kept = full.contains(part, rows.take(keys >> 32), keys & 0xFFFFFFFF)
                    keys, costs = keys[kept], costs[kept]
                else:
                    other_keys, other_costs = _costs(part, rows, full, stored)
                    places, kept = find(other_keys, keys)
                    keys, costs = keys[kept], costs[kept] + other_costs[places[kept]]
            return keys, costs
    raise AssertionError(f"no benchmark shape has {node}")


def _least(keys: Ids, costs: Ids) -> tuple[Ids, Ids]:
    """Each key once, with its lowest cost. No shape has more than three links, so a cost fits in two bits."""
    packed = distinct(keys << 2 | costs)
    packed = packed[np.diff(packed >> 2, prepend=-1) > 0]
    return packed >> 2, packed & 3


class FrequencyLinks:
    """Whatever the source, a target is as likely as its share of the relation's stored facts."""

    def __init__(self, stored: Edges) -> None:
        self._stored, self._even = stored, np.ones(stored.entity_count, np.float32)

    def rows(self, sources: Ids, relations: Ids) -> Iterator[Scores]:
        for relation in relations.tolist():
            groups = self._stored.groups_of_relation.row(relation ^ 1)
            counts = self._stored.groups.counts[groups]
            row = np.full(len(self._even), 0.1 / (counts.sum() + 1), np.float32)
            row[self._stored.group_sources[groups]] = counts / (counts.sum() + 1)
            yield row

    def source_prior(self, relation: int) -> Scores:
        return self._even
