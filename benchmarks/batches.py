"""Fuzzy queries of the 14 shapes, singly and as a batch, against an earlier release in the same run.

    python benchmarks/batches.py DATA MODEL CHECKOUT [ITS_MODEL] [QUERIES_PER_SHAPE]

CHECKOUT is a folder with that release's source, and ITS_MODEL a model that it can open; by default both use MODEL.
Each side runs in a process of its own, and starts with empty caches. Times are processor time for one query.
"""

import copy
import json
import os
import subprocess
import sys
from pathlib import Path
from time import process_time

from timing import finish, meets

import folq


def measure(data, folder):
    """It runs under either release, on the queries that come on stdin."""
    graph, model = folq.load(data), folq.load_model(folder, "cpu")
    queries = list(map(folq.query, json.load(sys.stdin)))
    queries[0].answer(graph, model)  # Loads the kernels and builds the index.
    ways = {
        "singly": lambda own: [query.answer(graph, own) for query in queries],
        "batch": lambda own: folq.answer_all(queries, graph, own),
    }
    times = {}
    for label, ask in ways.items():
        own = copy.copy(model)
        queries[0].answer(graph, own)
        started = process_time()
        ask(own)
        times[label] = (process_time() - started) / len(queries)
    print(json.dumps(times))


def main(data, folder, checkout, its_folder=None, per_shape="50"):
    texts = [query.text for own in folq.sample(folq.load(data), count=int(per_shape)).values() for query in own]

    def times(source, model):
        command = [sys.executable, __file__, "--measure", data, model]
        settings = os.environ | {"PYTHONPATH": str(source)}
        return json.loads(subprocess.check_output(command, input=json.dumps(texts), env=settings, text=True))

    theirs, ours = times(checkout, its_folder or folder), times(Path(folq.__file__).parents[1], folder)
    yield meets("a single query", theirs["singly"], ours["singly"], 1)
    yield meets("a batch", theirs["batch"], ours["batch"], 2)


if __name__ == "__main__":
    if sys.argv[1] == "--measure":
        measure(*sys.argv[2:])
    else:
        finish(main(*sys.argv[1:]))
