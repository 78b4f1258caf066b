"""What is done with rows of scores, in numpy. `tensors` does the same on an accelerator; ids are numpy's in both."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from folq.backends.protocol import Rows, Scores
from folq.graph.sets import Ids, Sets

BELOW_ONE = 1 - 2.0**-24
"""The most that something uncertain scores: the last number before 1 in single precision."""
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

    def below_one_unless(self, is_certain: Rows, probabilities: Rows) -> Rows:
        """Exactly 1 where `is_certain`. Elsewhere it undoes a rounding up to 1."""
        return self.xp.where(is_certain, 1, probabilities.clip(max=BELOW_ONE))

    def any_of_runs(self, rows: Rows, counts: Ids) -> Rows:
        """[rows, runs]: the noisy-or of each run of `counts` columns. No run is empty."""
        with np.errstate(divide="ignore"):
            logs = self.sums_of_runs(self.xp.log1p(-rows), counts)
        return self.below_one_unless(logs == -np.inf, 0 - self.xp.expm1(logs))

    def sums_of_runs(self, rows: Rows, counts: Ids) -> Rows:
        return np.add.reduceat(rows, counts.cumsum() - counts, axis=1)

    def scatter_or(self, out: Rows, owners: Ids, weights: Scores, rows: Iterable[Rows], skipped: Sets) -> None:
        """For each of `rows`, `out[owner]` becomes its noisy-or with `weight * row`, outside the `skipped` columns."""
        gain = np.empty(out.shape[1], np.float32)
        for number, (owner, weight, row) in enumerate(zip(owners.tolist(), weights.tolist(), rows, strict=True)):
            np.subtract(1, out[owner], out=gain)
            gain *= row
            if weight != 1:
                gain *= weight
            gain[skipped.row(number)] = 0
            out[owner] += gain
