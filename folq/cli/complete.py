"""`folq complete`."""

from argparse import Namespace
from typing import Any

from attrs import asdict

import folq
from folq.cli.common import load_graph
from folq.cli.output import print_data
from folq.render.export import WRITERS

_PLACES = "head", "relation", "tail"


def run_complete(options: Namespace) -> None:
    graph = load_graph(options)
    facts = folq.complete(graph, folq.load_model(options.model, options.device), options.relation, top=options.top)
    if options.format == "table":
        print("\n".join(map(str, facts)) or "no missing facts")
        return
    labels = graph.labels
    columns = [*_PLACES, *(("head_label", "tail_label") if labels else ()), "score", "evidence"]
    rows = [_row(fact, labels, options.format) for fact in facts]
    print_data(WRITERS[options.format](columns, rows), end="")


def _row(fact: folq.Fact, labels: dict[str, str], style: str) -> dict[str, Any]:
    assert fact.triple is not None
    row: dict[str, Any] = dict(zip(_PLACES, fact.triple, strict=True))
    if labels:
        row |= {f"{place}_label": labels.get(row[place], row[place]) for place in ("head", "tail")}
    evidence = list(map(asdict, fact.evidence)) if style == "json" else "\n".join(map(str, fact.evidence))
    return row | {"score": fact.probability, "evidence": evidence}
