"""A Gaussian process stalls in a narrow valley, which a covariance matrix learns. So s*ACM-ES ends a long search."""

import numpy as np

from cenas_core.problem.variables import Array
from cenas_core.strategy import History

PROBE = 1e-3  # how far from the best point the probe for noise lies, as a share of the spread of the best points
QUIET = 0.1  # the most by which it may differ, as a share of the spread of their values


def is_due(history: History) -> bool:
    """For one objective and continuous variables alone, after 200 results and 5 for each variable."""
    problem, space = history.problem, history.problem.space
    coarse = (space.levels > 1) & (space.levels < 1000)
    continuous = not (coarse | space.conditional | space.categorical).any()
    enough = len(history) >= 200 + 5 * len(space) and not history.failed.all()
    return continuous and problem.n_objectives == 1 and enough and not history.fixed


class Elite:
    """The best results: where s*ACM-ES would start, and whether noise would mislead it there."""

    def __init__(self, history: History) -> None:
        space = history.problem.space
        best = history[history.best(10 + 2 * len(space))]
        self.centre: Array = best.X[0]
        self.spread: Array = np.sqrt(((best.X - self.centre) ** 2).mean(axis=0)) + 1e-4 * space.width
        values = best.F[~best.failed, 0]
        differences = abs(history.F[self._beside(history.X), 0] - values[0])
        self.is_probed = len(differences) > 1  # the best point itself is among them
        self.is_quiet = self.is_probed and bool(differences.max() < QUIET * np.ptp(values))

    def _beside(self, X: Array) -> Array:
        return (abs(X - self.centre) <= 2 * PROBE * self.spread).all(axis=1)

    def probe(self, pending: Array, rng: np.random.Generator) -> Array:
        """A point so near to the best that only noise can make its result differ, unless there is one already."""
        if self.is_probed or self._beside(pending).any():
            return pending[:0]
        return self.centre + PROBE * self.spread * rng.choice([-1, 1], (4, len(self.centre)))
