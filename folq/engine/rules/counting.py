"""The probabilities of gates, by the cheapest method that each allows.

1. One that rests on few facts is evaluated in every world of those.
2. One with no cycle or number below it goes to `folq.engine.probability`, which counts exactly where it can.
3. The rest are estimated from the same sampled worlds as that uses.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from folq import limits
from folq.backends.devices.host import BELOW_ONE
from folq.engine import probability
from folq.engine.probability import Circuit, Estimates, negated, worlds
from folq.engine.rules.gates import AllOf, AnyOf, AtLeast, Fact, Gates, Negation, Total, inputs_of
from folq.engine.rules.worlds import Cone, as_bits, as_truths
from folq.graph.sets import Floats

_MOST_ENUMERATED = 18
_ENUMERATION_EFFORT = 1 << 33  # Bits of gates: about a second.
_LEAST_BITS = 1 << 14  # What a gate costs, however few its worlds.
_BITS_PER_VALUE = 256  # An aggregate's member costs this many bits in each world.
_BITS_AT_ONCE = 1 << 30
_DEEPEST_CIRCUIT = 256


def probabilities(gates: Gates, roots: Sequence[int]) -> Estimates:
    settled = Cone(gates, roots).certainties()
    exact = {root: float(settled[root]) for root in roots if root in settled}
    cone = Cone(gates, (root for root in roots if root not in exact), settled)
    supports, depths = _measured(cone)
    waiting = [root for root in dict.fromkeys(roots) if root not in exact]
    estimated: dict[int, float] = {}
    if plain := [root for root in waiting if depths[root] <= _DEEPEST_CIRCUIT]:
        counted = _counted(Cone(gates, plain, settled), plain, depths)
        for root, chance, is_exact in zip(
            plain, counted.probabilities.tolist(), counted.is_exact.tolist(), strict=True
        ):
            (exact if is_exact else estimated)[root] = chance
    exact |= _enumerated(
        cone, {root: own for root in waiting if root not in exact and (own := supports[root]) is not None}
    )
    if rest := [root for root in waiting if root not in exact and root not in estimated]:
        estimated |= zip(rest, _sampled(Cone(gates, rest, settled), rest).tolist(), strict=True)
    found = estimated | exact
    return Estimates(np.array([found[root] for root in roots]), np.array([root in exact for root in roots], bool))


def as_stored(gates: Gates, numbers: Sequence[int]) -> list[Any]:
    """The truth or value of each gate in the world that has all the stored facts and no others."""
    cone = Cone(gates, numbers)
    values = cone.in_worlds({number: int(fact.is_stored) for number, fact in cone.facts().items()}, 1)
    return [values[number] for number in numbers]


def _measured(cone: Cone) -> tuple[dict[int, frozenset[int] | None], dict[int, float]]:
    """For each gate: the facts below it, if few; and its depth, which is infinite above a cycle or a number."""
    supports: dict[int, frozenset[int] | None] = {}
    depths: dict[int, float] = {}
    for component in cone.components:
        gate = cone.gates[component[0]]
        below = [source for number in component for source in cone.inputs(number) if source in depths]
        support: frozenset[int] | None = frozenset(component if isinstance(gate, Fact) else ())
        for source in below:
            own = supports[source]
            support = None if support is None or own is None or len(both := support | own) > _MOST_ENUMERATED else both
        depth = 1 + max(map(depths.__getitem__, below), default=-1)
        if cone.is_cycle(component) or not isinstance(gate, Fact | AllOf | AnyOf | AtLeast | Negation):
            depth = 0 if component[0] in cone.settled else np.inf
        for number in component:
            supports[number], depths[number] = support, depth
    return supports, depths


def _counted(cone: Cone, roots: Sequence[int], depths: Mapping[int, float]) -> Estimates:
    circuit, facts = Circuit(), cone.facts()
    wires = np.zeros(len(cone.gates.all), np.int64)
    wires[list(facts)] = circuit.facts(*_keys_and_chances(facts))
    levels = defaultdict(list)
    for (number,) in cone.components:
        if number in cone.settled:
            wires[number] = probability.TRUE if cone.settled[number] else probability.FALSE
        elif number not in facts:
            levels[depths[number]].append(number)
    for _, numbers in sorted(levels.items()):
        # Its one kind of gate is a threshold. `and` is a negated `or` of negations, and so is `not` of one input.
        level = [cone.gates[number] for number in numbers]
        inputs = list(map(inputs_of, level))
        owners = np.arange(len(level)).repeat(list(map(len, inputs)))
        is_and, is_not = (np.array([isinstance(gate, kind) for gate in level]) for kind in (AllOf, Negation))
        read = wires[[source for own in inputs for source in own]]
        thresholds = np.array([gate.threshold if isinstance(gate, AtLeast) else 1 for gate in level])
        made = circuit.at_least(thresholds, owners, np.where(is_and[owners], negated(read), read))
        wires[numbers] = np.where(is_and | is_not, negated(made), made)
    return circuit.probabilities(wires[list(roots)])


def _keys_and_chances(facts: Mapping[int, Fact]) -> tuple[probability.Keys, Floats]:
    keys = np.array([fact.key for fact in facts.values()], np.uint64)
    return keys, np.array([fact.probability for fact in facts.values()])


def _cost(cone: Cone) -> int:
    """Bits of work, and at most that much memory, for each world."""
    gates = (cone.gates[number] for component in cone.components for number in component)
    members = (len(inputs_of(gate)) for gate in gates if isinstance(gate, Total | AtLeast))
    return len(cone) + _BITS_PER_VALUE * sum(members)


def _enumerated(whole: Cone, supports: Mapping[int, frozenset[int]]) -> dict[int, float]:
    """As many roots as the effort covers, from those with the fewest facts. Those with the same facts go together."""
    alike = defaultdict(list)
    every = frozenset[int]().union(*supports.values())
    for root, support in supports.items():
        alike[every if len(every) <= _MOST_ENUMERATED else support].append(root)
    found: dict[int, float] = {}
    effort = _ENUMERATION_EFFORT
    for support, roots in sorted(alike.items(), key=lambda pair: len(pair[0])):
        cone, count = Cone(whole.gates, roots, whole.settled), 1 << len(support)
        cost = _cost(cone) * count
        effort -= max(cost, len(cone) * _LEAST_BITS)
        if effort < 0:
            break
        facts = cone.facts()
        values = cone.in_worlds(dict(zip(facts, _assignments(len(facts)), strict=True)), count)
        weights = np.ones(1)
        for fact in facts.values():
            weights = np.concatenate([weights * (1 - fact.probability), weights * fact.probability])
        for root in roots:
            holds = as_truths([values[root]], count)[0]
            found[root] = 1 if holds.all() else min(float(weights[holds].sum()), BELOW_ONE)
    return found


@cache
def _assignments(facts: int) -> list[int]:
    """World w has the facts whose bits are set in w."""
    return [as_bits(np.arange(1 << facts) >> bit & 1 == 1) for bit in range(facts)]


def _sampled(cone: Cone, roots: Sequence[int]) -> Floats:
    facts, cost = cone.facts(), _cost(cone)
    limits.WORK.check(cost * worlds.WORDS // 256)
    keys, chances = _keys_and_chances(facts)
    true_counts = np.zeros(len(roots), np.int64)
    step = max(1, _BITS_AT_ONCE // (worlds.WORD * max(cost, 8 * len(facts))))
    for first in range(0, worlds.WORDS, step):
        words = range(first, min(first + step, worlds.WORDS))
        drawn = (int.from_bytes(row.tobytes(), "little") for row in worlds.sample(keys, chances, words))
        values = cone.in_worlds(dict(zip(facts, drawn, strict=True)), worlds.WORD * len(words))
        true_counts += [values[root].bit_count() for root in roots]
    return worlds.estimate(true_counts)
