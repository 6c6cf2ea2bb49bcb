"""The region that the front does not yet dominate, as weighted points, which are called thresholds.

A candidate's expected hypervolume improvement is the integral, over that region, of its chance to dominate each point
(Emmerich et al., 2006). With thresholds it is a weighted sum, at a cost linear in the number of objectives, whatever
the warp of each model.
"""

import functools

import numpy as np
import scipy

from cenas_core.problem.variables import Array
from cenas_core.strategies.bayes.tuning import Tuning

COUNT = 256
OUTLYING = 20  # a result this many times farther from the ideal than most of the first ones sets no scale
DEPTHS = 2e-3, 0.6  # how far thresholds lie beyond the front, as shares of the box from the ideal to the reference


@functools.cache
def _sobol(dimensions: int, count: int) -> Array:
    return scipy.stats.qmc.Sobol(dimensions, rng=0).random(count)


def beyond_front(front: Array, F: Array, tuning: Tuning, rng: np.random.Generator) -> tuple[Array, Array]:
    """Thresholds, and the volume that each stands for. F holds the results, which set the scale."""
    m, ideal = F.shape[1], front.min(axis=0)
    U = (_sobol(2 * m + 1, COUNT) + rng.random(2 * m + 1)) % 1
    for_depth, for_direction, for_reference, for_kind = U[:, 0], U[:, 1:m], U[:, m:-1], U[:, -1:]

    # Each threshold has its own reference point. The front's nadir alone would let the front shrink, and the worst
    # result alone would spend the budget on its ends.
    worst = np.minimum(F.max(axis=0) - ideal, OUTLYING * (np.quantile(F[:12], 0.75, axis=0) - ideal))
    worst = np.where(worst > 0, worst, F.max(axis=0) - ideal)
    worst[worst <= 0] = 1
    near = (1 + tuning.near_margin) * np.maximum(front.max(axis=0) - ideal, worst / 20)
    span = near + for_reference * np.maximum((1 + tuning.far_margin) * worst - near, 0)
    typical = np.maximum(np.quantile(F[:12], 0.6, axis=0) - ideal, worst / 50)
    span = np.where(for_kind < tuning.typical_share, typical * (0.7 + 0.8 * for_reference), span)

    # From it a ray runs towards the ideal, leaves the dominated region, and goes on by a log-uniform depth.
    rays = span * (np.diff(np.sort(for_direction, axis=1), axis=1, prepend=0, append=1) + 1e-9)
    exits = np.full((len(front), COUNT), np.inf)
    for j in range(m):
        np.minimum(exits, (ideal[j] + span[:, j] - front[:, [j]]) / rays[:, j], out=exits)
    depth = m * DEPTHS[0] * (DEPTHS[1] / DEPTHS[0]) ** for_depth
    length = exits.max(axis=0) + depth
    return ideal + span - length[:, None] * rays, depth * (length / m) ** (m - 1)


def above_floors(targets: Array, F: Array) -> Array:
    low = F.min(axis=0)
    tied = (F - low <= 1e-9 * np.ptp(F, axis=0)).sum(axis=0) > 1
    return ~((targets < low) & tied).any(axis=1)
