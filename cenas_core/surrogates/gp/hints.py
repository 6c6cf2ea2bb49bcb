"""What is known before the search, as functions that an outcome is expected to follow.

Each hint's coefficient is learnt like any other, so one that misleads loses its say after a few results.
"""

import numpy as np

from cenas_core.problem.variables import Array
from cenas_core.surrogates.gp.features import Features, Hint
from cenas_core.surrogates.gp.model import GaussianProcess


def near(features: Features, point: Array, pull: float) -> list[Hint]:
    """Results get worse with the squared distance from the coordinates of `point` that are not NaN."""
    space, given = features.problem.space, np.flatnonzero(~np.isnan(point))
    if not len(given):
        return []
    unordered, scale = space.categorical[given], 0.1 * np.sqrt(len(given))

    def distance(X: Array) -> Array:
        offsets = (X[:, given] - point[given]) / space.width[given]
        return np.where(unordered, 0.2 * (offsets != 0), offsets.clip(-1, 1) ** 2).sum(axis=1) / scale

    return [Hint(distance, pull)]


def guess(features: Features) -> list[Hint]:
    return near(features, features.problem.space.guess, features.priors.guess_pull)


def centre(features: Features) -> list[Hint]:
    """People put the bounds around where they expect the optimum."""
    space = features.problem.space
    continuous = ~space.categorical & ((space.levels == 0) | (space.levels > 10))
    middle = np.where(continuous & np.isnan(space.guess), space.low + space.width / 2, np.nan)
    return near(features, middle, features.priors.centre_pull)


def like(model: GaussianProcess, pull: float) -> Hint:
    """Results follow those of a related search."""
    return Hint(model.mean, pull)
