"""ASM (Loshchilov, Schoenauer and Sebag, 2010): a regression SVM and a one-class SVM in one, for several objectives."""

import numpy as np

from cenas_core.numerics import dominance
from cenas_core.problem.variables import Array
from cenas_core.surrogates.kernel import Score, SVMKernel, solve_dual

COST = 1000.0


def fit_asm(X: Array, F: Array, violation: Array) -> Score:
    """The smoothest function that is -1 on the first front and at most -1 on every other row. Higher is better.

    Fixing that level, rather than learning it, only scales the function, and leaves the dual that Rank-SVM has.
    """
    kernel = SVMKernel.on(X)
    return kernel.score(-solve_dual(kernel.K, np.ones(len(X)), COST, free=dominance.ranks(F, violation) == 0))
