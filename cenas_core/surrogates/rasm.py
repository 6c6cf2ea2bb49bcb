"""RASM (Loshchilov, Schoenauer and Sebag, 2010): one Rank-SVM for several objectives, learnt from dominance."""

import numpy as np
import scipy

from cenas_core.numerics import dominance
from cenas_core.problem.variables import Array
from cenas_core.surrogates.kernel import Score, SVMKernel
from cenas_core.surrogates.rank_svm import fit_pairs

COST = 1000.0


def fit_rasm(X: Array, F: Array, violation: Array | None = None) -> Score:
    """A function from rows of features to scores, where HIGHER is better. Only differences between scores matter.

    F holds minimised objectives, with NaN where a trial failed. Failed rows, and those with a `violation` above 0,
    count as dominated. It learns the primary pairs, and then with them the most violated of all pairs from different
    fronts, a tenth as many. If no row dominates another, every score is 0.
    """
    violation = np.where(np.isnan(F).any(axis=1), np.inf, 0 if violation is None else violation)
    pairs = primary_pairs(X, F, violation)
    if not len(pairs):
        return lambda rows: np.zeros(len(rows))
    kernel = SVMKernel.on(X)
    scores = kernel.K @ fit_pairs(kernel.K, pairs, COST)
    secondary = _most_violated(scores, dominance.ranks(F, violation), pairs)
    return kernel.score(fit_pairs(kernel.K, np.vstack([pairs, *secondary]), COST))


def _most_violated(scores: Array, fronts: Array, primary: Array) -> list[tuple[int, int]]:
    """Further pairs from different fronts, in which the better row falls shortest of scoring 1 more."""
    shortfall = np.where(fronts[:, None] < fronts, 1 - scores[:, None] + scores, 0)
    shortfall[tuple(primary.T)] = 0
    pairs: list[tuple[int, int]] = []
    while 10 * len(pairs) < len(primary):
        better, worse = divmod(int(shortfall.argmax()), len(scores))
        if shortfall[better, worse] <= 0:
            break
        pairs.append((better, worse))
        shortfall[better] = shortfall[:, worse] = 0  # or one stray point would take up all the room
    return pairs


def primary_pairs(X: Array, F: Array, violation: Array) -> Array:
    """Each point with the nearest that it dominates, and with the nearest that dominates it.

    Distance is between ranks, so that no increasing function of an objective changes the pairs.
    """
    feasible = violation == 0
    ranks = scipy.stats.rankdata(np.where(feasible[:, None], F, np.inf), axis=0)
    dominates = dominance.dominates(ranks, ranks) & feasible
    distance = np.where(dominates, scipy.spatial.distance.cdist(ranks, ranks), np.inf)
    nearest, everyone = np.zeros_like(dominates), np.arange(len(X))
    nearest[everyone, distance.argmin(axis=1)] = True
    nearest[distance.argmin(axis=0), everyone] = True
    return np.vstack([np.argwhere(nearest & dominates), _infeasible_pairs(X, violation)])


def _infeasible_pairs(X: Array, violation: Array) -> Array:
    """Each point that failed or broke a constraint loses to the nearest that has a smaller violation."""
    losers = np.flatnonzero(violation > violation.min(initial=np.inf))
    if not len(losers):
        return np.empty((0, 2), int)
    distance = np.where(violation < violation[losers, None], scipy.spatial.distance.cdist(X[losers], X), np.inf)
    return np.column_stack([distance.argmin(axis=1), losers])
