"""The benchmark's protocol: rank each hard answer among the non-answers, then average by query and shape."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from folq.backends.capability import obstacle
from folq.backends.devices.process_group import current_group
from folq.backends.protocol import Rows
from folq.engine.evaluators.base import Evaluator
from folq.evaluation.metrics import Metrics
from folq.evaluation.ranking import Ranks, filtered_ranks
from folq.evaluation.sampler import Queries, sample
from folq.evaluation.shapes import SHAPES, template
from folq.graph.edges import Edges
from folq.graph.graph import SPLITS, Graph
from folq.graph.sets import Ids
from folq.io.formats.betae import read_queries

SAMPLED_PER_SHAPE = 1000


def supported_shapes(operators: frozenset[type], union: str = "dnf") -> list[str]:
    return [shape for shape in SHAPES if obstacle(template(shape, union), operators) is None]


def held_out_queries(
    graph: Graph, split: str, shapes: Iterable[str], most: int | None = None, relations: Ids | None = None
) -> tuple[list[Queries], bool]:
    """The split's queries, at most `most` a shape, and whether they are published ones. Always the same.

    With `relations`, a hard answer needs a held-out fact of one of them.
    """
    published = read_queries(graph, split) if relations is None else None
    earlier = SPLITS[: SPLITS.index(split)]
    easy_edges = graph.edges(*earlier) if published is None else None
    if relations is not None:
        held_out = graph.facts(split)
        easy_facts = np.concatenate([graph.facts(*earlier), held_out[~np.isin(held_out[:, 1], relations)]])
        easy_edges = Edges(easy_facts, len(graph.entities), len(graph.relations))
    found = []
    for shape in shapes:
        rng = np.random.default_rng(list(SHAPES).index(shape))
        if published is None:
            count = most or (2 * len(graph.facts(split)) if shape == "1p" else SAMPLED_PER_SHAPE)
            found.append(sample(shape, count, rng, graph.edges(*earlier, split), easy_edges))
        elif shape in published:
            ids, (easy, hard) = published[shape]
            found.append(Queries(shape, ids, hard, easy).take(rng.permutation(len(ids))[:most]))
    return [queries for queries in found if len(queries)], published is not None


def measure(evaluator: Evaluator, sets: Sequence[Queries], union: str = "dnf") -> dict[str, Metrics]:
    def ranks(queries: Queries) -> Ranks:
        return ranks_of(queries, evaluator.scores(queries.batch(union)))

    return {
        queries.shape: metrics_of(queries, np.concatenate(current_group().over_parts(queries, ranks)))
        for queries in sets
    }


def with_queries(queries: Queries, chunks: Iterable[Rows]) -> Iterator[tuple[Queries, Rows]]:
    """Each chunk of scores beside its own queries."""
    done = 0
    for scores in chunks:
        yield queries.take(slice(done, done := done + len(scores))), scores


def ranks_of(queries: Queries, chunks: Iterable[Rows]) -> Ranks:
    """The filtered rank of each hard answer, in order."""
    return np.concatenate([filtered_ranks(s, part.answers, part.easy) for part, s in with_queries(queries, chunks)])


def answer_weights(queries: Queries) -> Ranks:
    """Each hard answer's weight in its shape's mean."""
    return (1 / (len(queries) * queries.answers.counts)).repeat(queries.answers.counts)


def metrics_of(queries: Queries, ranks: Ranks) -> Metrics:
    weights = answer_weights(queries)
    mrr, hits1, hits3, hits10 = (float((weights * g).sum()) for g in (1 / ranks, ranks <= 1, ranks <= 3, ranks <= 10))
    return Metrics(mrr, hits1, hits3, hits10, len(queries))
