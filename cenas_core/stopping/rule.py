"""The decision to stop a trial: it goes on while that promises more than the same work would on new trials.

At each rung, a trial is stopped if it is *hopeless* or *premature*, unless it is needed as an *audit*.
"""

import functools
from collections.abc import Sequence
from typing import Literal

import numpy as np
import scipy
from numpy.typing import ArrayLike

from cenas_core.numerics import dominance
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.stopping.curves import HUGE, Curve
from cenas_core.stopping.extrapolation import Shape
from cenas_core.stopping.forecaster import FORMED, Forecaster
from cenas_core.stopping.progress import Progress
from cenas_core.stopping.rung import Ends, RungModel

# Shares of a trial's steps.
HOPELESS_FROM = 0.015
EARLY, CAUTION = 0.055, 0.25  # before this, a curve says little, so the least chance is that much smaller
PREMATURE = FORMED, 0.3  # later, the rest of a trial would pay for too few new ones
UNTAUGHT_FROM = 0.24  # while no curve has finished

IMPATIENCE = 2.5  # scales the chance below which a trial is hopeless
PACING = 0.6  # the rest of a trial must gain this many times what the same work has lately gained
TRUST = 1.6  # a forecast can stand in for a result if its error is below this many deviations of the forecasts
PROOF = 0.7  # and below this many, it counts although its outcome had seemed unrelated to the end
SEASONED = 4  # finished curves, before a forecast may judge a target, or steer a strategy from the very first steps
PATIENCE = 1.5  # evaluations after the front last gained, from which no trial is premature
AUDIT = 8.0  # trials unlike any that finished are audited once their share exceeds this, over the work so far
TAILS = 4  # the degrees of freedom of a forecast's Student distribution
DRAWS = 128
FRONT, GAINS = 256, 32  # the most results that are kept of the front, and of those that were on it lately
RIVALS, STALE = 32, 32  # the most running trials to compare with; and, for each that runs, ids until one is abandoned


