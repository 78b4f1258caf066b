"""Filtered ranks."""

from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from folq.backends.devices.arrays import HOST, arrays_of
from folq.backends.kernels.launch import cached_kernel, kernel_threads
from folq.backends.protocol import Rows
from folq.graph.sets import Sets

type Ranks = NDArray[np.float64]


def filtered_ranks(scores: Rows, hard: Sets, easy: Sets) -> Ranks:
    """For each hard answer: 1, plus the non-answers that score higher, plus half of those that tie.

    Overwrites the answers' `scores`.
    """
    rows, answers = hard.pairs()
    own, ranks = scores[rows, answers], np.empty(len(rows))
    scores[rows, answers] = scores[easy.pairs()] = np.nan  # Neither higher nor tied.
    if (arrays := arrays_of(scores)) is HOST:
        with kernel_threads():
            _count_ahead(scores, rows, own, ranks)
        return ranks
    size = max(1, arrays.cells_at_once // scores.shape[1])
    parts = zip((scores[part] for part in arrays.to_device(rows).split(size)), own[:, None].split(size), strict=True)
    halves = [(rivals > bar).sum(1) + (rivals >= bar).sum(1) for rivals, bar in parts]
    return np.asarray(1 + arrays.to_numpy(arrays.xp.cat(halves)) / 2)


@cached_kernel
def _count_ahead(scores: Any, rows: Any, own: Any, ranks: Any) -> None:
    for answer in prange(len(rows)):
        rivals, score, halves = scores[rows[answer]], own[answer], 0
        for entity in range(len(rivals)):
            halves += (rivals[entity] > score) + (rivals[entity] >= score)
        ranks[answer] = 1 + halves / 2
