"""Whether a model's sets are as large as they should be."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from folq.backends.model import Model
from folq.evaluation.metrics import Correlation
from folq.evaluation.sampler import Queries
from folq.graph.graph import Graph

_QUERIES_AT_ONCE = 1024


def correlate_sizes(model: Model, graph: Graph, sets: Sequence[Queries], union: str) -> dict[str, Correlation]:
    """Against the easy and hard answers together. A shape is left out if it has no size, or nothing varies."""
    found = {}
    for queries in sets:
        parts = queries.parts(_QUERIES_AT_ONCE)
        measured = [own for part in parts if (own := model.set_sizes(part.batch(union), graph)) is not None]
        counts = (queries.answers.counts + queries.easy.counts).astype(np.float64)
        if measured and np.ptp(sizes := np.concatenate(measured, dtype=np.float64)) and np.ptp(counts):
            spearman, pearson = np.corrcoef(_ranks(sizes), _ranks(counts)), np.corrcoef(sizes, counts)
            found[queries.shape] = Correlation(float(spearman[0, 1]), float(pearson[0, 1]))
    return found


def _ranks(values: NDArray[Any]) -> NDArray[np.float64]:
    """Equal values share their mean rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(counts.cumsum() - (counts - 1) / 2)[places]
