"""What the Gaussian process sees of a point."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.surrogates.families import families
from cenas_core.surrogates.gp.priors import Priors

CODE_LENGTH = 48  # a choice among more values than this gets a random code of this length, in place of one-hot columns
WAVES = {3: 0.5, 4: 0.33}  # half periods over a variable's range, and amplitudes. The trends stand for 1 and 2
SMOOTH = 6  # an ordered variable with at least this many values is treated as a continuum


class Inputs(NamedTuple):
    """Points as a model takes them, a row each."""

    features: Array  # centred, and about 1 wide
    waves: Array  # cosines of the smooth features, which add up to each one's own effect
    hints: Array  # functions that are expected to rise and fall with the outcome

    def take(self, rows: Any) -> Inputs:
        return Inputs(*(columns[rows] for columns in self))

    def then(self, other: Inputs) -> Inputs:
        return Inputs(*map(np.vstack, zip(self, other, strict=True)))


class Hint(NamedTuple):
    """A function of coordinates with a deviation of about 1, and its expected coefficient."""

    function: Callable[[Array], Array]
    pull: float


class Features:
    """The columns of a problem's features, and how they are related.

    First come the ordered variables, from -0.5 to 0.5, and the values of the unordered ones. An absent variable is at
    0. Then come sums, along which a model learns from fewer results: how often a family of variables takes each value,
    or its mean level. Last are the known formulas.
    """

    def __init__(self, problem: Problem, priors: Priors) -> None:
        self.problem, self.priors, space = problem, priors, problem.space
        self._ordered, self._unordered = np.flatnonzero(~space.categorical), np.flatnonzero(space.categorical)
        self._codes = {j: _code(int(space.levels[j])) for j in self._unordered}
        widths = np.array([code.shape[1] for code in self._codes.values()], int)
        self.variables = variable = np.append(self._ordered, np.repeat(self._unordered, widths))  # of each own feature
        levels = space.levels[self._ordered]
        self.smooth = np.flatnonzero((levels == 0) | (levels >= SMOOTH))

        groups = [columns for family in families(space) for columns in _alike(variable, family)]
        role = np.arange(len(variable))
        for columns in groups:
            role[columns] = columns[0]
        if len(self.smooth) > 2:
            groups.append(self.smooth)
        self._sums = np.zeros((len(variable), len(groups)))
        for k, columns in enumerate(groups):
            self._sums[columns, k] = 1 / np.sqrt(len(columns))

        ordered = priors.ordered_weight * np.where(levels == 2, 0.5, 1)
        others = [priors.choice_weight] * widths.sum() + [priors.sum_weight] * len(groups)
        self.weights = np.r_[ordered, others, [priors.formula_weight] * len(problem.known)] / len(space)
        self._role = role

    def spread(self) -> Any:
        """A matrix from standard normal numbers to the log weights' departures from their medians."""
        priors, variable, role, each = self.priors, self.variables, self._role, np.arange(len(self.weights))
        derived = each[len(variable) :]
        groupings = [
            (np.zeros_like(each), priors.shared_spread),
            (np.append(variable, derived), priors.variable_spread),
            (np.append(role, derived), priors.value_spread),
            (each, priors.value_spread),
        ]
        blocks = [scipy.sparse.csr_array((np.full(len(each), size), (each, labels))) for labels, size in groupings]
        return scipy.sparse.hstack(blocks)

    def formulas(self, X: Array) -> Array:
        """A column for each known formula."""
        if not self.problem.known:
            return X[:, :0]
        table = [list(values.values()) for values in self.problem.computed(X)]
        return np.array(table).reshape(len(X), len(self.problem.known))

    def own(self, X: Array) -> Array:
        """The features of the variables themselves."""
        space = self.problem.space
        columns = [space.unit(X)[:, self._ordered].clip(-0.5, 1.5) - 0.5]
        columns += [code[X[:, j].astype(int)] for j, code in self._codes.items()]
        if space.conditional.any():
            active = space.active(X)
            masks = [active[:, self._ordered], *(active[:, [j]] for j in self._codes)]
            columns = [block * mask for block, mask in zip(columns, masks, strict=True)]
        return np.hstack(columns)

    def inputs(self, X: Array, scale: Array, hints: Sequence[Hint]) -> Inputs:
        """`scale` holds the formulas at the observed points, by which they are standardised."""
        own = self.own(X)
        formulas = map(_standardised, self.formulas(X).T, scale.T, strict=True)
        angles = np.pi * (own[:, self.smooth] + 0.5)
        return Inputs(
            np.column_stack([own, own @ self._sums, *formulas]),
            np.hstack([amplitude * np.cos(k * angles) for k, amplitude in WAVES.items()]),
            np.column_stack([X[:, :0], *(hint.function(X) for hint in hints)]),
        )


def _code(levels: int) -> Array:
    """A centred row for each value of a choice. Any two are √2 apart, exactly or nearly."""
    if levels <= CODE_LENGTH:
        return np.eye(levels) - 1 / levels
    return np.random.default_rng(levels).choice(np.float32([-1, 1]) / CODE_LENGTH**0.5, (levels, CODE_LENGTH))


def _alike(variable: Array, family: Array) -> Array:
    """The features that mean the same in each variable of a family, a row for each meaning."""
    return np.flatnonzero(np.isin(variable, family)).reshape(len(family), -1).T


def _standardised(values: Array, observed: Array) -> Array:
    """On a log scale if all were positive, as sizes and costs are."""
    with np.errstate(all="ignore"):
        if observed.min() > 0:
            values, observed = np.log(np.maximum(values, observed.min() / 10)), np.log(observed)
        return np.nan_to_num((values - observed.mean()) / (observed.std() or 1)).clip(-10, 10)
