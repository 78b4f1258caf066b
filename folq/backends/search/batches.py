"""Many searches. They run one by one, but their first hops are predicted together, which is far quicker."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from folq.backends.protocol import Batch, Links, Scores
from folq.backends.search.scores import Search
from folq.compiler.plan import Anchor, Node, Project, walk
from folq.graph.edges import Edges
from folq.graph.sets import Ids

_CELLS_AT_ONCE, _MOST_AT_ONCE = 1 << 22, 256
_HOPS_PER_QUERY = 4  # On average, at most. More might push each other out of the predictor's cache.


def searches(
    queries: Sequence[tuple[Sequence[Node], Sequence[int]]], edges: Edges, order: Ids, links: Links, beam: int | None
) -> Iterator[Search]:
    """A search for each query, given as its plans' nodes and its constants."""
    size = _at_once(edges)
    for start in range(0, len(queries), size):
        chunk = queries[start : start + size]
        hops = [
            (ids[node.source.slot], ids[node.slot] ^ node.inverse)
            for roots, ids in chunk
            for root in roots
            for node in walk(root)
            if isinstance(node, Project) and isinstance(node.source, Anchor)
        ]
        if len(hops) > 1:
            deque(links.rows(*np.array(hops[: _HOPS_PER_QUERY * size]).T), maxlen=0)
        yield from (Search(edges, ids, order, links, beam) for _, ids in chunk)


def score_batches(
    batches: Sequence[Batch], edges: Edges, order: Ids, links: Links, beam: int | None
) -> Iterator[Scores]:
    """[queries, entities], a bounded number of queries at a time."""
    queries, size = [(batch.roots, ids) for batch in batches for ids in batch.ids.tolist()], _at_once(edges)
    for start in range(0, len(queries), size):
        chunk = queries[start : start + size]
        runs = zip(searches(chunk, edges, order, links, beam), chunk, strict=True)
        yield np.stack([search.union(roots) for search, (roots, _) in runs])


def _at_once(edges: Edges) -> int:
    return min(_MOST_AT_ONCE, max(1, _CELLS_AT_ONCE // edges.entity_count))
