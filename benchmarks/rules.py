"""Rules, paths and aggregates, from text to a pandas DataFrame, against DuckDB and pyoxigraph on one thread.

python benchmarks/rules.py DATA_FOLDER [COPIES ...]

The folder has WN18RR, Hetionet-part and files/air-routes. With 10 for COPIES, a graph is ten copies of itself.
DuckDB gets its best case: a table for each relation, with names as text and numbers as numbers.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pandas
import pyoxigraph
from timing import finish, meets, side_by_side

import folq
from folq.graph.values import Integer

CLOSURE = """WITH RECURSIVE up(a, b) AS (
    SELECT h, t FROM _hypernym {} UNION SELECT up.a, next.t FROM up JOIN _hypernym next ON up.b = next.h
) SELECT {} FROM up"""
SHARED = """SELECT one.h, other.h, count(*) FROM DaG one JOIN DaG other ON one.t = other.t
WHERE one.h <> other.h GROUP BY ALL HAVING count(*) >= 10"""
RUNWAYS = """SELECT country.t, sum(runways.t) FROM country JOIN runways USING (h) JOIN longest USING (h)
WHERE longest.t >= 8000 GROUP BY ALL"""


class Workload(NamedTuple):
    label: str
    facts: list
    pairs: list
    """Each query in folq, and in SQL."""
    is_whole_graph: bool = True


def facts_of(graph, relations, copies):
    def renamed(name, copy):
        return f"{name}/{copy}" if isinstance(name, str) else Integer(name)

    facts = [fact for fact in graph.triples("train") if fact[1] in relations]
    return [(renamed(h, copy), r, renamed(t, copy)) for copy in range(copies) for h, r, t in facts]


def workloads(folder, copies):
    words = facts_of(folq.load(folder / "WN18RR"), {"_hypernym"}, copies)
    yield Workload("the closure", words, [("_hypernym+(?A, ?B)", CLOSURE.format("", "a, b"))])
    chosen = [words[place][0] for place in np.random.default_rng(0).choice(len(words), 20)]
    pairs = [(f'_hypernym+("{word}", ?B)', CLOSURE.format(f"WHERE h = '{word}'", "b")) for word in chosen]
    yield Workload("one word's ancestors", words, pairs, is_whole_graph=False)
    genes = facts_of(folq.load(folder / "Hetionet-part" / "edges.sif.gz"), {"DaG"}, copies)
    text = "?Shared = count(G: DaG(?A, G) and DaG(?B, G)) and ?Shared >= 10 and ?A != ?B"
    yield Workload("pairs that share 10 genes", genes, [(text, SHARED)])
    airports = folq.load(nodes=folder / "files" / "air-routes" / "air-routes-latest-nodes.csv")
    text = "?Sum = sum(N, A: exists L: country(A, ?C) and runways(A, N) and longest(A, L) and L >= 8000) and ?Sum > 0"
    yield Workload(
        "a filter and a sum", facts_of(airports, {"country", "runways", "longest"}, copies), [(text, RUNWAYS)]
    )


def compare(workload, copies):
    graph, database = folq.load(workload.facts), duckdb.connect(config={"threads": 1})
    for relation in graph.relations:
        rows = [(h, t if isinstance(t, str) else int(t)) for h, r, t in workload.facts if r == relation]
        database.from_df(pandas.DataFrame(rows, columns=["h", "t"])).create(relation)
    (store := pyoxigraph.Store()).load(graph.to_ntriples(), pyoxigraph.RdfFormat.N_TRIPLES)
    sparql, sizes = [folq.query(text).to_sparql(graph) for text, _ in workload.pairs], {}

    def ours():
        sizes["folq"] = [len(folq.query(text).answer(graph).to_pandas()) for text, _ in workload.pairs]

    def duck():
        sizes["DuckDB"] = [len(database.sql(sql).df()) for _, sql in workload.pairs]

    def oxigraph():
        sizes["pyoxigraph"] = [
            len(pandas.DataFrame([term.value for term in row] for row in store.query(text))) for text in sparql
        ]

    times = side_by_side(7, folq=ours, DuckDB=duck) | side_by_side(1 if copies > 1 else 3, pyoxigraph=oxigraph)
    assert sizes["folq"] == sizes["DuckDB"] == sizes["pyoxigraph"], sizes
    for rival, bar in {"DuckDB": 2, "pyoxigraph": 1 if workload.is_whole_graph else 0}.items():
        each = (times[name] / len(workload.pairs) for name in (rival, "folq"))
        yield meets(f"{workload.label}, x{copies}: {rival}", *each, bar=bar)


if __name__ == "__main__":
    sizes = list(map(int, sys.argv[2:])) or [1, 10]
    finish(met for copies in sizes for own in workloads(Path(sys.argv[1]), copies) for met in compare(own, copies))
