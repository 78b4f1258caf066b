"""`folq reproduce`: a paper's table, from our own runs."""

import csv
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from statistics import fmean, stdev

import folq
from folq.backends.registry import backend_class
from folq.cli.common import load_graph, shared_under_torchrun
from folq.cli.train import training_settings
from folq.compiler.plan import Complement
from folq.evaluation.shapes import NEGATION_SHAPES, POSITIVE_SHAPES
lazy from folq.training.embedding.recipes import benchmark_of

_TABLES = (*POSITIVE_SHAPES, "positive"), (*NEGATION_SHAPES, "negation", "2u-DM", "up-DM")

type _Row = tuple[str, Mapping[str, str]]


@shared_under_torchrun()
def reproduce(options: Namespace) -> None:
    if options.seeds < 1:
        raise folq.FolqError(f"--seeds must be 1 or more, not {options.seeds}")
    for name in options.model:
        backend_class(name)  # A misspelt last model must not cost the runs before it.
    graph = load_graph(options)
    benchmark = benchmark_of(graph)
    rows: list[_Row] = []
    for name in options.model:
        runs = []
        for seed in range(options.seeds):
            out = options.out and Path(options.out, f"{name}-{seed}")
            model = folq.train(graph, name, seed=seed, out=out, resume=bool(out), **training_settings(options))
            runs.append(_figures(model, graph))
        rows.append((name, {column: f"{fmean(run[column] for run in runs):.1f}" for column in runs[0]}))
        if len(runs) > 1:
            rows.append(("  standard deviation", {c: f"{stdev(run[c] for run in runs):.2f}" for c in runs[0]}))
        rows += _published(benchmark, name)
    split = "test" if "test" in graph.splits else "valid"
    seeds = "1 seed" if options.seeds == 1 else f"{options.seeds} seeds"
    print(f"MRR in % on {split}, with the {options.preset or 'default'} recipe and {seeds}")
    for columns in _TABLES:
        _print_table(columns, rows)
    if benchmark:
        print(f"\nThe published figures are for {benchmark}'s official test queries.")


def _figures(model: folq.Model, graph: folq.Graph) -> dict[str, float]:
    result = folq.evaluate(model, graph, detailed=False)
    metrics = {**result, "positive": result.positive, "negation": result.negation}
    if Complement in model.backend.operators:
        de_morgan = folq.evaluate(model, graph, union="de-morgan", shapes=("2u", "up"), detailed=False)
        metrics |= {f"{shape}-DM": found for shape, found in de_morgan.items()}
    return {column: 100 * found.mrr for column, found in metrics.items() if found}


def _published(benchmark: str | None, model: str) -> Iterator[_Row]:
    """From Xu et al. (2023) and Nguyen et al. (2023)."""
    lines = files("folq.evaluation").joinpath("published.tsv").read_text(encoding="utf-8").splitlines()
    for row in csv.DictReader(lines, delimiter="\t"):
        if (row["data"], row["model"]) == (benchmark, model):
            label = "  published" if row["sizes"] == "-" else f"  published, {row['sizes']}"
            yield label, {column: figure for column, figure in row.items() if figure != "-"}


def _print_table(columns: Sequence[str], rows: Sequence[_Row]) -> None:
    if rows := [row for row in rows if not row[1].keys().isdisjoint(columns)]:
        print()
        for label, figures in [("", dict(zip(columns, columns, strict=True))), *rows]:
            print(f"{label:<28}" + "".join(f"{figures.get(c, '-'):>{max(6, len(c) + 2)}}" for c in columns))
