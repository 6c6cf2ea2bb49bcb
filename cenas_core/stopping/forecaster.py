"""The curves that have ended, and a model of each rung that follows from them.

A rung's model learns from the trials that passed it: from the result of one that finished, and from the forecast of one
that was stopped at a later rung. So it depends only on the trials that reached the rung, and is kept until they change.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.stopping.curves import Curve, rungs_for
from cenas_core.stopping.extrapolation import Horizon, Shape, median
from cenas_core.stopping.rung import Ends, Rung, RungModel

FINISHED, PASSED, RECENT = 16, 24, 64  # a rung's model sees the latest trials that finished, passed it and reached it
MANY, STRIDE = 32, 8  # once many trials have reached a rung, its model takes in new ones several at a time
ENOUGH = 8  # with fewer trials at a rung, the running ones help to set its scale
FORMED = 0.1  # before this share of the steps, curves cross so often that each forecast errs in its own way
NOISES = 9  # the noise is the median over this many finished curves


class Forecaster:
    """`reached` and `finished` list, for each rung, the curves that got there, in the order in which they ended."""

    def __init__(self, problem: Problem, steps: int) -> None:
        self._steps, self.rungs = steps, rungs_for(steps)
        self.told = [j for j, name in enumerate(problem.outcomes) if name not in problem.known]
        better = np.array([_better_side(problem, j) for j in range(len(problem.outcomes))])
        self.signs = np.where(better > 0, -1.0, 1.0)
        logs = itertools.pairwise(np.log([0.5, *self.rungs]))
        horizons = (Horizon(now - before, math.log(steps) - now) for before, now in logs)
        self._ladder = [Rung(k, horizon, self.signs, better == 0) for k, horizon in enumerate(horizons)]
        self.reached: list[list[Curve]] = [[] for _ in self.rungs]
        self.finished: list[list[Curve]] = [[] for _ in self.rungs]
        self._noises: list[Array] = []
        self._noise = np.zeros(len(problem.outcomes))
        self._unknown = np.full(len(problem.outcomes), np.nan)
        self._shapes: dict[int, dict[int, Shape]] = {}
        self._at_last_finish = [0] * len(self.rungs)  # how many trials had reached each rung
        self._models: dict[int, RungModel] = {}
        self._stopped: dict[int, dict[Curve, Array]] = {}

    def add(self, curve: Curve) -> None:
        """A curve that is done or stopped."""
        for rung in range(curve.rung + 1):
            self.reached[rung].append(curve)
            if curve.status == "done":
                self.finished[rung].append(curve)
        grown = [rung for rung in range(curve.rung + 1) if self._taken_in(rung) == len(self.reached[rung])]
        changed = max(grown, default=-1)
        if curve.status == "done" and curve.step:
            self._noises = [*self._noises[1 - NOISES :], curve.noise()]
            self._noise = np.array([median(column) for column in np.transpose(self._noises)])
            self._shapes, self._at_last_finish = {}, list(map(len, self.reached))
            changed = len(self.rungs)
        self._models = {rung: model for rung, model in self._models.items() if rung > changed}
        self._stopped = {rung: ends for rung, ends in self._stopped.items() if rung > max(changed, curve.rung)}

    def _taken_in(self, rung: int) -> int:
        reached = len(self.reached[rung])
        return reached if reached <= MANY else reached - reached % STRIDE

    def _latest(self, rung: int, most: int) -> list[Curve]:
        if rung == len(self.rungs):
            return []
        count = self._taken_in(rung)
        return self.reached[rung][max(count - most, 0) : count][::-1]

    def _members(self, rung: int) -> list[Curve]:
        finished = self.finished[rung][-FINISHED:][::-1]
        return list(dict.fromkeys([*finished, *self._latest(rung + 1, PASSED), *self._latest(rung, RECENT)]))

    def model(self, rung: int, running: Sequence[Curve] = ()) -> RungModel:
        """The model that judges these `running` curves, which have reached the rung."""
        if running and len(self.reached[rung]) < ENOUGH:
            return self._fit(rung, running)
        if rung not in self._models:
            self._models[rung] = self._fit(rung, ())
        return self._models[rung]

    def _fit(self, rung: int, running: Sequence[Curve]) -> RungModel:
        curves = [*self._members(rung), *running]
        ends = self._results(curves)
        for i, curve in enumerate(curves):
            if curve.status == "stopped" and curve.rung > rung and self.finished[curve.rung]:
                ends.mean[i], ends.deviation[i] = self._end_of(curve)
        noise = running[0].noise() if running and not self._noises else self._noise
        if rung not in self._shapes:
            self._shapes[rung] = self._likeliest_shapes(rung)
        return RungModel(self._ladder[rung], curves, ends, noise, self._shapes[rung])

    def _results(self, curves: Sequence[Curve]) -> Ends:
        results = np.array([curve.latest if curve.status == "done" else self._unknown for curve in curves])
        return Ends(results, np.zeros(results.shape))

    def _likeliest_shapes(self, rung: int) -> dict[int, Shape]:
        """By the finished curves alone, since a forecast would only confirm the shape that made it."""
        finished, count = self.finished[rung][-FINISHED:], self._at_last_finish[rung]
        shapes = dict.fromkeys(self.told, Shape.POWER_LAW)
        if len(finished) < 2:
            return shapes
        curves = list(dict.fromkeys([*finished, *self.reached[rung][max(count - RECENT, 0) : count]]))
        fit = functools.partial(RungModel, self._ladder[rung], curves, self._results(curves), self._noise)
        models = [fit(dict.fromkeys(shapes, shape), by_point=False) for shape in Shape]
        for j in models[0].outcomes:
            shapes[j] = max((model.outcomes[j] for model in models), key=lambda outcome: outcome.log_odds).shape
        return shapes

    def _end_of(self, curve: Curve) -> tuple[Array, Array]:
        """A stopped trial's forecast, or NaN if the model of its last rung has not taken it in or has dropped it."""
        return self.model(curve.rung).own_ends.get(curve, (self._unknown, self._unknown))

    def stopped_at(self, rung: int) -> dict[Curve, Array]:
        """The forecast for each recent trial that was stopped at this rung."""
        if rung not in self._stopped:
            curves = [c for c in self.reached[rung][-RECENT:] if c.status == "stopped" and c.rung == rung]
            self._stopped[rung] = dict(zip(curves, self.model(rung).ends(curves).mean, strict=True)) if curves else {}
        return self._stopped[rung]

    def ends(self, curves: Sequence[Curve]) -> Ends:
        """The forecast for each from the last rung that it reached, with the part of its error that is its own."""
        latest = np.array([curve.latest for curve in curves]).reshape(len(curves), len(self.signs))
        ends = Ends(latest, np.zeros(latest.shape))
        rungs = np.array([curve.rung for curve in curves])
        for rung in np.unique(rungs[rungs >= 0]).tolist():
            rows = np.flatnonzero(rungs == rung)
            group = [curves[i] for i in rows.tolist()]
            running = [curve for curve in group if curve.status == "pending"]
            model = self.model(rung, running)
            mean, deviation = model.ends(group)
            unshared = model.unshared if self.rungs[rung] >= FORMED * self._steps else 1
            ends.mean[rows], ends.deviation[rows] = mean, deviation * unshared
        return ends


def _better_side(problem: Problem, j: int) -> int:
    """-1 if less of this outcome is better, 1 if more is, and 0 if neither is."""
    if j < problem.n_objectives:
        return 0 if problem.is_target[j] else -int(problem.signs[j])
    low, high = problem.constraints.get(problem.outcomes[j], (None, None))
    return (low is not None) - (high is not None)
