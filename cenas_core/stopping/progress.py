"""How much a result would add to the front, beside how fast new trials have lately been adding to it.

Both are hypervolumes, which with one objective are plain differences. The hypervolume is proportional to the mean, over
directions, of the m-th power of how far the front reaches from the reference point (Golovin and Zhang, 2020).
"""

import functools

import numpy as np

from cenas_core.numerics import dominance
from cenas_core.problem.variables import Array

DIRECTIONS = 128
MARGIN = 0.1  # of the reference point beyond the front, as a share of its extent
SLOWEST, FASTEST = 0.3, 2.0  # bounds on the recent pace, as multiples of the pace over the later half of the search


class Progress:
    """`F` holds results and the forecasts of stopped trials, `finished` marks the results, and `work` dates them."""

    def __init__(self, F: Array, finished: Array, work: Array) -> None:
        self._work, self._last_gain = work, work[finished].max()
        front = np.vstack([F[dominance.nondominated(F)], F[finished][dominance.nondominated(F[finished])]])
        best, worst = front.min(axis=0), front.max(axis=0)
        self._reference = np.maximum(worst + MARGIN * (worst - best), np.median(F, axis=0))
        extent = self._reference - best
        self._rays = _directions(F.shape[1]) * np.where(extent > 0, extent, 1e-12 * abs(best) + 1e-100)
        self._reaches = self._reach(F)
        self._finished, self._foreseen = self._reaches[finished].max(axis=0), self._reaches.max(axis=0)

    def _reach(self, F: Array) -> Array:
        """A row for each point, and a column for each direction."""
        sides = (side[:, None] / ray for side, ray in zip((self._reference - F).T, self._rays.T, strict=True))
        return functools.reduce(np.minimum, sides).clip(0, 1e12) ** F.shape[1]

    def gain_and_pace(self, F: Array, chances: Array, now: float) -> tuple[float, float]:
        """What a trial that may end at these rows is expected to gain, and the gain for each evaluation of searching.

        The pace counts stopped trials at their forecasts, and this one too. It is measured since the front last gained.
        """
        reaches = self._reach(F)
        gain = chances @ np.maximum(reaches - self._finished, 0).mean(axis=1)
        foreseen = chances @ np.maximum(reaches, self._foreseen).mean(axis=1)

        def pace(since: float) -> float:
            then = self._reaches[self._work <= since].max(axis=0, initial=0).mean()
            return max(foreseen - then, 0) / (now - since)

        steady = pace(max(now / 2, self._work.min()))
        return gain, min(max(pace(self._last_gain), SLOWEST * steady), FASTEST * steady)


@functools.cache
def _directions(m: int) -> Array:
    """Unit vectors, evenly over the part of the sphere where all are positive."""
    if m == 1:
        return np.ones((1, 1))
    if m == 2:
        angles = (np.arange(DIRECTIONS) + 0.5) / DIRECTIONS * np.pi / 2
        return np.column_stack([np.cos(angles), np.sin(angles)])
    normal = abs(np.random.default_rng(0).standard_normal((DIRECTIONS, m)))
    return normal / np.linalg.norm(normal, axis=1, keepdims=True)
