"""Model counting, against adding up every world."""

import math
import random
from itertools import product

import numpy as np
import pytest

from folq.engine.probability import Circuit, counting, keys_of, negated, worlds


def random_circuit(seed, fact_count=7):
    """The circuit, its wires, and their probabilities by enumeration."""
    rng, circuit = random.Random(seed), Circuit()
    chances = np.array([rng.choice([rng.random(), rng.random(), rng.random(), 0, 1]) for _ in range(fact_count)])
    cases = np.array(list(product([False, True], repeat=fact_count)))
    weights = np.where(cases, chances, 1 - chances).prod(1)
    keys = keys_of(map(str, range(fact_count)))
    wires = [*circuit.facts(keys, chances), *circuit.facts(keys, chances)]
    truths = [*cases.T, *cases.T]
    for _ in range(4):
        gates = [[(rng.randrange(len(wires)), rng.random() < 0.3) for _ in range(rng.randint(0, 5))] for _ in range(4)]
        thresholds = [rng.choice([1, 1, 2, len(gate)]) for gate in gates]
        owners = np.array([owner for owner, gate in enumerate(gates) for _ in gate], int)
        inputs = np.array([negated(wires[at]) if flip else wires[at] for gate in gates for at, flip in gate], int)
        wires += list(circuit.at_least(np.array(thresholds), owners, inputs))
        for gate, threshold in zip(gates, thresholds, strict=True):
            truths.append(sum((truths[at] ^ flip for at, flip in gate), np.zeros(len(cases))) >= threshold)
    possible = np.array(truths)[:, weights > 0]
    return circuit, np.array(wires), np.array(truths) @ weights, possible.all(1), ~possible.any(1)


@pytest.mark.parametrize("enumerates", [True, False])
def test_exact_counting_equals_enumeration(enumerates, monkeypatch):
    if not enumerates:
        monkeypatch.setattr(counting, "_enumeration_cost", lambda _: math.inf)
    for seed in range(100):
        circuit, wires, expected, certain, impossible = random_circuit(seed)
        found = circuit.probabilities(wires)
        assert found.is_exact.all()
        np.testing.assert_allclose(found.probabilities, expected, atol=1e-6)
        assert ((found.probabilities == 1) == certain).all()
        assert ((found.probabilities == 0) == impossible).all()


def test_sampling_is_close_and_depends_only_on_the_meaning():
    sampled = 0
    for seed in range(60):
        circuit, wires, expected, *_ = random_circuit(seed)
        found, opposite = (circuit.probabilities(own, effort=0) for own in (wires, negated(wires)[::-1]))
        np.testing.assert_allclose(found.probabilities, expected, atol=0.02)
        np.testing.assert_allclose(found.probabilities + opposite.probabilities[::-1], 1, atol=1e-6)
        sampled += (~found.is_exact).sum()
    assert sampled > 100


def test_many_rare_facts_are_sampled_without_bias():
    bits = worlds.sample(keys_of(map(str, range(10_000))), np.full(10_000, 0.01))
    shares = worlds.estimate(worlds.count_true(np.bitwise_or.reduce(bits.reshape(100, 100, -1))))
    assert shares.mean() == pytest.approx(1 - 0.99**100, abs=0.002)
    assert shares.std() < 0.007


def test_only_what_is_certain_has_probability_one():
    circuit = Circuit()
    facts = circuit.facts(keys_of(map(str, range(500))), np.full(500, 0.9))
    roots = circuit.any_of(np.zeros(500, int), facts, 1), circuit.all_of(np.zeros(500, int), negated(facts), 1)
    nearly, hardly = circuit.probabilities(np.concatenate(roots)).probabilities.astype(np.float32)
    assert 0.999 < nearly < 1
    assert 0 < hardly < 0.001
