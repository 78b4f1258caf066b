"""`kg.add` of a few facts to a million and the next query, against building the graph and its index anew.

python benchmarks/adding.py
"""

from itertools import count

import numpy as np
from timing import finish, meets, side_by_side

import folq
from folq.graph.vocabulary import Vocabulary

FACTS, ENTITIES, RELATIONS, BAR = 1_000_000, 200_000, 50, 20
QUERIES = {
    "one hop": "r1($new, ?X)",
    "two hops and a negation": "exists V: r1($new, V) and r2(V, ?X) and not r3(?X, $new)",
    "a relation's whole range": "r1($new, ?X) and exists V: r2(V, ?X)",
}


def compare(label, graph, numbers):
    query = folq.query(QUERIES[label])

    def add_and_ask():
        new = f"new{next(numbers)}"
        graph.add([(new, "r1", "e1"), (new, "r1", "e2"), ("e1", "r2", new), (new, "r2", "e1"), (new, new, "e3")])
        assert query.answer(graph, params={"new": new})
        return new

    def rebuild_and_ask():
        names = (Vocabulary(names) for names in (graph.entities, graph.relations))
        assert query.answer(folq.Graph(*names, graph.splits), params={"new": first})

    first = add_and_ask()
    times = side_by_side(5, rebuilt=rebuild_and_ask, extended=add_and_ask)
    return meets(f"{label}: rebuilt, and extended", times["rebuilt"], times["extended"], BAR)


if __name__ == "__main__":
    ids = np.random.default_rng(0).integers([ENTITIES, RELATIONS, ENTITIES], size=(FACTS, 3))
    graph, numbers = folq.load((f"e{h}", f"r{r}", f"e{t}") for h, r, t in ids.tolist()), count()
    finish(compare(label, graph, numbers) for label in QUERIES)
