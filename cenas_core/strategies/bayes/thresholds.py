"""The region that the front does not yet dominate, as weighted points, which are called thresholds.

A candidate's expected hypervolume improvement is the integral, over that region, of its chance to dominate each point
(Emmerich et al., 2006). With thresholds it is a weighted sum, at a cost linear in the number of objectives, whatever
the warp of each model.
"""

import functools

import numpy as np
import scipy

from cenas_core.problem.variables import Array

COUNT = 256
MARGINS = 1.15, 1.3  # reference points lie from this far beyond the front's nadir to this far beyond the worst result
OUTLYING = 20  # a result this many times farther from the ideal than most of the first ones sets no scale
DEPTHS = 2e-3, 0.6  # how far thresholds lie beyond the front, as shares of the box from the ideal to the reference


@functools.cache
def _sobol(dimensions: int, count: int) -> Array:
    return scipy.stats.qmc.Sobol(dimensions, rng=0).random(count)


def beyond_front(front: Array, F: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Thresholds, and the volume that each stands for. F holds the results, which set the scale."""
    m, ideal = F.shape[1], front.min(axis=0)
    U = (_sobol(2 * m, COUNT) + rng.random(2 * m)) % 1
    for_depth, for_direction, for_reference = U[:, 0], U[:, 1:m], U[:, m:]

    # Each threshold has its own reference point. The front's nadir alone would let the front shrink, and the worst
    # result alone would spend the budget on its ends.
    worst = np.minimum(F.max(axis=0) - ideal, OUTLYING * (np.quantile(F[:12], 0.75, axis=0) - ideal))
    worst = np.where(worst > 0, worst, F.max(axis=0) - ideal)
    worst[worst <= 0] = 1
    near = MARGINS[0] * np.maximum(front.max(axis=0) - ideal, worst / 20)
    span = near + for_reference * np.maximum(MARGINS[1] * worst - near, 0)

    # From it a ray runs towards the ideal, leaves the dominated region, and goes on by a log-uniform depth.
    rays = span * (np.diff(np.sort(for_direction, axis=1), axis=1, prepend=0, append=1) + 1e-9)
    exits = np.full((len(front), COUNT), np.inf)
    for j in range(m):
        np.minimum(exits, (ideal[j] + span[:, j] - front[:, [j]]) / rays[:, j], out=exits)
    depth = m * DEPTHS[0] * (DEPTHS[1] / DEPTHS[0]) ** for_depth
    length = exits.max(axis=0) + depth
    return ideal + span - length[:, None] * rays, depth * (length / m) ** (m - 1)
