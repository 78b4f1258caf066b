"""Time every feature of every backend, through each interface, with peak memory.

    python benchmarks/features.py DATA... [--model NAME]... [--steps N] [--queries N]

Each graph and backend gets a fresh process. Models have the default size for the graph, and train for a few steps.
A query is one of the benchmark's shapes that the backend can answer, and is timed once, so from cold caches.
"""

import argparse
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

from timing import peak_megabytes

import folq
from folq.backends.registry import registered
from folq.compiler.shapes import SHAPES
from folq.language.parser import parse
from folq.training import budget, recipes
from folq.training.fuzzy import recipe as fuzzy_recipe


def timed(label, work, count=1):
    start, result = perf_counter(), work()
    print(f"  {label:<34}{1000 * (perf_counter() - start) / count:12,.2f} ms{peak_megabytes():9,.0f} MB", flush=True)
    return result


def command(*arguments, text=None):
    subprocess.run(
        [sys.executable, "-m", "folq", *map(str, arguments)], input=text, text=True, check=True, capture_output=True
    )


def trained(graph, name, steps, folder):
    module = fuzzy_recipe if name == "fuzzy" else recipes
    budget._STEPS_PER_MINUTE = steps / module.default_minutes(graph)
    recipes._LEAST_MINUTES_FOR_TEACHER = float("inf")
    model = timed(
        f"train {steps} steps, with set-up",
        lambda: folq.train(graph, name, steps=steps, validate=False, progress=False),
    )
    timed("save the model", lambda: model.save(folder))
    return timed("load the model", lambda: folq.load_model(folder))


def measure(data, name, steps, per_shape):
    print(f"{data}, {name}", flush=True)
    graph = timed("load", lambda: folq.load(data))
    timed("index", graph.edges)
    with tempfile.TemporaryDirectory() as scratch:
        model, shapes, options = None, list(SHAPES), []
        if name != "exact":
            from folq.training.evaluation import supported_shapes

            model = trained(graph, name, steps, folder := Path(scratch, "model"))
            shapes, options = supported_shapes(model.backend.operators), ["--model", folder]
        count = per_shape * len(shapes)
        drawn = timed("sample, a query", lambda: folq.sample(graph, shapes, 2 * per_shape), 2 * count)
        texts, others = ([query.text for queries in drawn.values() for query in queries[half::2]] for half in (0, 1))
        timed("parse, a query", lambda: list(map(parse, texts)), len(texts))
        queries = timed("parse and compile, a query", lambda: list(map(folq.query, texts)), len(texts))
        timed("the first answer", lambda: queries[0].answer(graph, model, top=10))
        results = timed("answer singly, a query", lambda: [q.answer(graph, model, top=10) for q in queries], len(texts))
        others = list(map(folq.query, others))
        timed("answer in a batch, a query", lambda: folq.answer_all(others, graph, model, top=10), len(others))
        timed("explain, a query", lambda: [query.explain() for query in queries], len(texts))
        timed("why, a row", lambda: [answers[-1].why() for answers in results], len(texts))
        timed("folq ask, one query", lambda: command("ask", data, texts[0], "--top", 10, *options))
        timed(
            "folq ask, many, a query",
            lambda: command("ask", data, "-", "--top", 10, *options, text="\n".join(texts)),
            len(texts),
        )
        if model:
            timed(
                "evaluate, a query",
                lambda: folq.evaluate(model, graph, "valid", per_shape=per_shape, detailed=False),
                count,
            )
        else:
            timed("save the graph", lambda: graph.save(Path(scratch, "graph.folq")))
            timed("reopen the graph", lambda: folq.load(Path(scratch, "graph.folq")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--model", action="append", help="default: every backend")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--queries", type=int, default=10, help="of each shape")
    given = parser.parse_args()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for data in given.data:
            for name in given.model or registered():
                pool.submit(measure, data, name, given.steps, given.queries).result()
