"""The exact backend: what the stored facts prove, taking an absent fact as false."""

from collections.abc import Callable, Sequence
from typing import ClassVar, get_args

import numpy as np

from folq import limits
from folq.backends.protocol import Batch, Scores
from folq.compiler.plan import Node, Plan
from folq.engine.traversal import ONE_ROW, Bindings, Traversal
from folq.errors import QueryTooLarge
from folq.graph.edges import Edges
from folq.graph.sets import Ids, Mask, Sets
from folq.language.syntax import Variable

_MOST_BATCHED_ROOTS = 4


class Exact:
    operators: ClassVar[frozenset[type]] = frozenset(get_args(Node))

    def score(self, batches: Sequence[Batch], stored: Edges) -> Scores:
        answers = Sets.concatenate([answer_sets(batch, stored) for batch in batches])
        scores = np.zeros((len(answers), stored.entity_count), np.float32)
        scores[answers.pairs()] = 1
        return scores


def answer_rows(plans: Sequence[Plan], answers: Sequence[Variable], ids: Sequence[int], edges: Edges) -> list[Ids]:
    """For each plan of one query, its distinct rows as [rows, answers]. A true yes/no plan has one row."""
    traversal, results, total = Traversal(edges, ids), [], 0
    for plan in plans:
        rows = ONE_ROW
        for step in plan:
            if step.variable is None:
                rows = rows.take(traversal.contains(step.values, rows, np.zeros(1, np.int64)).nonzero()[0])
            else:
                owners, entities = traversal.expand(traversal.members(step.values, rows))
                rows = rows.take(owners).fixing(step.variable, entities)
        limits.ROWS.check(total := total + rows.size)
        columns = np.array([rows.columns[variable] for variable in answers], np.int64)
        results.append(columns.reshape(len(answers), rows.size).T)
    return results


def batch_bindings(batch: Batch) -> Bindings:
    return Bindings(len(batch), dict(enumerate(batch.ids.T)))


def suits_batching(roots: Sequence[Node]) -> bool:
    """Otherwise a query does better alone, where it computes a part that recurs only once."""
    return len(roots) <= _MOST_BATCHED_ROOTS and all(root.is_tree for root in roots)


def in_parts[T](batch: Batch, compute: Callable[[Batch], T]) -> list[T]:
    """The results for consecutive parts of a batch. The limits apply to one query, not to however many it has."""
    try:
        return [compute(batch)]
    except QueryTooLarge:
        if len(batch) == 1:
            raise
    return [result for ids in np.array_split(batch.ids, 2) for result in in_parts(Batch(batch.roots, ids), compute)]


def answer_sets(batch: Batch, edges: Edges) -> Sets:
    """The answers of each query of a batch, all found at once."""

    def members(part: Batch) -> Sets:
        traversal, rows = Traversal(edges), batch_bindings(part)
        if len(by_root := [traversal.members(root, rows) for root in part.roots]) == 1:
            return by_root[0]
        owners, entities = Sets.concatenate(by_root).pairs()
        return Sets.from_pairs(owners % len(part), entities, len(part))

    parts = in_parts(batch, members)
    return parts[0] if len(parts) == 1 else Sets.concatenate(parts)


def contains(batch: Batch, entities: Ids, edges: Edges) -> Mask:
    """Whether each query of a batch has its entity for an answer."""

    def test(part: Batch) -> Mask:
        traversal, rows = Traversal(edges), batch_bindings(part)
        return np.asarray(np.any([traversal.contains(root, rows, part.ids[:, -1]) for root in part.roots], axis=0))

    return np.concatenate(in_parts(Batch(batch.roots, np.column_stack([batch.ids, entities])), test))
