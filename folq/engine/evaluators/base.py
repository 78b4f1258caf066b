"""What the executor, proofs and evaluation ask of an evaluator."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np
from attrs import frozen

from folq.backends.protocol import Batch, Rows, roots_of
from folq.compiler.program import Program
from folq.engine.confidences import StoredFacts
from folq.engine.exact import Known
from folq.engine.lineage import Lineage
from folq.engine.relations import Relations
from folq.engine.top_k import TopK
from folq.engine.traversal import Traversal
from folq.engine.uncertain import UncertainLineage
from folq.graph.graph import Graph
from folq.graph.sets import Ids, Sets


@frozen(eq=False)
class Group:
    """Queries that differ only in their constants. Only those with one answer variable come several at a time."""

    program: Program
    """The first one's."""
    ids: Ids
    known: list[Known]

    @property
    def batch(self) -> Batch:
        return Batch(roots_of(self.program.plans), self.ids)


def known_entities(known: Sequence[Known]) -> Sets:
    """For queries with one answer variable. Each set is in order of name, which its scores then keep."""
    return Sets.packed(np.concatenate([rows[:, 0] for rows, _ in known]), np.array([len(rows) for rows, _ in known]))


class Evaluator(ABC):
    why_no_proofs = ""
    """Where its predictions have none."""
    why_approximate = ""
    """For a result that is."""

    def __init__(self, graph: Graph, stored: Relations, caution: float = 1) -> None:
        self.graph, self.stored = graph, stored
        self._facts, self._caution = StoredFacts(graph, stored), caution

    @abstractmethod
    def scores(self, batch: Batch) -> Iterator[Rows]:
        """[queries, the graph's entities], a bounded number of queries at a time."""

    @abstractmethod
    def top_k(self, groups: Sequence[Group], count: int) -> Iterable[TopK]:
        """For each query in order, with its `count` best predictions among the rows that stored facts do not refute."""

    def lineage(self, program: Program, constants: Sequence[int]) -> Lineage:
        if self.is_certain(program, constants):
            return self.known_lineage(constants)
        return UncertainLineage(self._facts, constants, self._caution)

    def known_lineage(self, constants: Sequence[int]) -> Lineage:
        """It has a proof of every known row, whatever the row's score."""
        return Lineage(Traversal(self.stored, constants), self._facts)

    def is_certain(self, program: Program, constants: Sequence[int]) -> bool:
        """Whether every stored fact that the query could meet has confidence 1."""
        if not self.graph.split_confidences:
            return True
        relations = [constants[number] for slot, number in program.slots.items() if slot.is_relation]
        return self._facts.are_certain(np.array(relations, np.int64))

    def grouping_key(self, program: Program) -> Hashable:
        """What the queries of a group must share, besides their plans."""
        return None
