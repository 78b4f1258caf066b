"""Exact answers from text to names, against pyoxigraph's in-memory store on the same queries in SPARQL.

python benchmarks/exact.py DATA [QUERIES_PER_SHAPE]
"""

import sys
from itertools import permutations

import numpy as np
import pyoxigraph
from timing import finish, meets, side_by_side

import folq
from folq.api.sampling import spell
from folq.evaluation.protocol import held_out_queries
from folq.evaluation.shapes import SHAPES
from folq.language.printing import quote

PATTERNS = {
    "triangle": ("exists B, C: ", ["{r}(?A, B)", "{r}(B, C)", "{r}(C, ?A)"]),
    "two columns": ("exists C: ", ["{s}(?A, ?B)", "{t}(?A, C)", "{t}(?B, C)"]),
    "three columns": ("", ["{s}(?A, ?B)", "{s}(?B, ?C)", "?A != ?C"]),
}


def compare(texts, graph, store):
    sparql, found = [folq.query(text).to_sparql() for text in texts], {}

    def theirs():
        found["theirs"] = [len([[term.value for term in row] for row in store.query(text)]) for text in sparql]

    def ours():
        found["ours"] = [len([row.values for row in folq.query(text).answer(graph)]) for text in texts]

    times = side_by_side(3, theirs=theirs, ours=ours)
    assert found["theirs"] == found["ours"]
    return times["theirs"] / len(texts), times["ours"] / len(texts)


def relations_for_patterns(graph):
    """The two commonest relations whose heads are often their tails, and the commonest of the rest."""
    edges, counts = graph.edges(), np.bincount(graph.facts()[:, 1])
    order = np.argsort(-counts).tolist()
    closed = [r for r in order if np.isin(edges.ranges.row(2 * r), edges.ranges.row(2 * r + 1)).mean() > 0.5]
    shared = next(r for r in order if r not in closed and edges.fan_out[2 * r] > 1)
    return {key: quote(graph.relations[r]) for key, r in zip("rst", [*closed[:2], shared], strict=True)}


def main(graph, per_shape):
    (store := pyoxigraph.Store()).load(graph.to_ntriples(), pyoxigraph.RdfFormat.N_TRIPLES)
    sets = held_out_queries(graph, "test", SHAPES, per_shape)[0]
    texts = [spell(queries.shape, ids, graph) for queries in sets for ids in queries.ids]
    yield meets("the 14 shapes, a query", *compare(texts, graph, store), bar=3)
    relations = relations_for_patterns(graph)
    for label, (prefix, atoms) in PATTERNS.items():
        orders = [prefix + " and ".join(order).format(**relations) for order in permutations(atoms)]
        theirs, ours = zip(*(compare([text], graph, store) for text in orders), strict=True)
        yield meets(f"{label}: its best order, our worst", min(theirs), max(ours), bar=1)


if __name__ == "__main__":
    finish(main(folq.load(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 50))
