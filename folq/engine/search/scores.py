"""Plan operators as dense rows: a probability for every entity, by sum-product.

`and` multiplies, `exists` and `or` are noisy-or, and `not` is 1 − p. That is exact while no uncertain fact is met
twice. Stored links are followed from everywhere, and predicted ones only from a beam of the best sources.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import TypeGuard, assert_never

import numpy as np
from attrs import frozen

from folq import limits
from folq.backends.cache import ArrayCache
from folq.backends.devices.arrays import ABOVE_ZERO, HOST, best_of_each
from folq.backends.devices.host import BELOW_ONE, Arrays
from folq.backends.protocol import Rows, Scores
from folq.compiler.plan import Anchor, Complement, Each, Everything, Intersect, Node, Project, Ref, Same, Whether
from folq.engine.lineage import Claims
from folq.engine.negation import alternatives_of, cautious_complement
from folq.engine.search.links import ScoredLinks
from folq.engine.traversal import ONE_ROW, Bindings, Traversal
from folq.engine.uncertain import UncertainLineage
from folq.graph.sets import Floats, Ids, distinct_rows
from folq.language.syntax import Variable

QUERY = Variable("(query)")
"""The column of a batch's bindings that numbers its queries."""
TOLERANCE = 0.001
_SMALL_GRAPH = 4096
_WIDE_BEAM, _NARROW_BEAM = 64, 12
_FEWEST_SOURCES, _LEAST_SCORE = 6, 0.05
_FAN = 8
"""A variable is fixed to this many beams of values, and the beam below it is this many times narrower."""
_CHEAP_CELLS = 1 << 19
"""So many scores cost little, and a small graph is searched further until it has used them."""
_KNOWN_CELLS = 1 << 24
"""The scores that may be spent on rows that would be shown as known."""
_CACHE_MEGABYTES = 64


def choose_beam(asked: int | None, entity_count: int) -> tuple[int, float]:
    """A `Setting`'s width and least score. By default they are generous in a small graph, where a source costs less."""
    if asked or entity_count <= _SMALL_GRAPH:
        return asked or _WIDE_BEAM, 0
    return _NARROW_BEAM, _LEAST_SCORE


@frozen(eq=False)
class Setting:
    """What all searches of one evaluator share."""

    links: ScoredLinks
    order: Ids
    """Each entity's place by name, which breaks ties."""
    width: int
    least_score: float
    """After its first few sources, the beam takes only those that score this much."""
    caution: float


