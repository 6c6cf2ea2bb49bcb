"""The region that the front does not yet dominate, as weighted points.

The expected gain in hypervolume of a candidate is the integral, over that region, of its chance to dominate each point.
With these targets it is a weighted sum, at a cost linear in the number of objectives, for any warp of each model.
"""

import numpy as np

from cenas_core.problem.variables import Array

COUNT = 256
DEPTHS = 2e-3, 0.6  # how far targets lie beyond the front, as shares of the box from the ideal to the reference point
MARGINS = 1.15, 1.3  # reference points lie from this far beyond the front's nadir to this far beyond the worst result
PRIMES = np.array([p for p in range(2, 132) if all(p % q for q in range(2, p))])  # two for each objective


def place_targets(front: Array, F: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Targets, and the volume that each stands for. F holds the results, which set the scale."""
    m, ideal = F.shape[1], front.min(axis=0)
    if m == 1:
        depth = np.geomspace(1e-6, 3, 64) * (np.median(abs(F - ideal)) or np.ptp(F) or 1)
        return ideal - depth[:, None], depth
    U = (np.arange(COUNT)[:, None] * np.sqrt(PRIMES[: 2 * m]) + rng.random(2 * m)) % 1  # evenly spread in the cube

    # Each target has its own reference point. The front's nadir alone would let the front shrink, and the worst
    # result alone would spend the budget on its ends.
    worst = F.max(axis=0) - ideal
    worst[worst <= 0] = 1
    near = MARGINS[0] * np.maximum(front.max(axis=0) - ideal, worst / 20)
    span = near + U[:, m:] * np.maximum(MARGINS[1] * worst - near, 0)

    # From it a ray runs towards the ideal, leaves the dominated region at `reach`, and goes on by a log-uniform depth.
    rays = span * (np.diff(np.sort(U[:, 1:m], axis=1), axis=1, prepend=0, append=1) + 1e-9)
    exits = np.full((len(front), COUNT), np.inf)
    for j in range(m):
        np.minimum(exits, (ideal[j] + span[:, j] - front[:, [j]]) / rays[:, j], out=exits)
    depth = m * DEPTHS[0] * (DEPTHS[1] / DEPTHS[0]) ** U[:, 0]
    length = exits.max(axis=0) + depth
    return ideal + span - length[:, None] * rays, depth * (length / m) ** (m - 1)


def above_floors(targets: Array, F: Array) -> Array:
    """A mask of the targets that stay above each best value that is tied, as an error of 0 would be."""
    low = F.min(axis=0)
    tied = (F - low <= 1e-9 * np.ptp(F, axis=0)).sum(axis=0) > 1
    return ~((targets < low) & tied).any(axis=1)
