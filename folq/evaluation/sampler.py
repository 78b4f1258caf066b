"""Random queries of the 14 shapes, drawn backwards from an answer as the BetaE benchmark draws them."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from attrs import frozen

from folq.backends.protocol import Batch, roots_of
from folq.compiler.plan import Anchor, Intersect, Node, Project, walk
from folq.engine.exact import answer_sets, batch_bindings
from folq.engine.traversal import Traversal
from folq.evaluation.shapes import NEGATION_SHAPES, template
from folq.graph.edges import Edges
from folq.graph.sets import Ids, Mask, Sets

MOST_HARD_ANSWERS = 100
_MOST_ANSWERS = 20_000  # A query through a hub of a large graph costs much and teaches little.
_MOST_ANSWERS_IN_ALL = 10_000_000
_DRAWS_PER_ROUND = 4096
# After so many draws, the graph is taken to have no more queries of the shape.
_DRAWS_PER_QUERY, _DRAWS_PER_HELD_OUT_QUERY, _LEAST_DRAWS = 6, 200, 20_000


@frozen(eq=False)
class Queries:
    """Queries of one shape. `answers` are the ones to learn or to find; `easy` ones need no held-out fact."""

    shape: str
    ids: Ids
    answers: Sets
    easy: Sets

    @classmethod
    def of(cls, shape: str, ids: Ids, answers: Sets, easy: Sets | None = None) -> Queries:
        return cls(shape, ids, answers, Sets.repeated(np.empty(0, np.int64), len(ids)) if easy is None else easy)

    @classmethod
    def concatenate(cls, parts: Sequence[Queries]) -> Queries:
        answers, easy = Sets.concatenate([p.answers for p in parts]), Sets.concatenate([p.easy for p in parts])
        return cls(parts[0].shape, np.concatenate([part.ids for part in parts]), answers, easy)

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Ids | Mask | slice) -> Queries:
        return Queries(self.shape, self.ids[rows], self.answers.take(rows), self.easy.take(rows))

    def parts(self, size: int) -> list[Queries]:
        return [self.take(slice(start, start + size)) for start in range(0, len(self), size)]

    def batch(self, union: str = "dnf") -> Batch:
        return shape_batch(self.shape, self.ids, union)


def shape_batch(shape: str, ids: Ids, union: str = "dnf") -> Batch:
    return Batch(roots_of(template(shape, union).plans), ids)


def sample(shape: str, count: int, rng: np.random.Generator, full: Edges, small: Edges | None = None) -> Queries:
    """Up to `count` distinct queries with answers in `full`; fewer, or none, if the graph has few.

    With `small`, a subset of `full`, each query has between 1 and 100 hard answers that `small` lacks.
    """
    if shape == "1p":
        every = one_hop(full, small)
        return every.take(rng.permutation(len(every))[:count])
    parts = [Queries.of(shape, np.empty((0, len(template(shape).slots)), np.int64), Sets.from_lists([]))]
    tried: set[bytes] = set()
    found = answers = draws = 0
    most_draws = max(_LEAST_DRAWS, count * (_DRAWS_PER_QUERY if small is None else _DRAWS_PER_HELD_OUT_QUERY))
    while len(full.groups) and found < count and answers < _MOST_ANSWERS_IN_ALL and draws < most_draws:
        size = min(max(2 * count, draws, 256), _DRAWS_PER_ROUND)
        draws += size
        if not len(fresh := _untried(_ground(shape, size, rng, full), tried)):
            break
        if small is None:  # Nearly every draw has answers.
            fresh = fresh[: 16 + (count - found) * 9 // 8]
        parts.append(part := _answered(shape, fresh, full, small))
        found, answers = found + len(part), answers + int(part.answers.counts.sum() + part.easy.counts.sum())
    return Queries.concatenate(parts).take(slice(count))


def one_hop(full: Edges, small: Edges | None = None) -> Queries:
    """Every (entity, relation) with an edge in `full` that `small` lacks."""
    ids = np.stack([full.group_sources, full.group_relations], axis=1)
    if small is None:
        return Queries.of("1p", ids, full.groups)
    easy = small.follow(full.group_sources, full.group_relations)
    grown = full.groups.counts > easy.counts
    return Queries("1p", ids[grown], full.groups.take(grown).without(easy.take(grown)), easy.take(grown))


def _untried(ids: Ids, tried: set[bytes]) -> Ids:
    """The distinct rows that are not in `tried`, to which they are added."""
    rows = ids.view(f"V{ids.itemsize * ids.shape[1]}").ravel().tolist()
    fresh = [row for row in dict.fromkeys(rows) if row not in tried]
    tried.update(fresh)
    return np.frombuffer(b"".join(fresh), np.int64).reshape(-1, ids.shape[1])


def _answered(shape: str, ids: Ids, full: Edges, small: Edges | None) -> Queries:
    if full.entity_count > _MOST_ANSWERS:
        batch = shape_batch(shape, ids)
        ids = ids[sum(Traversal(full).estimate(root, batch_bindings(batch)) for root in batch.roots) <= _MOST_ANSWERS]
    answers = answer_sets(shape_batch(shape, ids), full)
    if small is None:
        return Queries.of(shape, ids, answers).take(answers.counts > 0)
    easy = answer_sets(shape_batch(shape, ids), small)
    hard = answers.without(easy)
    keep = (hard.counts > 0) & (hard.counts <= MOST_HARD_ANSWERS)
    if shape in NEGATION_SHAPES:  # The held-out facts must also rule something out.
        refuted = easy.counts + hard.counts - answers.counts
        keep &= (refuted > 0) & (refuted <= MOST_HARD_ANSWERS)
    return Queries(shape, ids, hard, easy).take(keep)


def _ground(shape: str, size: int, rng: np.random.Generator, edges: Edges) -> Ids:
    """Fill the shape's slots `size` times, and drop the draws that met a dead end or repeat a branch."""
    program = template(shape, "de-morgan")  # One tree, even for a union, with the same slots.
    ids, usable = np.empty((size, len(program.slots)), np.int64), np.ones(size, bool)
    root, outgoing = roots_of(program.plans)[0], edges.groups_of_entity
    waiting: list[tuple[Node, Ids, Ids | None]] = [(root, rng.choice(edges.linked, size), None)]
    while waiting:
        node, entities, way_back = waiting.pop()
        if isinstance(node, Anchor):
            ids[:, node.slot] = entities
        elif isinstance(node, Project):
            # A uniform relation, then a uniform neighbour. A chain may not turn straight back.
            choices = outgoing.counts[entities] - (way_back is not None)
            usable[choices == 0] = False
            groups = outgoing.starts[entities] + rng.integers(np.maximum(choices, 1))
            if way_back is not None:
                groups += (choices > 0) & (edges.group_relations[groups] >= way_back)
            ids[:, node.slot] = edges.group_relations[groups] ^ 1
            waiting.append((node.source, edges.groups.take(groups).choose(rng), ids[:, node.slot]))
        else:  # Negated branches too, so that a negation always removes something.
            waiting += [(operand, entities, None) for operand in reversed(node.operands)]
    for meeting in (node for node in walk(root) if isinstance(node, Intersect)):
        for left, right in combinations(meeting.parts, 2):
            if [type(n) for n in walk(left)] == [type(n) for n in walk(right)]:
                usable[(ids[:, _slots(left)] == ids[:, _slots(right)]).all(axis=1)] = False
    return ids[usable]


def _slots(node: Node) -> list[int]:
    return [part.slot for part in walk(node) if isinstance(part, Anchor | Project)]
