"""How many missing links an answer needs, against trying every proof."""

import random
from itertools import pairwise, product

import numpy as np
import pytest

import folq
from folq.backends.protocol import Batch, roots_of
from folq.engine.names import resolve
from folq.evaluation.hardness import missing_links
from folq.graph.sets import Sets


def hardness(text, stored, missing):
    graph, program = folq.Graph.from_names({"train": stored, "test": missing}), folq.query(text).program
    batch = Batch(roots_of(program.plans), np.array([resolve(program, graph, {}, None).ids]))
    everyone = Sets.from_lists([range(len(graph.entities))])
    return dict(zip(graph.entities, missing_links(batch, everyone, graph.edges(), graph.edges("train")), strict=True))


@pytest.mark.parametrize("length", [3, 4, 5, 9])
def test_a_long_chain_needs_all_its_missing_links(length):
    terms = ["e0", *(f"X{i}" for i in range(1, length)), "?Y"]
    text = f"exists {', '.join(terms[1:-1])}: " + " and ".join(f"r({a}, {b})" for a, b in pairwise(terms))
    chain = [(f"e{i}", "r", f"e{i + 1}") for i in range(length)]
    found = hardness(text, [("a", "r", "b")], chain)
    assert {name: count for name, count in found.items() if count} == {f"e{length}": length}
    assert hardness(text, chain[1:2], chain[:1] + chain[2:])[f"e{length}"] == length - 1


@pytest.mark.parametrize(
    "alternatives",
    [
        ["p a X, q X Z, r b Z, s Z ?Y, t c ?Y"],
        ["p a X, q X Z, r Z ?Y, s c ?Y", "t b X, q X Z, r Z ?Y, p ?Y a"],
        ["p ?Y X, q X Z, r Z ?Y, s a X, t b Z"],
    ],
)
def test_the_count_is_that_of_the_proof_that_lacks_fewest_links(alternatives):
    bodies = [[atom.split() for atom in body.split(", ")] for body in alternatives]
    text = "exists X, Z: " + " or ".join(" and ".join(f"{r}({h}, {t})" for r, h, t in body) for body in bodies)
    rng, seen = random.Random(0), set()
    for _ in range(30):
        facts = rng.sample(list(product("abc", "pqrst", "abc")), 28)
        stored, counts = set(facts[:5]), {entity: [] for entity in "abc"}
        for body, (x, z, y) in product(bodies, product("abc", repeat=3)):
            values = {"X": x, "Z": z, "?Y": y}
            links = [(values.get(h, h), r, values.get(t, t)) for r, h, t in body]
            if all(link in facts for link in links):
                counts[y].append(sum(link not in stored for link in links))
        expected = {entity: min(found, default=0) for entity, found in counts.items()}
        assert hardness(text, facts[:5], facts[5:]) == expected
        seen.update(expected.values())
    assert {0, 2, 3, 4} <= seen
