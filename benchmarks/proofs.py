"""What one proof costs, for rows of the 14 shapes and of a `forall`.

    python benchmarks/proofs.py DATA [MODEL]

The bars are 50 ms under a model, and 2 ms with none. Times are processor time, after the query has been answered.
"""

import json
import sys
from statistics import median
from time import process_time

from timing import finish

import folq


def milliseconds(answer):
    started = process_time()
    answer.why()
    return 1000 * (process_time() - started)


def universal(query):
    """From r(a, ?X): the entities that have the relation, all of whose targets are a's too."""
    (atom,) = query.program.conjuncts[0].literals
    relation = json.dumps(atom.relation.name)
    is_forward = atom.tail in query.program.answers
    anchor = json.dumps((atom.head if is_forward else atom.tail).name)
    own, its = (f"{relation}({end}, Y)" if is_forward else f"{relation}(Y, {end})" for end in ("?X", anchor))
    return f"(exists Y: {own}) and forall Y: {own} -> {its}"


def main(data, folder=None):
    graph, model = folq.load(data), folder and folq.load_model(folder)
    queries = folq.sample(graph, count=3)
    queries["forall"] = [folq.query(universal(query)) for query in queries["1p"]]
    queries["1p"][0].answer(graph, model)[-1].why()  # Builds the indexes and loads the kernels.
    bar = 50 if model else 2
    for shape, own in queries.items():
        results = [query.answer(graph, model) for query in own]
        times = [milliseconds(answers[place]) for answers in results if len(answers) for place in (0, -1)]
        print(f"{shape:<7} median {median(times):6.2f} ms   most {max(times):6.2f} ms   (bar {bar} ms)", flush=True)
        yield median(times) <= bar


if __name__ == "__main__":
    finish(main(*sys.argv[1:]))
