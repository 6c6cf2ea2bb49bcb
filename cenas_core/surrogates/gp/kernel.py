"""The covariance function: a Matérn kernel on warped inputs, and an additive model. They share their weights."""

from typing import NamedTuple

import numpy as np
import scipy

from cenas_core.problem.variables import Array
from cenas_core.surrogates.gp.features import Features, Inputs

PARTS = "matern", "linear", "quadratic", "waves", "hints", "noise"  # each has a variance
MATERN, NOISE = 0, len(PARTS) - 1


class Embedding(NamedTuple):
    """Points as each member's kernel sees them."""

    scaled: Array  # warped features, in units of their length scales
    basis: Array  # the additive model's functions, each times the deviation of its coefficient


class Kernel(NamedTuple):
    """The hyperparameters of each member."""

    weights: Array  # inverse squared length scales
    bends: Array  # of the input warp
    variances: Array  # of the PARTS
    basis_scales: Array
    smooth: Array  # the features that are warped
    level: float

    def embed(self, inputs: Inputs) -> Embedding:
        """The input warp is (exp(b x) - 1) / b, whose slope changes by a factor of exp(b) over a range."""
        features = inputs.features
        warped = np.repeat(features[None], len(self.weights), axis=0)
        warped[..., self.smooth] = np.expm1(self.bends[:, None] * features[:, self.smooth]) / self.bends[:, None]
        basis = np.hstack([features, features * features, inputs.waves, inputs.hints])
        return Embedding(warped * np.sqrt(self.weights)[:, None], basis * self.basis_scales[:, None])

    def matern(self, a: Embedding, b: Embedding) -> tuple[Array, Array]:
        """Matérn 3/2 (GPML, equation 4.17), and its slope in the squared distance over -3/2. In place, for speed."""
        r = a.scaled @ (-6 * b.scaled.mT)
        r += 3 * np.vecdot(a.scaled, a.scaled)[:, :, None]
        r += 3 * np.vecdot(b.scaled, b.scaled)[:, None, :]
        np.sqrt(np.abs(r, out=r), out=r)  # √3 times the distance
        decay = np.exp(np.log(self.variances[:, MATERN, None, None]) - r)
        return (1 + r) * decay, decay

    def additive(self, a: Embedding, b: Embedding) -> Array:
        covariance = a.basis @ b.basis.mT
        return np.add(covariance, self.level, out=covariance)

    def covariance(self, a: Embedding, b: Embedding) -> Array:
        return self.matern(a, b)[0] + self.additive(a, b)

    def variance(self, a: Embedding) -> Array:
        """The covariance of each point with itself."""
        return self.variances[:, MATERN, None] + np.vecdot(a.basis, a.basis) + self.level

    def whitener(self, covariance: Array, known_noise: Array) -> Array:
        """R for each member. It overwrites the covariance. Rows past those of `known_noise` have no noise at all."""
        diagonal = np.einsum("kii->ki", covariance)
        diagonal += 1e-10 * diagonal.max(axis=1, keepdims=True)
        diagonal[:, : len(known_noise)] += self.variances[:, NOISE, None] + known_noise
        lapack = scipy.linalg.lapack
        return np.array([lapack.dtrtri(lapack.dpotrf(K.T, lower=True)[0], lower=True)[0] for K in covariance])


class Hyperprior:
    """The log weights, the bends and the log variances are `mean + spread @ latent`."""

    def __init__(self, features: Features, hints: int) -> None:
        priors, smooth, count = features.priors, features.smooth, len(features.weights)
        self._smooth, self._level, self._splits = smooth, priors.level, [count, count + len(smooth)]
        medians = [getattr(priors, part) for part in PARTS]
        if len(smooth) == 0:
            medians[NOISE] = priors.choice_noise
        self._mean = np.r_[np.log(features.weights), np.zeros(len(smooth)), np.log(medians)]
        deviations = [priors.bend_spread] * len(smooth) + [priors.part_spread] * NOISE + [priors.noise_spread]
        self._spread = scipy.sparse.block_diag([features.spread(), scipy.sparse.diags_array(deviations)], "csr")
        self._gather = self._spread.T.tocsr()
        self.size = self._spread.shape[1]

        # A basis function's variance is that of its part, times the weight of its feature if it has one.
        waves = np.tile(smooth, 2)
        owners = np.r_[np.arange(count), np.arange(count), waves]
        parts = np.repeat([1, 2, 3, 4], [count, count, len(waves), hints]) + self._splits[1]
        rows, columns = np.r_[np.arange(len(owners)), np.arange(len(parts))], np.r_[owners, parts]
        shape = len(parts), len(self._mean)
        self._factors = scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)
        self._shares = self._factors.T.tocsr()

    def kernel(self, latent: Array) -> Kernel:
        logs = (self._mean + (self._spread @ latent.T).T).clip(-20, 8)
        first, second = self._splits
        bends = logs[:, first:second].clip(-5, 5)
        bends[abs(bends) < 1e-5] = 1e-5
        weights, variances = np.exp(logs[:, :first]), np.exp(logs[:, second:])
        basis_scales = np.exp((self._factors @ logs.T).T / 2)
        return Kernel(weights, bends, variances, basis_scales, self._smooth, self._level)

    def loss(self, latent: Array, inputs: Inputs, z: Array, known_noise: Array) -> tuple[float, Array]:
        """The members' negative log marginal likelihoods (GPML, equation 5.8) as a sum, and its gradient."""
        kernel = self.kernel(latent)
        points = kernel.embed(inputs)
        matern, slope = kernel.matern(points, points)
        R = kernel.whitener(matern + kernel.additive(points, points), known_noise)
        white = R @ z
        value = np.vdot(white, white) / 2 - np.log(np.einsum("kii->ki", R)).sum()

        # GPML, equation 5.9: the derivative by K is (K⁻¹ - ααᵀ) / 2, where α = K⁻¹z. The rest is the chain rule.
        alpha = np.vecmat(white, R)
        by_K = (R.mT @ R - alpha[:, :, None] * alpha[:, None, :]) / 2
        by_distance = by_K * slope
        by_scaled = -6 * (by_distance.sum(axis=2, keepdims=True) * points.scaled - by_distance @ points.scaled)
        x, bends = inputs.features[:, self._smooth], kernel.bends[:, None]
        stretched = np.sqrt(kernel.weights[:, None, self._smooth]) * x * np.exp(bends * x)
        scaled_by_bend = (stretched - points.scaled[..., self._smooth]) / bends

        first, second = self._splits
        by_logs = (self._shares @ ((by_K @ points.basis) * points.basis).sum(axis=1).T).T
        by_logs[:, :first] += (by_scaled * points.scaled).sum(axis=1) / 2
        by_logs[:, first:second] += (by_scaled[..., self._smooth] * scaled_by_bend).sum(axis=1)
        by_logs[:, second + MATERN] += np.einsum("kij,kij->k", by_K, matern)
        by_logs[:, second + NOISE] += np.einsum("kii->k", by_K) * kernel.variances[:, NOISE]
        return value, (self._gather @ by_logs.T).T
