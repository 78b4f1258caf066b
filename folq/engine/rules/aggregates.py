"""The five aggregates, over the bindings of many groups at once."""

from collections.abc import Sequence

import numpy as np

from folq.graph import quantities
from folq.graph.quantities import Quantities
from folq.graph.sets import Ids, Mask


def aggregate(function: str, groups: Ids, size: int, values: Quantities) -> Quantities:
    """For each of `size` groups; no value where there is no result. `groups` has the group of each binding.

    A binding that is not `taken_in` is left out. A group with both numbers and dates gives its numbers' result.
    """
    if function == "count":
        return quantities.of_numbers(np.bincount(groups, minlength=size))
    result = np.full((2, size), np.nan)
    for kind in range(1 if function == "sum" else 2):
        present = ~np.isnan(values[kind])
        own, amounts = groups[present], values[kind, present]
        with np.errstate(all="ignore"):
            if function in ("min", "max"):
                (np.fmin if function == "min" else np.fmax).at(result[kind], own, amounts)
            else:
                result[kind] = np.bincount(own, amounts, size)
            if function == "avg":
                result[kind] /= np.bincount(own, minlength=size)
    result[1, ~np.isnan(result[0])] = np.nan
    result[np.isinf(result)] = np.nan
    return result


def taken_in(function: str, values: Quantities) -> Mask:
    """Which values an aggregate other than `count` can use: dates cannot be summed."""
    return ~np.isnan(values[0]) if function == "sum" else quantities.are_values(values)


def aggregate_in_worlds(function: str, are_in: Mask, values: Sequence[Quantities]) -> Quantities:
    """One group's result in each world. `are_in` is [bindings, worlds], and a binding's value may vary with those."""
    bindings, worlds = are_in.nonzero()
    if function == "count" or all(value.shape[1] == 1 for value in values):
        amounts = np.concatenate([np.empty((2, 0)), *values], axis=1)
        return aggregate(function, worlds, are_in.shape[1], amounts if function == "count" else amounts[:, bindings])
    amounts = np.stack([np.broadcast_to(value, (2, are_in.shape[1])) for value in values], axis=1)
    return aggregate(function, worlds, are_in.shape[1], amounts[:, bindings, worlds])
