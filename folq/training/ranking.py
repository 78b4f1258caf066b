"""Filtered ranks."""

from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from folq.backends.kernels.launch import cached_kernel, kernel_threads
from folq.backends.protocol import Scores
from folq.graph.sets import Sets

Ranks = NDArray[np.float64]


def filtered_ranks(scores: Scores, hard: Sets, easy: Sets) -> Ranks:
    """For each hard answer: 1, plus the non-answers that score higher, plus half of those that tie.

    Overwrites the answers' `scores`.
    """
    rows, answers = hard.pairs()
    own, ranks = scores[rows, answers], np.empty(len(rows))
    scores[rows, answers] = scores[easy.pairs()] = np.nan  # Neither higher nor tied.
    with kernel_threads():
        _count_ahead(scores, rows, own, ranks)
    return ranks


@cached_kernel
def _count_ahead(scores: Any, rows: Any, own: Any, ranks: Any) -> None:
    for answer in prange(len(rows)):
        rivals, score, halves = scores[rows[answer]], own[answer], 0
        for entity in range(len(rivals)):
            halves += (rivals[entity] > score) + (rivals[entity] >= score)
        ranks[answer] = 1 + halves / 2
