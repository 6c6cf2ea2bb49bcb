"""Fitting and predicting: `GaussianProcess(Features(problem, Priors()), X, y).predict(X)`."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from cenas_core.problem.variables import Array
from cenas_core.surrogates.gp.features import Features, Hint, Inputs
from cenas_core.surrogates.gp.kernel import NOISE, Hyperprior
from cenas_core.surrogates.gp.warp import Warp, likeliest_warp

HUGE = 1e100  # values are clipped to this, so that their squares are finite
_hyperprior = functools.lru_cache(64)(Hyperprior)


class Prediction(NamedTuple):
    """Of the warped value z without its noise."""

    mean: Array
    deviation: Array
    marked: Array | float = 0.0  # near 1 among the marked observations, and near 0 among the others and far from all


class GaussianProcess:
    """An ensemble, in which each member is the most probable setting under a prior of its own, shifted at random.

    That approximates samples from the posterior of the hyperparameters (Pearce et al., 2020), so the model is less
    sure than one fit would be while results are few.

    `deviation` is each value's known error. `latent` comes from an earlier fit, which `steps` of L-BFGS continue. The
    points of `visited` have no value, but the model is no longer curious about them.
    """

    def __init__(
        self,
        features: Features,
        X: Array,
        y: Array,
        *,
        deviation: Array | None = None,
        hints: Sequence[Hint] = (),
        visited: Array | None = None,
        warped: bool = True,
        members: int | None = None,
        latent: Array | None = None,
        steps: int = 40,
    ) -> None:
        priors, y = features.priors, y.clip(-HUGE, HUGE)
        self._features, self._hints, self._scale = features, hints, features.formulas(X)
        self._pulls = np.array([hint.pull for hint in hints])
        self._hyperprior = _hyperprior(features, len(hints))
        self._anchors = priors.diversity * _anchors(members or priors.members, self._hyperprior.size)
        self.latent = self._anchors if latent is None else latent
        inputs = self._inputs(X)

        self.warp = Warp.of(y, np.inf)
        errors = np.zeros(len(y)) if deviation is None else deviation
        if warped:
            self._condition(inputs, (errors * self.warp.slope(y)) ** 2)
            self.warp = likeliest_warp(y, self._R, priors.offset, priors.offset_spread)
        z = self.warp(y)
        known_noise = np.minimum(errors * self.warp.slope(y), 3) ** 2
        self._level = (z - inputs.hints @ self._pulls).mean() + priors.pessimism
        residual = z - self._prior_mean(inputs)
        if steps:
            self._tune(inputs, residual, known_noise, steps)
        if visited is not None and len(visited):
            self._condition(inputs.then(self._inputs(visited)), known_noise)
        elif steps or not warped or errors.any():
            self._condition(inputs, known_noise)
        self._z, self._white = z, self._R[:, : len(z), : len(z)] @ residual
        self.noise = float(np.sqrt(self._kernel.variances[:, NOISE].mean()))  # its deviation, in z
        self._marks = np.zeros_like(self._white)

    def _inputs(self, X: Array) -> Inputs:
        return self._features.inputs(X, self._scale, self._hints)

    def _prior_mean(self, inputs: Inputs) -> Array:
        return self._level + inputs.hints @ self._pulls

    def _tune(self, inputs: Inputs, residual: Array, known_noise: Array, steps: int) -> None:
        def loss(flat: Array) -> tuple[float, Array]:
            latent = flat.reshape(self._anchors.shape)
            value, gradient = self._hyperprior.loss(latent, inputs, residual, known_noise)
            shift = latent - self._anchors
            return value + np.vdot(shift, shift) / 2, (gradient + shift).ravel()

        options = {"maxiter": steps, "ftol": 1e-4}
        fit = scipy.optimize.minimize(loss, self.latent.ravel(), method="L-BFGS-B", jac=True, options=options)
        self.latent = fit.x.reshape(self._anchors.shape)

    def _condition(self, inputs: Inputs, known_noise: Array) -> None:
        self._kernel = self._hyperprior.kernel(self.latent)
        self._points = self._kernel.embed(inputs)
        self._R = self._kernel.whitener(self._kernel.covariance(self._points, self._points), known_noise)

    def mark(self, rows: Array) -> None:
        """Takes a mask of the observations, which predictions then spread to the points that are like them."""
        self._marks = self._R[:, : len(rows), : len(rows)] @ rows

    def predict(self, X: Array) -> Prediction:
        """GPML, equations 2.25 and 2.26."""
        inputs = self._inputs(X)
        points = self._kernel.embed(inputs)
        V = self._kernel.covariance(points, self._points) @ self._R.mT
        observed = V[..., : len(self._z)]
        means = self._prior_mean(inputs) + np.matvec(observed, self._white)
        prediction = _mixture(means, self._kernel.variance(points) - np.vecdot(V, V))
        return prediction._replace(marked=np.matvec(observed, self._marks).mean(axis=0))

    def mean(self, X: Array) -> Array:
        """Of `predict`, but quicker."""
        inputs, n = self._inputs(X), len(self._z)
        covariance = self._kernel.covariance(self._kernel.embed(inputs), self._points)[..., :n]
        return self._prior_mean(inputs) + np.matvec(covariance, np.vecmat(self._white, self._R[:, :n, :n])).mean(axis=0)

    def relevance(self) -> Array:
        """The sum of the weights of each variable's own features."""
        variables = self._features.variables
        return np.bincount(variables, self._kernel.weights.mean(axis=0)[: len(variables)])

    def one_step_ahead(self) -> Prediction:
        """Each observation as predicted from those before it, noise included."""
        deviations = 1 / np.einsum("kii->ki", self._R)[:, : len(self._z)]
        return _mixture(self._z - self._white * deviations, deviations**2)

    def left_out(self) -> Prediction:
        """Each observation as predicted from all the others, noise included (GPML, equation 5.12)."""
        R = self._R[:, : len(self._z), : len(self._z)]
        variances = 1 / (R * R).sum(axis=1)
        return _mixture(self._z - np.vecmat(self._white, R) * variances, variances)


def best_and_spread(y: Array, most: int) -> Array:
    """The rows to fit to: all while they are few, and then the best third and others evenly through the ranking."""
    order = np.argsort(y, kind="stable")
    if len(y) > most:
        best = most // 3
        order = np.append(order[:best], order[np.linspace(best, len(y) - 1, most - best).astype(int)])
    return np.sort(order)


def _mixture(means: Array, variances: Array) -> Prediction:
    """The mean and deviation of an even mixture of the members' normal distributions."""
    mean = means.mean(axis=0)
    return Prediction(mean, np.sqrt(np.maximum((variances + (means - mean) ** 2).mean(axis=0), 1e-14)))


@functools.lru_cache(64)
def _anchors(members: int, size: int) -> Array:
    """The centres of the members' priors: opposite pairs, and the common prior itself if their number is odd."""
    shifts = np.random.default_rng(0).standard_normal((members // 2, size))
    return np.vstack([np.zeros((members % 2, size)), shifts, -shifts])
