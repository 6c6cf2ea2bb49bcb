"""Forecasts where one outcome ends, from its curve up to one rung.

Learning curves roughly follow power laws: the log of the distance to a floor falls in step with the log of the steps.
So a trial's *standing* is the log of its gap to the best trial, and its *slope* is how fast that falls. The prior says
that trials keep their standing, and gain a part of what the slope promises. A regression on the trials that went
further corrects this, even to the opposite order, and tells how large the error is.

That is one Shape of three. The finished curves choose among them, by their marginal likelihood.
"""

import enum
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from cenas_core.problem.variables import Array
from cenas_core.stopping.regression import Inputs, Regression

TRAINING = 32  # the most trials that a regression learns from
FLOOR = 0.7  # how far the floor lies below the best trial, in typical gaps
LINEAR_UNIT = 1.7  # the unit of a linear scale, in typical gaps, at which its standings are spread as widely
STEADINESS = 3.0  # the weight, in such units, of the belief that gaps are as wide at the end as they are now
PERSISTENCE = 1.4  # the log of the steps ahead over which half of what a slope promises is expected to come
STANDING_SPREAD, SLOPE_SPREAD = 0.7, 0.7  # of the coefficients that correct the prior, as shares of the signal
DRIFT = 0.12  # the expected error of a standing, for each factor of e in the steps that remain
UPHEAVAL = 0.25  # and the error as a share of how far other trials went on to improve
CHANCE = 0.6  # the expected error where the level says nothing, which is the spread of standings
UNTAUGHT = 1.5  # by which the error grows while no curve has gone from this rung to the end
SETBACK = 1.5  # the most by which a diverged trial counts as worse than expected


class Shape(enum.Enum):
    """How the end follows from the level. A value is the shape's prior log odds."""

    POWER_LAW = 0.0
    LINEAR = -1.0  # on the values as they are, as with a cost, or curves that run side by side
    UNRELATED = -1.5  # the prior expects nothing of the level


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
    """Maps values to standings, which count units from the anchor: the best value or, if no side is better, the median.

    A logarithmic scale is still linear below the best value, where no floor is known.
    """

    anchor: float
    unit: float
    logarithmic: tuple[bool, bool]  # below the anchor, and above it

    def _is_logarithmic(self, offsets: Array) -> Array:
        return np.where(offsets > 0, self.logarithmic[1], self.logarithmic[0])

    def standing(self, values: Array) -> Array:
        gaps = np.clip(values - self.anchor, -1e12 * self.unit, 1e12 * self.unit) / self.unit
        return np.where(self._is_logarithmic(gaps), np.copysign(np.log1p(abs(gaps)), gaps), gaps.clip(-1e4, 1e4))

    def value(self, standings: Array) -> Array:
        gaps = np.copysign(np.expm1(np.minimum(abs(standings), 30)), standings)
        return self.anchor + self.unit * np.where(self._is_logarithmic(standings), gaps, standings)

    def stretch(self, values: Array) -> Array:
        """The change in value for each unit of standing."""
        gaps = values - self.anchor
        return self.unit + abs(gaps) * self._is_logarithmic(gaps)


class Extrapolation:
    """`ends` holds where each row ended or is forecast to, with its `deviations`.

    It is NaN for a row that only sets the scale. `noise` is the standard deviation of one report.
    """

    def __init__(
        self, rows: Rows, ends: Array, deviations: Array, noise: float, horizon: Horizon, two_sided: bool, shape: Shape
    ) -> None:
        self._horizon, self.two_sided, self._noise, self.shape = horizon, two_sided, noise, shape
        taught = np.flatnonzero(~np.isnan(ends))[:TRAINING]
        gap, curved = self._typical_gap(rows.level), shape is Shape.POWER_LAW
        self.is_flat = gap == 0  # no trial differs from another yet
        unit = max(gap * (FLOOR if curved else LINEAR_UNIT), noise)
        unit = unit or self._typical_gap(np.append(ends[taught], rows.level[0])) or 1e-12 * abs(rows.level[0]) or 1e-100
        self.now = self.end = Scale(self._anchor(rows.level), unit, (curved and two_sided, curved))
        self._read_changes(rows.change[~np.isnan(rows.change)])

        scatter = noise / unit
        variance = (DRIFT * horizon.ahead) ** 2 + scatter**2 * (1 + 1 / rows.count.mean())
        self._regression: Regression | None = None
        self._later_variance, self.log_odds = UNTAUGHT**2 * variance, shape.value
        if len(taught):
            self._learn(rows[taught], ends[taught], deviations[taught], variance)

    def _learn(self, teachers: Rows, ends: Array, deviations: Array, variance: float) -> None:
        self.end = self._end_scale(teachers.level, ends)
        rise = median((ends - teachers.level) / self.now.stretch(teachers.level))
        variance += (UPHEAVAL * (np.log1p(rise) if rise > 0 else max(rise, -1e3))) ** 2  # costs rise predictably
        inputs, expected = self._inputs(teachers)
        surprises = self.end.standing(ends) - expected
        bounded = surprises
        if self.shape is Shape.POWER_LAW:
            bounded = np.minimum(surprises, np.sort(surprises)[(len(surprises) - 1) // 4] + SETBACK)
        self._regression = Regression(inputs, bounded, CHANCE if self.shape is Shape.UNRELATED else np.sqrt(variance))
        self._worst_surprise = bounded.max() if self.shape is Shape.POWER_LAW else np.inf

        stretches = self.end.stretch(ends)
        # A forecast that teaches hides the error that it has itself, so that is added (the law of total variance).
        self._later_variance = np.mean(np.minimum(deviations / stretches, 1e3) ** 2)
        log_jacobian = -np.log(stretches).mean() * (len(ends) - 1)  # the constant takes up one value
        self.log_odds += self._regression.log_evidence + log_jacobian - (surprises - bounded).sum()

    def _anchor(self, values: Array) -> float:
        return median(values) if self.two_sided else values.min()

    def _typical_gap(self, values: Array) -> float:
        gaps = abs(values - self._anchor(values))
        gaps = np.sort(gaps[gaps > 0])
        return gaps[(len(gaps) - 1) // 2] if len(gaps) else 0.0

    def _read_changes(self, changes: Array) -> None:
        changes = changes if len(changes) else np.zeros(1)
        self._usual_change = median(changes)
        self._change_variance = (1.48 * median(abs(changes - self._usual_change)) / self.now.unit) ** 2
        # A cost, such as time, grows in every trial. Only what a trial adds to that says something about it.
        self.shared_growth = self._usual_change if self.two_sided else max(changes.min(), 0.0)

    def _end_scale(self, levels: Array, ends: Array) -> Scale:
        """The scale at the last step, as these trials show the gaps to widen or close."""
        if self.shape is Shape.UNRELATED:
            return attrs.evolve(
                self.now, anchor=ends.min(), unit=max(self.now.unit, LINEAR_UNIT * self._typical_gap(ends))
            )
        weight = STEADINESS * self.now.unit
        widening = max((self._typical_gap(ends) + weight) / (self._typical_gap(levels) + weight), 1e-9)
        lag = self._anchor(levels) - self.now.anchor  # of the best teacher behind the best trial at this rung
        return attrs.evolve(self.now, anchor=self._anchor(ends) - widening * lag, unit=widening * self.now.unit)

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
        if self.shape is Shape.UNRELATED:  # what the point alone says is for the strategy to learn
            return Inputs(traits, rows.points[:, :0]), np.zeros(len(traits))
        return Inputs(traits, rows.points), standing + promise / (1 + (self._horizon.ahead / PERSISTENCE) ** 2)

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
