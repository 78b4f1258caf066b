"""What the stored facts prove, taking an absent fact as false."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from folq import limits
from folq.backends.protocol import Batch, roots_of
from folq.compiler.conjuncts import needs_absence
from folq.compiler.plan import Node, Plan
from folq.compiler.program import Program
from folq.engine.relations import Relations
from folq.engine.traversal import ONE_ROW, Bindings, Traversal
from folq.errors import QueryTooLarge
from folq.graph.sets import Ids, Mask, Sets, distinct_rows
from folq.language.syntax import Variable

_MOST_BATCHED_ROOTS, _FEWEST_BATCHED_QUERIES = 4, 3


class Known(NamedTuple):
    """The distinct exact rows in order of name, and which of them no conjunct proves without an absent fact."""

    rows: Ids
    by_absence: Mask


def known_rows(program: Program, ids: Ids, relations: Relations, name_order: Ids) -> list[Known]:
    """For each row of constants in `ids`. There may be several only if the program has one answer variable."""
    if len(ids) >= _FEWEST_BATCHED_QUERIES and suits_batching(roots := roots_of(program.plans)):
        by_plan = [answer_sets(Batch((root,), ids), relations) for root in roots]
        by_query = [[sets.row(query)[:, None] for sets in by_plan] for query in range(len(ids))]
    else:
        by_query = [answer_rows(program.plans, program.answers, Traversal(relations, own)) for own in ids.tolist()]
    absences = list(map(needs_absence, program.conjuncts))
    return [_merged(parts, absences, len(program.answers), name_order) for parts in by_query]


def _merged(parts: Sequence[Ids], absences: Sequence[bool], width: int, name_order: Ids) -> Known:
    """From each plan's distinct rows, and whether it needs an absent fact."""
    if len(parts) == width == 1:
        rows = parts[0][name_order[parts[0][:, 0]].argsort()]
        return Known(rows, np.full(len(rows), absences[0]))
    # The plans that need no absence go first, so that theirs is the copy of a row that is kept.
    order = sorted(range(len(parts)), key=absences.__getitem__)
    rows = np.concatenate([np.empty((0, width), np.int64), *(parts[plan] for plan in order)])
    firm = sum(len(parts[plan]) for plan in order if not absences[plan])
    first = first_of_each(name_order[rows])
    return Known(rows[first], first >= firm)


def first_of_each(rows: Ids) -> Ids:
    """The place of the first copy of each distinct row, in sorted order."""
    return distinct_rows(list(rows.T) or [np.zeros(len(rows), np.int64)])[0]


def answer_rows(plans: Sequence[Plan], answers: Sequence[Variable], traversal: Traversal) -> list[Ids]:
    """For each plan of one query, its distinct rows as [rows, answers]. A true yes/no plan has one row."""
    results = []
    total = 0
    for plan in plans:
        rows = ONE_ROW
        for step in plan:
            if step.variable is None:
                rows = rows.take(traversal.contains(step.values, rows, np.zeros(1, np.int64)).nonzero()[0])
            else:
                owners, entities = traversal.expand(traversal.members(step.values, rows))
                rows = rows.take(owners).fixing(step.variable, entities)
        total += rows.size
        limits.ROWS.check(total)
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


def answer_sets(batch: Batch, relations: Relations) -> Sets:
    """The answers of each query of a batch, all found at once."""

    def members(part: Batch) -> Sets:
        traversal, rows = Traversal(relations), batch_bindings(part)
        by_root = [traversal.members(root, rows) for root in part.roots]
        if len(by_root) == 1:
            return by_root[0]
        owners, entities = Sets.concatenate(by_root).pairs()
        return Sets.from_pairs(owners % len(part), entities, len(part))

    parts = in_parts(batch, members)
    return parts[0] if len(parts) == 1 else Sets.concatenate(parts)


def contains(batch: Batch, entities: Ids, relations: Relations) -> Mask:
    """Whether each query of a batch has its entity for an answer."""

    def test(part: Batch) -> Mask:
        traversal, rows = Traversal(relations), batch_bindings(part)
        return np.asarray(np.any([traversal.contains(root, rows, part.ids[:, -1]) for root in part.roots], axis=0))

    return np.concatenate(in_parts(Batch(batch.roots, np.column_stack([batch.ids, entities])), test))
