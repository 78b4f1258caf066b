"""Plan operators as sparse sets: exact evaluation over arrays of bindings.

An operator can be asked for its members, or whether it contains given entities. An intersection draws
members from its smallest part, chosen row by row, and only tests the others. So complements are rarely
built, and the order in which atoms were written does not matter.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import assert_never

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from folq import limits
from folq.compiler.plan import Anchor, Complement, Each, Everything, Input, Intersect, Node, Project, Ref, Same, Whether
from folq.engine.relations import Relations
from folq.graph.directions import inverse
from folq.graph.sets import Ids, Mask, Sets, distinct_rows
from folq.language.syntax import Variable

_PAIRS_PER_ROUND, _WIDENING = 1 << 17, 8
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
    """One run over `relations`. `constants` fills the slots that the bindings have no column for."""

    def __init__(self, relations: Relations, constants: Sequence[int] = ()) -> None:
        self.relations = relations
        self.fewest_rows_to_list = 0
        """A proof raises it, so as to touch only what its one row does."""
        self._constants = constants
        self._cache: dict[Node, Ids] = {}
        self._work = 0

    def members(self, node: Node, rows: Bindings) -> Sets:
        """The set that `node` denotes in each row."""
        if rows.vary(node):
            return self._generate(node, rows)
        return Sets.repeated(self._cached_members(node), rows.size)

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
            case Project() if self._is_worth_listing(node, rows):
                present = np.zeros(self.relations.entity_count, bool)
                present[self._cached_members(node)] = True
                return present[entities]
            case Project(Anchor() | Ref() as source):
                return self.relations.has(self._entities(source, rows), self.directions(node, rows), entities)
            case Project(source, slot, is_inverse):
                meeting = Intersect((source, Project(Ref(_TESTED), slot, not is_inverse)))
                return self._has_members(meeting, rows.fixing(_TESTED, entities))
            case Intersect(parts):
                return self._contains_all(parts, rows, entities)
            case Each(variable, candidates, body):
                inside = self.contains(candidates, rows, entities)
                kept = inside.nonzero()[0]
                inside[kept] = self.contains(body, rows.fixing(variable, entities).take(kept), entities[kept])
                return inside
            case _:
                assert_never(node)

    def estimate(self, node: Node, rows: Bindings) -> NDArray[np.float64] | Ids:
        """Roughly how many members each row has, without the work of finding them."""
        match node:
            case Anchor() | Ref() | Project(Anchor() | Ref()):
                return self.members(node, rows).counts
            case Project() if self._is_worth_listing(node, rows):
                return self.members(node, rows).counts
            case Project(source):
                directions = self.directions(node, rows)
                reach = self.estimate(source, rows) * self.relations.fan_out_of(directions)
                return np.asarray(np.minimum(reach, self.relations.range_of(directions).counts))
            case Intersect(parts):
                return reduce(np.minimum, [self.estimate(part, rows) for part in parts])
            case Same(inner) | Each(_, inner):
                return self.estimate(inner, rows)
            case Everything() | Complement() | Whether():
                return np.full(rows.size, self.relations.entity_count + 1, np.int64)
            case _:
                assert_never(node)

    def directions(self, node: Project, rows: Bindings) -> Ids:
        """The directed relation that `node` follows in each row."""
        written = self._slot(node.slot, rows)
        return inverse(written) if node.inverse else written

    def expand(self, sets: Sets) -> tuple[Ids, Ids]:
        """`sets.pairs()`, within the limits."""
        self._spend(sets)
        return sets.pairs()

    def _is_worth_listing(self, node: Node, rows: Bindings) -> bool:
        """Whether to find all its members once, rather than to work back from each row."""
        return node.is_tree and not rows.vary(node) and rows.size >= self.fewest_rows_to_list

    def _spend(self, sets: Sets) -> None:
        total = int(sets.counts.sum())
        self._work += total
        limits.ROWS.check(total)
        limits.WORK.check(self._work)

    def _cached_members(self, node: Node) -> Ids:
        """For a node that is the same in every row."""
        if node not in self._cache:
            self._cache[node] = self._generate(node, ONE_ROW).row(0)
        return self._cache[node]

    def _generate(self, node: Node, rows: Bindings) -> Sets:
        match node:
            case Everything():
                return Sets.repeated(np.arange(self.relations.entity_count), rows.size)
            case Anchor() | Ref():
                return Sets.packed(self._entities(node, rows), np.ones(rows.size, np.int64))
            case Same(operand):
                return self.members(operand, rows)
            case Project(Anchor() | Ref() as source):
                return self.relations.follow(self._entities(source, rows), self.directions(node, rows))
            case Project(Everything()):
                return self.relations.range_of(self.directions(node, rows))
            case Project(source):
                owners, sources = self.expand(self.members(source, rows))
                targets = self.relations.follow(sources, self.directions(node, rows).take(owners))
                self._spend(targets)
                return Sets.from_pairs(owners.repeat(targets.counts), targets.members(), rows.size)
            case Complement() | Whether() | Intersect() | Each():
                return Sets.from_pairs(*self._join(node, rows, one_is_enough=False), rows.size)
            case _:
                assert_never(node)

    def _has_members(self, node: Node, rows: Bindings) -> Mask:
        # Each distinct question is asked once, or a chain of tests would repeat work exponentially.
        varying = [rows.columns[key] for key in node.inputs if key in rows.columns]
        asked, kinds = distinct_rows(varying or [np.zeros(rows.size, np.int64)])
        found = np.zeros(len(asked), bool)
        if len(asked):
            owners, _ = self._join(node, rows.take(asked), one_is_enough=True)
            found[owners] = True
        return found[kinds]

    def _join(self, node: Node, rows: Bindings, one_is_enough: bool) -> tuple[Ids, Ids]:
        """(row, member) pairs, found by drawing candidates from one part of `node` and testing them on the others."""
        owners, members = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        total = 0
        for chosen, source, tests in self._join_orders(node, rows):
            own = rows.take(chosen)
            for places, entities in self._passing(self.members(source, own), tests, own, one_is_enough):
                total += len(entities)
                limits.ROWS.check(total)
                owners.append(chosen[places])
                members.append(entities)
        return np.concatenate(owners), np.concatenate(members)

    def _join_orders(self, node: Node, rows: Bindings) -> Iterator[tuple[Ids, Node, list[Node]]]:
        """For each part that is the smallest in some rows: those rows, what to draw from, and what to test."""
        parts = node.parts if isinstance(node, Intersect) else (node,)
        sources: list[Node] = [part for part in parts if not isinstance(part, Complement | Whether)] or [Everything()]
        smallest = np.zeros(rows.size, np.int64)
        if len(sources) > 1:
            smallest = np.argmin([self.estimate(source, rows) for source in sources], axis=0)
        for choice in np.bincount(smallest).nonzero()[0]:
            source = sources[choice]
            tests = [part for part in parts if part is not source]
            if isinstance(source, Each):  # Draw its candidates, and test its body.
                tests.append(Each(source.variable, Everything(), source.body))
                source = source.candidates
            yield (smallest == choice).nonzero()[0], source, tests

    def _passing(
        self, untested: Sets, tests: Sequence[Node], rows: Bindings, one_is_enough: bool
    ) -> Iterator[tuple[Ids, Ids]]:
        """The (row, candidate) pairs that pass the tests.

        Each round takes the next `width` candidates of every unfinished row. That holds memory down and, by
        starting narrow, lets a row that needs only one drop out early.
        """
        active = np.arange(rows.size)
        width = 1 if one_is_enough else _PAIRS_PER_ROUND
        while len(active):
            width = max(1, min(_WIDENING * width, _PAIRS_PER_ROUND // len(active)))
            places, candidates = self.expand(Sets(untested.values, untested.starts, np.minimum(untested.counts, width)))
            owners = active[places]
            passed = self._contains_all(tests, rows.take(owners), candidates)
            yield owners[passed], candidates[passed]

            unfinished = untested.counts > width
            if one_is_enough:
                unfinished[places[passed]] = False
            active = active[unfinished]
            untested = Sets(untested.values, untested.starts + width, untested.counts - width).take(unfinished)

    def _contains_all(self, parts: Sequence[Node], rows: Bindings, entities: Ids) -> Mask:
        inside = np.ones(rows.size, bool)
        for part in sorted(parts, key=lambda part: (not part.is_tree, len(part.inputs))):  # Cheapest first.
            kept = inside.nonzero()[0]
            if not len(kept):
                break
            if len(kept) == rows.size:  # Spares a copy.
                inside &= self.contains(part, rows, entities)
            else:
                inside[kept] = self.contains(part, rows.take(kept), entities[kept])
        return inside

    def _entities(self, leaf: Anchor | Ref, rows: Bindings) -> Ids:
        return self._slot(leaf.slot, rows) if isinstance(leaf, Anchor) else rows.columns[leaf.variable]

    def _slot(self, slot: int, rows: Bindings) -> Ids:
        return rows.columns[slot] if slot in rows.columns else np.full(rows.size, self._constants[slot])
