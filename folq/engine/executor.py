"""Answering a list of queries. Those with one answer variable and equal plans run as a batch."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from attrs import evolve, frozen

from folq.api.answers import Answers
from folq.backends.devices.arrays import ABOVE_ZERO, arrays_of
from folq.backends.model import Model
from folq.backends.protocol import Batch, roots_of
from folq.compiler.conjuncts import needs_absence
from folq.compiler.program import Program
from folq.engine.exact import answer_rows, answer_sets, contains, suits_batching
from folq.engine.packing import packed
from folq.engine.rows import Known, Selection, known_rows, ranked_rows, searched_rows
from folq.engine.search.batches import search_batch
from folq.engine.search.scores import Search
from folq.engine.top_k import Shortlist, shortlists
from folq.graph.graph import Graph
from folq.graph.sets import Ids, Mask, Sets

_DISJUNCTS_AT_ONCE, _MOST_KNOWN_AT_ONCE = 256, 1 << 26
_FEWEST_TRAVERSED_TOGETHER = 3


@frozen(eq=False)
class _Group:
    """Queries that differ only in their constants. `program` is the first of them."""

    program: Program
    positions: list[int]
    ids: Ids

    @property
    def batch(self) -> Batch:
        return Batch(roots_of(self.program.plans), self.ids)


def answer_each(
    programs: Sequence[Program],
    ids: Sequence[list[int]],
    graph: Graph,
    selection: Selection,
    model: Model | None,
    beam: int | None,
) -> list[Answers]:
    results, capacity = {}, min(_DISJUNCTS_AT_ONCE, _MOST_KNOWN_AT_ONCE // (1 + len(graph.entities)) + 1)
    for groups in _chunks(programs, ids, capacity, embeds=model is not None and not model.searches):
        known = [_known(group, graph) for group in groups]
        if model is None:
            scored = [_certain(rows) for part in known for rows, _ in part]
        elif model.searches:
            pairs = zip(groups, known, strict=True)
            scored = [found for pair in pairs for found in _searched(*pair, graph, model, beam, selection)]
        else:
            scored = _embedded(groups, known, graph, model, selection)
        positions, rows = (p for group in groups for p in group.positions), (k for part in known for k in part)
        for position, own, found in zip(positions, rows, scored, strict=True):
            results[position] = ranked_rows(
                programs[position], ids[position], graph, selection, own, found, model, beam
            )
    return [results[position] for position in range(len(programs))]


def _chunks(
    programs: Sequence[Program], ids: Sequence[list[int]], capacity: int, embeds: bool
) -> Iterator[list[_Group]]:
    """Each has about `capacity` disjuncts."""
    kinds: dict[Hashable, list[int]] = defaultdict(list)
    for position, program in enumerate(programs):
        kind: Hashable = position
        if len(programs) > 1 and len(program.answers) == 1:
            absences, unrefuted = tuple(map(needs_absence, program.conjuncts)), program.unrefuted if embeds else None
            kind = roots_of(program.plans), len(program.slots), absences, unrefuted and roots_of(unrefuted)
        kinds[kind].append(position)

    def group(positions: list[int]) -> _Group:
        return _Group(programs[positions[0]], positions, np.array([ids[position] for position in positions], np.int64))

    def cost(program: Program) -> int:
        """Several columns may have far more rows than there are entities."""
        return max(1, len(program.plans)) if len(program.answers) == 1 else capacity

    alike = list(kinds.values())
    for chunk in packed(((len(positions), cost(programs[positions[0]])) for positions in alike), capacity):
        yield [group(alike[number][rows]) for number, rows in chunk]


def _known(group: _Group, graph: Graph) -> list[Known]:
    program, edges = group.program, graph.edges()
    if len(group.ids) < _FEWEST_TRAVERSED_TOGETHER or not suits_batching(group.batch.roots):
        found = [answer_rows(program.plans, program.answers, own, edges) for own in group.ids.tolist()]
    else:
        by_plan = [answer_sets(Batch((root,), group.ids), edges) for root in group.batch.roots]
        found = [[sets.row(query)[:, None] for sets in by_plan] for query in range(len(group.ids))]
    return [known_rows(program, parts, graph) for parts in found]


def _certain(rows: Ids) -> Shortlist:
    return Shortlist(np.ones(len(rows), np.float32), rows[:0], np.empty(0, np.float32), float(len(rows)))


def _entities(known: Sequence[Known]) -> Sets:
    """In order of name, which the known scores then keep."""
    return Sets.packed(np.concatenate([rows[:, 0] for rows, _ in known]), np.array([len(rows) for rows, _ in known]))


def _searched(
    group: _Group, known: list[Known], graph: Graph, model: Model, beam: int | None, selection: Selection
) -> Iterator[Shortlist]:
    """A search gives 0 to exactly the rows that stored facts refute, or that it did not reach."""
    edges, order, links, done = graph.edges(), graph.entity_names.sort_keys, model.links(graph, graph.edges()), 0
    if len(group.program.answers) != 1:
        yield searched_rows(
            group.program, Search(edges, group.ids[0].tolist(), order, links, beam), known[0], selection
        )
        return
    for scores, approximate in search_batch(group.batch, edges, order, links, beam):
        own, counts = _entities(known[done : (done := done + len(scores))]), arrays_of(scores).sums(scores)
        best = shortlists([scores], own, selection.most_predictions, ABOVE_ZERO, lambda _, columns: order[columns])
        for found, count, is_approximate in zip(best, counts.tolist(), approximate.tolist(), strict=True):
            yield evolve(found, estimated_count=count, approximate=is_approximate)


def _embedded(
    groups: list[_Group], known: list[list[Known]], graph: Graph, model: Model, selection: Selection
) -> list[Shortlist]:
    scored = [number for number, group in enumerate(groups) if group.program.plans]
    firsts = np.cumsum([0, *(len(groups[number].ids) for number in scored)])

    def is_unrefuted(queries: Ids, entities: Ids) -> Mask:
        possible = np.ones(len(queries), bool)
        for number, first, end in zip(scored, firsts, firsts[1:], strict=False):
            if (plans := groups[number].program.unrefuted) is not None:
                own = ((queries >= first) & (queries < end)).nonzero()[0]
                batch = Batch(roots_of(plans), groups[number].ids[queries[own] - first])
                possible[own] = contains(batch, entities[own], graph.edges())
        return possible

    best: Iterator[Shortlist] = iter(())
    if scored:
        batches, own = [groups[number].batch for number in scored], [k for number in scored for k in known[number]]
        best = iter(model.shortlists(batches, graph, _entities(own), selection.most_predictions, is_unrefuted))
    nothing = evolve(_certain(np.empty((0, 1), np.int64)), estimated_count=None)  # For a contradiction.
    return [next(best) if group.program.plans else nothing for group in groups for _ in group.positions]
