"""One trial's reports, summed up at a few steps called rungs, so that the length of a curve costs nothing later."""

import math
from typing import Literal

import numpy as np

from cenas_core.problem.variables import Array

GROWTH = 1.42  # from one rung to the next
WINDOW = 0.2  # a level is the mean over this share of the steps up to its rung
SAMPLES = 64  # the most points of a window that enter that mean
HUGE = 1e100  # values are clipped to this, so that their squares are finite

type Status = Literal["pending", "done", "stopped", "failed"]


def rungs_for(steps: int) -> list[int]:
    """The steps at which trials are compared: 1, 2, 3, 4, 6, 9, 13, 18, 26 and 37 for 52 steps."""
    powers = range(1, math.ceil(math.log(steps, GROWTH)) + 1)
    return sorted({round(steps / GROWTH**k) for k in powers} - {steps})


class Curve:
    """What is known of one trial. Arrays have a column for each outcome, with NaN where it was not reported."""

    def __init__(self, rungs: list[int], x: Array, outcomes: int) -> None:
        self._rungs, self.x = rungs, x
        self.status: Status = "pending"
        self.step = self.previous_step = 0  # of its last two reports
        self.rung = -1  # the position of the last rung that it has reached
        self.levels = np.full((len(rungs), outcomes), np.nan)  # the smoothed value at each rung
        self.counts = np.ones(len(rungs))  # how many reports each level rests on
        self.latest = np.full(outcomes, np.nan)  # the last value reported, or the result once it is done
        self.ended_at = 0.0  # the work of the whole search by then, in full evaluations
        self._steps: list[Array] = []
        self._values: list[Array] = []

    def extend(self, steps: Array, values: Array) -> None:
        values = values.clip(-HUGE, HUGE)
        self._steps.append(steps)
        self._values.append(values)
        last_reported = len(values) - 1 - np.isnan(values)[::-1].argmin(axis=0)
        newest = values[last_reported, np.arange(values.shape[1])]
        self.latest = np.where(np.isnan(newest), self.latest, newest)

        self.previous_step, self.step = [self.step, *steps[-2:].tolist()][-2:]
        while self.rung + 1 < len(self._rungs) and self._rungs[self.rung + 1] <= self.step:
            self.rung += 1
            self._summarise(self.rung)

    def drop_reports(self) -> None:
        self._steps, self._values = [], []

    def _reports(self) -> tuple[Array, Array]:
        if len(self._steps) > 1:
            self._steps, self._values = [np.concatenate(self._steps)], [np.concatenate(self._values)]
        return self._steps[0], self._values[0]

    def _summarise(self, rung: int) -> None:
        """It reads the reports up to the first that reached the rung, so later ones never change a level."""
        steps, values = self._reports()
        if rung + 1 < len(self._rungs) and steps[0] >= self._rungs[rung + 1]:
            return  # the first report came at a later rung, and says nothing about this one
        last = self._rungs[rung]
        first = int(last * (1 - WINDOW)) + 1
        window = np.arange(last, first - 1, -1 - (last - first) // SAMPLES)
        start, stop = map(int, steps.searchsorted([first, last]))
        self.counts[rung] = min(stop + 1 - start, len(window))
        for j, column in enumerate(values[: stop + 1].T):
            reported = np.flatnonzero(~np.isnan(column))
            if len(reported):
                self.levels[rung, j] = np.interp(window, steps[reported], column[reported]).sum() / len(window)

    def noise(self) -> Array:
        """The standard deviation of one report, or 0 where there are too few to tell."""
        return np.array([_noise(column[~np.isnan(column)]) for column in self._reports()[1].T])


def _noise(values: Array) -> float:
    """From the later second differences: for independent normal errors, their mean size is √(12 / π) deviations."""
    if len(values) < 6:
        return 0.0
    return float(abs(np.diff(values[len(values) // 3 :], 2)).mean() * math.sqrt(math.pi / 12))
