"""The (1+1)-CMA-ES that each individual of MO-CMA-ES carries (Igel, Hansen and Roth, 2007)."""

import functools
import math

import attrs
import numpy as np
import scipy

from cenas_core.numerics.cma import cholesky
from cenas_core.problem.variables import Array

P_TARGET = 1 / 5.5
P_THRESHOLD = 0.44
C_P = P_TARGET / (2 + P_TARGET)


@attrs.frozen(eq=False)
class Mutation:
    """Steps are drawn from N(0, sigma² A Aᵀ)."""

    sigma: float
    A: Array
    p_c: Array
    p_success: float = P_TARGET

    @functools.cached_property
    def deviations(self) -> Array:
        return self.sigma * np.linalg.norm(self.A, axis=1)

    def step(self, z: Array) -> Array:
        """From a standard normal vector."""
        return self.sigma * (self.A @ z)

    def rewarded(self, success: bool) -> Mutation:
        """The success rule, for a parent and its child alike: the paper's `updateStepSize`."""
        p = (1 - C_P) * self.p_success + C_P * success
        damping = 1 + len(self.A) / 2
        sigma = self.sigma * math.exp((p - P_TARGET) / (damping * (1 - P_TARGET)))
        return Mutation(max(sigma, 1e-100), self.A, self.p_c, p)

    def inherited(self, step: Array) -> Mutation:
        """For a child that this step from its parent has made survive: the paper's `updateCovariance`."""
        n, child = len(step), self.rewarded(True)
        c_c, c_cov = 2 / (n + 2), 2 / (n * n + 6)
        p_c, kept = (1 - c_c) * self.p_c, 1 - c_cov
        if child.p_success < P_THRESHOLD:
            y = step / self.sigma
            length = np.linalg.norm(scipy.linalg.lapack.dtrtrs(self.A, y, lower=True)[0])
            y = y / max(length / (math.sqrt(n) + 3), 1)  # it may have been drawn under an older state
            p_c += math.sqrt(c_c * (2 - c_c)) * y
        else:  # the step size is far too small, so the step says little about the shape
            kept += c_cov * c_c * (2 - c_c)
        C = kept * (self.A @ self.A.T) + c_cov * p_c[:, None] * p_c
        return Mutation(child.sigma, cholesky(C), p_c, child.p_success)
