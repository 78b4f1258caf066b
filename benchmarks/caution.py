"""Mean test MRR with a caution of 1, and with the caution that ranks the queries of `valid` best.

    python benchmarks/caution.py DATA MODEL [QUERIES_PER_SHAPE]

Caution acts only on `not`, so it is chosen on the shapes with negation.
"""

import sys

import folq
from folq.engine.evaluators import evaluator_for
from folq.evaluation.metrics import mean_over
from folq.evaluation.protocol import held_out_queries, measure
from folq.evaluation.shapes import NEGATION_SHAPES, SHAPES
from folq.evaluation.splits import learnable

CAUTIONS = 1, 2, 4, 8, 16


def main(data, folder, per_shape=None):
    graph, model = learnable(folq.load(data)), folq.load_model(folder)

    def mean_mrr(split, shapes, cautions):
        """For each caution. A shape's queries are asked under all in turn, while their links are still cached."""
        measured = {caution: {} for caution in cautions}
        for queries in held_out_queries(graph, split, shapes, per_shape and int(per_shape))[0]:
            for caution, own in measured.items():
                own |= measure(evaluator_for(model, graph, graph.edges("train"), caution=caution), [queries])
        return {caution: 100 * mean_over(tuple(shapes), own).mrr for caution, own in measured.items()}

    on_valid = mean_mrr("valid", NEGATION_SHAPES, CAUTIONS)
    print("valid, with negation:", ", ".join(f"{mrr:.1f} at caution {caution}" for caution, mrr in on_valid.items()))
    print(f"test, without negation: {mean_mrr('test', [s for s in SHAPES if s not in NEGATION_SHAPES], [1])[1]:.1f}")
    for caution, mrr in mean_mrr("test", NEGATION_SHAPES, [1, max(on_valid, key=on_valid.get)]).items():
        print(f"test, with negation: {mrr:.1f} at caution {caution}")


if __name__ == "__main__":
    main(*sys.argv[1:])
