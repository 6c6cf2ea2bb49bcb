"""Algorithms 3 and 4: good and poor samples for the classifier. Objectives are normalised."""

import math

import numpy as np

from cenas_core.numerics import dominance
from cenas_core.problem.variables import Array


def alpha_dominates(A: Array, B: Array, alpha: float) -> Array:
    """Eq. 5, for each row of A against each row of B. A larger α dominates more, and 0 is Pareto dominance."""

    def traded(F: Array) -> Array:
        return F + alpha * (F.sum(axis=1, keepdims=True) - F)

    return dominance.dominates(traded(A), traded(B))


def imbalance_rate(good: Array) -> float:
    """Eq. 6: the larger class over the smaller."""
    minority, majority = sorted([int(good.sum()), int((~good).sum())])
    return majority / minority if minority else math.inf


def label_samples(F: Array, references: Array, imbalance_limit: float = 4) -> tuple[Array, float]:
    """Algorithm 3: a sample is good if no reference α-dominates it. Returns the labels, and α.

    α is 0 if that keeps the imbalance rate within the limit. Otherwise it is the mildest that does, or does best.
    """

    def labels(alpha: float) -> Array:
        return alpha_dominates(references, F, alpha).sum(axis=0) == 0

    best, chosen = labels(0), 0.0
    extreme = 1 if best.mean() > 0.5 else -1 / max(F.shape[1] - 1, 1)  # at either, the objectives collapse into one
    for alpha in extreme * np.geomspace(0.01, 0.9, 12):
        if imbalance_rate(best) <= imbalance_limit:
            break
        if imbalance_rate(good := labels(alpha)) < imbalance_rate(best):
            best, chosen = good, float(alpha)
    return best, chosen


def divide_data(good: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Algorithm 4: rows for training and rows for validation, 3:2 in each class."""
    classes = [rng.permutation(np.flatnonzero(good == value)) for value in (True, False)]
    train, validation = zip(*(np.split(rows, [round(0.6 * len(rows))]) for rows in classes), strict=True)
    return np.concatenate(train), np.concatenate(validation)
