"""What `Project` follows. An evaluator sees relations only through these, wherever their links come from.

Stored or derived links are sparse: `Relations`. Predicted ones are rows of probabilities: a `LinkScorer`.
Every relation here is directed.
"""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from folq.graph.sets import Ids, Mask, Sets


class Relations(Protocol):
    """Links that can be listed. `Edges` gives the stored ones."""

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
