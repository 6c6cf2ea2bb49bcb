"""Forecasts where one outcome ends, from its curve up to one rung.

Learning curves roughly follow power laws: the log of the distance to a floor falls in step with the log of the steps.
So a trial's *standing* is the log of its gap to the best trial, and its *slope* is how fast that falls. The prior says
that trials keep their standing, and gain a part of what the slope promises. A regression on the trials that went
further corrects this, even to the opposite order, and tells how large the error is.
"""

from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from cenas_core.problem.variables import Array
from cenas_core.stopping.regression import Inputs, Regression

TRAINING = 32  # the most trials that a regression learns from
FLOOR = 0.7  # how far the floor lies below the best trial, in typical gaps
STEADINESS = 3.0  # the weight, in such units, of the belief that gaps are as wide at the end as they are now
PERSISTENCE = 0.3  # the part of a slope that is expected to last
STANDING_SPREAD, SLOPE_SPREAD = 0.7, 0.4  # of the coefficients that correct the prior, as shares of the signal
DRIFT = 0.12  # the expected error of a standing, for each factor of e in the steps that remain
UPHEAVAL = 0.25  # and the error as a share of how far other trials went on to improve
UNTAUGHT = 1.5  # by which the error grows while no curve has gone from this rung to the end
SETBACK = 1.5  # the most by which a diverged trial counts as worse than expected


@attrs.frozen(eq=False)
class Rows:
    """One outcome of some trials at one rung, signed so that less is better."""

    level: Array
    change: Array  # since the rung before; NaN if that is unknown
    count: Array  # of the reports behind the level
    points: Array

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.level[rows], self.change[rows], self.count[rows], self.points[rows])


class Horizon(NamedTuple):
    """Where a rung lies, in logs of steps."""

    behind: float  # from the rung before
    ahead: float  # to the last step


@attrs.frozen
class Scale:
    """Maps values to standings: logarithmic above the best value, and linear below it, where no floor is known.

    An outcome with no better side, such as a Target, is logarithmic on both sides of the median.
    """

    anchor: float
    unit: float
    two_sided: bool

    def standing(self, values: Array) -> Array:
        gaps = np.clip(values - self.anchor, -1e12 * self.unit, 1e12 * self.unit) / self.unit
        logs = np.log1p(abs(gaps))
        return np.where(gaps > 0, logs, -logs if self.two_sided else np.maximum(gaps, -1e3))

    def value(self, standings: Array) -> Array:
        gaps = np.expm1(np.minimum(abs(standings), 30))
        return self.anchor + self.unit * np.where(standings > 0, gaps, -gaps if self.two_sided else standings)

    def stretch(self, values: Array) -> Array:
        """The change in value for each unit of standing."""
        gaps = values - self.anchor
        return self.unit + (abs(gaps) if self.two_sided else np.maximum(gaps, 0))


