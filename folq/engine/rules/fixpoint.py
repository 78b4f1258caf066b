"""The state of one procedure's semi-naive evaluation: its working tables, and how far each trigger has read."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from folq import limits
from folq.compiler.conjuncts import Derived
from folq.compiler.rules.clauses import Computed
from folq.compiler.rules.demand import Procedure, Trigger
from folq.compiler.rules.operators import Join
from folq.engine.rules.names import relation_id
from folq.engine.rules.store import FEW_ROWS, Store
from folq.graph.directions import inverse
from folq.graph.graph import Graph
from folq.language.syntax import Variable

_WORK_PER_ROW = 40


class _Step(NamedTuple):
    """A trigger that only follows one stored relation, from one column of its row."""

    column: int
    relation: int
    kept: tuple[int, ...]
    """For each column of the head, its place in the row with the target appended."""


class Fixpoint:
    def __init__(self, procedure: Procedure, graph: Graph, may_walk: bool) -> None:
        self._edges = graph.edges()
        entity_bits, value_bits = len(graph.entities).bit_length(), limits.ROWS.value.bit_length()
        atoms = [atom for trigger in procedure.triggers for atom in (trigger.source, trigger.head)]
        self.stores = {
            predicate: Store([value_bits if isinstance(term, Computed) else entity_bits for term in terms])
            for predicate, terms in {atom.predicate: atom.terms for atom in atoms}.items()
        }
        self.wanted, self.found = self.stores.get(procedure.wanted), self.stores.get(procedure.found)
        sources = {trigger.source.predicate for trigger in procedure.triggers}
        readers = [
            _Reader(own, self.stores[own.source.predicate], self.stores[own.head.predicate])
            for own in procedure.triggers
        ]
        self._looping = [reader for reader in readers if reader.trigger.head.predicate in sources]
        self._final = [reader for reader in readers if reader.trigger.head.predicate not in sources]
        for reader in self._looping if may_walk else []:
            reader.step = _as_step(reader.trigger, graph)

    def rounds(self, spend: Callable[[int], None]) -> Iterator[tuple[Trigger, slice]]:
        """Each trigger that has new rows to read, with those rows, until none has. The caller adds what they give."""
        while waiting := [reader for reader in self._looping if reader.done < reader.source.size]:
            for reader in waiting:
                if reader.step is not None:
                    spend(_WORK_PER_ROW * self._walk(reader, reader.step))
                if reader.source.size - reader.done >= (1 if reader.step is None or reader.is_stuck else FEW_ROWS):
                    yield reader.trigger, reader.unread()
        yield from ((reader.trigger, reader.unread()) for reader in self._final if reader.done < reader.source.size)

    def _walk(self, reader: _Reader, step: _Step) -> int:
        """While there are few new rows, as along a chain, arrays cost more than they save. Gives how many it read."""
        source, first = reader.source, reader.done
        reader.is_stuck = False
        while 0 < source.size - reader.done < FEW_ROWS:
            row = source.row(reader.done)
            targets = self._edges.targets(row[step.column], step.relation)
            if len(targets) >= FEW_ROWS:
                reader.is_stuck = True
                break
            for target in targets.tolist():
                reader.head.add_row(tuple(map([*row, target].__getitem__, step.kept)))
            reader.done += 1
        return reader.done - first


class _Reader:
    def __init__(self, trigger: Trigger, source: Store, head: Store) -> None:
        self.trigger, self.source, self.head = trigger, source, head
        self.done = 0
        self.step: _Step | None = None
        self.is_stuck = False
        """Whether its next row has too many targets to be walked."""

    def unread(self) -> slice:
        rows, self.done = slice(self.done, self.source.size), self.source.size
        return rows


def _as_step(trigger: Trigger, graph: Graph) -> _Step | None:
    if (
        len(trigger.plan) != 1
        or not isinstance(join := trigger.plan[0], Join)
        or not _has_plain_columns(trigger.source)
    ):
        return None
    atom, columns = join.literal, trigger.source.terms
    if (atom.head in columns) == (atom.tail in columns):
        return None
    relation = relation_id(graph, atom)
    start, target = (atom.head, atom.tail) if atom.head in columns else (atom.tail, atom.head)
    extended = (*columns, target)
    if not isinstance(target, Variable) or not set(trigger.head.terms) <= set(extended):
        return None
    kept = tuple(map(extended.index, trigger.head.terms))
    return _Step(columns.index(start), relation if start == atom.head else inverse(relation), kept)


def _has_plain_columns(atom: Derived) -> bool:
    return len({term for term in atom.terms if isinstance(term, Variable)}) == len(atom.terms)
