"""Whether scores can be read as probabilities: how often the best predictions come true."""

import numpy as np

from folq.backends.devices.arrays import ABOVE_ZERO, arrays_of, best_of_each
from folq.backends.protocol import Rows, Scores
from folq.evaluation.metrics import Reliability
from folq.graph.sets import Mask, Sets

_TOP, _BINS = 10, 10


def top_predictions(scores: Rows, known: Sets, true: Sets) -> tuple[Scores, Mask]:
    """The scores of each query's best rows that are not known, and whether each is true."""
    unknown = scores + 0
    unknown[known.pairs()] = 0
    owners, entities, values = arrays_of(scores).leading(unknown, _TOP, ABOVE_ZERO)
    best = best_of_each(owners, values, entities, _TOP)
    return values[best], true.has(owners[best], entities[best])


def calibration(scores: Scores, true: Mask) -> Reliability:
    bins = np.minimum((scores * _BINS).astype(np.int64), _BINS - 1)
    sizes, promised, kept = (np.bincount(bins, weights) for weights in (None, scores, true))
    curve = tuple((float(promised[i] / size), float(kept[i] / size)) for i, size in enumerate(sizes) if size >= 10)
    means = (float(total.sum() / max(1, len(scores))) for total in (np.abs(promised - kept), promised, kept))
    error, mean_score, share_true = means
    return Reliability(error, mean_score, share_true, len(scores), curve)
