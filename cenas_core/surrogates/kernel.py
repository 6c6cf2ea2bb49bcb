"""What the ranking surrogates share: the kernel, and the solver of their dual."""

from collections.abc import Callable

import attrs
import numpy as np
import scipy

from cenas_core.problem.variables import Array

Score = Callable[[Array], Array]  # rows to numbers, of which the higher is the better


@attrs.frozen(eq=False)
class SVMKernel:
    """(1 - q) exp(-|x - y|² / 2s²) + q (1 + x·y / s²)², with s a multiple of the mean distance between the rows."""

    Z: Array  # the rows, centred and in units of s
    centre: Array
    scale: float
    quadratic: float  # q
    K: Array  # among the rows

    @classmethod
    def on(cls, X: Array, width: float = 1, quadratic: float = 0) -> SVMKernel:
        distances, centre = scipy.spatial.distance.pdist(X), X.mean(axis=0)
        scale = width * float(distances.sum()) / max(len(distances), 1) or 1.0
        Z = (X - centre) / scale
        K = scipy.spatial.distance.squareform(np.exp(-((distances / scale) ** 2) / 2)) + np.eye(len(X))
        return cls(Z, centre, scale, quadratic, _mixed(K, Z @ Z.T, quadratic) if quadratic else K)

    def score(self, coefficients: Array) -> Score:
        """The function Σ c_i k(x_i, ·)."""
        Z, c = self.Z[coefficients != 0], coefficients[coefficients != 0]
        halves = (Z * Z).sum(axis=1) / 2

        def score(X: Array) -> Array:
            A = (X - self.centre) / self.scale
            products = A @ Z.T
            K = products - (A * A).sum(axis=1, keepdims=True) / 2
            K -= halves
            np.exp(np.minimum(K, 0, out=K), out=K)
            return (_mixed(K, products, self.quadratic) if self.quadratic else K) @ c

        return score


def _mixed(gaussian: Array, products: Array, quadratic: float) -> Array:
    return (1 - quadratic) * gaussian + quadratic * (1 + products) ** 2


def solve_dual(Q: Array, margins: Array, costs: Array | float, free: Array | None = None) -> Array:
    """The α ≥ 0 that maximises margins·α - ½ αᵀ(Q + 1/costs)α: the dual of an SVM with squared slacks.

    Where `free` is true the constraint is an equality, and α has either sign. Block principal pivoting (Júdice and
    Pires, 1994) usually ends within ten factorisations. Where it cycles, a solver about ten times slower takes over.
    """
    free = np.zeros(len(Q), bool) if free is None else free
    Q = Q + np.diag(np.ones(len(Q)) / costs)
    support = np.ones(len(Q), bool)
    for _ in range(25):
        rows, alpha = np.flatnonzero(support), np.zeros(len(Q))
        if len(rows):
            block = Q.take(rows, 0).take(rows, 1).T  # symmetric, and in Fortran's order
            alpha[rows] = scipy.linalg.lapack.dposv(block, margins[rows], lower=True, overwrite_a=True)[1]
        violated = Q @ alpha < margins - 1e-4
        before, support = support, free | np.where(support, alpha > 0, violated)
        if (before == support).all():
            return alpha
    return _by_least_squares(Q, margins, free)


def _by_least_squares(Q: Array, margins: Array, free: Array) -> Array:
    """The same dual as non-negative least squares, in which a free α is the difference of two unknowns."""
    R = scipy.linalg.cholesky(Q)
    target = scipy.linalg.solve_triangular(R, margins, trans="T")
    both = scipy.optimize.nnls(np.hstack([R, -R[:, free]]), target, maxiter=100 * len(Q))[0]
    alpha = both[: len(Q)]
    alpha[free] -= both[len(Q) :]
    return alpha
