"""The Gaussian process of one outcome, read in the user's own units."""

from functools import partial

import numpy as np
import scipy

from cenas_core.problem.variables import Array
from cenas_core.surrogates.gp.features import Features
from cenas_core.surrogates.gp.model import GaussianProcess, best_and_spread

FEWEST, MOST = 3, 300  # results that a model is fitted to
MEMBERS, FEW = 5, 150  # an ensemble is needed only while so few results leave the hyperparameters in doubt
NOTICEABLE = 0.04  # noise, as a share of the results' deviation, from which it matters
SAMPLES, VARIED = 256, 40  # for the shares of variance: points, and the most variables that get one
CHUNK = 2000  # points predicted at once


class OutcomeModel:
    """`sign` is 1 where less is better, -1 where more is, and None for an outcome that is only to be kept in range."""

    def __init__(self, features: Features, X: Array, values: Array, deviation: Array, sign: int | None) -> None:
        self._problem, self._sign = features.problem, sign or 1
        rows = best_and_spread(values * self._sign, MOST)
        self._X, self._y, self._measured = X[rows], values[rows] * self._sign, deviation[rows] == 0
        members = MEMBERS if len(rows) <= FEW else 1
        fit = partial(GaussianProcess, features, self._X, self._y, deviation=deviation[rows], members=members, steps=20)
        self._gp = fit(latent=fit().latent)  # the warp is chosen again, once the kernel fits

    def __len__(self) -> int:
        return len(self._y)

    @property
    def noise(self) -> float:
        """Among the best quarter of the results. While they are few, only repeats that differ can show it."""
        gp, X, y = self._gp, self._X[self._measured], self._y[self._measured]
        repeats_differ = len(np.unique(np.column_stack([X, y]), axis=0)) > len(np.unique(X, axis=0))
        level = self._y.min() == self._y.max()
        if not repeats_differ and (gp.noise < NOTICEABLE or len(self) < 2 * X.shape[1] + 8 or level):
            return 0.0
        return gp.noise / gp.warp.slope(np.quantile(self._y, [0.125])).item()

    def means(self, X: Array) -> Array:
        """The first column of `intervals`, but quicker."""
        return self._in_units(np.concatenate([self._gp.mean(chunk) for chunk in _chunks(X)]))

    def _in_units(self, z: Array) -> Array:
        """Noise on a log scale raises the average."""
        gp = self._gp
        return self._sign * gp.warp.inverse(z + gp.warp.scale * gp.noise**2 / 2)

    def intervals(self, X: Array) -> Array:
        """For each point, the expected result and the ends of its 90% interval."""
        mean, deviation = np.concatenate([self._gp.predict(chunk)[:2] for chunk in _chunks(X)], axis=1)
        # The deviations are themselves estimated, as in Student's t.
        reach = self._sign * scipy.special.stdtrit(len(self) - 1, 0.95) * deviation
        return self._in_units(np.column_stack([mean, mean - reach, mean + reach]))

    def shares(self) -> Array:
        """Each variable's total effect (Jansen, 1999). They are scaled to sum to the model's leave-one-out R²."""
        problem, gp, rng = self._problem, self._gp, np.random.default_rng(0)

        def predicted(X: Array) -> Array:
            return gp.warp.inverse(gp.mean(X)).clip(self._y.min(), self._y.max())

        base = problem.draw(SAMPLES, rng, {})
        usual, other, effects = predicted(base), np.roll(base, len(base) // 2, axis=0), np.zeros(len(problem.space))
        for j in np.argsort(-gp.relevance())[:VARIED]:
            varied = base.copy()
            varied[:, j] = other[:, j]
            varied = problem.place(varied, {})
            effects[j] = np.mean((predicted(np.where(np.isnan(varied), base, varied)) - usual) ** 2)
        if not effects.any():
            return effects
        z = gp.warp(self._y)
        return effects / effects.sum() * max(1 - np.mean((gp.left_out().mean - z) ** 2) / z.var(), 0)


def _chunks(X: Array) -> list[Array]:
    return np.array_split(X, len(X) // CHUNK + 1)
