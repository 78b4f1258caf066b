"""`folq` and its subcommands."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence

import numpy as np

import folq
from folq.api.evaluating import EVALUATED_SPLITS, STORED_FACTS
from folq.api.sampling import sample
from folq.cli.common import add_graph_arguments, load_graph, pair, run
from folq.cli.demo import demo
from folq.cli.formats import FORMATS, write_answers
from folq.cli.reproduce import reproduce
from folq.cli.train import add_training_arguments
from folq.compiler.program import UNIONS
from folq.compiler.shapes import SHAPES
from folq.graph.graph import SPLITS
from folq.language.printing import printable, quote
from folq.training.splits import learnable

_RELATIONS_SHOWN, _NAME_SHOWN = 20, 100


def main(arguments: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(
        prog="folq",
        description="First-order-logic queries over incomplete knowledge graphs.",
        epilog="Example: folq ask world 'exists V: borders(Brazil, V) and speaks(V, ?Language)'",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, command: Callable[[Namespace], None], summary: str, graph: bool = True) -> ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(command=command)
        if graph:
            add_graph_arguments(subparser)
        return subparser

    ask = add("ask", _ask, "answer a query")
    ask.add_argument("query", metavar="QUERY")
    ask.add_argument("--top", type=int, metavar="N", help="most rows (default: all stored ones and 10 predictions)")
    ask.add_argument("--new-only", action="store_true", help="leave out the stored answers")
    ask.add_argument("--min-score", type=float, metavar="S", help="leave out the rows that score less")
    ask.add_argument("--why", action="store_true", help="show the facts behind each row")
    ask.add_argument("--param", type=pair, action="append", default=[], metavar="K=V", help="the value of $K")
    ask.add_argument("--format", choices=FORMATS, default="table")
    evaluate = add("eval", _evaluate, "measure a model on held-out facts")
    evaluate.add_argument("--split", choices=EVALUATED_SPLITS, help="default: test, or valid if there is none")
    evaluate.add_argument("--stored", choices=STORED_FACTS, default="train", help="facts that a backend may consult")
    evaluate.add_argument("--per-shape", type=int, metavar="N", help="most queries of each shape (default: all)")
    explain = add("explain", _explain, "show a query's formula, normal form and plan", graph=False)
    explain.add_argument("query", metavar="QUERY")
    add("info", _info, "describe a graph")
    draw = add("sample", _sample, "draw random queries that have answers")
    draw.add_argument("--shape", choices=SHAPES, action="append", help="may be repeated (default: all 14)")
    draw.add_argument("--count", type=int, default=1, metavar="N", help="queries of each shape")
    draw.add_argument("--seed", type=int, default=0, metavar="S")
    table = add("reproduce", reproduce, "train, evaluate, and print a paper's table beside its published figures")
    table.add_argument("--model", action="append", required=True, metavar="NAME", help="may be repeated")
    table.add_argument("--seeds", type=int, default=1, metavar="N", help="runs of each model")
    table.add_argument("--out", metavar="DIR", help="keep the runs here, and go on from them if run again")
    add_training_arguments(table)
    add("demo", lambda _: demo(), "hide some facts about the world, train, and see them come back", graph=False)

    for subparser in (ask, evaluate):
        subparser.add_argument("--model", metavar="DIR", required=subparser is evaluate, help="from folq-train")
        subparser.add_argument("--beam", type=int, metavar="N", help="fuzzy: sources to predict from at each hop")
        subparser.add_argument("--device", metavar="D", help="default: CUDA if present")
    for subparser in (ask, evaluate, explain):
        subparser.add_argument("--union", choices=UNIONS, default="dnf", help="how `or` is lowered")
    for subparser in (evaluate, draw):
        subparser.add_argument("--format", choices=("table", "json"), default="table")
    return run(parser, arguments)


def _ask(options: Namespace) -> None:
    query, graph = folq.query(options.query, options.union), load_graph(options)
    model = None if options.model is None else folq.load_model(options.model, options.device)
    settings = {name: getattr(options, name) for name in ("top", "new_only", "min_score", "beam")}
    write_answers(query.answer(graph, model, params=dict(options.param), **settings), options.format, options.why)


def _evaluate(options: Namespace) -> None:
    graph, model = load_graph(options), folq.load_model(options.model, options.device)
    result = folq.evaluate(
        model, graph, options.split, options.stored, options.union, per_shape=options.per_shape, beam=options.beam
    )
    print(json.dumps(result.to_dict(), indent=2) if options.format == "json" else result)


def _explain(options: Namespace) -> None:
    print(folq.query(options.query, options.union).explain())


def _info(options: Namespace) -> None:
    graph = load_graph(options)
    print(f"{len(graph):,} facts, {len(graph.entities):,} entities, {len(graph.relations):,} relations")
    for note in graph.notes:
        print(printable(note))
    if labels := graph.labels:
        print(f"{len(labels):,} names have labels")
    if len(graph.splits) > 1:
        print("splits:", ", ".join(f"{split} {len(facts):,}" for split, facts in graph.splits.items()))
        if unseen := len(graph) - len(learnable(graph)):
            print(f"{unseen:,} held-out facts have names that train lacks; evaluation leaves them out")
    if graph.published is not None:
        found = [split for split in SPLITS if (graph.published / f"{split}-queries.pkl").exists()]
        print("published queries:", ", ".join(found) or "none")
    facts = graph.facts()
    _, examples, counts = np.unique(facts[:, 1], return_index=True, return_counts=True)
    print(f"\n{'facts':>10}  for example")
    for row in np.argsort(-counts, kind="stable")[:_RELATIONS_SHOWN]:
        head, relation, tail = facts[examples[row]]
        ends = (quote(graph.entity_names.readable(graph.entities[end]))[:_NAME_SHOWN] for end in (head, tail))
        example = f"{quote(graph.relation_names.readable(graph.relations[relation]))}({', '.join(ends)})"
        print(f"{counts[row]:>10,}  {printable(example)}")
    if len(counts) > _RELATIONS_SHOWN:
        print(f"... and {len(counts) - _RELATIONS_SHOWN:,} more relations")


def _sample(options: Namespace) -> None:
    drawn = sample(load_graph(options), options.shape, options.count, options.seed)
    rows = [{"shape": shape, "query": query.text} for shape, queries in drawn.items() for query in queries]
    if options.format == "json":
        print(json.dumps(rows, indent=2))
        return
    for row in rows:  # Each line is itself a query.
        print(f"{printable(row['query'])}  # {row['shape']}")
    if lacking := [shape for shape, queries in drawn.items() if not queries]:
        print(f"# The graph has no queries of shape {', '.join(lacking)}.")
