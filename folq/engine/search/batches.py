"""Many searches. Queries with equal plans run as the rows of one, so that their links are predicted together."""

from collections.abc import Iterator, Sequence

import numpy as np

from folq.backends.protocol import Batch, LinkScorer, Rows
from folq.engine.exact import batch_bindings, in_parts, suits_batching
from folq.engine.search.scores import QUERY, Search, arrays_for
from folq.graph.edges import Edges
from folq.graph.sets import Ids, Mask

_MOST_AT_ONCE = 256


def search_batch(
    batch: Batch, edges: Edges, order: Ids, links: LinkScorer, beam: int | None
) -> Iterator[tuple[Rows, Mask]]:
    """[queries, entities], a bounded number of queries at a time, and which of them the beam made approximate."""

    def run(part: Batch) -> tuple[Rows, Mask]:
        if len(part) == 1:
            scores = (search := Search(edges, part.ids[0].tolist(), order, links, beam)).union(part.roots)
        else:
            search = Search(edges, (), order, links, beam)
            scores = search.union(part.roots, batch_bindings(part).fixing(QUERY, np.arange(len(part))))
        return scores, np.isin(np.arange(len(part)), list(search.cut_short))

    size = min(_MOST_AT_ONCE, arrays_for(links).cells_at_once // edges.entity_count) * suits_batching(batch.roots) or 1
    for start in range(0, len(batch), size):
        yield from in_parts(Batch(batch.roots, batch.ids[start : start + size]), run)


def score_batches(
    batches: Sequence[Batch], edges: Edges, order: Ids, links: LinkScorer, beam: int | None
) -> Iterator[Rows]:
    return (scores for batch in batches for scores, _ in search_batch(batch, edges, order, links, beam))
