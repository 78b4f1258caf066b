"""Each plan operator as a score for every entity.

A stored link scores 1 and an absent one its probability. `and` multiplies, `exists` takes the best, and
`not` is a complement. Stored links are followed from everywhere, predicted ones only from a beam of the
best sources. So beyond the beam, and with no predictor, the search is exact answering.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

from folq import limits
from folq.backends.cache import ArrayCache
from folq.backends.protocol import Links, Scores
from folq.backends.traversal import ONE_ROW, Bindings, Traversal
from folq.compiler.plan import (
    Anchor,
    Complement,
    Each,
    Everything,
    Intersect,
    Node,
    Project,
    Ref,
    Same,
    Whether,
    walk,
)
from folq.graph.edges import Edges
from folq.graph.sets import Ids, leading
from folq.language.syntax import Variable

CAUTION = 4.0
"""Under `not`, the odds of the excluded part count this many times."""
_FAN = 8
"""A variable is fixed to this many beams of values, and the beam below it is this many times narrower."""
_CELLS_AT_ONCE = 1 << 21
_SETTLED_MEGABYTES = 64


def default_beam(entity_count: int) -> int:
    """Wider in a small graph, where a source costs less."""
    return min(64, max(16, (1 << 19) // entity_count))


def complement(scores: Scores) -> Scores:
    """Sugeno's negation: it swaps 0 and 1, and undoes itself."""
    return np.asarray((1 - scores) / (1 + (CAUTION - 1) * scores), np.float32)


