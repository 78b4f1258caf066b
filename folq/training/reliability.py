"""Whether scores can be read as probabilities: how often the best predictions come true."""

import numpy as np

from folq.backends.protocol import Scores
from folq.graph.sets import Mask, Sets
from folq.training.metrics import Calibration

_TOP, _BINS = 10, 10


def top_predictions(scores: Scores, known: Sets, true: Sets) -> tuple[Scores, Mask]:
    """The scores of each query's best rows that are not known, and whether each is true."""
    unknown = scores.copy()
    unknown[known.pairs()] = 0
    count = min(_TOP, scores.shape[1])
    # Few entities come near the best, so most are ruled out by the weakest of some blocks' maxima.
    blocks = np.linspace(0, scores.shape[1], count, endpoint=False).astype(np.int64)
    floors = np.maximum.reduceat(unknown, blocks, axis=1).min(axis=1, keepdims=True)
    owners, entities = np.divmod(np.flatnonzero(unknown >= np.maximum(floors, 1e-38)), scores.shape[1])
    order = np.lexsort((-unknown[owners, entities], owners))
    best = order[np.arange(len(order)) - owners.searchsorted(owners) < count]
    return unknown[owners[best], entities[best]], true.has(owners[best], entities[best])


def calibration(scores: Scores, true: Mask) -> Calibration:
    bins = np.minimum((scores * _BINS).astype(np.int64), _BINS - 1)
    sizes, promised, kept = (np.bincount(bins, weights) for weights in (None, scores, true))
    curve = tuple((float(promised[i] / size), float(kept[i] / size)) for i, size in enumerate(sizes) if size >= 10)
    means = (float(total.sum() / max(1, len(scores))) for total in (np.abs(promised - kept), promised, kept))
    error, mean_score, share_true = means
    return Calibration(error, mean_score, share_true, len(scores), curve)
