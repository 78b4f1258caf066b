"""`folq-train`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

import folq
from folq.api.models import DEFAULT_MODEL, PRECISIONS, PRESETS
from folq.cli.common import add_graph_arguments, load_graph, run

_QUERIES_PER_SHAPE = 50  # A search costs more than a distance, and `folq eval` gives the full report.


def main(arguments: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(
        prog="folq-train",
        description="Train a model that ranks the answers a graph is missing.",
        epilog="Example: folq-train world --out world-model --minutes 1",
    )
    add_graph_arguments(parser)
    parser.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder for the model")
    parser.add_argument("--overwrite", action="store_true", help="replace the model that is in DIR")
    parser.add_argument("--resume", action="store_true", help="go on from the checkpoint in DIR, if it has one")
    parser.add_argument(
        "--model", default=DEFAULT_MODEL, metavar="NAME", help="fuzzy (the default), bidag, cyle or a plug-in"
    )
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float, metavar="M", help="time to train for (default: sized to the graph)")
    budget.add_argument("--steps", type=int, metavar="N", help="optimiser updates to train for")
    parser.add_argument("--preset", choices=PRESETS, help="paper: the published sizes, loss and schedule")
    parser.add_argument("--batch-size", type=int, metavar="B", help="queries in one update")
    parser.add_argument(
        "--precision", choices=PRECISIONS, default="auto", help="auto: bf16 products where they are fast"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="S")
    parser.add_argument("--device", metavar="D", help="cpu, cuda, cuda:1, ... (default: CUDA if present)")
    parser.add_argument("--no-eval", action="store_true", help="skip all evaluation, during training and after it")
    parser.set_defaults(command=_train)
    return run(parser, arguments)


def _train(options: Namespace) -> None:
    from folq.backends.storage import check_destination

    check_destination(options.out, options.overwrite or options.resume)  # Before a large graph is read.
    graph = load_graph(options)
    settings = ("minutes", "steps", "preset", "batch_size", "precision", "seed", "device", "out", "resume", "overwrite")
    model = folq.train(graph, options.model, validate=not options.no_eval, **{s: getattr(options, s) for s in settings})
    if any(entry["valid_mrr"] for entry in model.training["history"]):
        print(
            folq.evaluate(
                model, graph, "valid", per_shape=_QUERIES_PER_SHAPE if model.searches else None, detailed=False
            )
        )
