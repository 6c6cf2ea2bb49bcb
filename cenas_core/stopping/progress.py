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
MATURITY = 0.05  # of all work, added to that since the last gain: in a long search, two quick gains are mostly luck


class Progress:
    """`F` holds results and the forecasts of stopped trials, `finished` marks the results, and `work` dates them."""

    def __init__(self, F: Array, finished: Array, work: Array) -> None:
        self._last_gain = work[finished].max()
        front = np.vstack([F[dominance.nondominated(F)], F[finished][dominance.nondominated(F[finished])]])
        best, worst = front.min(axis=0), front.max(axis=0)
        self._reference = np.maximum(worst + MARGIN * (worst - best), np.median(F, axis=0))
        extent = self._reference - best
        self._rays = _directions(F.shape[1]) * np.where(extent > 0, extent, 1e-12 * abs(best) + 1e-100)
        reaches = self._reach(F)
        self._finished, self._foreseen = reaches[finished].max(axis=0), reaches.max(axis=0)
        self._foreseen_then = reaches[work <= self._last_gain].max(axis=0)

    def _reach(self, F: Array) -> Array:
        """A row for each point, and a column for each direction."""
        sides = (side[:, None] / ray for side, ray in zip((self._reference - F).T, self._rays.T, strict=True))
        return functools.reduce(np.minimum, sides).clip(0, 1e12) ** F.shape[1]

    def gain_and_pace(self, F: Array, chances: Array, now: float) -> tuple[float, float]:
        """What a trial that may end at these rows is expected to gain, and the gain for each evaluation of searching.

        The pace is measured since the front last gained. It counts stopped trials at their forecasts, and this one too.
        """
        reaches = self._reach(F)
        gain = chances @ _added(reaches, self._finished)
        advance = chances @ _added(np.maximum(reaches, self._foreseen), self._foreseen_then)
        return gain, advance / (now - self._last_gain + MATURITY * now)


def _added(reaches: Array, front: Array) -> Array:
    """The hypervolume that each row adds to a front's."""
    return np.maximum(reaches - front, 0).mean(axis=1)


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
