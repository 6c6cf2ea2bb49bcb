"""A Gaussian process on warped values: a Matérn 5/2 kernel and a quadratic trend share a weight for each feature."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
import scipy

from cenas_core.variables import Array

OFFSETS = (np.inf, 20, 6, 2, 1, 0.5, 0.2, 0.07)  # c of the warps log(y - min + c), in median gaps; infinity is no warp
PESSIMISM = 0.5  # far from the data, values are expected this many deviations worse than the mean
STEPS = 12  # of L-BFGS in one tuning, which goes on from the last
TRENDS = (1.0, 0.0, -6.0), (2.5, 2.5, 3.0)  # the prior of the log linear trend, squared trend and noise


class Kernel(NamedTuple):
    weights: Array
    linear: float
    squared: float
    noise: float

    def parts(self, A: Array, B: Array) -> tuple[Array, Array, Array, Array]:
        """The covariances, their slope in the squared distance, and the two trends' terms."""
        scaled = A * self.weights
        inner, bend = scaled @ B.T, (scaled * A) @ (B * B).T
        r = np.sqrt(5 * np.maximum((scaled * A).sum(axis=1)[:, None] + (B * B) @ self.weights - 2 * inner, 0))
        decay = np.exp(-r)
        first = (1 + r) * decay
        return first + r * r * decay / 3 + self.linear * inner + self.squared * bend + 1, -5 / 6 * first, inner, bend

    def whitener(self, K: Array) -> Array:
        """The inverse of the Cholesky factor of K, once the noise is added to it in place."""
        K.flat[:: len(K) + 1] += self.noise + 1e-10 * K.diagonal().max()
        return scipy.linalg.lapack.dtrtri(scipy.linalg.lapack.dpotrf(K, lower=True)[0], lower=True)[0]


@attrs.frozen(eq=False)
class Prior:
    """The logarithms of a kernel's fields are `mean + spread @ settings`, and the settings are standard normal."""

    mean: Array
    spread: Any  # a sparse matrix
    gather: Any  # its transpose, which is slow to make
    shape: Array  # the expected value is `shape @ x²` deviations above the level

    @classmethod
    def of(cls, weights: Array, groups: Sequence[tuple[Array, float]], shape: Array) -> "Prior":
        """Each grouping labels the features, and gives the deviation of a log factor that a group's weights share."""
        rows = np.arange(len(weights))
        blocks = [scipy.sparse.csr_array((np.full(len(rows), size), (rows, labels))) for labels, size in groups]
        spread = scipy.sparse.block_diag([scipy.sparse.hstack(blocks), scipy.sparse.diags_array(TRENDS[1])], "csr")
        return cls(np.append(np.log(weights), TRENDS[0]), spread, spread.T.tocsr(), shape)

    def kernel(self, settings: Array) -> Kernel:
        fields = np.exp(np.clip(self.mean + self.spread @ settings, -20, 10))
        return Kernel(fields[:-3], *fields[-3:])

    def loss(self, settings: Array, X: Array, y: Array) -> tuple[float, Array]:
        """The negative log posterior with the amplitude at its best, and its gradient."""
        weights, linear, squared, noise = kernel = self.kernel(settings)
        K, slope, inner, bend = kernel.parts(X, X)
        R = kernel.whitener(K)
        inverse = R.T @ R
        a = inverse @ y
        misfit = y @ a + 1e-12
        W = (inverse - np.outer(a, a * (len(y) / misfit))) / 2  # the derivative by K
        M, S = W * slope, X * X
        by_weight = 2 * M.sum(axis=0) @ S + (X * ((linear * W - 2 * M) @ X) + squared * S * (W @ S)).sum(axis=0)
        others = linear * np.vdot(W, inner), squared * np.vdot(W, bend), noise * W.trace()
        value = len(y) / 2 * np.log(misfit) - np.log(R.diagonal()).sum() + settings @ settings / 2
        return value, self.gather @ np.append(weights * by_weight, others) + settings


class GaussianProcess:
    """Predictions are of warped values; `warp` puts a threshold on that scale.

    `settings` come from an earlier fit. The rows of `visited` have no value, but the model is no longer curious there.
    """

    def __init__(
        self, X: Array, y: Array, prior: Prior, settings: Array | None, *, tune: bool, visited: Array, warp: bool = True
    ) -> None:
        self.settings = np.zeros(prior.spread.shape[1]) if settings is None else settings
        self._low = y.min()
        self._unit = np.median(y[y > self._low] - self._low) if y.max() > self._low else 1.0
        kernel = prior.kernel(self.settings)
        R = kernel.whitener(kernel.parts(X, X)[0])
        self._offset = self._likeliest_offset(y, R) if warp else np.inf
        z = self.warp(y)
        self._shape = prior.shape * z.std()
        self._level = (z - (X * X) @ self._shape).mean() + PESSIMISM * z.std() * warp
        residual = z - self._expected(X)
        if tune:
            options = {"maxiter": STEPS, "ftol": 1e-5}
            fit = scipy.optimize.minimize(prior.loss, self.settings, (X, residual), "L-BFGS-B", True, options=options)
            self.settings, kernel = fit.x, prior.kernel(fit.x)
        self._X, self._kernel, n = np.vstack([X, visited]), kernel, len(X)
        self._R = kernel.whitener(kernel.parts(self._X, self._X)[0]) if tune or len(visited) else R
        self._white = self._R[:n, :n] @ residual
        self._amplitude = np.sqrt(self._white @ self._white / n) + 1e-10
        self.noise = self._amplitude * np.sqrt(kernel.noise)
        spread = 1 / self._R.diagonal()[:n]
        self.foreseen = z - self._white * spread, spread * self._amplitude  # each row, predicted from those before it

    def _likeliest_offset(self, y: Array, R: Array) -> float:
        Z = np.array([self.warp(y, offset) for offset in OFFSETS])
        misfit = (((Z - Z.mean(axis=1, keepdims=True)) @ R.T) ** 2).sum(axis=1) + 1e-300
        stretch = np.where(np.isinf(OFFSETS), 0, Z.sum(axis=1))  # minus the log Jacobian
        return OFFSETS[(len(y) / 2 * np.log(misfit) + stretch).argmin()]

    def _expected(self, X: Array) -> Array:
        return self._level + (X * X) @ self._shape

    def warp(self, y: Array, offset: float | None = None) -> Array:
        offset = offset or self._offset
        with np.errstate(over="ignore"):
            gaps = np.clip((y - self._low) / self._unit, -1e15, 1e15)
        return gaps if np.isinf(offset) else np.log(np.maximum(gaps + offset, 1e-30))

    def predict(self, X: Array) -> tuple[Array, Array]:
        """The mean and the deviation at each row, without noise."""
        kernel, S = self._kernel, X * X
        V = kernel.parts(X, self._X)[0] @ self._R.T
        variance = 2 + (kernel.linear * S + kernel.squared * S * S) @ kernel.weights - np.einsum("ij,ij->i", V, V)
        mean = self._expected(X) + V[:, : len(self._white)] @ self._white
        return mean, self._amplitude * np.sqrt(np.maximum(variance, 1e-14))
