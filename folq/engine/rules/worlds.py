"""Evaluating gates in many worlds at once. A Boolean gate's worlds are the bits of one Python integer."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from operator import and_, or_
from typing import Any, assert_never

import numpy as np

from folq.compiler.rules.components import components
from folq.engine.rules.aggregates import aggregate_in_worlds
from folq.engine.rules.gates import (
    AllOf,
    AnyOf,
    AtLeast,
    Calculation,
    Fact,
    Gate,
    Gates,
    Negation,
    Number,
    Test,
    Total,
    inputs_of,
)
from folq.graph import quantities
from folq.graph.sets import Mask

type Rule = Callable[[Gate, Mapping[int, Any]], Any]
"""From a gate and its inputs' values to its own."""

IMPOSSIBLE, UNCERTAIN, CERTAIN = 0b00, 0b10, 0b11


class Cone:
    """The gates that some roots rest on, each cycle together, inputs first. Nothing below a `settled` gate is in it."""

    def __init__(self, gates: Gates, roots: Iterable[int], settled: Mapping[int, bool] = {}) -> None:
        self.gates, self.settled = gates, settled
        self.components = components(roots, self.inputs)

    def __len__(self) -> int:
        return sum(map(len, self.components))

    def inputs(self, number: int) -> Sequence[int]:
        return () if number in self.settled else inputs_of(self.gates[number])

    def is_cycle(self, component: Sequence[int]) -> bool:
        return len(component) > 1 or component[0] in self.inputs(component[0])

    def facts(self) -> dict[int, Fact]:
        numbers = (component[0] for component in self.components)
        return {number: gate for number in numbers if isinstance(gate := self.gates[number], Fact)}

    def in_worlds(self, facts: Mapping[int, int], count: int) -> dict[int, Any]:
        """Each gate's bits or, if it is numeric, its values; given the bits of the facts."""
        every = (1 << count) - 1
        given = {
            number: every * holds
            for component in self.components
            if (holds := self.settled.get(number := component[0])) is not None
        }
        return self._evaluated({**facts, **given}, lambda gate, values: _in_worlds(gate, values, count, every))

    def certainties(self) -> dict[int, bool]:
        """The gates that are true in all worlds, or in none, as far as that shows gate by gate."""
        values = self._evaluated({}, _certainty)
        return {number: value == CERTAIN for number, value in values.items() if value != UNCERTAIN}

    def _evaluated(self, values: dict[int, Any], rule: Rule) -> dict[int, Any]:
        for component in self.components:
            if component[0] in values:
                continue
            if not self.is_cycle(component):
                values[component[0]] = rule(self.gates[component[0]], values)
                continue
            # The least fixed point. A cycle has only `and` and `or`, so bits are only ever set.
            values.update(dict.fromkeys(component, 0))
            readers = defaultdict(list)
            for number in component:
                for source in self.inputs(number):
                    readers[source].append(number)
            stale = set(component)
            while stale:
                for number in sorted(stale):  # In the order of their making, which mostly follows derivations.
                    stale.discard(number)
                    if (value := rule(self.gates[number], values)) != values[number]:
                        values[number] = value
                        stale.update(readers[number])
        return values


def as_bits(truths: Mask) -> int:
    return int.from_bytes(np.packbits(truths, bitorder="little").tobytes(), "little")


def as_truths(bits: Sequence[int], count: int) -> Mask:
    """[gates, worlds]"""
    width = (count + 7) // 8
    packed = np.frombuffer(b"".join(own.to_bytes(width, "little") for own in bits), np.uint8).reshape(len(bits), width)
    return np.unpackbits(packed, axis=1, count=count, bitorder="little").view(bool)


def _in_worlds(gate: Gate, values: Mapping[int, Any], count: int, every: int) -> Any:
    match gate:
        case AllOf(inputs):
            return reduce(and_, map(values.__getitem__, inputs), every)
        case AnyOf(inputs):
            return reduce(or_, map(values.__getitem__, inputs), 0)
        case Negation(operand):
            return every ^ values[operand]
        case AtLeast(threshold, inputs):
            return as_bits(as_truths([values[own] for own in inputs], count).sum(0, np.int32) >= threshold)
        case Test(operator, left, right):
            return as_bits(np.broadcast_to(quantities.compare(operator, values[left], values[right]), count))
        case Number(value):
            return value
        case Total(function, members, amounts):
            are_in = as_truths([values[own] for own in members], count)
            return aggregate_in_worlds(function, are_in, [values[own] for own in amounts])
        case Calculation(operator, left, right):
            return quantities.calculate(operator, values[left], values[right])
        case Fact():
            raise AssertionError("a fact's worlds are given")
        case _:
            assert_never(gate)


def _certainty(gate: Gate, values: Mapping[int, int]) -> int:
    """The low bit says that it must be true, and the high one that it may."""
    match gate:
        case AllOf() | AnyOf():
            return int(_in_worlds(gate, values, 2, CERTAIN))
        case Negation(operand):
            return {IMPOSSIBLE: CERTAIN, CERTAIN: IMPOSSIBLE}.get(values[operand], UNCERTAIN)
        case AtLeast(threshold, inputs):
            states = [values[own] for own in inputs]
            if states.count(CERTAIN) >= threshold:
                return CERTAIN
            return UNCERTAIN if len(states) - states.count(IMPOSSIBLE) >= threshold else IMPOSSIBLE
        case Fact() | Test() | Number() | Total() | Calculation():
            return UNCERTAIN
        case _:
            assert_never(gate)
