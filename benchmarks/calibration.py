"""Whether scores are probabilities: the expected calibration error of each query's 10 best predictions, by shape.

    python benchmarks/calibration.py DATA MODEL [QUERIES_PER_SHAPE] [SPLIT] [SHAPES]

Queries are drawn without regard to which facts are held out. The model consults `train`, and a prediction is true if
the facts up to SPLIT make it an answer. The floor is the error that chance alone gives so many true probabilities.
"""

import sys

import numpy as np
from timing import finish

import folq
from folq.engine.evaluators import evaluator_for
from folq.engine.exact import answer_sets
from folq.evaluation.protocol import with_queries
from folq.evaluation.reliability import calibration, top_predictions
from folq.evaluation.sampler import sample
from folq.evaluation.shapes import SHAPES
from folq.evaluation.splits import learnable

BAR = 0.03


def main(data, folder, per_shape="250", split="test", shapes=""):
    graph, model = learnable(folq.load(data)), folq.load_model(folder)
    stored, full = graph.edges("train"), graph.edges(*dict.fromkeys(["train", "valid", split]))
    evaluator = evaluator_for(model, graph, stored)
    print("shape  error  floor  mean score  share true")
    for shape in shapes.split(",") if shapes else SHAPES:
        rng = np.random.default_rng(0)
        queries = sample(shape, int(per_shape), rng, full)
        found = [
            top_predictions(scores, answer_sets(part.batch(), stored), answer_sets(part.batch(), full))
            for part, scores in with_queries(queries, evaluator.scores(queries.batch()))
        ]
        scores, true = map(np.concatenate, zip(*found, strict=True))
        measured, floor = calibration(scores, true), calibration(scores, rng.random(len(scores)) < scores)
        figures = f"{measured.error:.3f}  {floor.error:.3f}  {scores.mean():10.3f}  {true.mean():10.3f}"
        print(f"{shape:<5}  {figures}  {'meets' if measured.error <= BAR else 'MISSES'} {BAR}", flush=True)
        yield measured.error <= BAR


if __name__ == "__main__":
    finish(main(*sys.argv[1:]))
