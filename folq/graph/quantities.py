"""Arithmetic and order on arrays of numbers and dates.

Quantities are [2, ...] floats: the number that each is, and the date that each is in days since 1970. Whichever it is
not is NaN, so that what is no value spreads through sums and fails every comparison.
"""

import math
from datetime import date, datetime, time, timedelta

import numpy as np

from folq.graph.sets import Floats, Ids, Mask
from folq.graph.values import Value, as_days, as_number

type Quantities = Floats

_EPOCH = datetime(1970, 1, 1)
_FIRST_DAY, _LAST_DAY = as_days(date.min), as_days(date.max)
_EXACT_WHOLE_NUMBERS = 2**53
_ORDERS = {"=": np.equal, "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


def of_value(value: Value | None) -> Quantities:
    """[2, 1]"""
    return np.array([[as_number(value)], [as_days(value)]])


def of_numbers(numbers: Floats | Ids) -> Quantities:
    quantities = np.full((2, *numbers.shape), np.nan)
    quantities[0] = numbers
    return quantities


def to_value(number: float, days: float) -> Value | None:
    """A whole number is an int, and midnight is the day itself."""
    if not math.isnan(number):
        return int(number) if number.is_integer() and abs(number) <= _EXACT_WHOLE_NUMBERS else number
    if math.isnan(days):
        return None
    moment = _EPOCH + timedelta(milliseconds=round(days * 86_400_000))
    return moment.date() if moment.time() == time() else moment


def are_values(quantities: Quantities) -> Mask:
    return np.asarray(~np.isnan(quantities).all(axis=0))


def calculate(operator: str, left: Quantities, right: Quantities) -> Quantities:
    """A number moves a date by that many days, and two dates differ by a number of days."""
    with np.errstate(all="ignore"):
        if operator == "+":
            numbers, days = left[0] + right[0], np.fmax(left[1] + right[0], left[0] + right[1])
        elif operator == "-":
            numbers, days = np.fmax(left[0] - right[0], left[1] - right[1]), left[1] - right[0]
        else:
            numbers, days = (left[0] * right[0] if operator == "*" else left[0] / right[0]), None
    result = of_numbers(numbers)
    result[0, np.isinf(numbers)] = np.nan
    if days is not None:
        np.copyto(result[1], days, where=(days >= _FIRST_DAY) & (days <= _LAST_DAY))
    return result


def compare(operator: str, left: Quantities, right: Quantities) -> Mask:
    holds = (left < right) | (left > right) if operator == "!=" else _ORDERS[operator](left, right)
    return np.asarray(holds[0] | holds[1])
