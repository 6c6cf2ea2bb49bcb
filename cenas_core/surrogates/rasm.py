"""RASM (Loshchilov, Schoenauer and Sebag, 2010): one Rank-SVM for several objectives, learnt from dominance."""

import numpy as np
import scipy

from cenas_core.numerics import dominance
from cenas_core.surrogates.kernel import Kernel, Score
from cenas_core.surrogates.rank_svm import fit_pairs
from cenas_core.variables import Array

COST = 1000.0
ROUNDS = 2  # of adding secondary pairs


def fit_rasm(X: Array, F: Array, violation: Array | None = None) -> Score:
    """A function from rows of features to scores, where HIGHER is better. Only differences between scores matter.

    F holds minimised objectives, with NaN where a trial failed. Failed rows, and those with a `violation` above 0,
    count as dominated. If no row dominates another, every score is 0.
    """
    violation = np.where(np.isnan(F).any(axis=1), np.inf, 0 if violation is None else violation)
    pairs = primary_pairs(X, F, violation)
    if not len(pairs):
        return lambda rows: np.zeros(len(rows))
    kernel, fronts = Kernel.on(X), dominance.ranks(F, violation)
    secondary = fronts[:, None] < fronts
    coefficients, room = fit_pairs(kernel.K, pairs, COST), max(len(pairs) // (10 * ROUNDS), 1)
    for _ in range(ROUNDS):  # a tenth as many secondary pairs as primary ones: the most violated, no point twice
        secondary[tuple(pairs.T)] = False
        scores = kernel.K @ coefficients
        shortfall = np.where(secondary, 1 - scores[:, None] + scores, 0)
        added = []
        while len(added) < room and shortfall.flat[worst := shortfall.argmax()] > 0:
            added.append(divmod(worst, len(X)))
            shortfall[added[-1][0]] = shortfall[:, added[-1][1]] = 0
        if not added:
            break
        pairs = np.vstack([pairs, added])
        coefficients = fit_pairs(kernel.K, pairs, COST)
    return kernel.score(coefficients)


def primary_pairs(X: Array, F: Array, violation: Array) -> Array:
    """Each point and the nearest that it dominates. Distance is between ranks, so the objectives' scales do not matter."""
    feasible = violation == 0
    R = scipy.stats.rankdata(np.where(feasible[:, None], F, np.inf), axis=0)
    distance = np.where(dominance.dominates(R, R) & feasible, scipy.spatial.distance.cdist(R, R), np.inf)
    rows = np.flatnonzero(np.isfinite(distance).any(axis=1))
    pairs = np.column_stack([rows, distance[rows].argmin(axis=1)]) if len(rows) else np.empty((0, 2), int)
    losers = np.flatnonzero(violation > violation.min(initial=np.inf))  # each loses to its nearest better point
    if not len(losers):
        return pairs
    distance = np.where(violation < violation[losers, None], scipy.spatial.distance.cdist(X[losers], X), np.inf)
    return np.vstack([pairs, np.column_stack([distance.argmin(axis=1), losers])])