class Search:
    """One query's run over `edges`. `order` is each entity's place by name, which settles ties."""

    def __init__(
        self, edges: Edges, constants: Sequence[int], order: Ids, links: Links | None = None, beam: int | None = None
    ) -> None:
        self.edges, self.constants, self.order, self.links = edges, constants, order, links
        self.beam = beam or default_beam(edges.entity_count)
        self.traversal = Traversal(edges, constants)
        self.approximate = False
        """Whether the beam has left out anything that could change a score."""
        self._settled, self._work = ArrayCache(_SETTLED_MEGABYTES), 0

    def again(self) -> Callable[[], "Search"]:
        """A way to run the same search later, which holds none of this one's arrays."""
        return partial(Search, self.edges, self.constants, self.order, self.links, self.beam)

    def union(self, roots: Sequence[Node]) -> Scores:
        best = np.zeros(self.edges.entity_count, np.float32)
        for root in roots:
            np.maximum(best, self.scores(root)[0], out=best)
        return best

    def scores(self, node: Node, rows: Bindings = ONE_ROW) -> Scores:
        """[rows, entities], not to be written to."""
        if rows.vary(node):
            return self._compute(node, rows)
        if (settled := self._settled.get(node)) is None:
            settled = self._settled.keep(node, self._compute(node, ONE_ROW))
        return np.broadcast_to(settled, (rows.size, self.edges.entity_count))

    def chunks(self, count: int) -> Iterator[Ids]:
        """The numbers below `count`, in runs of as many rows as may be scored at once."""
        size = max(1, _CELLS_AT_ONCE // self.edges.entity_count)
        return (np.arange(start, min(start + size, count)) for start in range(0, count, size))

    def breadth(self, node: Node | None = None) -> int:
        """To how many values a variable is fixed, where predicted links count."""
        return 0 if self.links is None else _FAN * self._beam_at(node)

    def best(self, priority: NDArray[np.floating], count: int) -> Ids:
        """The entities of highest priority above 0, best first."""
        chosen = leading(priority, count, above=0)
        self.approximate |= self.links is not None and bool(np.count_nonzero(priority) > count)
        return chosen[np.lexsort((self.order[chosen], -priority[chosen]))[:count]]

    def beam_of(self, node: Project, weights: Scores) -> list[Ids]:
        """For each row of its source's scores, the entities from which `node` follows predicted links."""
        if self.links is None:
            return [np.empty(0, np.int64)] * len(weights)
        promise = self.links.promise(self.relation(node))
        return [self.best(row * promise, self._beam_at(node)) for row in weights]

    def predicted(self, sources: Ids, relation: int) -> Iterator[Scores]:
        self._spend(len(sources))
        return iter(()) if self.links is None else self.links.rows(sources, np.full(len(sources), relation))

    def relation(self, node: Project) -> int:
        return self.constants[node.slot] ^ node.inverse

    def _beam_at(self, node: Node | None) -> int:
        fixed = 0 if node is None else sum(isinstance(item, Variable) for item in node.inputs)
        return max(1, int(self.beam // _FAN**fixed))

    def _spend(self, rows: int) -> None:
        self._work += rows * (200 + self.edges.entity_count // 64)
        limits.WORK.check(self._work)

    def _compute(self, node: Node, rows: Bindings) -> Scores:
        shape = rows.size, self.edges.entity_count
        self._spend(rows.size)
        match node:
            case Everything():
                return np.ones(shape, np.float32)
            case Anchor() | Ref():
                return self._stored(node, rows, np.zeros(shape, np.float32))
            case Same(operand):
                return self.scores(operand, rows)
            case Complement(operand):
                return complement(self.scores(operand, rows))
            case Whether(operand):
                return np.broadcast_to(self.scores(operand, rows).max(axis=1, keepdims=True), shape)
            case Project(Anchor() | Ref() as source):
                out, sources = np.zeros(shape, np.float32), self.traversal.members(source, rows).pairs()[1]
                for owner, row in enumerate(self.predicted(sources, self.relation(node))):
                    out[owner] = row
                return self._stored(node, rows, out)
            case Project(source):
                return self._project(node, self.scores(source, rows))
            case Intersect(parts):
                out = np.ones(shape, np.float32)
                # The other parts go first, and tell `Each` which candidates matter.
                for part in sorted(parts, key=lambda part: isinstance(part, Each)):
                    out *= self._each(part, rows, out) if isinstance(part, Each) else self.scores(part, rows)
                return out
            case Each():
                return self._each(node, rows, np.ones(shape, np.float32))

    def _stored(self, node: Node, rows: Bindings, out: Scores) -> Scores:
        out[self.traversal.members(node, rows).pairs()] = 1
        return out

    def _project(self, node: Project, weights: Scores) -> Scores:
        out, relation = np.zeros(weights.shape, np.float32), self.relation(node)
        groups = self.edges.groups_of_relation.row(relation ^ 1)
        if len(groups):
            inward = self.edges.groups.take(groups)
            starts = inward.counts.cumsum() - inward.counts
            reached = np.maximum.reduceat(weights.take(inward.pairs()[1], axis=1), starts, axis=1)
            out[:, self.edges.group_sources[groups]] = reached
        beams = self.beam_of(node, weights)
        owners, sources = np.arange(len(beams)).repeat([len(beam) for beam in beams]), np.concatenate(beams)
        for owner, weight, row in zip(owners, weights[owners, sources], self.predicted(sources, relation), strict=True):
            np.maximum(out[owner], weight * row, out=out[owner])
        return out

    def _each(self, node: Each, rows: Bindings, context: Scores) -> Scores:
        """What the stored facts give scores 1, unless it is among the candidates whose body is scored."""
        if is_guide(node):
            return np.ones(context.shape, np.float32)
        out = self._stored(node, rows, np.zeros(context.shape, np.float32))
        if self.links is None:
            return out
        priority, breadth = context * self.scores(node.candidates, rows), self.breadth(node)
        for pool in [priority * (1 - out), context * out] if _can_weaken(node.body) else [priority * (1 - out)]:
            chosen = [self.best(row, breadth) for row in pool]
            owners, entities = np.arange(rows.size).repeat([len(row) for row in chosen]), np.concatenate(chosen)
            for chunk in self.chunks(len(owners)):
                inner = rows.take(owners[chunk]).fixing(node.variable, entities[chunk])
                out[owners[chunk], entities[chunk]] = self.scores(node.body, inner)[:, 0]
        return out


def is_guide(node: Node) -> TypeGuard[Each]:
    """Whether it only tells which values are worth taking to the plan's later steps."""
    return isinstance(node, Each) and isinstance(node.body, Everything)


def _can_weaken(node: Node) -> bool:
    """Whether predictions could lower the score of what the stored facts give."""
    negated = (part.operand for part in walk(node) if isinstance(part, Complement))
    return any(isinstance(part, Project) for operand in negated for part in walk(operand))
