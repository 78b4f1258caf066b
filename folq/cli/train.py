"""`folq-train`."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

import folq
from folq.api.training import DEFAULT_MODEL
from folq.backends.text.files import DEFAULT_ENCODER
from folq.cli.common import add_graph_arguments, examples, load_graph, pair, run, shared_under_torchrun
from folq.training.settings import PRECISIONS, PRESETS
lazy from folq.backends.devices.process_group import current_group
lazy from folq.backends.storage import check_destination

_QUERIES_PER_SHAPE = 50  # Where a query is costly. `folq eval` gives the full report.
_MANY_ENTITIES = 100_000


def main(arguments: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(
        prog="folq-train",
        description="Train a model that ranks the answers a graph is missing.",
        **examples(["folq-train world --out world-model", "folq-train facts.csv --out model --model cyle --minutes 5"]),
    )
    add_graph_arguments(parser)
    parser.add_argument("--out", required=True, metavar="DIR", help="a new or empty folder for the model")
    parser.add_argument("--overwrite", action="store_true", help="replace the model that is in DIR")
    parser.add_argument("--resume", action="store_true", help="go on from the checkpoint in DIR, if it has one")
    models = "fuzzy (the default), bidag, cyle, gqe, query2box, betae, cone or a plug-in"
    parser.add_argument("--model", default=DEFAULT_MODEL, metavar="NAME", help=models)
    add_training_arguments(parser)
    parser.add_argument("--focus", action="append", metavar="R", help="a relation that matters most; may be repeated")
    encoders = f"learn from labels and descriptions, with an encoder from the hub or a folder ({DEFAULT_ENCODER})"
    parser.add_argument("--text", nargs="?", const=True, default=False, metavar="MODEL", help=encoders)
    parser.add_argument("--seed", type=int, default=0, metavar="S")
    parser.add_argument("--no-eval", action="store_true", help="skip all evaluation, during training and after it")
    parser.set_defaults(command=_train)
    return run(parser, arguments)


@shared_under_torchrun()
def _train(options: Namespace) -> None:
    # Before a large graph is read.
    current_group().from_main(lambda: check_destination(options.out, options.overwrite or options.resume))
    graph = load_graph(options)
    folder = {"out": options.out, "resume": options.resume, "overwrite": options.overwrite}
    settings = training_settings(options) | folder | {"focus": options.focus, "text": options.text}
    model = folq.train(graph, options.model, seed=options.seed, validate=not options.no_eval, **settings)
    if any(entry["valid_mrr"] for entry in model.training["history"]):
        is_costly = model.backend.has_beam or len(graph.entities) > _MANY_ENTITIES
        per_shape = _QUERIES_PER_SHAPE if is_costly else None
        print(folq.evaluate(model, graph, "valid", per_shape=per_shape, detailed=False))


def add_training_arguments(parser: ArgumentParser) -> None:
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--minutes", type=float, metavar="M", help="a time limit, in place of steps")
    budget.add_argument("--steps", type=int, metavar="N", help="optimiser updates (default: sized to the graph)")
    parser.add_argument("--preset", choices=PRESETS, help="paper: the published sizes, loss and schedule")
    parser.add_argument("--size", type=pair, action="append", default=[], metavar="K=V", help="as in layers=0, dim=512")
    parser.add_argument("--batch-size", type=int, metavar="B", help="queries in one update")
    parser.add_argument("--precision", choices=PRECISIONS, default="auto", help="auto: bf16 products where fast")
    parser.add_argument("--device", metavar="D", help="cpu, cuda, cuda:1, ... (default: CUDA if present)")


def training_settings(options: Namespace) -> dict[str, Any]:
    names = ("minutes", "steps", "preset", "batch_size", "precision", "device")
    return {name: getattr(options, name) for name in names} | {"sizes": {k: _value(v) for k, v in options.size}}


def _value(text: str) -> Any:
    try:
        return json.loads(text.lower())
    except ValueError:
        return text.lower()
