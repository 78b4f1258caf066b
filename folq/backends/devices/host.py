"""What is done with rows of scores, in numpy. `tensors` does the same on an accelerator; ids are numpy's in both."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from folq.backends.protocol import Rows, Scores
from folq.graph.sets import Ids, Sets

_STRIDE = 1024


class Arrays:
    xp: Any = np
    """For the functions that numpy and torch spell alike."""
    device: Any = "cpu"
    cells_at_once = 1 << 22

    def full(self, shape: tuple[int, ...], value: float) -> Rows:
        return self.xp.full(shape, value, dtype=self.xp.float32, device=self.device)

    def to_device(self, array: Rows) -> Rows:
        return array

    def to_numpy(self, rows: Rows) -> NDArray[Any]:
        return np.asarray(rows)

    def columns(self, rows: Rows, ids: Ids) -> Rows:
        return rows.take(ids, axis=-1)

    def sums(self, rows: Rows) -> NDArray[np.float64]:
        return np.asarray(rows.sum(1, dtype=np.float64))

    def at_least(self, rows: Rows, count: int, least: NDArray[Any]) -> Rows:
        """A mask of each row's `count` largest values, and perhaps a few more, as far as they reach its `least`."""
        stride = max(_STRIDE, 4 * count)
        if (whole := rows.shape[1] // stride * stride) > stride:
            # Some maxima give a cut nearly as high as the true one, several times sooner.
            maxima = rows[:, :whole].reshape(len(rows), -1, stride).max(1)
            least = np.maximum(least, np.partition(maxima, -count)[:, -count])
        elif count < rows.shape[1]:
            least = np.maximum(least, np.partition(rows, -count)[:, -count])
        return rows >= least[:, None]

    def leading(self, rows: Rows, count: int, least: Rows) -> tuple[Ids, Ids, Scores]:
        """The row, column and value of each that is `at_least`. `least` may be one number."""
        mask = self.at_least(rows, max(1, count), np.full(len(rows), least, np.float32))
        owners, columns = np.divmod(self.to_numpy(self.flat_places(mask)), rows.shape[1])
        return owners, columns, self.to_numpy(rows[owners, columns])

    def flat_places(self, mask: Rows) -> Rows:
        return np.flatnonzero(mask)

    def best_of_sets(self, rows: Rows, sets: Sets) -> Rows:
        """[rows, sets]: the largest value in each set of columns. No set is empty."""
        return np.maximum.reduceat(self.columns(rows, sets.members()), sets.counts.cumsum() - sets.counts, axis=1)

    def scatter_max(self, out: Rows, owners: Ids, weights: Scores, rows: Iterable[Rows]) -> None:
        """For each of `rows`: `out[owner] = maximum(out[owner], weight * row)`."""
        for owner, weight, row in zip(owners.tolist(), weights.tolist(), rows, strict=True):
            np.maximum(out[owner], row if weight == 1 else weight * row, out=out[owner])
