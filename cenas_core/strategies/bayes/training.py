"""Which results the models learn from."""

import numpy as np

from cenas_core.evidence import Evidence
from cenas_core.numerics import dominance
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.strategy import Points
from cenas_core.surrogates.gp.model import HUGE

TRAINING = 200  # the most results that the models learn from, which bounds the time of an ask
FRONT = 500  # the most points of the front that thresholds are placed by


def as_points(evidence: Evidence, problem: Problem) -> Points:
    """For ranking. A row that lacks a measurement counts as failed."""
    F = problem.minimised(evidence.Y).clip(-HUGE, HUGE)
    lacking = evidence.failed | np.isnan(F).any(axis=1) | np.isnan(evidence.G).any(axis=1)
    return Points(evidence.X, np.where(lacking[:, None], np.nan, F), evidence.G.clip(-HUGE, HUGE))


def leading_rows(evidence: Evidence, problem: Problem, rng: np.random.Generator) -> Array:
    """The front in random order or, while no result is feasible, the results that are nearest to that."""
    points = as_points(evidence, problem)
    violation = np.where(evidence.complete | ~evidence.complete.any(), points.violation, np.inf)
    rows = np.flatnonzero((violation == violation.min()) & ~points.failed)
    return rng.permutation(rows[dominance.nondominated(points.F[rows])])[:FRONT]


def training_rows(evidence: Evidence, leaders: Array, problem: Problem) -> Array:
    """All results while they are few. Then the newest, some of the front, and those nearest to its first point."""
    if len(evidence) <= TRAINING:
        return np.arange(len(evidence))
    space = problem.space
    offsets = evidence.X - evidence.X[leaders[0] if len(leaders) else -1]
    offsets[:, space.categorical] = 0.4 * space.width[space.categorical] * (offsets[:, space.categorical] != 0)
    distance = offsets**2 @ space.width**-2.0
    distance[leaders[: TRAINING // 5]] = distance[-TRAINING // 5 :] = -1
    distance[np.flatnonzero(~evidence.failed)[-3:]] = -1  # enough to fit, however many have failed
    return np.sort(np.argpartition(distance, TRAINING)[:TRAINING])
