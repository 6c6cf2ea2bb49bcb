"""The forecasts of all outcomes from one rung."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cenas_core.problem.variables import Array
from cenas_core.stopping.curves import Curve
from cenas_core.stopping.extrapolation import Extrapolation, Horizon, Rows, Shape

FAR = 2.5  # the most that a difference in standing counts for, so that a diverged trial does not set the spread
UNSHARED = 0.3  # like trials are forecast alike, so they keep their order far better than their errors suggest


class Ends(NamedTuple):
    """Forecasts of the last step: a row for each trial, and a column for each of `problem.outcomes`."""

    mean: Array
    deviation: Array


class Rung(NamedTuple):
    position: int
    horizon: Horizon
    signs: Array  # that make less better, for each outcome
    two_sided: Array  # a mask of the outcomes that have no better side


class Unexplored(NamedTuple):
    """The trials that looked worse at a rung than any that went on to finish."""

    bound: float  # on their level
    share: float


class RungModel:
    """An Extrapolation for each outcome in `shapes`, fitted to `curves`. `ends` is NaN for those that teach nothing."""

    def __init__(
        self,
        rung: Rung,
        curves: Sequence[Curve],
        ends: Ends,
        noise: Array,
        shapes: Mapping[int, Shape],
        by_point: bool = True,
    ) -> None:
        self._rung, self._signs, self._by_point = rung.position, rung.signs, by_point
        self.curves, self.rows = curves, self._rows(curves)
        self.outcomes: dict[int, Extrapolation] = {}
        for j, shape in shapes.items():
            rows = self.rows[j]
            if (known := ~np.isnan(rows.level)).any():
                taught = self._signs[j] * ends.mean[known, j], ends.deviation[known, j]
                self.outcomes[j] = Extrapolation(rows[known], *taught, noise[j], rung.horizon, rung.two_sided[j], shape)

    def _rows(self, curves: Sequence[Curve]) -> list[Rows]:
        rung = self._rung
        levels = self._signs * np.array([curve.levels[rung] for curve in curves])
        before = self._signs * np.array([curve.levels[rung - 1] for curve in curves]) if rung else np.nan
        counts = np.array([curve.counts[rung] for curve in curves])
        points = np.array([curve.x if self._by_point else () for curve in curves])
        return [
            Rows(level, change, counts, points) for level, change in zip(levels.T, (levels - before).T, strict=True)
        ]

    def standings(self, curves: Sequence[Curve]) -> Ends:
        """The forecast on each outcome's own scale. It is NaN where a curve has no level at this rung."""
        standings = Ends(*np.full((2, len(curves), len(self._signs)), np.nan))
        rows = self.rows if curves is self.curves else self._rows(curves)
        for j, outcome in self.outcomes.items():
            standings.mean[:, j], standings.deviation[:, j] = outcome.predict(rows[j])
        return standings

    def values(self, standings: Array, latest: Array) -> Array:
        """In the user's units. An outcome with no standing, such as a formula, keeps its `latest` value."""
        values = np.full(standings.shape, np.nan)
        for j, outcome in self.outcomes.items():
            values[..., j] = self._signs[j] * outcome.end.value(standings[..., j])
        return np.where(np.isnan(values), latest, values)

    def ends(self, curves: Sequence[Curve]) -> Ends:
        """The median of each forecast, and half the width of its central 68%."""
        mean, deviation = self.standings(curves)
        latest = np.array([curve.latest for curve in curves])
        low, middle, high = self.values(np.array([mean - deviation, mean, mean + deviation]), latest)
        return Ends(middle, abs(high - low) / 2)

    @property
    def unshared(self) -> Array:
        """For each outcome, the part of a forecast's error that other trials' forecasts do not share."""
        parts = np.ones(len(self._signs))
        parts[[j for j, outcome in self.outcomes.items() if outcome.shape is not Shape.UNRELATED]] = UNSHARED
        return parts

    @functools.cached_property
    def own_ends(self) -> dict[Curve, tuple[Array, Array]]:
        """The mean and the deviation for each of its own curves."""
        return dict(zip(self.curves, zip(*self.ends(self.curves), strict=True), strict=True))

    @functools.cached_property
    def spread(self) -> Array:
        """For each outcome, the standard deviation of the standings that it forecasts for its own curves."""
        means, spread = self.standings(self.curves).mean, np.zeros(len(self._signs))
        for j in self.outcomes:
            standings = means[~np.isnan(means[:, j]), j]
            spread[j] = np.minimum(standings, standings.min() + FAR).std()
        return spread

    def tells_apart(self, j: int, deviation: float, trust: float) -> bool:
        """Whether a forecast's error is within `trust` times the spread of the forecasts of this outcome."""
        return j in self.outcomes and not self.outcomes[j].is_flat and deviation < trust * self.spread[j]

    @functools.cached_property
    def unexplored(self) -> dict[int, Unexplored]:
        """For each outcome that is no cost and has a better side."""
        finished, found = np.array([curve.status == "done" for curve in self.curves]), {}
        for j, outcome in self.outcomes.items():
            levels = self.rows[j].level
            explored = levels[finished & ~np.isnan(levels)]
            if len(explored) and not outcome.shared_growth and not outcome.two_sided:
                found[j] = Unexplored(explored.max(), (levels > explored.max()).mean())
        return found
