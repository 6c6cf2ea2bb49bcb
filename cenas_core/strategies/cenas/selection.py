"""Algorithm 6, CESelection. Its filter runs before the evaluations, and its survival step after them."""

import numpy as np

from cenas_core.problem.variables import Array
from cenas_core.strategy import Points


def area_under_curve(scores: Array, good: Array) -> float:
    """Eqs. 7 and 8: how often a good sample scores above a poor one, with a tie as a half."""
    return float((np.sign(scores[good, None] - scores[~good]).mean() + 1) / 2)


def filter_offspring(scores: Array, auc: float, auc_threshold: float) -> Array:
    """The rows of the children to evaluate. With a reliable classifier those that it calls good, and always its best.

    A score is the share of votes for "good". An AUC of NaN, where a class was missing, is unreliable.
    """
    if not auc >= auc_threshold:
        return np.arange(len(scores))
    return np.flatnonzero((scores > 0.5) | (np.arange(len(scores)) == scores.argmax()))


def select_survivors(population: Points, offspring: Points, size: int) -> Points:
    """The best of P ∪ Q by NSGA-II's sorting and crowding, best first."""
    everyone = population + offspring
    return everyone[everyone.best(size)]
