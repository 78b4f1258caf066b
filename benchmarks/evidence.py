"""Is the evidence what moved the score, and is it quick?

python benchmarks/evidence.py world
python benchmarks/evidence.py edges.sif.gz --model hetionet-model --relation CtD

It takes the best prediction for random one-hop questions, and scores it again without the facts that its evidence
cites. The control removes as many other facts, each at an entity of the cited fact that it stands for.
"""

import argparse
import random
from time import process_time

import numpy as np
from timing import finish

import folq

LEAST_RATIO, MOST_MILLISECONDS = 2, 50
FROM_HEAD, FROM_TAIL, YES_NO = map(folq.query, ["$r($e, ?X)", "$r(?X, $e)", "$r($h, $t)"])


def best_prediction(graph, model, fact, from_tail):
    head, relation, tail = fact
    query, entity = (FROM_TAIL, tail) if from_tail else (FROM_HEAD, head)
    return query.answer(graph, model, params={"r": relation, "e": entity}, new_only=True, top=1)


def score_without(graph, model, triple, rows):
    """`rows` are places in `graph.facts()`."""
    facts = np.delete(graph.facts(), rows, axis=0)
    rest = folq.Graph.of_distinct(graph.entity_names, graph.relation_names, {"train": facts}, {})
    return YES_NO.answer(rest, model, params=dict(zip("hrt", triple, strict=True))).score


def control_for(cited, all_cited, ends, facts, rng):
    """Other facts at the same entities. Where a cited fact has one of the prediction's `ends`, so does its control."""
    free = np.ones(len(facts), bool)
    free[all_cited] = False
    chosen = []
    for own in facts[cited][:, ::2].tolist():
        rng.shuffle(own)
        for entity in [*sorted(own, key=lambda entity: entity not in ends), *ends]:
            if len(others := np.flatnonzero(free & ((facts[:, 0] == entity) | (facts[:, 2] == entity)))):
                chosen.append(rng.choice(others))
                free[chosen[-1]] = False
                break
    return chosen


def check_removal(graph, model, predictions, rng):
    facts, places = graph.facts(), {triple: place for place, triple in enumerate(graph.triples())}
    explained = [fact for fact in predictions if fact.evidence]
    mean = np.mean([fact.probability for fact in explained])
    print(f"{len(explained)} of {len(predictions)} predictions have evidence; their mean probability is {mean:.3f}")
    for label, count in (("all reasons", None), ("the best reason", 1)):
        falls = []
        for fact in explained:
            cited, all_cited = (
                sorted({places[triple] for reason in reasons for triple in reason.facts})
                for reasons in (fact.evidence[:count], fact.evidence)
            )
            ends = graph.entity_names.lookup(fact.triple[::2]).tolist()
            removals = cited, control_for(cited, all_cited, ends, facts, rng)
            falls.append([fact.probability - score_without(graph, model, fact.triple, rows) for rows in removals])
        own, control = np.mean(falls, axis=0)
        lower = np.mean([fall > max(0, other) for fall, other in falls])
        passed = own > 0 and own >= LEAST_RATIO * control
        figures = f"falls by {own:.4f}, and by {control:.4f} in the control; further in {lower:.0%} of cases"
        print(f"without {label}: {figures}  {'meets' if passed else 'MISSES'} {LEAST_RATIO}x", flush=True)
        yield passed


def check_speed(label, answers):
    times = []
    for answer in answers:
        start = process_time()
        answer.why()
        times.append(1000 * (process_time() - start))
    passed = max(times) <= MOST_MILLISECONDS
    verdict = f"{'meets' if passed else 'MISSES'} {MOST_MILLISECONDS} ms"
    print(f"why(), {label}: median {np.median(times):.1f} ms, longest {max(times):.1f} ms  {verdict}", flush=True)
    return passed


def hub_questions(graph, model):
    """For each relation, whether it joins the heads and tails that have most of its facts."""
    facts = graph.facts()
    for number, relation in enumerate(graph.relations):
        heads, tails = (np.bincount(facts[facts[:, 1] == number, end]).argsort()[::-1][:5] for end in (0, 2))
        for head, tail in zip(heads, tails, strict=False):
            params = {"h": graph.entities[head], "r": relation, "t": graph.entities[tail]}
            yield from YES_NO.answer(graph, model, params=params, new_only=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--model", help="a model's folder (default: train one)")
    parser.add_argument("--relation", help="ask only about this one")
    parser.add_argument("--count", type=int, default=100, help="questions")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    whole = folq.load(options.data)
    if len(whole.splits) == 1 and not options.model:
        whole, _ = whole.split(0.1)  # So that there is something true to predict.
    graph = folq.load(whole.with_splits({"train": whole.facts("train")}))
    model = folq.load_model(options.model) if options.model else folq.train(graph)
    rng = random.Random(options.seed)
    asked = rng.sample([fact for fact in graph.triples() if options.relation in (None, fact[1])], options.count)
    answers = [row for fact in asked for row in best_prediction(graph, model, fact, rng.random() < 0.5)]
    predictions = list(dict.fromkeys(answer.why().facts[0] for answer in answers))
    speeds = [check_speed("these rows", answers)]
    speeds.append(check_speed("between hubs", hub_questions(graph, model)))
    finish([*speeds, *check_removal(graph, model, predictions, rng)])


if __name__ == "__main__":
    main()
