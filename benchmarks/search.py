"""The fuzzy search at its default beam against a dense one from every source, with the same predictor.

    python benchmarks/search.py DATA MODEL [QUERIES_PER_SHAPE]

Both rank the same test queries one at a time, and start with empty caches. Exits with 1 if the beam is less
than 10 times as fast or loses more than 0.2 MRR. Run it on a quiet machine.
"""

import copy
import os
import sys
from time import perf_counter

import folq
from folq.engine.evaluators import evaluator_for
from folq.evaluation.metrics import mean_over
from folq.evaluation.protocol import held_out_queries, metrics_of, ranks_of
from folq.evaluation.shapes import SHAPES
from folq.evaluation.splits import learnable


def run(model, graph, sets, beam):
    stored, measured, started = graph.edges("train"), {}, perf_counter()
    for queries in sets:
        singly = (queries.take(slice(i, i + 1)).batch() for i in range(len(queries)))
        scores = (next(evaluator_for(model, graph, stored, beam).scores(batch)) for batch in singly)
        measured[queries.shape] = metrics_of(queries, ranks_of(queries, scores))
    return 100 * mean_over(tuple(SHAPES), measured).mrr, (perf_counter() - started) / sum(map(len, sets))


def main(data, folder, per_shape="50"):
    os.environ["FOLQ_MAX_WORK"] = str(10**12)
    graph, model = learnable(folq.load(data)), folq.load_model(folder)
    sets = held_out_queries(graph, "test", SHAPES, int(per_shape))[0]
    run(copy.copy(model), graph, sets[:1], None)  # Loads the kernels.
    (mrr, seconds), (dense_mrr, dense_seconds) = (
        run(copy.copy(model), graph, sets, beam) for beam in (None, len(graph.entities))
    )
    print(f"beam   MRR {mrr:.2f}  {1000 * seconds:8.1f} ms a query")
    print(f"dense  MRR {dense_mrr:.2f}  {1000 * dense_seconds:8.1f} ms a query")
    print(f"{dense_seconds / seconds:.1f}x as fast (bar 10), losing {dense_mrr - mrr:.2f} MRR (bar 0.2)")
    return int(dense_seconds < 10 * seconds or dense_mrr - mrr > 0.2)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
