"""The best missing pairs of a relation, against asking about every entity in turn.

    python benchmarks/pairs.py DATA MODEL RELATION [TOP] [MOST_SOURCES]

The loop asks from both ends. In a graph with more than MOST_SOURCES entities, it keeps to that many for each end:
those that have the relation, then others of their types. The bars are all the best pairs, and 5 s.
"""

import copy
import heapq
import sys
from time import process_time

from timing import finish

import folq


def sources(graph, holders, most):
    kinds = {kind for name in holders for kind in graph.types_of(name)}
    ranked = sorted(graph.entities, key=lambda name: (name not in holders, kinds.isdisjoint(graph.types_of(name))))
    return ranked[:most]


def main(data, folder, relation, top="100", most="3000"):
    graph, model, count = folq.load(data), folq.load_model(folder), int(top)
    facts = [fact for fact in graph.triples() if fact[1] == relation]
    folq.query("$r($a, ?B)").answer(graph, copy.copy(model), params={"r": relation, "a": facts[0][0]})  # Loads kernels.
    started = process_time()
    found = folq.query("$r(?A, ?B)").answer(graph, model, params={"r": relation}, new_only=True, top=count)
    seconds = process_time() - started

    scores = {}
    for place, query in ((0, folq.query("$r($e, ?B)")), (2, folq.query("$r(?A, $e)"))):
        for name in sources(graph, {fact[place] for fact in facts}, int(most)):
            for row in query.answer(graph, model, params={"r": relation, "e": name}, new_only=True, top=count):
                scores[(row.entity, name) if place else (name, row.entity)] = row.score
    best = heapq.nlargest(count, scores, key=scores.get)
    pairs = {row.values for row in found}
    missed = [pair for pair in best if pair not in pairs and scores[pair] > found[-1].score + 1e-4]
    print(f"found {len(best) - len(missed)} of the best {len(best)} pairs in {seconds:.2f} s (bars: all, and 5 s)")
    yield not missed and seconds <= 5


if __name__ == "__main__":
    finish(main(*sys.argv[1:]))
