"""Rows of scores stay where their model is. `arrays_of` gives the operations for that place."""

import numpy as np

from folq.backends.devices.host import Arrays
from folq.backends.protocol import Rows, Scores
from folq.graph.sets import Ids
lazy from folq.backends.devices.tensors import Tensors

HOST = Arrays()
# Values for `least`.
ABOVE_ZERO = np.finfo(np.float32).smallest_normal  # Some devices take a subnormal number for zero.
FINITE = np.finfo(np.float32).min


def arrays_of(rows: Rows) -> Arrays:
    return HOST if isinstance(rows, np.ndarray) else Tensors(rows.device)


def best_of_each(owners: Ids, values: Scores, ties: Ids, count: int) -> Ids:
    """The places of each owner's `count` largest values, owner by owner and best first. The lower of `ties` wins."""
    order = np.lexsort((ties, -values, owners))
    ranked = owners[order]
    return order[np.arange(len(order)) - ranked.searchsorted(ranked) < count]