class Search:
    """One run, of one query or of a batch whose constants are in the bindings. Its rows stay where the scorer's are.

    `is_negated` says whether a node lies below an odd number of `not`s, where a high score counts against a row.
    """

    def __init__(self, setting: Setting, constants: Sequence[int]) -> None:
        self.setting, self.constants = setting, constants
        self.links, self.order = setting.links, setting.order
        self.traversal = Traversal(self.links.stored.index, constants)
        self.arrays: Arrays = self.links.scorer.arrays
        self.entity_count = self.links.stored.index.entity_count
        self.left_out: defaultdict[int, float] = defaultdict(float)
        """For each query, a bound on the probability that something not followed matters. A lone query is 0."""
        self._cache = ArrayCache(_CACHE_MEGABYTES)
        self._work = 0

    def is_approximate(self, query: int = 0) -> bool:
        return self.left_out[query] > TOLERANCE

    def leave_out(self, chance: float = 1) -> None:
        """Note, for a lone query, something that makes a difference with at most this chance."""
        self.left_out[0] += chance

    def scores(self, node: Node, rows: Bindings = ONE_ROW, is_negated: bool = False) -> Rows:
        """[rows, entities], not to be written to."""
        if rows.vary(node):
            return self._compute(node, rows, is_negated)
        key = node, is_negated and not node.is_tree
        if (cached := self._cache.get(key)) is None:
            cached = self._cache.keep(key, self._compute(node, ONE_ROW, is_negated))
        return self.arrays.xp.broadcast_to(cached, (rows.size, self.entity_count))

    def look_up(self, node: Node, rows: Bindings, owners: Ids, entities: Ids, is_negated: bool = False) -> Scores:
        """`scores[owners, entities]` in numpy, in bounded memory."""
        out = np.empty(len(owners), np.float32)
        for own, places, kinds in self.by_kind(node, rows, owners):
            out[places] = self.arrays.to_numpy(self.scores(node, own, is_negated)[kinds, entities[places]])
        return out

    def score_claims(self, claims: Claims, is_negated: bool = False) -> Scores:
        """Like `look_up`, but a variable is fixed only to the claims' own entities."""
        match node := claims.node:
            case Everything() | Anchor() | Ref():
                return self.traversal.contains(node, claims.bindings, claims.entities).astype(np.float32)
            case Same(operand):
                return self.score_claims(claims.about(operand), is_negated)
            case Complement(operand):
                if parts := alternatives_of(node):
                    return np.asarray(any_of([self.score_claims(claims.about(part), is_negated) for part in parts]))
                return np.asarray(self._complement(self.score_claims(claims.about(operand), not is_negated), HOST))
            case Intersect(parts):
                return reduce(np.multiply, [self.score_claims(claims.about(part), is_negated) for part in parts])
            case Each(variable, _, body):
                fixed = claims.bindings.fixing(variable, claims.entities)
                return self.score_claims(Claims(body, fixed, np.arange(fixed.size), claims.entities), is_negated)
            case Project() | Whether():
                return self.look_up(node, claims.rows, claims.owners, claims.entities, is_negated)
            case _:
                assert_never(node)

    def by_kind(self, node: Node, rows: Bindings, owners: Ids) -> Iterator[tuple[Bindings, Ids, Ids]]:
        """The rows that `owners` name and `node` tells apart, a bounded number at a time.

        Each lot comes with the places in `owners` that it serves, and the number within it of each place's row.
        """
        if not len(owners):
            return
        if not rows.vary(node):
            yield ONE_ROW, np.arange(len(owners)), np.zeros_like(owners)
            return
        used = np.bincount(owners).nonzero()[0]
        firsts, of_used = distinct_rows([column[used] for key, column in rows.columns.items() if key in node.inputs])
        kinds = of_used[used.searchsorted(owners)]
        for chunk in self.chunks(len(firsts)):
            places = ((kinds >= chunk[0]) & (kinds <= chunk[-1])).nonzero()[0]
            yield rows.take(used[firsts[chunk]]), places, kinds[places] - chunk[0]

    def chunks(self, count: int) -> Iterator[Ids]:
        """The numbers below `count`, in runs of as many rows as may be scored at once."""
        size = max(1, self.arrays.cells_at_once // 2 // self.entity_count)
        return (np.arange(start, min(start + size, count)) for start in range(0, count, size))

    def width_at(self, node: Node | None = None) -> int:
        """The beam, which narrows with each variable that is fixed."""
        fixed = 0 if node is None else sum(isinstance(item, Variable) for item in node.inputs)
        cheap = min(self.setting.width, _CHEAP_CELLS // self.entity_count ** (fixed + 1))
        return int(max(1, cheap, self.setting.width // _FAN**fixed))

    def breadth(self, node: Node | None = None) -> int:
        """To how many values a variable is fixed."""
        return _FAN * self.width_at(node)

    def beam(self, node: Project, rows: Bindings, weights: Rows | None = None) -> tuple[Ids, Ids, Scores]:
        """The row, entity and score of each source from which `node` follows predicted links, row by row.

        `weights` are the scores of its source, where the caller has them.
        """
        if isinstance(node.source, Anchor | Ref):
            return *self.traversal.members(node.source, rows).pairs(), np.ones(rows.size, np.float32)
        if weights is None:
            weights = self.scores(node.source, rows)
        relations = self.traversal.directions(node, rows)
        if node.slot not in rows.columns:  # One prior serves every row.
            relations = relations[:1]
        priors = self.arrays.xp.stack([self.links.scorer.source_prior(r) for r in relations.tolist()])
        owners, sources = self._best(weights * priors, self.width_at(node))
        chosen = self.arrays.to_numpy(weights[owners, sources])
        ranks = np.arange(len(owners)) - owners.searchsorted(owners)
        kept = (ranks < _FEWEST_SOURCES) | (chosen >= self.setting.least_score)
        owners, sources, chosen = owners[kept], sources[kept], chosen[kept]
        self._note_unfollowed(rows, self.arrays.sums(weights) - np.bincount(owners, chosen, rows.size))
        return owners, sources, chosen

    def stored_probabilities(self, claims: Claims) -> Scores:
        """What these would score with no model."""
        if not self.links.stored.graph.split_confidences:
            return self.traversal.contains(claims.node, claims.bindings, claims.entities).astype(np.float32)
        lineage = UncertainLineage(self.links.stored, self.constants, self.setting.caution)
        return lineage.probabilities(claims).astype(np.float32)

    def _best(self, priorities: Rows, count: int) -> tuple[Ids, Ids]:
        """(row, entity) for the `count` of highest priority above 0 in each row, best first."""
        owners, entities, values = self.arrays.leading(priorities, count, ABOVE_ZERO)
        chosen = best_of_each(owners, values, self.order[entities], count)
        return owners[chosen], entities[chosen]

    def _note_unfollowed(self, rows: Bindings, masses: Floats) -> None:
        """For each row, the total score of the entities that were not followed."""
        queries = rows.columns.get(QUERY, np.zeros(rows.size, np.int64))
        for query, mass in enumerate(np.bincount(queries, masses).tolist()):
            self.left_out[query] += mass

    def _spend(self, rows: int) -> None:
        self._work += rows * (200 + self.entity_count // 64)
        limits.WORK.check(self._work)

    def _full(self, rows: Bindings, value: float) -> Rows:
        return self.arrays.full((rows.size, self.entity_count), value)

    def _compute(self, node: Node, rows: Bindings, is_negated: bool, context: Rows | None = None) -> Rows:
        """`context` has the scores of the conditions beside `node`, which tell `Each` which candidates matter."""
        self._spend(rows.size)
        match node:
            case Everything():
                return self._full(rows, 1)
            case Anchor() | Ref():
                return self._known(node, rows)
            case Same(operand):
                return self.scores(operand, rows, is_negated)
            case Complement(operand):
                if parts := alternatives_of(node):
                    return any_of([self._beside(context, part, rows, is_negated) for part in parts], self.arrays)
                return self._complement(self._beside(context, operand, rows, not is_negated), self.arrays)
            case Whether(operand):
                members = self.scores(operand, rows, is_negated)
                return self._full(rows, 0) + self.arrays.any_of_runs(members, np.array([self.entity_count]))
            case Project():
                return self._project(node, rows, is_negated)
            case Intersect(parts):
                out = self._full(rows, 1)
                for part in (part for part in parts if part.is_tree):
                    out *= self.scores(part, rows, is_negated)
                if not node.is_tree:
                    context = out + 0 if context is None else out * context
                    for part in (part for part in parts if not part.is_tree):
                        out *= self._beside(context, part, rows, is_negated)
                return out
            case Each():
                return self._each(node, rows, is_negated, self._full(rows, 1) if context is None else context)
            case _:
                assert_never(node)

    def _beside(self, context: Rows | None, node: Node, rows: Bindings, is_negated: bool) -> Rows:
        if context is None or node.is_tree or isinstance(node, Project | Whether):
            return self.scores(node, rows, is_negated)
        return self._compute(node, rows, is_negated, context)

    def _complement(self, scores: Rows, arrays: Arrays) -> Rows:
        return arrays.below_one_unless(scores == 0, cautious_complement(scores, self.setting.caution))

    def _known(self, node: Node, rows: Bindings) -> Rows:
        """1 for the exact answers, and 0 for the rest."""
        out = self._full(rows, 0)
        out[self.traversal.members(node, rows).pairs()] = 1
        return out

    def _project(self, node: Project, rows: Bindings, is_negated: bool) -> Rows:
        relations = self.traversal.directions(node, rows)
        if isinstance(node.source, Anchor | Ref):  # One source needs no row of weights.
            owners, sources, weights = self.beam(node, rows)
            out = self.links.stored_from(sources, relations)
        else:
            members = self.scores(node.source, rows, is_negated)
            owners, sources, weights = self.beam(node, rows, members)
            out = self.links.follow_stored(members, relations)
        self._spend(len(sources))
        return self.links.add_predicted(out, owners, sources, relations[owners], weights)

    def _each(self, node: Each, rows: Bindings, is_negated: bool, context: Rows) -> Rows:
        """The body is scored for the candidates that matter most. An unscored one never helps a row to the top."""
        if is_guide(node):
            return self._full(rows, 1)
        out = self._known(node, rows)
        candidates = self.scores(node.candidates, rows)
        gaining, losing = context * candidates * (1 - out), context * out
        # What the stored facts make an answer will be shown, so more of that is scored than of the rest.
        few = self.breadth(node)
        many = few if node.inputs & rows.columns.keys() else max(few, _KNOWN_CELLS // self.entity_count)

        scored, unscored = self._fix(node, rows, is_negated, gaining, many if is_negated else few, out)
        if is_negated and len(unscored):
            bounds = self.arrays.to_numpy(candidates[unscored.owners, unscored.entities])
            self._fill(out, unscored, np.minimum(bounds, min(float(scored.max()), BELOW_ONE)))

        can_weaken = _can_weaken(node.body)
        if can_weaken or self.links.stored.graph.split_confidences:
            scored, unscored = self._fix(node, rows, is_negated, losing, few if is_negated else many, out)
            if not is_negated and len(unscored):
                most = min(float(scored.min()), BELOW_ONE) if can_weaken else 1
                self._fill(out, unscored, np.minimum(self.stored_probabilities(unscored), most))
        return out

    def _fix(
        self, node: Each, rows: Bindings, is_negated: bool, priorities: Rows, count: int, out: Rows
    ) -> tuple[Scores, Claims]:
        """Score each row's `count` best candidates into `out`. Gives those scores, and the other candidates."""
        owners, entities = self._best(priorities, count)
        scored = self.score_claims(Claims(node, rows, owners, entities), is_negated)
        out[owners, entities] = self.arrays.to_device(scored)
        priorities[owners, entities] = 0
        self._note_unfollowed(rows, self.arrays.sums(priorities))
        rest = self.arrays.to_numpy(self.arrays.flat_places(priorities > 0))
        return scored, Claims(node, rows, *np.divmod(rest, self.entity_count))

    def _fill(self, out: Rows, cells: Claims, scores: Scores) -> None:
        out[cells.owners, cells.entities] = self.arrays.to_device(scores.astype(np.float32))


def any_of(parts: Sequence[Rows], arrays: Arrays = HOST) -> Rows:
    """The noisy-or of arrays of one shape."""
    total = reduce(lambda first, second: first + (1 - first) * second, parts)
    return arrays.below_one_unless(reduce(arrays.xp.maximum, parts) == 1, total)


def is_guide(node: Node) -> TypeGuard[Each]:
    """Whether it only tells which values are worth taking to the plan's later steps."""
    return isinstance(node, Each) and isinstance(node.body, Everything)


def _can_weaken(node: Node, is_negated: bool = False) -> bool:
    """Whether predicted links could lower the score of an exact answer."""
    match node:
        case Project(source):
            return is_negated or _can_weaken(source)
        case Complement(operand):
            return _can_weaken(operand, is_negated=True)
        case Anchor() | Ref() | Everything() | Same() | Whether() | Intersect() | Each():
            return any(_can_weaken(operand, is_negated) for operand in node.operands)
        case _:
            assert_never(node)
