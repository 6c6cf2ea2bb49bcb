"""A small Bayesian regression that is honest about its error after two or three rows, and takes 0.2 ms to fit.

    value = constant + signal · f(traits, point) + noise · ε

f is a Gaussian process that is linear in the traits, and may also be smooth in the point. The constant has a flat
prior, which centring the covariances removes (ordinary kriging). Nothing is optimised: one eigendecomposition gives
the marginal likelihood (GPML, equation 5.8) of every signal and noise on a grid, and predictions average over it.
"""

from typing import NamedTuple

import numpy as np

from cenas_core.problem.variables import Array

POINT_VARIANCES = np.array([0.0, 2.0])  # two hypotheses: the point does not matter, or it does
POINT_LOG_ODDS = np.array([0.0, -2.0])
LENGTH = 0.5  # the length scale over points, which lie in a cube whose diagonal is 1
SIZE_SPREAD, RATIO_SPREAD = 0.7, 1.0  # prior deviations of the log of the two sizes together, and of their ratio

# The grid, as logarithms of the signal and the noise over their expected size.
_SIGNAL, _NOISE = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-4, 2.4, 9)] * 2))


class Inputs(NamedTuple):
    traits: Array  # each column is scaled by the prior deviation of its coefficient
    points: Array


class Regression:
    def __init__(self, inputs: Inputs, values: Array, expected_error: float) -> None:
        self._inputs, self._constant, n = inputs, values.mean(), len(values)
        K = self._covariances(inputs)  # hypothesis, row, row
        self._row_means = K.sum(axis=1, keepdims=True) / n
        self._mean = self._row_means.sum(axis=2, keepdims=True) / n
        spectrum, self._basis = np.linalg.eigh(K - self._row_means - self._row_means.mT + self._mean)
        projected = (values - self._constant) @ self._basis

        signal, noise = (expected_error**2 / 2 * np.exp(2 * logs) for logs in (_SIGNAL, _NOISE))
        variances = signal[:, None] * spectrum.clip(0)[:, None] + noise[:, None]  # hypothesis, grid, eigenvector
        misfit = (projected[:, None] ** 2 / variances + np.log(variances)).sum(axis=2)
        misfit -= np.log(noise)  # the constant takes up one eigenvector
        misfit += ((_SIGNAL + _NOISE) / 2 / SIZE_SPREAD) ** 2 + ((_SIGNAL - _NOISE) / RATIO_SPREAD) ** 2
        log_posterior = POINT_LOG_ODDS[:, None] - misfit / 2
        posterior = np.exp(log_posterior - log_posterior.max())
        self.log_evidence = log_posterior.max() + np.log(posterior.sum())  # up to a constant that depends on n
        posterior /= posterior.sum()

        self._weights = np.vecmat(posterior * signal, 1 / variances) * projected
        self._explained = np.vecmat(posterior * signal**2, 1 / variances)
        self._signal = posterior @ signal
        self._noise = (posterior @ noise).sum() * (1 + 1 / n)

    def _covariances(self, inputs: Inputs) -> Array:
        A, B = inputs.points, self._inputs.points
        squared_distances = np.vecdot(A, A)[:, None] + np.vecdot(B, B) - 2 * A @ B.T
        closeness = np.exp(squared_distances / (-2 * LENGTH**2))
        return inputs.traits @ self._inputs.traits.T + POINT_VARIANCES[:, None, None] * closeness

    def predict(self, inputs: Inputs) -> tuple[Array, Array]:
        """The mean and the variance of a new value at each row (GPML, equations 2.25 and 2.26)."""
        K = self._covariances(inputs)
        means = K.sum(axis=2, keepdims=True) / K.shape[2]
        projected = (K - means - self._row_means + self._mean) @ self._basis
        own = np.vecdot(inputs.traits, inputs.traits) + POINT_VARIANCES[:, None] + (self._mean - 2 * means)[..., 0]
        unexplained = self._signal @ own - np.matvec(projected**2, self._explained).sum(axis=0)
        return self._constant + np.matvec(projected, self._weights).sum(axis=0), unexplained.clip(0) + self._noise
