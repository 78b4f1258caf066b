"""The lineage of rows that rules derive: a circuit over uncertain facts, which may have cycles and numbers.

A Boolean gate is true in some worlds. A numeric one, which is an aggregate or is computed from one, has a value in
each. What is certain is folded away as it is met, so a graph with few uncertain facts makes few gates.
"""

from collections.abc import Iterable, Sequence
from math import prod
from typing import assert_never

import numpy as np
from attrs import define, frozen

from folq import limits
from folq.graph import quantities
from folq.graph.quantities import Quantities

FALSE, TRUE = 0, 1


@frozen
class Fact:
    key: int
    probability: float
    is_stored: bool


@frozen
class AllOf:
    inputs: Sequence[int]


@define
class AnyOf:
    """That of a derived row gains an input with each derivation, which is how cycles arise."""

    inputs: list[int]


@frozen
class Negation:
    input: int


@frozen
class AtLeast:
    threshold: int
    inputs: Sequence[int]


@frozen
class Test:
    operator: str
    left: int
    right: int


@frozen(eq=False)
class Number:
    value: Quantities


@frozen
class Total:
    """An aggregate of the `values` whose `members` are true."""

    function: str
    members: Sequence[int]
    values: Sequence[int]


@frozen
class Calculation:
    operator: str
    left: int
    right: int


type Gate = Fact | AllOf | AnyOf | Negation | AtLeast | Test | Number | Total | Calculation


def inputs_of(gate: Gate) -> Sequence[int]:
    match gate:
        case AllOf(inputs) | AnyOf(inputs) | AtLeast(_, inputs):
            return inputs
        case Fact() | Number():
            return ()
        case Negation(operand):
            return (operand,)
        case Test(_, left, right) | Calculation(_, left, right):
            return left, right
        case Total(_, members, values):
            return (*members, *values)
        case _:
            assert_never(gate)


class OverBudget(Exception):
    """There are more gates than a caller that can do with fewer asked for."""


