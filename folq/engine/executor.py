"""The one path from compiled queries to results: resolve names, group, find the known rows, score, and rank."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from attrs import frozen

from folq.backends.capability import check_supported
from folq.backends.devices.arrays import arrays_of
from folq.backends.model import Model
from folq.backends.protocol import Batch, Scores, roots_of
from folq.compiler.conjuncts import needs_absence
from folq.compiler.program import Program
from folq.engine.absences import rows_without_data
from folq.engine.evaluators import evaluator_for
from folq.engine.evaluators.base import Group
from folq.engine.exact import Known, known_rows
from folq.engine.names import Params, check_all_used, resolve
from folq.engine.notes import likely_slips, unseen_names
from folq.engine.proofs import Prove, Prover
from folq.engine.rows import RankedRows, Selection, rank
from folq.engine.search.scores import default_beam
from folq.engine.top_k import TopK
from folq.graph.graph import Graph

_DISJUNCTS_AT_ONCE, _MOST_KNOWN_AT_ONCE = 256, 1 << 26


@frozen(eq=False)
class Result:
    columns: tuple[str, ...]
    rows: RankedRows
    notes: tuple[str, ...]
    approximate: bool
    estimated_count: float | None
    prove: Prove


class Executor:
    """Runs these programs on one graph. Making it refuses any that cannot run."""

    def __init__(
        self, programs: Sequence[Program], params: Params, graph: Graph, model: Model | None, beam: int | None
    ) -> None:
        check_all_used(programs, params)
        resolved = [resolve(program, graph, params, model) for program in programs]
        programs = [own.program for own in resolved]
        self._ids = [own.ids for own in resolved]
        self._notes = [own.notes for own in resolved]
        if model is not None:
            for program in programs:
                check_supported(program, model.name, model.backend.operators)
        self._programs, self._graph, self._model, self._beam = programs, graph, model, beam
        self._evaluator = evaluator_for(model, graph, graph.edges(), beam)

    def scores(self) -> Iterator[Scores]:
        """For each program, which has one answer variable, the score of every entity."""
        for program, ids in zip(self._programs, self._ids, strict=True):
            (rows,) = self._evaluator.scores(Batch(roots_of(program.plans), np.array([ids], np.int64)))
            yield arrays_of(rows).to_numpy(rows[0])

    def results(self, selection: Selection) -> list[Result]:
        results = {}
        for chunk in self._chunks():
            groups = [self._group(positions) for positions in chunk]
            positions = [position for own in chunk for position in own]
            known = [rows for group in groups for rows in group.known]
            scored = self._evaluator.top_k(groups, selection.most_predictions)
            for position, own_known, own_scored in zip(positions, known, scored, strict=True):
                results[position] = self._result(position, own_known, own_scored, selection)
        return [results[position] for position in range(len(self._programs))]

    def _alike(self) -> list[list[int]]:
        """The programs' positions, in groups that can run as a batch."""
        if len(self._programs) == 1:
            return [[0]]
        groups: dict[Hashable, list[int]] = defaultdict(list)
        for position, program in enumerate(self._programs):
            key: Hashable = position
            if len(program.answers) == 1:
                absences = tuple(map(needs_absence, program.conjuncts))
                key = roots_of(program.plans), len(program.slots), absences, self._evaluator.grouping_key(program)
            groups[key].append(position)
        return list(groups.values())

    def _chunks(self) -> Iterator[list[list[int]]]:
        """Those groups, cut and packed so that a chunk has a bounded number of disjuncts."""
        capacity = min(_DISJUNCTS_AT_ONCE, _MOST_KNOWN_AT_ONCE // (1 + len(self._graph.entities)) + 1)
        chunk: list[list[int]] = []
        room = capacity
        for waiting in self._alike():
            program = self._programs[waiting[0]]
            # Several columns may have far more rows than there are entities.
            cost = max(1, len(program.plans)) if len(program.answers) == 1 else capacity
            start = 0
            while taken := waiting[start : start + max(1, room // cost)]:
                chunk.append(taken)
                start += len(taken)
                room -= len(taken) * cost
                if room <= 0:
                    yield chunk
                    chunk = []
                    room = capacity
        if chunk:
            yield chunk

    def _group(self, positions: list[int]) -> Group:
        program = self._programs[positions[0]]
        ids = np.array([self._ids[position] for position in positions], np.int64)
        return Group(program, ids, known_rows(program, ids, self._evaluator.stored, self._graph.entity_names.sort_keys))

    def _result(self, position: int, known: Known, scored: TopK, selection: Selection) -> Result:
        program, ids, graph = self._programs[position], self._ids[position], self._graph
        are_probabilities = self._model is not None and self._model.backend.gives_probabilities
        rows, left_out = rank(known, scored, selection, graph.entity_names.sort_keys, are_probabilities)
        notes = [*self._notes[position], *dict.fromkeys(likely_slips(program, ids, graph, len(known.rows) > 0))]
        notes += dict.fromkeys(rows_without_data(program, ids, graph, rows.entities[rows.by_absence]))
        if left_out:
            notes.append(f"top={selection.top} left out {left_out:,} stored rows")
        if self._model is not None:
            notes += unseen_names(program, ids, graph, self._model)
        if scored.approximate:
            width = self._beam or default_beam(len(graph.entities))
            notes.append(f"approximate: a beam of {width} limited the predictions; a wider one may change scores")
        prover = Prover(program, ids, graph, graph.extent, self._model, self._beam)
        return Result(program.columns, rows, tuple(notes), scored.approximate, scored.estimated_count, prover)
