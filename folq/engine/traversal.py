"""Exact evaluation of plan operators over arrays of bindings.

An operator can be asked for its members, or whether it contains given entities. An intersection draws
members from its smallest part, chosen row by row, and only tests the others. So complements are rarely
built, and the order in which atoms were written does not matter.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from folq import limits
from folq.compiler.plan import (
    Anchor,
    Complement,
    Each,
    Everything,
    Input,
    Intersect,
    Node,
    Project,
    Ref,
    Same,
    Whether,
)
from folq.graph.edges import Edges
from folq.graph.sets import Ids, Mask, Sets, distinct_rows
from folq.language.syntax import Variable

_PAIRS_PER_ROUND = 1 << 17
_TESTED = Variable("(tested)")  # No query can spell this name.


@frozen(eq=False)
class Bindings:
    """A table with a column for each input that varies: fixed variables, and the slots of a batch."""

    size: int
    columns: Mapping[Input, Ids]

    def take(self, rows: Ids) -> Bindings:
        return Bindings(len(rows), {key: column[rows] for key, column in self.columns.items()})

    def fixing(self, variable: Variable, entities: Ids) -> Bindings:
        return Bindings(self.size, {**self.columns, variable: entities})

    def vary(self, node: Node) -> bool:
        return bool(self.columns) and not node.inputs.isdisjoint(self.columns)


ONE_ROW = Bindings(1, {})


class Traversal:
    """One run over `edges`. `constants` fills the slots that the bindings have no column for."""

    def __init__(self, edges: Edges, constants: Sequence[int] = ()) -> None:
        self.edges, self.constants = edges, constants
        self._settled: dict[Node, Ids] = {}
        self._work = 0

    def members(self, node: Node, rows: Bindings) -> Sets:
        """The set that `node` denotes in each row."""
        if rows.vary(node):
            return self._generate(node, rows)
        return Sets.repeated(self._settle(node), rows.size)

    def contains(self, node: Node, rows: Bindings, entities: Ids) -> Mask:
        """Whether each row's set holds that row's entity."""
        match node:
            case Everything():
                return np.ones(rows.size, bool)
            case Anchor() | Ref():
                return np.equal(entities, self._entities(node, rows))
            case Same(operand):
                return self.contains(operand, rows, entities)
            case Complement(operand):
                return ~self.contains(operand, rows, entities)
            case Whether(operand):
                return self._has_members(operand, rows)
            case Project() if node.is_tree and not rows.vary(node):
                present = np.zeros(self.edges.entity_count, bool)
                present[self._settle(node)] = True
                return present[entities]
            case Project(Anchor() | Ref() as source):
                return self.edges.has(self._entities(source, rows), self.relations(node, rows), entities)
            case Project(source, slot, inverse):
                meeting = Intersect((source, Project(Ref(_TESTED), slot, not inverse)))
                return self._has_members(meeting, rows.fixing(_TESTED, entities))
            case Intersect(parts):
                return self._contains_all(parts, rows, entities)
            case Each(variable, candidates, body):
                inside = self.contains(candidates, rows, entities)
                kept = inside.nonzero()[0]
                inside[kept] = self.contains(body, rows.fixing(variable, entities).take(kept), entities[kept])
                return inside

    def estimate(self, node: Node, rows: Bindings) -> NDArray[np.float64] | Ids:
        """Roughly how many members each row has, without the work of finding them."""
        match node:
            case Anchor() | Ref() | Project(Anchor() | Ref()):
                return self.members(node, rows).counts
            case Project() if node.is_tree and not rows.vary(node):
                return self.members(node, rows).counts
            case Project(source):
                relations = self.relations(node, rows)
                reach = self.estimate(source, rows) * self.edges.fan_out[relations]
                return np.asarray(np.minimum(reach, self.edges.ranges.counts[relations]))
            case Intersect(parts):
                return np.stack([self.estimate(part, rows) for part in parts]).min(axis=0)
            case Same(inner) | Each(_, inner):
                return self.estimate(inner, rows)
            case _:
                return np.full(rows.size, self.edges.entity_count + 1, np.int64)

    def expand(self, sets: Sets) -> tuple[Ids, Ids]:
        """`sets.pairs()`, within the limits."""
        return self._spend_on(sets).pairs()

    def _spend_on(self, sets: Sets) -> Sets:
        total = int(sets.counts.sum())
        self._work += total
        limits.ROWS.check(total)
        limits.WORK.check(self._work)
        return sets

    def _settle(self, node: Node) -> Ids:
        """The members of a node that is the same in every row, computed once."""
        if node not in self._settled:
            self._settled[node] = self._generate(node, ONE_ROW).row(0)
        return self._settled[node]

    def _generate(self, node: Node, rows: Bindings) -> Sets:
        match node:
            case Everything():
                return Sets.repeated(np.arange(self.edges.entity_count), rows.size)
            case Anchor() | Ref():
                return Sets.packed(self._entities(node, rows), np.ones(rows.size, np.int64))
            case Same(operand):
                return self.members(operand, rows)
            case Project(Anchor() | Ref() as source):
                return self.edges.follow(self._entities(source, rows), self.relations(node, rows))
            case Project(Everything()):
                return self.edges.ranges.take(self.relations(node, rows))
            case Project(source):
                owners, sources = self.expand(self.members(source, rows))
                targets = self._spend_on(self.edges.follow(sources, self.relations(node, rows).take(owners)))
                return Sets.from_pairs(owners.repeat(targets.counts), targets.members(), rows.size)
            case _:
                return Sets.from_pairs(*self._search(node, rows, stop_at_first=False), rows.size)

    def _has_members(self, node: Node, rows: Bindings) -> Mask:
        # Each distinct question is asked once, or a chain of tests would repeat work exponentially.
        varying = [rows.columns[key] for key in node.inputs if key in rows.columns]
        asked, kinds = distinct_rows(varying or [np.zeros(rows.size, np.int64)])
        found = np.zeros(len(asked), bool)
        if len(asked):
            found[self._search(node, rows.take(asked), stop_at_first=True)[0]] = True
        return found[kinds]

    def _search(self, node: Node, rows: Bindings, stop_at_first: bool) -> tuple[Ids, Ids]:
        """(row, member) pairs, found by drawing from the smallest part and testing the rest."""
        parts = node.parts if isinstance(node, Intersect) else (node,)
        sources: list[Node] = [part for part in parts if not isinstance(part, Complement | Whether)] or [Everything()]
        smallest = np.zeros(rows.size, np.int64)
        if len(sources) > 1:
            smallest = np.argmin([self.estimate(source, rows) for source in sources], axis=0)
        owners, members, total = [np.empty(0, np.int64)], [np.empty(0, np.int64)], 0
        for choice in np.bincount(smallest).nonzero()[0]:
            source, active = sources[choice], (smallest == choice).nonzero()[0]
            tests = [part for part in parts if part is not source]
            if isinstance(source, Each):
                tests.append(Each(source.variable, Everything(), source.body))
                source = source.candidates
            drawn = self.members(source, rows.take(active))
            # Rounds of bounded size hold memory down and let a satisfied row drop out early.
            width = 1 if stop_at_first else _PAIRS_PER_ROUND
            while len(active):
                width = max(1, min(8 * width, _PAIRS_PER_ROUND // len(active)))
                local, entities = self.expand(Sets(drawn.values, drawn.starts, np.minimum(drawn.counts, width)))
                passed = self._contains_all(tests, rows.take(active[local]), entities)
                owners.append(active[local[passed]])
                members.append(entities[passed])
                limits.ROWS.check(total := total + len(members[-1]))
                unfinished = drawn.counts > width
                if stop_at_first:
                    unfinished[local[passed]] = False
                active = active[unfinished]
                drawn = Sets(drawn.values, drawn.starts + width, drawn.counts - width).take(unfinished)
        return np.concatenate(owners), np.concatenate(members)

    def _contains_all(self, parts: Sequence[Node], rows: Bindings, entities: Ids) -> Mask:
        inside = np.ones(rows.size, bool)
        for part in sorted(parts, key=lambda part: (not part.is_tree, len(part.inputs))):  # Cheapest first.
            if len(kept := inside.nonzero()[0]) == rows.size > 0:
                inside &= self.contains(part, rows, entities)
            elif len(kept):
                inside[kept] = self.contains(part, rows.take(kept), entities[kept])
        return inside

    def _entities(self, leaf: Anchor | Ref, rows: Bindings) -> Ids:
        return self._slot(leaf.slot, rows) if isinstance(leaf, Anchor) else rows.columns[leaf.variable]

    def relations(self, node: Project, rows: Bindings) -> Ids:
        return self._slot(node.slot, rows) ^ node.inverse

    def _slot(self, slot: int, rows: Bindings) -> Ids:
        return rows.columns[slot] if slot in rows.columns else np.full(rows.size, self.constants[slot])
