"""What the models see of a point, and what they believe before any result."""

import numpy as np

from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.surrogates.families import kindred, owners, with_sums
from cenas_core.surrogates.gp import Prior

BOWL = 2.0  # users put bounds around the optimum, so the walls of a continuum are expected to be worse than its middle
SPREADS = 1.5, 1.0, 0.7, 0.7  # of the log weights: of all together, of a variable, of a family's value, of each alone
HOT, ORDERED, SUM, FORMULA = 0.2, 4.0, 1.0, 2.0  # prior weights, before they are shared among the variables
WAVES = {3: 1.0, 4: 0.65}  # half periods over a variable's range, and amplitudes; the trends stand for 1 and 2


class Features:
    """The centred columns of `Space.features`, and others along which a model learns from fewer results.

    Those are: how often each family takes each value, or its mean level if it is ordered; the mean of the continuous
    variables; the known formulas; and cosines of each continuous variable, which add up to its own effect.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, space = problem, problem.space
        variable = owners(space)
        levels, hot = space.levels[variable], space.categorical[variable]
        self._centre = np.where(hot, 1 / np.maximum(levels, 1), 0.5)
        self._continuous = np.flatnonzero(~hot & ((levels == 0) | (levels > 10)))
        self._share = 1 / np.sqrt(len(self._continuous) or 1)
        self._sums, role = kindred(space), np.arange(len(variable))
        for columns in self._sums:
            role[columns] = columns[0]
        if len(self._continuous) > 2:
            self._sums.append(self._continuous)
        own = np.where(hot, HOT, np.where(levels == 2, ORDERED / 2, ORDERED))
        weights = np.r_[own, [SUM] * len(self._sums), [FORMULA] * len(problem.known)] / len(space)
        each = np.arange(len(weights))
        extra = each[len(variable) :]
        groups = 0 * each, np.append(variable, extra), np.append(role, extra), each
        shape = np.zeros(len(weights) + len(WAVES) * len(self._continuous))
        shape[self._continuous] = BOWL * self._share
        self.prior = Prior.of(weights, list(zip(groups, SPREADS, strict=True)), shape)

    def __call__(self, X: Array, past: Array) -> Array:
        """The features of snapped points. `past` holds the formulas at the training points, which set their scale."""
        P = self._problem.space.features(X)
        waves = [size * self._share * np.cos(k * np.pi * P[:, self._continuous]) for k, size in WAVES.items()]
        formulas = map(_standardised, self.formulas(X).T, past.T, strict=True)
        return np.column_stack([with_sums(P - self._centre, self._sums), *formulas, *waves])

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
