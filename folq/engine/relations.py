"""What `Project` follows. An evaluator sees relations only through these, wherever their links come from.

Certain links, stored or derived, are sparse: `Relations`. The rest, uncertain or predicted, are rows of
probabilities: a `LinkScorer`. Every relation here is directed.
"""

from typing import Protocol

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from folq.backends.protocol import LinkScorer, Rows, Scores
from folq.graph.directions import inverse
from folq.graph.sets import Ids, Mask, Sets, distinct


class Relations(Protocol):
    """The links that are certain. `Edges` gives the stored ones."""

    entity_count: int

    def follow(self, sources: Ids, relations: Ids) -> Sets:
        """The targets of each source."""

    def has(self, sources: Ids, relations: Ids, targets: Ids) -> Mask: ...

    def range_of(self, relations: Ids) -> Sets:
        """All entities that each relation leads to."""

    def fan_out_of(self, relations: Ids) -> NDArray[np.float64]:
        """Roughly how many targets a source has. It only guides the order of work."""

    def adjacency(self, relation: int) -> tuple[Ids, Sets]:
        """The sources that have this relation, and the targets of each."""


@frozen(eq=False)
class ScoredRelations:
    """Relations in which every link has a probability: 1 if it is certain, and otherwise the scorer's."""

    certain: Relations
    scorer: LinkScorer

    def follow_certain(self, weights: Rows, relations: Ids) -> Rows:
        """[rows, entities]: for each target, the highest weight of a source with a certain link to it."""
        arrays = self.scorer.arrays
        out = arrays.full(weights.shape, 0)
        for relation in distinct(relations).tolist():
            targets, sources = self.certain.adjacency(inverse(relation))
            if len(targets):
                rows = np.flatnonzero(relations == relation)
                out[rows[:, None], targets] = arrays.best_of_sets(weights[rows], sources)
        return out

    def follow_uncertain(self, sources: Ids, relations: Ids, weights: Scores, out: Rows, rows: Ids) -> None:
        """Raise each of these `rows` of `out` to its source's weight times the probabilities of its links."""
        order = np.lexsort((sources, relations))  # A link that several rows need is then scored once.
        probabilities = self.scorer.rows(sources[order], relations[order])
        self.scorer.arrays.scatter_max(out, rows[order], weights[order], probabilities)

    def uncertain_probabilities(self, sources: Ids, relations: Ids, targets: Ids) -> Scores:
        rows = zip(self.scorer.rows(sources, relations), targets.tolist(), strict=True)
        return np.array([float(row[target]) for row, target in rows], np.float32)