class Extrapolation:
    """`ends` holds where each row ended or is forecast to, with its `deviations`; NaN for a row that only sets the scale.

    `noise` is the standard deviation of one report.
    """

    def __init__(
        self, rows: Rows, ends: Array, deviations: Array, noise: float, horizon: Horizon, two_sided: bool
    ) -> None:
        self._horizon, self._two_sided, self._noise = horizon, two_sided, noise
        taught = np.flatnonzero(~np.isnan(ends))[:TRAINING]
        teachers, ends, deviations = rows[taught], ends[taught], deviations[taught]

        gap = self._typical_gap(rows.level)
        self.is_flat = gap == 0  # no trial differs from another yet
        unit = max(FLOOR * gap, noise) or self._typical_gap(np.append(ends, rows.level[0]))
        self.now = self.end = Scale(self._anchor(rows.level), unit or 1e-12 * abs(rows.level[0]) or 1e-100, two_sided)
        self._read_changes(rows.change[~np.isnan(rows.change)])

        scatter = noise / self.now.unit
        variance = (DRIFT * horizon.ahead) ** 2 + scatter**2 * (1 + 1 / rows.count.mean())
        self._regression, self._later_variance = None, UNTAUGHT**2 * variance
        if len(taught):
            self.end = self._end_scale(teachers.level, ends)
            rise = median((ends - teachers.level) / self.now.stretch(teachers.level))
            variance += (UPHEAVAL * (np.log1p(rise) if rise > 0 else max(rise, -1e3))) ** 2  # costs rise predictably
            inputs, expected = self._inputs(teachers)
            surprises = self.end.standing(ends) - expected
            surprises = np.minimum(surprises, np.sort(surprises)[(len(surprises) - 1) // 4] + SETBACK)
            self._regression, self._worst_surprise = Regression(inputs, surprises, np.sqrt(variance)), surprises.max()
            # A forecast that teaches hides the error that it has itself, so that is added (the law of total variance).
            self._later_variance = np.mean(np.minimum(deviations / self.end.stretch(ends), 1e3) ** 2)

    def _anchor(self, values: Array) -> float:
        return median(values) if self._two_sided else values.min()

    def _typical_gap(self, values: Array) -> float:
        gaps = abs(values - self._anchor(values))
        gaps = np.sort(gaps[gaps > 0])
        return gaps[(len(gaps) - 1) // 2] if len(gaps) else 0.0

    def _read_changes(self, changes: Array) -> None:
        changes = changes if len(changes) else np.zeros(1)
        self._usual_change = median(changes)
        self._change_variance = (1.48 * median(abs(changes - self._usual_change)) / self.now.unit) ** 2
        # A cost, such as time, grows in every trial. Only what a trial adds to that says something about it.
        self.shared_growth = self._usual_change if self._two_sided else max(changes.min(), 0.0)

    def _end_scale(self, levels: Array, ends: Array) -> Scale:
        """The scale at the last step, as these trials show the gaps to widen or close."""
        weight = STEADINESS * self.now.unit
        widening = max((self._typical_gap(ends) + weight) / (self._typical_gap(levels) + weight), 1e-9)
        lag = self._anchor(levels) - self.now.anchor  # of the best teacher behind the best trial at this rung
        return Scale(self._anchor(ends) - widening * lag, widening * self.now.unit, self._two_sided)

    def _inputs(self, rows: Rows) -> tuple[Inputs, Array]:
        """What the regression sees, and the standing that the prior expects at the end."""
        standing = self.now.standing(rows.level)
        # A change counts only as far as changes differ by twice what noise alone would give.
        from_noise = 2 * (self._noise / self.now.unit) ** 2 / rows.count
        credit = np.maximum(1 - 2 * from_noise / (self._change_variance + 1e-12), 0)
        unusual = np.where(np.isnan(rows.change), 0, credit * (rows.change - self._usual_change))
        usual, reach = self._usual_change - self.shared_growth, self._horizon.ahead / self._horizon.behind
        # Where all curves still fall fast, the floor is further away than the gaps between them suggest.
        above_floor = self.now.stretch(rows.level) + abs(usual) * reach / 2
        promise = np.clip((usual + unusual) / above_floor, -3, 3) * reach
        traits = np.column_stack([STANDING_SPREAD * standing, SLOPE_SPREAD * promise])
        return Inputs(traits, rows.points), standing + PERSISTENCE * promise

    def predict(self, rows: Rows) -> tuple[Array, Array]:
        """The mean and the deviation of each row's standing at the end, which `end.value` turns into a value."""
        inputs, expected = self._inputs(rows)
        if self._regression is None:
            return self.now.standing(rows.level), np.full(len(expected), np.sqrt(self._later_variance))
        correction, variance = self._regression.predict(inputs)
        correction = np.minimum(correction, self._worst_surprise)  # far from the teachers, a trend would explode
        return expected + correction, np.sqrt(variance + self._later_variance)


def median(values: Array) -> float:
    """NumPy's own takes ten times as long on a few values."""
    ordered = np.sort(values)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