class StoppingRule:
    """Holds the curves of one search. Its answers depend only on those, and on the order in which trials ended.

    Values are rows over `problem.outcomes`, formulas included, in the user's own units, with NaN where one is missing.
    `steers` says that the strategy learns from forecasts. Only such a strategy returns to a leader that was stopped.
    """

    def __init__(self, problem: Problem, steps: int, steers: bool = False) -> None:
        self.problem, self.steps, self._steers = problem, steps, steers
        self._forecaster = Forecaster(problem, steps)
        self._curves: dict[int, Curve] = {}
        self._running: dict[int, Curve] = {}
        self._work = 0.0  # of the trials that have ended, in full evaluations
        self._gains = np.empty((0, problem.n_objectives))  # results that were on the front when they came
        self._gained_at = np.empty(0)
        self._least_violation = np.inf
        self._progress: Progress | None = None

    def _curve(self, id: int, x: Array) -> Curve:
        if id not in self._curves:
            point = np.nan_to_num(self.problem.space.features(np.array([x]))[0]) / np.sqrt(len(x))
            self._curves[id] = self._running[id] = Curve(self._forecaster.rungs, point, len(self.problem.outcomes))
        return self._curves[id]

    def observe(self, id: int, x: Array, steps: ArrayLike, values: ArrayLike) -> None:
        """Adds reports of the trial at coordinates `x`: rising steps from 1 to `self.steps`, and a row for each."""
        self._curve(id, x).extend(np.asarray(steps), np.asarray(values, float))

    def end(self, id: int, x: Array, status: Literal["done", "stopped", "failed"], values: ArrayLike = ()) -> None:
        """The trial has ended. One that is done gives its result, whether or not it has reported."""
        curve = self._running.pop(id, None) or Curve([], x, len(self.problem.outcomes))
        self._work += curve.step / self.steps or (status == "done")
        curve.status, curve.ended_at = status, self._work
        if status == "done":
            curve.latest = np.asarray(values, float).clip(-HUGE, HUGE)
            if (abs(self.problem.space.unit(x) - 0.5) <= 0.5 + 1e-9).all():
                self._add_result(curve.latest)
        if status != "failed":
            self._forecaster.add(curve)
        curve.drop_reports()
        self._progress = None

    def _add_result(self, values: Array) -> None:
        if np.isnan(values).any():
            return
        F, violation = self._objectives(values[None])
        self._least_violation = min(self._least_violation, violation[0])
        if not violation[0] and not (self._gains <= F).all(axis=1).any():
            F, work = np.vstack([self._gains, F]), np.append(self._gained_at, self._work)
            kept = dominance.nondominated(F)
            kept[-GAINS:] = True
            self._gains, self._gained_at = F[kept][-FRONT:], work[kept][-FRONT:]

    def forget(self, id: int) -> None:
        """Drops the reports of a pending trial, which starts again or will not go on."""
        if self._running.pop(id, None):
            del self._curves[id]

    def forecast(self, ids: Sequence[int]) -> Ends:
        """Where these trials, each of which has reported, would end, by all that is known now.

        The deviation is of the part of the error that trials do not share, so a model may take it for noise.
        """
        return self._forecaster.ends([self._curves[id] for id in ids])

    @property
    def can_wait(self) -> bool:
        """Whether the front has gained so lately that leaders may be stopped, and their forecasts stand for them."""
        return bool(self._steers and len(self._gains) and self._work - self._gained_at[-1] <= PATIENCE)

    def _objectives(self, values: Array) -> tuple[Array, Array]:
        """F, and by how much each row breaks the constraints. What was not reported is taken to be at its best."""
        problem = self.problem
        F = problem.minimised((values[:, : problem.n_objectives] - problem.targets) * problem.signs)
        F = np.where(np.isnan(F), self._gains.min(axis=0, initial=HUGE), F)
        return F, np.fmax(problem.excesses(values), 0).sum(axis=1)

    def should_stop(self, id: int, since: int | None = None) -> bool:
        """Whether to stop a pending trial. It was last judged at the step `since`: by default, of the report before."""
        curve = self._running[id]
        rung, share = curve.rung, curve.step / self.steps
        since = curve.previous_step if since is None else since
        if not HOPELESS_FROM <= share < 1 or self._forecaster.rungs[rung] <= since:
            return False
        needs_values = self.problem.is_target.any() or (self._steers and share < FORMED)  # and not only their order
        if needs_values and len(self._forecaster.finished[rung]) < SEASONED:
            return False
        taught, rivals = bool(self._forecaster.finished[rung]), self._rivals(id)
        if not taught and not (rivals and share >= UNTAUGHT_FROM):
            return False
        model = self._forecaster.model(rung, [curve, *rivals])
        mean, deviation = model.standings([curve])
        if not any(self._is_telling(model, j, deviation[0, j]) for j in model.outcomes):
            return False

        errors, chances = _draws(len(self.problem.outcomes))
        F, violation = self._objectives(model.values(mean + deviation * errors, curve.latest))
        beyond = self._beyond_front(F, violation, model.ends(rivals).mean if rivals else None, taught)
        if chances @ beyond < self._least_chance(share):
            return not self._is_audit(curve)
        if not (taught and PREMATURE[0] <= share <= PREMATURE[1] and self.can_wait):
            return False
        premature = self._trusts(model, deviation[0]) and self._is_premature(F, violation == 0, chances, share)
        return premature and not self._is_audit(curve)

    def _rivals(self, id: int) -> list[Curve]:
        """The running trials that are at least as far on, furthest first."""
        rung, oldest = self._running[id].rung, id - STALE * len(self._running)
        ahead = [(-c.step, other) for other, c in self._running.items() if c.rung >= rung and oldest < other != id]
        return [self._running[other] for _, other in sorted(ahead)[:RIVALS]]

    def _beyond_front(self, F: Array, violation: Array, rivals: Array | None, taught: bool) -> Array:
        """Whether each row would be on the front, or be the nearest to feasible while nothing is feasible.

        The forecasts of `rivals` count as results. Until a finished curve has `taught` the model, only they do.
        """
        front, least = (self._gains, self._least_violation) if taught else (self._gains[:0], np.inf)
        if rivals is not None and len(known := rivals[~np.isnan(rivals).any(axis=1)]):
            theirs, broken = self._objectives(known)
            front, least = np.vstack([front, theirs[broken == 0]]), min(least, broken.min())
        if least > 0:
            return violation < least
        no_better = map(np.greater_equal.outer, F.T, front.T, strict=True)
        dominated = functools.reduce(np.logical_and, no_better).any(axis=1)
        return (violation == 0) & ~dominated

    def _least_chance(self, share: float) -> float:
        """The chance of a new best that makes going on as good a bet as new trials.

        After work W, new trials give about 1 / W new bests for each evaluation and objective, and the rest of this one
        costs 1 - share. An early trial needs less, since it can still be stopped at the next rung. An even chance is
        always enough, so two rivals cannot stop each other.
        """
        rate = self.problem.n_objectives / max(self._work + share, 2)
        return min(IMPATIENCE * rate * np.sqrt(share) * (1 - share), 0.4) * (CAUTION if share < EARLY else 1)

    def _is_telling(self, model: RungModel, j: int, deviation: float) -> bool:
        """Whether an outcome's level is any ground to stop. One that had seemed unrelated to the end must prove it."""
        if model.outcomes[j].shape is Shape.UNRELATED:
            return model.tells_apart(j, deviation, PROOF)
        return not model.outcomes[j].is_flat

    def _trusts(self, model: RungModel, deviation: Array) -> bool:
        """Whether the forecast of each objective is good enough to stand in for a result."""
        told = [j for j in self._forecaster.told if j < self.problem.n_objectives]
        return all(model.tells_apart(j, deviation[j], TRUST) and self._is_telling(model, j, deviation[j]) for j in told)

    def _is_premature(self, F: Array, feasible: Array, chances: Array, share: float) -> bool:
        """Whether the search is improving so fast that a better trial to finish is about to come."""
        if self._progress is None:
            self._progress = self._measure_progress()
        F = np.where(feasible[:, None], F, np.inf)
        gain, pace = self._progress.gain_and_pace(F, chances, self._work + share)
        return gain < PACING * pace * (1 - share)

    def _measure_progress(self) -> Progress:
        forecaster = self._forecaster
        taught = [rung for rung, finished in enumerate(forecaster.finished) if finished]
        stopped = {curve: mean for rung in taught for curve, mean in forecaster.stopped_at(rung).items()}
        F, violation = self._objectives(np.reshape([*stopped.values()], (len(stopped), len(self.problem.outcomes))))
        work = np.array([curve.ended_at for curve in stopped])
        F, work = np.vstack([self._gains, F[violation == 0]]), np.append(self._gained_at, work[violation == 0])
        return Progress(F, np.arange(len(F)) < len(self._gains), work)

    def _is_audit(self, curve: Curve) -> bool:
        """Whether, at some rung, it looked worse than every trial that finished, as many others have.

        Slow starters may end best, and only finishing one can show that. The next audit must then look worse still.
        """
        forecaster, trials = self._forecaster, len(self._forecaster.reached[0])
        for rung in range(curve.rung + 1):
            reached = len(forecaster.reached[rung])
            if reached * self._work <= AUDIT * trials or forecaster.rungs[rung] < EARLY * self.steps:
                continue
            for j, (bound, share) in forecaster.model(rung).unexplored.items():
                common = share * reached * self._work > AUDIT * trials
                if common and forecaster.signs[j] * curve.levels[rung, j] > bound:
                    others = (c for c in self._running.values() if c.step > curve.step)
                    if not any(forecaster.signs[j] * other.levels[rung, j] > bound for other in others):
                        return True
        return False


@functools.cache
def _draws(outcomes: int) -> tuple[Array, Array]:
    """Errors for each outcome, and their chances. They are drawn too wide and weighted, so that small chances count."""
    rng, width = np.random.default_rng(0), 1 + 1.5 / outcomes
    quantiles = np.column_stack([rng.permutation(DRAWS) + 0.5 for _ in range(outcomes)]) / DRAWS
    drawn = scipy.special.stdtrit(TAILS, quantiles)
    density_ratios = ((TAILS + drawn**2) / (TAILS + (width * drawn) ** 2)) ** ((TAILS + 1) / 2)
    chances = density_ratios.prod(axis=1)
    return width * drawn, chances / chances.sum()
