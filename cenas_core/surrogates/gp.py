"""A Gaussian process on warped values: a Matérn 5/2 kernel and a quadratic trend share a weight for each feature.

Features past the last weight enter only linearly, with one variance for all of them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
import scipy

from cenas_core.problem.variables import Array

OFFSETS = (np.inf, 20, 6, 2, 1, 0.5, 0.2, 0.07)  # c of the warps log(y - min + c), in median gaps; infinity is no warp
STEPS = 12  # of L-BFGS in one tuning, which goes on from the last
TRENDS = (1.0, 0.0, -2.0, -6.0), (2.5, 2.5, 2.5, 3.0)  # the means and deviations of the logs of a kernel's last fields


class Kernel(NamedTuple):
    weights: Array
    linear: float
    squared: float
    trailing: float
    noise: float

    def parts(self, A: Array, B: Array) -> tuple[Array, Array, Array, Array, Array]:
        """The covariances, their slope in the squared distance over -5/6, and the terms that three variances scale."""
        d = len(self.weights)
        rest, A, B = A[:, d:] @ B[:, d:].T, A[:, :d], B[:, :d]
        scaled = A * self.weights
        inner, bend = scaled @ B.T, (scaled * A) @ (B * B).T
        r = np.add.outer((scaled * A).sum(axis=1), (B * B) @ self.weights)  # in place from here, which is much quicker
        r -= 2 * inner
        np.sqrt(5 * r.clip(0, out=r), out=r)
        decay = np.exp(-r)
        slope = (1 + r) * decay
        K = np.multiply(decay, r * r / 3, out=decay)
        K += slope + 1
        for size, term in zip(self[1:4], (inner, bend, rest), strict=True):
            K += np.multiply(size, term, out=r)
        return K, slope, inner, bend, rest

    def variance(self, A: Array) -> Array:
        """The covariance of each row with itself."""
        S, rest = A[:, : len(self.weights)] ** 2, A[:, len(self.weights) :] ** 2
        return 2 + (self.linear * S + self.squared * S * S) @ self.weights + self.trailing * rest.sum(axis=1)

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
    def of(cls, weights: Array, groups: Sequence[tuple[Array, float]], shape: Array) -> Prior:
        """Each grouping labels the features, and gives the deviation of a log factor that a group's weights share."""
        rows = np.arange(len(weights))
        blocks = [scipy.sparse.csr_array((np.full(len(rows), size), (rows, labels))) for labels, size in groups]
        spread = scipy.sparse.block_diag([scipy.sparse.hstack(blocks), scipy.sparse.diags_array(TRENDS[1])], "csr")
        return cls(np.append(np.log(weights), TRENDS[0]), spread, spread.T.tocsr(), shape)

    def kernel(self, settings: Array) -> Kernel:
        fields = np.exp(np.clip(self.mean + self.spread @ settings, -20, 10))
        return Kernel(fields[:-4], *fields[-4:])

    def loss(self, settings: Array, X: Array, y: Array) -> tuple[float, Array]:
        """The negative log posterior with the amplitude at its best, and its gradient."""
        weights, linear, squared, _, noise = kernel = self.kernel(settings)
        K, slope, *terms = kernel.parts(X, X)
        R = kernel.whitener(K)
        inverse = R.T @ R
        a = inverse @ y
        misfit = y @ a + 1e-12
        W = (inverse - np.outer(a, a * (len(y) / misfit))) / 2  # the derivative by K
        M, X = W * slope * (-5 / 6), X[:, : len(weights)]
        S = X * X
        by_weight = 2 * M.sum(axis=0) @ S + (X * ((linear * W - 2 * M) @ X) + squared * S * (W @ S)).sum(axis=0)
        others = *(size * np.vdot(W, term) for size, term in zip(kernel[1:4], terms, strict=True)), noise * W.trace()
        value = len(y) / 2 * np.log(misfit) - np.log(R.diagonal()).sum() + settings @ settings / 2
        return value, self.gather @ np.append(weights * by_weight, others) + settings


class Prediction(NamedTuple):
    mean: Array
    deviation: Array  # without noise
    marked: Array  # near 1 among marked rows, and near 0 among the others and far from all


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
        self._level = (z - (X * X) @ self._shape).mean()
        residual = z - self._expected(X)
        if tune:
            options = {"maxiter": STEPS, "ftol": 1e-5}
            fit = scipy.optimize.minimize(prior.loss, self.settings, (X, residual), "L-BFGS-B", True, options=options)
            self.settings, kernel = fit.x, prior.kernel(fit.x)
        self._X, self._kernel, n = np.vstack([X, visited]), kernel, len(X)
        self._R = kernel.whitener(kernel.parts(self._X, self._X)[0]) if tune or len(visited) else R
        self._white, self._marks = self._R[:n, :n] @ residual, np.zeros(n)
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

    def mark(self, rows: Array) -> None:
        """Takes a mask of the training rows, which predictions then spread to the points that are like them."""
        self._marks = self._R[: len(rows), : len(rows)] @ rows

    def predict(self, X: Array) -> Prediction:
        V = self._kernel.parts(X, self._X)[0] @ self._R.T
        variance = self._kernel.variance(X) - np.einsum("ij,ij->i", V, V)
        V, deviation = V[:, : len(self._white)], self._amplitude * np.sqrt(np.maximum(variance, 1e-14))
        return Prediction(self._expected(X) + V @ self._white, deviation, V @ self._marks)
