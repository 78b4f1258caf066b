"""Time every feature of every backend, through each interface, with peak memory.

    python benchmarks/features.py DATA... [--model NAME]... [--steps N] [--queries N]

It prints a table for each graph, in milliseconds. Each backend gets a fresh process. In Python a model has the size,
validation and checkpoints of a default run, but trains for only a few steps. A query is one of the benchmark's shapes
that the backend can answer, asks for the top 10, and is timed once, so from cold caches.
"""

import argparse
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from time import perf_counter
from unittest.mock import patch

from timing import peak_megabytes

import folq
from folq.backends.registry import registered
from folq.evaluation.shapes import SHAPES
from folq.language.parser import parse
from folq.training import budget
from folq.training.embedding import recipes
from folq.training.fuzzy import recipe as fuzzy_recipe

column = {}


def timed(label, work, count=1):
    start, result = perf_counter(), work()
    column[label] = 1000 * (perf_counter() - start) / count
    return result


def command(label, program, *arguments, lines=()):
    words = [Path(sys.executable).with_name(program), *map(str, arguments)]
    run = {"input": "\n".join(lines), "text": True, "check": True, "capture_output": True}
    timed(label, lambda: subprocess.run(words, **run), len(lines) or 1)


def train_and_save(graph, name, steps, scratch):
    from folq.training import checkpoints
    from folq.training.embedding import learner
    from folq.training.fuzzy import finishing
    from folq.training.fuzzy import learner as fuzzy_learner

    module, owner = (fuzzy_recipe, fuzzy_learner.VectorLearner) if name == "fuzzy" else (recipes, learner.Learner)
    minutes, step, times = module.default_minutes(graph), owner.step, []
    budget.STEPS_PER_MINUTE, checkpoints._FIRST_AFTER, finishing._CALIBRATED_SCORES = steps / minutes, 0, 1
    recipes._LEAST_MINUTES_FOR_TEACHER = float("inf")

    def timed_step(*arguments):
        loss = timed("train, a step", lambda: step(*arguments))
        times.append(column["train, a step"])
        return loss

    with patch.object(owner, "step", timed_step):
        options = {"steps": steps, "progress": False, "out": scratch / "run"}
        model = timed("train, the whole call", lambda: folq.train(graph, name, **options))
    column["train, a step"] = median(times)
    timed("save", lambda: model.save(scratch / "model"))


def in_python(graph, model, shapes, per_shape):
    count = per_shape * len(shapes)
    drawn = timed("sample, a query", lambda: folq.sample(graph, shapes, 2 * per_shape), 2 * count)
    texts, others = ([query.text for queries in drawn.values() for query in queries[half::2]] for half in (0, 1))
    timed("parse, a query", lambda: list(map(parse, texts)), len(texts))
    queries = timed("parse and compile, a query", lambda: list(map(folq.query, texts)), len(texts))
    timed("explain, a query", lambda: [query.explain() for query in queries], len(texts))
    timed("the first answer", lambda: queries[0].answer(graph, model, top=10))
    # The batch goes first, so that it is the one to pay for whatever both need.
    others = list(map(folq.query, others))
    timed("answer in a batch, a query", lambda: folq.answer_all(others, graph, model, top=10), len(others))
    results = timed("answer singly, a query", lambda: [q.answer(graph, model, top=10) for q in queries], len(texts))
    timed("why, a row", lambda: [answers[-1].why() for answers in results[::3]], len(texts[::3]))
    if model:
        options = {"per_shape": per_shape, "detailed": False}
        timed("evaluate, a query", lambda: folq.evaluate(model, graph, "valid", **options), count)
    return texts


def measure(data, name, steps, per_shape):
    graph = timed("load", lambda: folq.load(data))
    timed("index", graph.edges)
    with tempfile.TemporaryDirectory() as folder:
        model, shapes, options, scratch = None, list(SHAPES), [], Path(folder)
        if name == "exact":
            timed("save", lambda: graph.save(scratch / "graph.folq"))
            timed("reopen", lambda: folq.load(scratch / "graph.folq"))
        else:
            from folq.evaluation.protocol import supported_shapes

            train_and_save(graph, name, steps, scratch)
            model = timed("reopen", lambda: folq.load_model(scratch / "model"))
            shapes, options = supported_shapes(model.backend.operators), ["--model", scratch / "model"]
        texts = in_python(graph, model, shapes, per_shape)
        command("folq ask", "folq", "ask", data, texts[0], "--top", 10, *options)
        command("folq ask of many, a query", "folq", "ask", data, "-", "--top", 10, *options, lines=texts)
        if model:
            command("folq eval, 1 of each shape", "folq", "eval", data, "--split", "valid", "--per-shape", 1, *options)
            settings = "--model", name, "--steps", 1, "--no-eval", "--out", scratch / "step"
            command("folq-train, 1 step", "folq-train", data, *settings)
        else:
            command("folq explain", "folq", "explain", texts[-1])
            command("folq sample", "folq", "sample", data)
    return column | {"peak memory, MB": peak_megabytes()}


def print_table(data, columns):
    print(f"\n{Path(data).name:<28}" + "".join(f"{name:>11}" for name in columns))
    for label in dict.fromkeys(label for figures in sorted(columns.values(), key=len)[::-1] for label in figures):
        cells = (figures.get(label) for figures in columns.values())
        print(
            f"{label:<28}" + "".join(" " * 11 if c is None else f"{c:11,.{2 * (c < 100)}f}" for c in cells), flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--model", action="append", help="default: every backend")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--queries", type=int, default=5, help="of each shape")
    given = parser.parse_args()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for data in given.data:
            names, settings = given.model or registered(), (given.steps, given.queries)
            print_table(data, {name: pool.submit(measure, data, name, *settings).result() for name in names})
