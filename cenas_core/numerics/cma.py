"""The search distribution of CMA-ES and its update. Equation numbers are those of Hansen's tutorial (2016)."""

import functools
import math

import attrs
import numpy as np
import scipy

from cenas_core.problem.variables import Array


def default_population(n: int) -> int:
    return 4 + int(3 * math.log(n))


@attrs.frozen(eq=False)
class Rates:
    w: Array  # a weight for each rank: positive for the best mu, and negative or 0 for the others
    total: float  # of the weights
    mu: int
    mu_eff: float
    c_sigma: float
    d_sigma: float
    c_c: float
    c_1: float
    c_mu: float


@functools.lru_cache(256)
def rates(n: int, lam: int, mu: int, active: bool) -> Rates:
    """The default constants (49 to 58) for `mu` parents among `lam` points.

    With the active update, c_sigma and c_mu are pycma's, which are a little larger.
    """
    w = math.log(mu + 0.5) - np.log(np.arange(1, lam + 1))
    good, bad = w[:mu] / w[:mu].sum(), w[mu:]
    mu_eff = 1 / float(good @ good)
    c_sigma = (mu_eff + 2) / (n + mu_eff + (3 if active else 5))
    d_sigma = 1 + c_sigma + 2 * max(0, math.sqrt((mu_eff - 1) / (n + 1)) - 1)
    c_c = (4 + mu_eff / n) / (n + 4 + 2 * mu_eff / n)
    c_1 = 2 / ((n + 1.3) ** 2 + mu_eff)
    c_mu = min(0.99 - c_1, 2 * (mu_eff - (1.75 if active else 2) + 1 / mu_eff) / ((n + 2) ** 2 + mu_eff))
    if active and len(bad):
        bad = bad / -bad.sum()
        total = min(1 + c_1 / c_mu, 1 + 2 / float(bad @ bad) / (mu_eff + 2), (1 - c_1 - c_mu) / (n * c_mu))
        bad = bad * total
    w = np.concatenate([good, bad * active])
    return Rates(w, float(w.sum()), mu, mu_eff, c_sigma, d_sigma, c_c, c_1, c_mu)


@attrs.frozen(eq=False)
class Gaussian:
    """N(mean, sigma² A Aᵀ). A is the Cholesky factor of C, whose accuracy does not depend on the variables' scales."""

    mean: Array
    sigma: float
    A: Array
    p_sigma: Array
    p_c: Array
    age: int = 0  # updates so far

    @classmethod
    def of(cls, mean: Array, sigma: float, C: Array) -> Gaussian:
        return cls(mean, sigma, cholesky(C), np.zeros(len(mean)), np.zeros(len(mean)))

    @classmethod
    def unpack(cls, packed: Array) -> Gaussian:
        (size, sigma, age), rest = packed[:3], packed[3:]
        n = int(size)
        vectors, triangle = np.split(rest, [3 * n])
        mean, p_sigma, p_c = vectors.reshape(3, n)
        A = np.zeros((n, n), order="F")
        A[np.tri(n, dtype=bool)] = triangle
        return cls(mean, float(sigma), A, p_sigma, p_c, int(age))

    def pack(self) -> Array:
        """As one vector, for a note."""
        n = len(self.mean)
        triangle = self.A[np.tri(n, dtype=bool)]
        return np.concatenate([[n, self.sigma, self.age], self.mean, self.p_sigma, self.p_c, triangle])

    @functools.cached_property
    def deviations(self) -> Array:
        return self.sigma * np.sqrt((self.A * self.A).sum(axis=1))

    @functools.cached_property
    def _inverse(self) -> Array:
        return scipy.linalg.lapack.dtrtri(self.A, lower=True)[0]

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.mean + self.sigma * (rng.standard_normal((count, len(self.mean))) @ self.A.T)

    def whiten(self, X: Array) -> Array:
        """Coordinates in which the distribution is standard normal."""
        return (X - self.mean) / self.sigma @ self._inverse.T

    def moved(self, mean: Array, stretch: Array) -> Gaussian:
        """About another mean, with each axis stretched by a factor, and mirrored if that is negative."""
        sign = np.sign(stretch)
        A = stretch[:, None] * self.A * sign
        return Gaussian(mean, self.sigma, A, sign * self.p_sigma, stretch * self.p_c, self.age)

    def updated(self, X: Array, r: Rates) -> Gaussian:
        """After a generation, whose points are sorted best first. They need not come from this distribution."""
        n = len(self.mean)
        Z, lengths = self._limited_steps(X)
        Y = Z @ self.A.T
        z_w, y_w = r.w[: r.mu] @ Z[: r.mu], r.w[: r.mu] @ Y[: r.mu]  # (41)
        mean = self.mean + self.sigma * y_w  # (42)

        p_sigma = (1 - r.c_sigma) * self.p_sigma + math.sqrt(r.c_sigma * (2 - r.c_sigma) * r.mu_eff) * z_w  # (43)
        expected_length = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))  # of a standard normal vector
        path = math.sqrt(p_sigma @ p_sigma) / expected_length
        sigma = self.sigma * math.exp(min(1, r.c_sigma / r.d_sigma * (path - 1)))  # (44)

        h_sigma = path / math.sqrt(1 - (1 - r.c_sigma) ** (2 * self.age + 2)) < 1.4 + 2 / (n + 1)
        p_c = (1 - r.c_c) * self.p_c + h_sigma * math.sqrt(r.c_c * (2 - r.c_c) * r.mu_eff) * y_w  # (45)
        w = r.c_mu * r.w
        w[r.mu :] *= n / lengths[r.mu :] ** 2  # (46)
        kept = 1 + r.c_1 * (1 - h_sigma) * r.c_c * (2 - r.c_c) - r.c_1 - r.c_mu * r.total
        rank_one, rank_mu = r.c_1 * p_c[:, None] * p_c, (Y.T * w) @ Y
        C = kept * (self.A @ self.A.T) + rank_one + rank_mu  # (47)
        return Gaussian(mean, sigma, cholesky(C), p_sigma, p_c, self.age + 1)

    def _limited_steps(self, X: Array) -> tuple[Array, Array]:
        """Whitened steps, and their lengths. A point from elsewhere counts as a long but likely one (Hansen, 2011)."""
        Z = self.whiten(X)
        lengths = np.maximum(np.sqrt((Z * Z).sum(axis=1)), 1e-10)
        limited = np.minimum(lengths, math.sqrt(len(self.mean)) + 2)
        return Z * (limited / lengths)[:, None], limited


def cholesky(C: Array) -> Array:
    """A ridge keeps C positive definite under rounding. Should that fail, the correlations are learnt afresh."""
    A, failed = scipy.linalg.lapack.dpotrf(C * _ridge(len(C)), lower=True)
    return np.diag(np.sqrt(C.diagonal())) if failed else A


@functools.lru_cache(8)
def _ridge(n: int) -> Array:
    return 1 + 2e-16 * n * np.eye(n)
