"""`folq demo`: hide some facts, train on the rest, and see which come back."""

import random

import folq
from folq.io.sources import WORLD

QUESTION = 'exists C: on_continent(C, "South America") and city_in(?City, C)'
_HIDDEN_SHARE = 0.2
_PREDICTIONS = 20


def demo() -> None:
    world = folq.load(WORLD)
    located = [fact for fact in world.triples() if fact[1] == "city_in"]
    hidden = set(random.Random(0).sample(located, round(_HIDDEN_SHARE * len(located))))
    graph = folq.load(fact for fact in world.triples() if fact not in hidden)
    print(f"The world graph has {len(world):,} facts. We hide the country of {len(hidden)} random cities.")
    print(flush=True)  # Before training writes to stderr.

    model = folq.train(graph)

    query = folq.query(QUESTION)
    stored = [answer.entity for answer in query.answer(graph)]
    lost = {answer.entity for answer in query.answer(world)}.difference(stored)
    print(f"\nWhich large cities lie in a South American country?\n\n    {QUESTION}\n")
    print(f"The stored facts give {len(stored)}: {', '.join(stored[:6])}, ...")
    print(f"Hiding facts lost {len(lost)} more. The model's best guesses, of {len(graph.entities):,} entities:\n")
    predicted = query.answer(graph, model, top=_PREDICTIONS, new_only=True)
    header, *lines = predicted.to_text().splitlines()
    print(f"    {header}")
    for line, answer in zip(lines, predicted, strict=False):
        print(f"    {line}{'  <- hidden, came back' if answer.entity in lost else ''}")
    missed = lost.difference(answer.entity for answer in predicted)
    print(f"\n{len(lost) - len(missed)} of the {len(lost)} hidden answers came back in the top {_PREDICTIONS}.")
    if missed:
        print(f"Missed: {', '.join(sorted(missed))}")
    print("\nAsk your own: folq ask world 'speaks(?Country, Portuguese)'")
