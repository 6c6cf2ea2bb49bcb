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
    kernel, fronts = SVMKernel.on(X), dominance.ranks(F, violation)
    scores = kernel.K @ fit_pairs(kernel.K, pairs, COST)
    shortfall = np.where(fronts[:, None] < fronts, 1 - scores[:, None] + scores, 0)  # of the secondary pairs
    shortfall[tuple(pairs.T)] = 0
    added: list[tuple[int, int]] = []
    while 10 * len(added) < len(pairs) and shortfall.flat[worst := int(shortfall.argmax())] > 0:
        added.append(divmod(worst, len(X)))
        shortfall[added[-1][0]] = shortfall[:, added[-1][1]] = 0  # or one stray point would take up all the room
    return kernel.score(fit_pairs(kernel.K, np.vstack([pairs, *added]), COST))


def primary_pairs(X: Array, F: Array, violation: Array) -> Array:
    """Each point with the nearest that it dominates, and with the nearest that dominates it.

    Distance is between ranks, so that no increasing function of an objective changes the pairs.
    """
    feasible = violation == 0
    R = scipy.stats.rankdata(np.where(feasible[:, None], F, np.inf), axis=0)
    dominates = dominance.dominates(R, R) & feasible
    distance, nearest = np.where(dominates, scipy.spatial.distance.cdist(R, R), np.inf), np.zeros_like(dominates)
    everyone = np.arange(len(X))
    nearest[everyone, distance.argmin(axis=1)] = nearest[distance.argmin(axis=0), everyone] = True
    pairs = np.argwhere(nearest & dominates)
    losers = np.flatnonzero(violation > violation.min(initial=np.inf))  # each loses to its nearest better point
    if not len(losers):
        return pairs
    distance = np.where(violation < violation[losers, None], scipy.spatial.distance.cdist(X[losers], X), np.inf)
    return np.vstack([pairs, np.column_stack([distance.argmin(axis=1), losers])])
