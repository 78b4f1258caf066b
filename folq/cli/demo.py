"""`folq demo`: hide some facts, train on the rest, and see which come back."""

import random
from textwrap import indent

import folq
from folq.graph.graph import Triple
from folq.io.sources import WORLD
from folq.language.printing import quote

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

    best = predicted[0]
    print(f"\nWhy {best.label}?\n\n{indent(str(best.why()), '    ')}")
    _report_on_all(hidden, graph, model)
    print("\nAsk your own: folq ask world 'speaks(?Country, Portuguese)'")


def _report_on_all(hidden: set[Triple], graph: folq.Graph, model: folq.Model) -> None:
    """Whether or not the question touches them."""
    facts = sorted(hidden)
    queries = [f"city_in({quote(city, always=True)}, ?Country)" for city, _, _ in facts]
    guesses = folq.answer_all(queries, graph, model, top=3, new_only=True)
    countries = [[answer.entity for answer in answers] for answers in guesses]
    first = sum(country in own[:1] for (_, _, country), own in zip(facts, countries, strict=True))
    among = sum(country in own for (_, _, country), own in zip(facts, countries, strict=True))
    print(f"\nOf all {len(facts)} hidden countries, {first} are the model's first guess for their city,")
    print(f"and {among} are among its first three.")
