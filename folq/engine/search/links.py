"""Following a relation from weighted sources, over stored and predicted links. Alternatives add up by noisy-or."""

import numpy as np
from attrs import frozen

from folq.backends.devices.arrays import HOST
from folq.backends.protocol import LinkScorer, Rows, Scores
from folq.engine.confidences import Links, StoredFacts
from folq.graph.directions import inverse
from folq.graph.sets import Floats, Ids, distinct


@frozen(eq=False)
class ScoredLinks:
    """Every link has a probability: its confidence if it is stored, and otherwise the scorer's."""

    stored: StoredFacts
    scorer: LinkScorer

    def stored_from(self, sources: Ids, relations: Ids) -> Rows:
        """[sources, entities]: the confidence of each stored link."""
        arrays = self.scorer.arrays
        out = arrays.full((len(sources), self.stored.index.entity_count), 0)
        owners, targets = self.stored.index.follow(sources, relations).pairs()
        confidences = self.stored.confidences(Links(sources[owners], relations[owners], targets))
        out[owners, targets] = arrays.to_device(_single(confidences))
        return out

    def follow_stored(self, weights: Rows, relations: Ids) -> Rows:
        """[rows, entities]: the probability that a stored link leads to each target from some source."""
        arrays = self.scorer.arrays
        out = arrays.full(weights.shape, 0)
        for relation in distinct(relations).tolist():
            targets, sources = self.stored.index.adjacency(inverse(relation))
            if not len(targets):
                continue
            rows = np.flatnonzero(relations == relation)
            chances = arrays.columns(weights[rows], sources.members())
            if not self.stored.are_certain(np.array([relation])):
                links = Links(sources.members(), np.full(chances.shape[1], relation), targets.repeat(sources.counts))
                chances *= arrays.to_device(_single(self.stored.confidences(links)))
            out[rows[:, None], targets] = arrays.any_of_runs(chances, sources.counts)
        return out

    def add_predicted(self, out: Rows, rows: Ids, sources: Ids, relations: Ids, weights: Scores) -> Rows:
        """`out`, which is overwritten, with each source's predicted links as further alternatives in its row."""
        arrays = self.scorer.arrays
        order = np.lexsort((sources, relations))  # A link that several rows need is then scored once.
        sources, relations = sources[order], relations[order]
        is_certain = out == 1
        stored = self.stored.index.follow(sources, relations)
        arrays.scatter_or(out, rows[order], weights[order], self.scorer.rows(sources, relations), stored)
        return arrays.below_one_unless(is_certain, out)


def _single(confidences: Floats) -> Scores:
    """In single precision, where only what was 1 is 1."""
    return np.asarray(HOST.below_one_unless(confidences == 1, confidences.astype(np.float32)))
