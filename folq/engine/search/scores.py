"""Plan operators as dense rows: a score for every entity.

A certain link scores 1 and any other its probability. `and` multiplies, `exists` takes the best, and `not` is a
complement. Certain links are followed from everywhere, uncertain ones only from a beam of the best sources. So
beyond the beam, the search is exact answering.
"""

from collections.abc import Iterator, Sequence
from typing import TypeGuard, assert_never

import numpy as np

from folq import limits
from folq.backends.cache import ArrayCache
from folq.backends.devices.arrays import ABOVE_ZERO, best_of_each
from folq.backends.devices.host import Arrays
from folq.backends.protocol import Rows, Scores
from folq.compiler.plan import Anchor, Complement, Each, Everything, Intersect, Node, Project, Ref, Same, Whether
from folq.engine.relations import ScoredRelations
from folq.engine.traversal import ONE_ROW, Bindings, Traversal
from folq.graph.sets import Ids
from folq.language.syntax import Variable

CAUTION = 4.0
"""Under `not`, the odds of the excluded part count this many times."""
_FAN = 8
"""A variable is fixed to this many beams of values, and the beam below it is this many times narrower."""
QUERY = Variable("(query)")
"""The column of a batch's bindings that numbers its queries."""
_CACHE_MEGABYTES = 64


