"""The share of default training that goes to drawing queries, positives and negatives. The bar is a tenth.

python benchmarks/sampling.py DATA [MINUTES]
"""

import sys
from time import perf_counter

from timing import finish, meets

import folq
from folq.training.embedding.batches import BatchLoader
from folq.training.embedding.learner import Learner

spent = {"step": 0.0, "at": 0.0}


def timed(method):
    def wrapper(*arguments):
        start, result = perf_counter(), method(*arguments)
        spent[method.__name__] += perf_counter() - start
        return result

    return wrapper


def compare(name, graph, minutes):
    folq.train(graph, name, steps=2, validate=False, progress=False)  # Compiles the kernels.
    spent.update(step=0.0, at=0.0)
    folq.train(graph, name, minutes=minutes, validate=False, progress=False)
    return meets(f"{name}: all updates, and their drawing", spent["step"], spent["at"], bar=10, unit="s")


if __name__ == "__main__":
    Learner.step, BatchLoader.at = timed(Learner.step), timed(BatchLoader.at)
    graph = folq.load(sys.argv[1])
    finish(compare(name, graph, float(sys.argv[2]) if sys.argv[2:] else 1) for name in ("bidag", "cyle"))
