"""Finds the values, such as 1e9, that an evaluation returns in place of failing.

A penalty stands apart from the honest values by an empty gap, in orders of magnitude, that their own tail does not
explain. Only ratios are used, so the answer is the same in any units.
"""

import math

import numpy as np

from cenas_core.problem.variables import Array

LEAST_GAP = math.log(100)  # a value within this factor of the next is never a penalty
SAME = 1e-3  # values within this share of each other are one constant, as 1e9 + loss is
CHANCE = 0.03  # of so wide a gap among honest values, below which it is taken to end them
TAIL = 10  # the spacings under a gap that show how heavy the honest tail is
PRIOR_SPACINGS = (1.0, 1.0)  # stand in for them while there are few: a tail like 1 / x
OPENING = 8  # results. If all of the first are high, the low ones are the search's own progress


def penalties(values: Array) -> Array:
    """A mask of the penalties among values of which less is better, best given in their order of arrival.

    Each column of a table is judged by itself. NaN is never a penalty.
    """
    if values.ndim == 2:
        return np.array([penalties(column) for column in values.T], bool).T.reshape(values.shape)
    found = np.isposinf(values)
    while (threshold := _lowest_penalty(values[np.isfinite(values) & ~found])) is not None:
        found |= values >= threshold
    return found


def _lowest_penalty(values: Array) -> float | None:
    """The value just above the highest gap that marks penalties. Zeros have no order of magnitude, and are left out."""
    values = values[values != 0]
    sizes = np.unique(abs(values))
    logs = np.log(sizes)
    for first in (np.flatnonzero(np.diff(logs) > LEAST_GAP)[::-1] + 1).tolist():
        high = abs(values) >= sizes[first]
        if (values[high] < 0).any():  # good values are as large
            return None
        if np.count_nonzero(~high) < 2:
            return None
        is_constant = high.sum() > 1 and logs[-1] - logs[first] < SAME
        is_apart = high.mean() <= 2 / 3 and not high[:OPENING].all() and _chance_of_gap(logs, first) < CHANCE
        if is_constant or is_apart:
            return float(sizes[first])
    return None


def _chance_of_gap(logs: Array, first: int) -> float:
    """How often an honest tail leaves so wide a gap under `logs[first]`, among these sorted logarithms.

    Under a power-law tail, the spacings of the logarithms, each times its rank from the top, are independent and
    exponential with one mean (Rényi, 1953; Hill, 1975). Given m of them with the sum S, another passes g with the
    chance (1 + g / S)^-m. Lighter tails leave smaller gaps still.
    """
    above = len(logs) - first
    gap, *below = np.diff(logs[: first + 1])[::-1][: TAIL + 1]
    relative_ranks = 1 + np.arange(1, len(below) + 1) / above
    total = relative_ranks @ below + sum(PRIOR_SPACINGS)
    chance = (1 + gap / total) ** -(len(below) + len(PRIOR_SPACINGS))
    return float(chance * above)  # the further from the top, the more gaps there are to choose from