def default_beam(entity_count: int) -> int:
    """Wider in a small graph, where a source costs less."""
    return min(64, max(16, (1 << 19) // entity_count))


def complement(scores: Rows) -> Rows:
    """Sugeno's negation: it swaps 0 and 1, and undoes itself."""
    return (1 - scores) / (1 + (CAUTION - 1) * scores)


class Search:
    """One run, of one query or of a batch whose constants are in the bindings. Its rows stay where the scorer's are.

    `order` is each entity's place by name, which breaks ties.
    """

    def __init__(self, relations: ScoredRelations, constants: Sequence[int], order: Ids, width: int | None) -> None:
        self.relations, self.order = relations, order
        self.traversal = Traversal(relations.certain, constants)
        self.arrays: Arrays = relations.scorer.arrays
        self.approximate: set[int] = set()
        """The queries for which the beam has left out something that could change a score. A lone one is 0."""
        self._entity_count = relations.certain.entity_count
        self._width = width or default_beam(self._entity_count)
        self._cache = ArrayCache(_CACHE_MEGABYTES)
        self._work = 0

    def union(self, roots: Sequence[Node], rows: Bindings = ONE_ROW) -> Rows:
        """[rows, entities]."""
        best = self._full(rows, 0)
        for root in roots:
            self.arrays.xp.maximum(best, self._scores(root, rows), out=best)
        return best

    def scores(self, node: Node, rows: Bindings) -> Scores:
        """[rows, entities] in numpy, not to be written to."""
        return self.arrays.to_numpy(self._scores(node, rows))

    def chunks(self, count: int) -> Iterator[Ids]:
        """The numbers below `count`, in runs of as many rows as may be scored at once."""
        size = max(1, self.arrays.cells_at_once // 2 // self._entity_count)
        return (np.arange(start, min(start + size, count)) for start in range(0, count, size))

    def breadth(self, node: Node | None = None) -> int:
        """To how many values a variable is fixed."""
        return _FAN * self._width_at(node)

    def beam(self, node: Project, rows: Bindings, weights: Rows | None = None) -> tuple[Ids, Ids, Scores]:
        """The row, entity and score of each source from which `node` follows uncertain links.

        `weights` are the scores of its source, where the caller has them.
        """
        if isinstance(node.source, Anchor | Ref):
            return *self.traversal.members(node.source, rows).pairs(), np.ones(rows.size, np.float32)
        if weights is None:
            weights = self._scores(node.source, rows)
        relations = self.traversal.directions(node, rows)
        if node.slot not in rows.columns:  # One prior serves every row.
            relations = relations[:1]
        priors = self.arrays.xp.stack([self.relations.scorer.source_prior(r) for r in relations.tolist()])
        owners, sources = self._best(weights * priors, self._width_at(node), rows)
        return owners, sources, self.arrays.to_numpy(weights[owners, sources])

    def _best(self, priorities: Rows, count: int, rows: Bindings) -> tuple[Ids, Ids]:
        """(row, entity) for the `count` of highest priority above 0 in each row, best first."""
        owners, entities, values = self.arrays.leading(priorities, count + 1, ABOVE_ZERO)
        crowded = (np.bincount(owners) > count).nonzero()[0]
        queries = rows.columns.get(QUERY, np.zeros(rows.size, np.int64))
        self.approximate.update(queries[crowded].tolist())
        chosen = best_of_each(owners, values, self.order[entities], count)
        return owners[chosen], entities[chosen]

    def _width_at(self, node: Node | None) -> int:
        fixed = 0 if node is None else sum(isinstance(item, Variable) for item in node.inputs)
        return max(1, int(self._width // _FAN**fixed))

    def _spend(self, rows: int) -> None:
        self._work += rows * (200 + self._entity_count // 64)
        limits.WORK.check(self._work)

    def _full(self, rows: Bindings, value: float) -> Rows:
        return self.arrays.full((rows.size, self._entity_count), value)

    def _scores(self, node: Node, rows: Bindings) -> Rows:
        if rows.vary(node):
            return self._compute(node, rows)
        if (cached := self._cache.get(node)) is None:
            cached = self._cache.keep(node, self._compute(node, ONE_ROW))
        return self.arrays.xp.broadcast_to(cached, (rows.size, self._entity_count))

    def _compute(self, node: Node, rows: Bindings) -> Rows:
        self._spend(rows.size)
        match node:
            case Everything():
                return self._full(rows, 1)
            case Anchor() | Ref():
                return self._certain(node, rows)
            case Same(operand):
                return self._scores(operand, rows)
            case Complement(operand):
                return complement(self._scores(operand, rows))
            case Whether(operand):
                return self._full(rows, 0) + self.arrays.xp.amax(self._scores(operand, rows), 1)[:, None]
            case Project():
                return self._project(node, rows)
            case Intersect(parts):
                out = self._full(rows, 1)
                # The other parts go first, and tell `Each` which candidates matter.
                for part in sorted(parts, key=lambda part: isinstance(part, Each)):
                    out *= self._each(part, rows, out) if isinstance(part, Each) else self._scores(part, rows)
                return out
            case Each():
                return self._each(node, rows, self._full(rows, 1))
            case _:
                assert_never(node)

    def _certain(self, node: Node, rows: Bindings) -> Rows:
        """1 for the exact answers, and 0 for the rest."""
        out = self._full(rows, 0)
        out[self.traversal.members(node, rows).pairs()] = 1
        return out

    def _project(self, node: Project, rows: Bindings) -> Rows:
        relations = self.traversal.directions(node, rows)
        if isinstance(node.source, Anchor | Ref):  # One source needs no row of weights.
            weights = None
            out = self._certain(node, rows)
        else:
            weights = self._scores(node.source, rows)
            out = self.relations.follow_certain(weights, relations)
        owners, sources, source_weights = self.beam(node, rows, weights)
        self._spend(len(sources))
        self.relations.follow_uncertain(sources, relations[owners], source_weights, out, owners)
        return out

    def _each(self, node: Each, rows: Bindings, context: Rows) -> Rows:
        """The body is scored for the candidates that matter most, given `context`. The rest score 1 or 0, exactly."""
        if is_guide(node):
            return self._full(rows, 1)
        out = self._certain(node, rows)
        pools = [context * self._scores(node.candidates, rows) * (1 - out)]
        if _can_weaken(node.body):
            pools.append(context * out)
        for priorities in pools:
            owners, entities = self._best(priorities, self.breadth(node), rows)
            for chunk in self.chunks(len(owners)):
                inner = rows.take(owners[chunk]).fixing(node.variable, entities[chunk])
                out[owners[chunk], entities[chunk]] = self._scores(node.body, inner)[:, 0]
        return out


def is_guide(node: Node) -> TypeGuard[Each]:
    """Whether it only tells which values are worth taking to the plan's later steps."""
    return isinstance(node, Each) and isinstance(node.body, Everything)


def _can_weaken(node: Node, is_negated: bool = False) -> bool:
    """Whether uncertain links could lower the score of an exact answer."""
    match node:
        case Project(source):
            return is_negated or _can_weaken(source)
        case Complement(operand):
            return _can_weaken(operand, is_negated=True)
        case Anchor() | Ref() | Everything() | Same() | Whether() | Intersect() | Each():
            return any(_can_weaken(operand, is_negated) for operand in node.operands)
        case _:
            assert_never(node)