class Gates:
    """Gates by number. `promise` has a rough probability for each, which only guides where to predict links."""

    def __init__(self) -> None:
        self.all: list[Gate] = [AnyOf([]), AllOf(())]
        self.promise = [0.0, 1.0]
        self._numbers: dict[bytes, int] = {}
        self.budget = limits.GATES.value

    def __getitem__(self, number: int) -> Gate:
        return self.all[number]

    def add(self, gate: Gate, promise: float = 1) -> int:
        if len(self.all) >= self.budget:
            limits.GATES.check(len(self.all) + 1)
            raise OverBudget
        self.all.append(gate)
        self.promise.append(promise)
        return len(self.all) - 1

    def all_of(self, inputs: Iterable[int]) -> int:
        kept = [gate for gate in dict.fromkeys(inputs) if gate != TRUE]
        if FALSE in kept:
            return FALSE
        if len(kept) <= 1:
            return kept[0] if kept else TRUE
        return self.add(AllOf(kept), prod(map(self.promise.__getitem__, kept)))

    def any_of(self, inputs: Iterable[int]) -> int:
        kept = [gate for gate in dict.fromkeys(inputs) if gate != FALSE]
        if TRUE in kept:
            return TRUE
        if len(kept) <= 1:
            return kept[0] if kept else FALSE
        return self.add(AnyOf(kept), max(map(self.promise.__getitem__, kept)))

    def negation(self, gate: int) -> int:
        return TRUE + FALSE - gate if gate <= TRUE else self.add(Negation(gate))

    def at_least(self, threshold: int, inputs: Sequence[int]) -> int:
        return TRUE if threshold <= 0 else self.add(AtLeast(threshold, inputs))

    def given(self, promise: float) -> int:
        """True, where what follows from it matters only this much."""
        return TRUE if promise >= 1 else self.add(AllOf(()), promise)

    def number(self, value: Quantities) -> int:
        """`value` is [2]."""
        if (key := value.tobytes()) not in self._numbers:
            self._numbers[key] = self.add(Number(value.reshape(2, 1)))
        return self._numbers[key]

    def test(self, operator: str, left: int, right: int) -> int:
        """Where it can, as Boolean gates alone, which can be counted exactly."""
        totals = {*self._totals(left), *self._totals(right)}
        total = self[number := max(totals)] if len(totals) == 1 else None
        if isinstance(total, Total) and not any(map(self._totals, set(total.values))):
            if total.function in ("count", "min", "max"):
                return self._by_cases(total, operator, left, right)
            is_bound = total.function == "sum" and number in (left, right) and operator not in ("=", "!=")
            if is_bound and (settled := self._by_bounds(total, operator, left, right)) is not None:
                return settled
        return self.add(Test(operator, left, right))

    def has_value(self, number: int) -> int:
        """Given that its aggregates have. Only arithmetic that can fail in some worlds and not others needs a test."""
        trials = np.array([[0, 1], [np.nan, np.nan]])
        is_numeric = all(self._is_numeric(total) for total in self._totals(number))
        if is_numeric and not self._divides_by_total(number):
            return TRUE if quantities.are_values(self._value(number, trials)).all() else FALSE
        return self.test("=", number, number)

    def _is_numeric(self, number: int) -> bool:
        """Whether it is never a date."""
        gate = self[number]
        if isinstance(gate, Total):
            return gate.function == "sum" or all(map(self._is_numeric, set(gate.values)))
        if isinstance(gate, Number):
            return bool(np.isnan(gate.value[1, 0]))
        return all(map(self._is_numeric, inputs_of(gate)))

    def _divides_by_total(self, number: int) -> bool:
        if not isinstance(gate := self[number], Calculation):
            return False
        is_here = gate.operator == "/" and bool(self._totals(gate.right))
        return is_here or self._divides_by_total(gate.left) or self._divides_by_total(gate.right)

    def _totals(self, number: int) -> list[int]:
        gate = self[number]
        if isinstance(gate, Calculation):
            return [*self._totals(gate.left), *self._totals(gate.right)]
        return [number] if isinstance(gate, Total) else []

    def _value(self, number: int, total: Quantities) -> Quantities:
        """Of a gate that rests on one aggregate at most, for each of these values of it."""
        gate = self[number]
        if isinstance(gate, Calculation):
            return quantities.calculate(gate.operator, self._value(gate.left, total), self._value(gate.right, total))
        return gate.value if isinstance(gate, Number) else total

    def _member_values(self, total: Total) -> Quantities:
        nothing = np.empty((2, 0))
        return np.concatenate([nothing, *(self._value(number, nothing) for number in total.values)], axis=1)

    def _by_bounds(self, total: Total, operator: str, left: int, right: int) -> int | None:
        amounts, is_certain = np.nan_to_num(self._member_values(total)[0]), np.equal(total.members, TRUE)
        changes = amounts[~is_certain]
        bounds = quantities.of_numbers(
            amounts[is_certain].sum() + np.array([changes.clip(max=0).sum(), changes.clip(min=0).sum()])
        )
        holds = quantities.compare(operator, self._value(left, bounds), self._value(right, bounds))
        return TRUE if holds.all() else None if holds.any() else FALSE

    def _by_cases(self, total: Total, operator: str, left: int, right: int) -> int:
        """More members move such an aggregate one way through its cases. So a run of cases is two thresholds."""
        members = total.members
        if total.function == "count":
            doubted = [member for member in members if member != TRUE]
            cases = quantities.of_numbers(np.arange(len(members) - len(doubted), len(members) + 1.0))

            def reaches(case: int) -> int:
                return self.at_least(case, doubted)
        else:
            values = self._member_values(total)
            sign = 1 if total.function == "max" else -1
            order = np.lexsort((sign * np.fmax(*values), np.isnan(values[1])))
            cases = values[:, order]

            def reaches(case: int) -> int:
                return self.any_of(members[place] for place in order[case:].tolist())

        holds = quantities.compare(operator, self._value(left, cases), self._value(right, cases))
        runs = np.diff(holds, prepend=False, append=False).nonzero()[0].reshape(-1, 2).tolist()
        return self.any_of(
            self.all_of([reaches(first), TRUE if end == len(holds) else self.negation(reaches(end))])
            for first, end in runs
        )
