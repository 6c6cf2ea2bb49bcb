"""Rank-SVM (Herbrich et al., 1999): a score learnt from comparisons alone."""

import numpy as np
from numpy.typing import ArrayLike

from cenas_core.problem.variables import Array
from cenas_core.surrogates.kernel import Score, SVMKernel, solve_dual

MAX_SIZE = 5000  # points, and pairs: time grows with the cube


def fit_ranking(
    X: ArrayLike, better: ArrayLike, equal: ArrayLike = (), *, cost: ArrayLike = 1000.0, width: float = 1.0
) -> Score:
    """A function from rows like those of X to scores, where higher is better.

    A pair (i, j) in `better` asks that row i score 1 more than row j, and one in `equal` that they score the same.
    Pairs may contradict each other: missing one by d costs `cost` * d² / 2, with one cost, or one for each pair.
    The kernel is Gaussian, `width` times the mean distance between the rows, so give the columns like scales.
    """
    X = _rows(X, "X")
    better, equal = _pairs(better, "better", len(X)), _pairs(equal, "equal", len(X))
    pairs, costs = np.vstack([better, equal]), np.asarray(cost, float)
    if not len(better):
        raise ValueError("give at least one pair in better: equal pairs alone rank nothing")
    if max(len(X), len(pairs)) > MAX_SIZE:
        raise ValueError(f"{len(X)} points and {len(pairs)} pairs are given, and the limit of each is {MAX_SIZE}")
    if costs.shape not in ((), (len(pairs),)) or not (costs > 0).all():
        raise ValueError(f"cost must be above 0: one number, or one for each of the {len(pairs)} pairs")
    if not 0 < width < np.inf:
        raise ValueError(f"width must be above 0 and finite, not {width!r}")
    kernel = SVMKernel.on(X, width)
    score = kernel.score(fit_pairs(kernel.K, pairs, costs, np.arange(len(pairs)) >= len(better)))
    return lambda rows: score(_rows(rows, "the points to score", X.shape[1]))


def fit_pairs(K: Array, pairs: Array, costs: Array | float, equal: Array | None = None) -> Array:
    """A coefficient for each point, from pairs whose first is the better, or where `equal` is true, as good."""
    a, b = pairs.T
    differences = (K[a] - K[b]).T.copy()  # rows are gathered faster than columns
    margins = np.ones(len(a)) if equal is None else 1.0 - equal
    rounding = 4e-15 * max(len(a), 20) * (K[a, a] + K[b, b])  # no cost may be so high that it drowns in this
    alpha = solve_dual(differences[a] - differences[b], margins, 1 / (1 / costs + rounding), equal)
    return np.bincount(a, alpha, len(K)) - np.bincount(b, alpha, len(K))


def fit_order(X: Array, ranks: Array, cost: float = 1e10, power: float = 2, **shape: float) -> Score:
    """From ranks 0, 1, ... with ties: each point beats one of the next rank. Mistakes among the best cost most."""
    order = np.argsort(ranks, kind="stable")
    starts = np.searchsorted(ranks[order], np.arange(ranks.max() + 2))  # where each rank begins in that order
    counts = np.diff(starts)
    pairs_below = np.maximum(counts[:-1], counts[1:])  # so that every point of both ranks is in a pair
    rank = np.repeat(np.arange(len(pairs_below)), pairs_below)  # of each pair's better point
    turn = np.arange(len(rank)) - np.repeat(np.cumsum(pairs_below) - pairs_below, pairs_below)
    better = order[starts[rank] + turn % counts[rank]]
    worse = order[starts[rank + 1] + turn % counts[rank + 1]]
    costs = cost * (1 - starts[rank] / len(X)) ** power  # as in Loshchilov, Schoenauer and Sebag (2010)
    kernel = SVMKernel.on(X, **shape)
    return kernel.score(fit_pairs(kernel.K, np.column_stack([better, worse]), costs))


def _rows(X: ArrayLike, what: str, columns: int | None = None) -> Array:
    X = np.asarray(X, float)
    if X.ndim != 2 or columns not in (None, X.shape[1]):
        raise ValueError(f"{what} must have the shape (points, {columns or 'features'}), not {X.shape}")
    if not (np.abs(X) < 1e150).all():
        raise ValueError(f"{what} must hold finite numbers below 1e150; see row {np.argmin((abs(X) < 1e150).all(1))}")
    return X


def _pairs(pairs: ArrayLike, what: str, count: int) -> Array:
    pairs = np.asarray(pairs)
    if not pairs.size:
        return np.empty((0, 2), int)
    if pairs.shape[1:] != (2,) or pairs.dtype.kind not in "iu":
        raise ValueError(f"{what} must list pairs of row numbers, as in [(0, 1), (2, 1)]")
    if len(bad := pairs[((pairs < 0) | (pairs >= count)).any(axis=1) | (pairs[:, 0] == pairs[:, 1])]):
        raise ValueError(f"the pair {tuple(bad[0].tolist())} in {what} must name two different rows of the {count}")
    return pairs.astype(int)
