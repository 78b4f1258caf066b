"""Each plan operator as a score for every entity.

A stored link scores 1 and an absent one its probability. `and` multiplies, `exists` takes the best, and
`not` is a complement. Stored links are followed from everywhere, predicted ones only from a beam of the
best sources. So beyond the beam, and with no predictor, the search is exact answering.
"""

from collections.abc import Iterator, Sequence
from typing import TypeGuard

import numpy as np

from folq import limits
from folq.backends.cache import ArrayCache
from folq.backends.devices.arrays import ABOVE_ZERO, HOST, arrays_of, best_of_each
from folq.backends.devices.host import Arrays
from folq.backends.protocol import LinkScorer, Rows, Scores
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
from folq.engine.traversal import ONE_ROW, Bindings, Traversal
from folq.graph.edges import Edges
from folq.graph.sets import Ids, distinct
from folq.language.syntax import Variable

CAUTION = 4.0
"""Under `not`, the odds of the excluded part count this many times."""
_FAN = 8
"""A variable is fixed to this many beams of values, and the beam below it is this many times narrower."""
QUERY = Variable("(query)")
"""The column of a batch's bindings that numbers its queries."""
_SETTLED_MEGABYTES = 64


def default_beam(entity_count: int) -> int:
    """Wider in a small graph, where a source costs less."""
    return min(64, max(16, (1 << 19) // entity_count))


def complement(scores: Rows) -> Rows:
    """Sugeno's negation: it swaps 0 and 1, and undoes itself."""
    return (1 - scores) / (1 + (CAUTION - 1) * scores)


def arrays_for(links: LinkScorer | None) -> Arrays:
    """A search runs where its predictor's rows are."""
    return getattr(links, "arrays", HOST)


class Search:
    """A run over `edges`, of one query or of a batch whose constants are in the bindings.

    `order` is each entity's place by name, which settles ties.
    """

    def __init__(
        self,
        edges: Edges,
        constants: Sequence[int],
        order: Ids,
        links: LinkScorer | None = None,
        beam: int | None = None,
    ) -> None:
        self.edges, self.constants, self.order, self.links = edges, constants, order, links
        self.beam = beam or default_beam(edges.entity_count)
        self.traversal, self.arrays = Traversal(edges, constants), arrays_for(links)
        self.cut_short: set[int] = set()
        """The queries for which the beam has left out something that could change a score. A lone one is 0."""
        self._settled, self._work = ArrayCache(_SETTLED_MEGABYTES), 0

    def union(self, roots: Sequence[Node], rows: Bindings = ONE_ROW) -> Rows:
        """[rows, entities], where the predictor is."""
        best = self._blank(rows, 0)
        for root in roots:
            self.arrays.xp.maximum(best, self._scores(root, rows), out=best)
        return best

    def scores(self, node: Node, rows: Bindings = ONE_ROW) -> Scores:
        """[rows, entities] in numpy, not to be written to."""
        return self.arrays.to_numpy(self._scores(node, rows))

    def chunks(self, count: int) -> Iterator[Ids]:
        """The numbers below `count`, in runs of as many rows as may be scored at once."""
        size = max(1, self.arrays.cells_at_once // 2 // self.edges.entity_count)
        return (np.arange(start, min(start + size, count)) for start in range(0, count, size))

    def breadth(self, node: Node | None = None) -> int:
        """To how many values a variable is fixed, where predicted links count."""
        return 0 if self.links is None else _FAN * self._beam_at(node)

    def best(self, priority: Rows, count: int, rows: Bindings = ONE_ROW) -> tuple[Ids, Ids]:
        """(row, entity) for the `count` of highest priority above 0 in each row, best first."""
        owners, entities, values = arrays_of(priority).leading(priority, count + 1, ABOVE_ZERO)
        crowded = (np.bincount(owners) > count).nonzero()[0]
        self.cut_short.update(rows.columns[QUERY][crowded].tolist() if QUERY in rows.columns else [0][: len(crowded)])
        chosen = best_of_each(owners, values, self.order[entities], count)
        return owners[chosen], entities[chosen]

    def beam_of(self, node: Project, rows: Bindings, weights: Rows) -> tuple[Ids, Ids]:
        """(row, entity) for the sources from which `node` follows predicted links. `weights` score its source."""
        if self.links is None:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        relations = self.traversal.relations(node, rows)[: None if node.slot in rows.columns else 1]
        promises = self.arrays.xp.stack([self.links.source_prior(relation) for relation in relations.tolist()])
        return self.best(self.arrays.to_device(weights) * promises, self._beam_at(node), rows)

    def predicted(self, sources: Ids, relations: Ids) -> Iterator[Rows]:
        self._spend(len(sources))
        return iter(()) if self.links is None else self.links.rows(sources, relations)

    def _beam_at(self, node: Node | None) -> int:
        fixed = 0 if node is None else sum(isinstance(item, Variable) for item in node.inputs)
        return max(1, int(self.beam // _FAN**fixed))

    def _spend(self, rows: int) -> None:
        self._work += rows * (200 + self.edges.entity_count // 64)
        limits.WORK.check(self._work)

    def _blank(self, rows: Bindings, value: float) -> Rows:
        return self.arrays.full((rows.size, self.edges.entity_count), value)

    def _scores(self, node: Node, rows: Bindings) -> Rows:
        if rows.vary(node):
            return self._compute(node, rows)
        if (settled := self._settled.get(node)) is None:
            settled = self._settled.keep(node, self._compute(node, ONE_ROW))
        return self.arrays.xp.broadcast_to(settled, (rows.size, self.edges.entity_count))

    def _compute(self, node: Node, rows: Bindings) -> Rows:
        self._spend(rows.size)
        match node:
            case Everything():
                return self._blank(rows, 1)
            case Anchor() | Ref():
                return self._stored(node, rows, self._blank(rows, 0))
            case Same(operand):
                return self._scores(operand, rows)
            case Complement(operand):
                return complement(self._scores(operand, rows))
            case Whether(operand):
                return self._blank(rows, 0) + self.arrays.xp.amax(self._scores(operand, rows), 1)[:, None]
            case Project(Anchor() | Ref() as source):
                out = self._blank(rows, 0)
                if self.links is not None:
                    owners, sources = self.traversal.members(source, rows).pairs()
                    self._follow_predicted(node, rows, owners, sources, np.ones(rows.size, np.float32), out)
                return self._stored(node, rows, out)
            case Project(source):
                return self._project(node, rows, self._scores(source, rows))
            case Intersect(parts):
                out = self._blank(rows, 1)
                # The other parts go first, and tell `Each` which candidates matter.
                for part in sorted(parts, key=lambda part: isinstance(part, Each)):
                    out *= self._each(part, rows, out) if isinstance(part, Each) else self._scores(part, rows)
                return out
            case Each():
                return self._each(node, rows, self._blank(rows, 1))

    def _stored(self, node: Node, rows: Bindings, out: Rows) -> Rows:
        out[self.traversal.members(node, rows).pairs()] = 1
        return out

    def _project(self, node: Project, rows: Bindings, weights: Rows) -> Rows:
        out, relations = self._blank(rows, 0), self.traversal.relations(node, rows)
        for relation in distinct(relations).tolist():
            if len(groups := self.edges.groups_of_relation.row(relation ^ 1)):
                own = (relations == relation).nonzero()[0]
                reached = self.arrays.best_of_sets(weights[own], self.edges.groups.take(groups))
                out[own[:, None], self.edges.group_sources[groups]] = reached
        owners, sources = self.beam_of(node, rows, weights)
        self._follow_predicted(node, rows, owners, sources, self.arrays.to_numpy(weights[owners, sources]), out)
        return out

    def _follow_predicted(
        self, node: Project, rows: Bindings, owners: Ids, sources: Ids, weights: Scores, out: Rows
    ) -> None:
        relations = self.traversal.relations(node, rows)[owners]
        order = np.lexsort((sources, relations))  # A link that several rows need is then predicted once.
        self.arrays.scatter_max(out, owners[order], weights[order], self.predicted(sources[order], relations[order]))

    def _each(self, node: Each, rows: Bindings, context: Rows) -> Rows:
        """What the stored facts give scores 1, unless it is among the candidates whose body is scored."""
        if is_guide(node):
            return self._blank(rows, 1)
        out = self._stored(node, rows, self._blank(rows, 0))
        if self.links is None:
            return out
        priority, breadth = context * self._scores(node.candidates, rows), self.breadth(node)
        for pool in [priority * (1 - out), context * out] if _can_weaken(node.body) else [priority * (1 - out)]:
            owners, entities = self.best(pool, breadth, rows)
            for chunk in self.chunks(len(owners)):
                inner = rows.take(owners[chunk]).fixing(node.variable, entities[chunk])
                out[owners[chunk], entities[chunk]] = self._scores(node.body, inner)[:, 0]
        return out


def is_guide(node: Node) -> TypeGuard[Each]:
    """Whether it only tells which values are worth taking to the plan's later steps."""
    return isinstance(node, Each) and isinstance(node.body, Everything)


def _can_weaken(node: Node) -> bool:
    """Whether predictions could lower the score of what the stored facts give."""
    negated = (part.operand for part in walk(node) if isinstance(part, Complement))
    return any(isinstance(part, Project) for operand in negated for part in walk(operand))
