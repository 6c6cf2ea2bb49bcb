"""What the models see of a point, and what they believe before any result."""

from typing import Any

import numpy as np

from cenas_core.problem import Problem
from cenas_core.space import Space
from cenas_core.surrogates.gp import Prior
from cenas_core.variables import Array

BOWL = 2.0  # users put bounds around the optimum, so the walls of a continuum are expected to be worse than its middle
SPREADS = 1.5, 1.0, 0.7, 0.7  # of the log weights: of all together, of a variable, of a family's value, of each alone
HOT, ORDERED, SUM, FORMULA = 0.5, 4.0, 1.0, 2.0  # prior weights, before they are shared among the variables


def families(space: Space) -> list[Array]:
    """The columns of each three or more variables with one list of values, such as the operations of a network."""
    lists: dict[Any, list[int]] = {}
    for j, variable in enumerate(space.variables.values()):
        if space.levels[j] > 1:
            lists.setdefault((variable.values, space.categorical[j]), []).append(j)  # type: ignore[union-attr]
    return [np.array(columns) for columns in lists.values() if len(columns) > 2]


class Features:
    """The centred columns of `Space.features`, and sums of them, along which a model learns from fewer results.

    The sums are: how often each family takes each value, or its mean level if it is ordered; the mean of the continuous
    variables; and their squared distance from the middle. Known formulas come last.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, space = problem, problem.space
        ordered, unordered = np.flatnonzero(~space.categorical), np.flatnonzero(space.categorical)
        variable = np.append(ordered, np.repeat(unordered, space.levels[unordered]))
        value = np.concatenate([np.zeros(len(ordered), int), *map(np.arange, space.levels[unordered])])
        levels, hot = space.levels[variable], space.categorical[variable]
        self._centre = np.where(hot, 1 / np.maximum(levels, 1), 0.5)
        self._continuous = np.flatnonzero(~hot & ((levels == 0) | (levels > 10)))
        self._sums, role = [], np.arange(len(variable))
        for family in families(space):
            member = np.isin(variable, family)
            for v in np.unique(value[member]):
                self._sums.append(np.flatnonzero(member & (value == v)))
                role[self._sums[-1]] = self._sums[-1][0]
        if len(self._continuous) > 2:
            self._sums.append(self._continuous)
        own = np.where(hot, HOT, np.where(levels == 2, ORDERED / 2, ORDERED))
        weights = np.r_[own, [SUM] * len(self._sums), 2 * SUM, [FORMULA] * len(problem.known)] / len(space)
        each = np.arange(len(weights))
        extra = each[len(variable) :]
        groups = 0 * each, np.append(variable, extra), np.append(role, extra), each
        shape = np.isin(each, self._continuous) * BOWL / np.sqrt(len(self._continuous) or 1)
        self.prior = Prior.of(weights, list(zip(groups, SPREADS, strict=True)), shape)

    def __call__(self, X: Array, past: Array) -> Array:
        """The features of snapped points. `past` holds the formulas at the training points, which set their scale."""
        P = self._problem.space.features(X) - self._centre
        sums = [P[:, columns].sum(axis=1) / np.sqrt(len(columns)) for columns in self._sums]
        radius = (4 * P[:, self._continuous] ** 2 - 1 / 3).sum(axis=1) / np.sqrt(len(self._continuous) or 1)
        return np.column_stack([P, *sums, radius, *map(_standardised, self.formulas(X).T, past.T)])

    def formulas(self, X: Array) -> Array:
        """A column for each known formula."""
        if not self._problem.known:
            return X[:, :0]
        table = [list(values.values()) for values in self._problem.computed(X)]
        return np.array(table).reshape(len(X), len(self._problem.known))


def _standardised(values: Array, past: Array) -> Array:
    """On a log scale if all were positive, as sizes and costs are."""
    with np.errstate(all="ignore"):
        if past.min() > 0:
            values, past = np.log(np.maximum(values, past.min() / 10)), np.log(past)
        return np.nan_to_num((values - past.mean()) / (past.std() or 1)).clip(-10, 10)
