"""Predictions about entities that the model has never seen, from a few facts given through `kg.add`.

    python benchmarks/new_entities.py DATA [SEED]

5% of the entities are held out with all their facts. Each comes back with 3 facts, and the rest are to be found.
The baselines are relation frequency, and a model that is trained again with the 3 facts. Some facts among old
entities are hidden too, to show whether new entities crowd out their answers.
"""

import random
import sys
from collections import defaultdict

import numpy as np

import folq
from folq.engine.evaluators import evaluator_for
from folq.evaluation.hardness import frequency_baseline
from folq.evaluation.protocol import metrics_of, ranks_of
from folq.evaluation.sampler import Queries, one_hop
from folq.graph.sets import Sets

SHARE, FACTS_GIVEN = 0.05, 3


def split(whole, rng):
    """The facts among old entities, those given about new ones, and those to be found."""
    new = set(rng.sample(whole.entities, round(SHARE * len(whole.entities))))
    old, about = [], defaultdict(list)
    for fact in whole.triples():
        ends = new.intersection(fact[::2])
        if len(ends) < 2:
            (about[ends.pop()] if ends else old).append(fact)
    for facts in about.values():
        rng.shuffle(facts)
    given = [fact for facts in about.values() for fact in facts[:FACTS_GIVEN]]
    wanted, hidden = [fact for facts in about.values() for fact in facts[FACTS_GIVEN:]], round(SHARE * len(old))
    rng.shuffle(old)
    return new, old[hidden:], given, wanted + old[:hidden]


def main(data, seed="0"):
    new, old, given, wanted = split(folq.load(data), random.Random(int(seed)))
    graph = folq.load(old)
    model = folq.train(graph, progress=False)
    graph.add(given)
    retrained = folq.train(graph, progress=False)

    wanted = [fact for fact in wanted if {fact[0], fact[2]} <= set(graph.entities) and fact[1] in graph.relations]
    judged = folq.Graph.from_names({"train": list(graph.triples()), "test": wanted})
    stored = judged.edges("train")
    queries = one_hop(judged.edges(), stored)
    is_new = np.array([name in new for name in judged.entities])
    owners, answers = queries.answers.pairs()
    from_new = is_new[queries.ids[owners, 0]]
    kinds = {
        "from a new entity": from_new,
        "to a new entity": is_new[answers],
        "among old entities": ~from_new & ~is_new[answers],
    }
    print(f"{len(new)} new entities, {len(given)} facts given, {len(wanted):,} to find")
    print(f"{'MRR (Hits@10) in %':<22}{'never trained on':>18}{'trained again':>18}{'frequency':>18}")
    for label, kept in kinds.items():
        hard = Sets.from_pairs(owners[kept], answers[kept], len(queries))
        others = judged.edges().follow(*queries.ids.T).without(hard)
        part = Queries("1p", queries.ids, hard, others).take(hard.counts > 0)
        runs = [evaluator_for(trained, judged, stored).scores(part.batch()) for trained in (model, retrained)]
        runs.append(frequency_baseline(judged, stored).scores(part.batch()))
        figures = (metrics_of(part, ranks_of(part, scores)) for scores in runs)
        print(f"{label:<22}" + "".join(f"{f'{100 * m.mrr:.1f} ({100 * m.hits10:.1f})':>18}" for m in figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
