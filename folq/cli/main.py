"""`folq` and its subcommands."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from typing import Any

from attrs import asdict

import folq
from folq.api.completing import DEFAULT_FACTS
from folq.api.evaluating import STORED_FACTS
from folq.api.queries import check_top
from folq.api.sampling import sample
from folq.cli.ask import run_ask
from folq.cli.common import add_graph_arguments, examples, load_graph, load_rules, pair, run, shared_under_torchrun
from folq.cli.complete import run_complete
from folq.cli.demo import demo
from folq.cli.output import print_data
from folq.cli.reproduce import reproduce
from folq.cli.train import add_training_arguments
from folq.compiler.program import UNIONS
from folq.evaluation.held_out import EVALUATED_SPLITS
from folq.evaluation.shapes import SHAPES
from folq.evaluation.splits import learnable
from folq.graph.graph import SPLITS
from folq.language.printing import printable
from folq.render.export import WRITERS
from folq.render.finding import find_any
from folq.render.tables import printable_lines
lazy from folq.cli.shell.loop import run_shell

_EXAMPLES = {
    "ask": [
        "folq ask world 'exists V: borders(Brazil, V) and speaks(V, ?Language)'",
        "folq ask world 'speaks(?Country, $x)' --param x=French --model world-model --why",
        "folq ask world '?N = count(B: borders(?Country, B)) and ?N >= 8' --order-by -N",
        "folq sample world | folq ask world - --format json",
    ],
    "shell": ["folq shell world --model world-model"],
    "complete": ["folq complete world --model world-model --relation borders --top 20 --format csv"],
    "info": ["folq info world", "folq info world --name Brazil"],
    "eval": ["folq eval world --model world-model --report report.html"],
    "rules": ["folq rules world-model --relation city_in --top 5"],
    "explain": ["folq explain 'borders(Brazil, ?X) and not speaks(?X, Spanish)' --draw plan.svg"],
    "sparql": ["folq sparql world 'borders(Brazil, ?X) and not speaks(?X, Spanish)'"],
    "sample": ["folq sample world --shape 2i --count 3"],
    "reproduce": ["folq reproduce NELL995 --model bidag --model cyle --minutes 10 --seeds 3"],
    "demo": ["folq demo"],
}


class _CommandParser(ArgumentParser):
    """Reads options first. DATA is optional, so in `ask DATA --top 3 QUERY` argparse would take it for the query."""

    parse_known_args: Any = ArgumentParser.parse_known_intermixed_args


def main(arguments: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(
        prog="folq",
        description="First-order-logic queries over incomplete knowledge graphs. folq-train trains a model.",
        **examples(_EXAMPLES[name][0] for name in ("demo", "info", "ask", "shell")),
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND", parser_class=_CommandParser)

    def add(name: str, command: Callable[[Namespace], object], summary: str, graph: bool = True) -> ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary, **examples(_EXAMPLES[name]))
        subparser.set_defaults(command=command)
        if graph:
            add_graph_arguments(subparser)
        return subparser

    ask = add("ask", run_ask, "answer a query, or many")
    ask.add_argument("query", metavar="QUERY", help="a query; or @FILE, or - for stdin, with one on each line")
    ask.add_argument("--top", type=int, metavar="N", help="most rows (default: all stored ones and 10 predictions)")
    ask.add_argument("--order-by", action="append", metavar="COLUMN", help="sort before --top cuts; -COLUMN descends")
    ask.add_argument("--new-only", action="store_true", help="leave out the stored answers")
    ask.add_argument("--min-score", type=float, metavar="S", help="leave out the rows that score less")
    ask.add_argument("--why", action="store_true", help="show the facts behind each row")
    ask.add_argument("--format", choices=("table", *WRITERS), default="table")
    ask.add_argument("--draw", metavar="FILE", help="draw the best prediction's proof: .svg, .png, .pdf or .dot")
    shell = add(
        "shell", lambda options: run_shell(options), "ask queries one after another, with completion and history"
    )
    complete = add("complete", run_complete, "list the likeliest missing facts, with their evidence")
    complete.add_argument("--model", metavar="DIR", required=True, help="a fuzzy model, from folq-train")
    complete.add_argument("--relation", action="append", metavar="R", help="only its facts; may be repeated")
    complete.add_argument(
        "--top", type=int, default=DEFAULT_FACTS, metavar="N", help="most facts (default: %(default)s)"
    )
    complete.add_argument("--format", choices=("table", *WRITERS), default="table")
    evaluate = add("eval", _evaluate, "measure a model on held-out facts")
    evaluate.add_argument("--split", choices=EVALUATED_SPLITS, help="default: test, or valid if there is none")
    evaluate.add_argument("--stored", choices=STORED_FACTS, default="train", help="facts that a backend may consult")
    evaluate.add_argument("--relation", action="append", metavar="R", help="only its facts; may be repeated")
    evaluate.add_argument("--shape", choices=SHAPES, action="append", help="may be repeated (default: all 14)")
    evaluate.add_argument("--links", action="store_true", help="rank each held-out fact from both ends, by relation")
    evaluate.add_argument("--per-shape", type=int, metavar="N", help="most queries of each shape (default: all)")
    evaluate.add_argument("--report", metavar="FILE", help="also write charts of the training run, as .html")
    rules = add("rules", _rules, "list the path rules that a fuzzy model has mined", graph=False)
    rules.add_argument("folder", metavar="DIR", nargs="?", help="a model, from folq-train")
    rules.add_argument("--model", metavar="DIR", help="the same, as other commands take it")
    rules.add_argument("--relation", metavar="R", help="only the rules that predict it")
    rules.add_argument("--top", type=int, metavar="N", help="only the N most precise")
    explain = add("explain", _explain, "show a query's formula, normal form and plan", graph=False)
    explain.add_argument("query", metavar="QUERY")
    explain.add_argument("--draw", metavar="FILE", help="also draw the plan: .svg, .png, .pdf or .dot")
    sparql = add("sparql", _sparql, "translate a query to SPARQL, with the graph's full names")
    sparql.add_argument("query", metavar="QUERY")
    info = add("info", _info, "describe a graph")
    subject = info.add_mutually_exclusive_group()
    subject.add_argument("--name", help="describe this entity, relation or type")
    subject.add_argument("--find", metavar="TEXT", help="search the names, labels and descriptions")
    info.add_argument("--all", action="store_true", help="list every relation and type, or everything found")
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

    for subparser in (ask, shell, explain, sparql):
        subparser.add_argument("--rules", action="append", default=[], metavar="FILE", help="rules for every query")
    for subparser in (ask, sparql):
        subparser.add_argument("--param", type=pair, action="append", default=[], metavar="K=V", help="the value of $K")
    for subparser in (ask, shell, evaluate):
        subparser.add_argument("--model", metavar="DIR", required=subparser is evaluate, help="from folq-train")
        subparser.add_argument("--beam", type=int, metavar="N", help="fuzzy: sources to predict from at each hop")
        subparser.add_argument(
            "--caution", type=float, default=1, metavar="C", help="times the odds of what `not` excludes"
        )
    for subparser in (ask, shell, complete, evaluate):
        subparser.add_argument("--device", metavar="D", help="default: CUDA if present")
    for subparser in (ask, shell, evaluate, explain):
        subparser.add_argument("--union", choices=UNIONS, default="dnf", help="how `or` is lowered")
    for subparser in (evaluate, rules, draw):
        subparser.add_argument("--format", choices=("table", "json"), default="table")
    return run(parser, _with_descending_columns(sys.argv[1:] if arguments is None else arguments))


def _with_descending_columns(arguments: Sequence[str]) -> list[str]:
    """argparse would take the column of `--order-by -Shared` for an option."""
    joined: list[str] = []
    for argument in arguments:
        if joined[-1:] == ["--order-by"] and not argument.startswith("--"):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined


def _evaluate(options: Namespace) -> None:
    if options.links and (options.shape or options.per_shape or options.report):
        raise folq.FolqError("--links takes no --shape, --per-shape or --report", hint="Those are for whole queries.")
    with shared_under_torchrun() as is_main:
        graph = load_graph(options)
        model = folq.load_model(options.model, options.device)
        if options.links:
            links = folq.evaluate_links(model, graph, options.relation, split=options.split, stored=options.stored)
            print(json.dumps(links.to_dict(), indent=2) if options.format == "json" else links)
            return
        settings = {
            name: getattr(options, name) for name in ("split", "stored", "union", "per_shape", "beam", "caution")
        }
        result = folq.evaluate(model, graph, shapes=options.shape, relations=options.relation, **settings)
        print(json.dumps(result.to_dict(), indent=2) if options.format == "json" else result)
    if options.report and is_main:
        folq.report(model, options.report, result)


def _rules(options: Namespace) -> None:
    if (options.folder is None) == (options.model is None):
        raise folq.FolqError("name one model", hint="Write: folq rules DIR, where DIR is from folq-train.")
    check_top(options.top)
    rules = folq.load_model(options.folder or options.model, "cpu").rules(options.relation)[: options.top]
    print(json.dumps(list(map(asdict, rules)), indent=2) if options.format == "json" else rules)


def _explain(options: Namespace) -> None:
    query = folq.query(options.query, options.union, rules=load_rules(options))
    print(printable_lines(query.explain()))
    if options.draw:
        query.draw().save(options.draw)


def _sparql(options: Namespace) -> None:
    query = folq.query(options.query, rules=load_rules(options))
    print_data(query.to_sparql(load_graph(options), params=dict(options.param)))


def _info(options: Namespace) -> None:
    graph = load_graph(options)
    if options.find is not None:
        print(find_any(graph, options.find, options.all))
        return
    print(graph.describe(options.name, all=options.all))
    if options.name is not None:
        return
    if len(graph.splits) > 1 and (unseen := len(graph) - len(learnable(graph))):
        print(f"{unseen:,} held-out facts have names that train lacks; evaluation leaves them out")
    if graph.published is not None:
        found = [split for split in SPLITS if (graph.published / f"{split}-queries.pkl").exists()]
        print("published queries:", ", ".join(found) or "none")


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
