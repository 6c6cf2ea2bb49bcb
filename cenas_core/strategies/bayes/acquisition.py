"""The acquisition function: a candidate's expected improvement, of the best value or of the front's hypervolume."""

from collections.abc import Mapping

import numpy as np
import scipy

from cenas_core.numerics import dominance
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.strategies.bayes.models import Models
from cenas_core.strategies.bayes.thresholds import above_floors, beyond_front
from cenas_core.strategies.bayes.tuning import Tuning
from cenas_core.strategy import Points
from cenas_core.surrogates.gp.model import Prediction

SLOPE = 2.0  # of the logistic curve that stands in for the normal one: it is quicker, and has safer tails
DEPTHS = np.geomspace(1e-5, 6, 56)  # of the thresholds below the best value, in deviations of the results
NAIVE = 6  # the first results, of which nothing could be expected
CAUTION = 0.3  # the failure model's forecast, from 0 to 1, at which a trial is taken to be as likely to fail as not
MARGIN = 0.3  # deviations by which that forecast must stay below it
CROWD, CLOSE = 4, 0.02  # a plateau has this many results, within this share of the front's extent


def chance_below(prediction: Prediction, thresholds: Array) -> Array:
    """For each prediction (rows) and threshold (columns). It works in place on small floats, for speed."""
    table = (prediction.mean[:, None] - thresholds).astype(np.float32)
    table *= (SLOPE / prediction.deviation[:, None]).astype(np.float32)
    np.exp(np.minimum(table, 80, out=table), out=table)
    table += 1
    return np.reciprocal(table, out=table)


def on_plateaus(done: Points) -> Array:
    """A mask of the dominated results that several others nearly equal, as where a change has no effect."""
    behind = dominance.ranks(done.F, done.violation) > 0
    scaled = done.F / (np.ptp(done.F[~behind], axis=0) + 1e-9 * np.ptp(done.F, axis=0) + 1e-100)
    return behind & ((scipy.spatial.distance.cdist(scaled, scaled, "chebyshev") < CLOSE).sum(axis=1) >= CROWD)


class Acquisition:
    """A weighted sum, over thresholds beyond the front, of the chance to succeed, be feasible and dominate each.

    `seen` holds the results that the models learnt from. The `front` is empty while no result is feasible.
    """

    def __init__(
        self,
        problem: Problem,
        tuning: Tuning,
        models: Models,
        seen: Points,
        complete: Array,
        front: Array,
        pending: Array,
        rng: np.random.Generator,
    ) -> None:
        self._problem, self._tuning, self._models = problem, tuning, models
        self._is_target = problem.is_target
        several = problem.n_objectives > 1
        # With no front to spread along, a large batch would stake everything on one model, so it trusts it less.
        self._optimism = tuning.front_optimism if several else tuning.optimism + tuning.batch_optimism * len(pending)
        done = seen[~seen.failed]
        self._caution = CAUTION + self._chance_failures()
        if tuning.plateau and len(done):
            flat = np.zeros(len(seen))
            flat[~seen.failed] = on_plateaus(done)
            self._flat = flat.any()
            for j, model in models.objectives.items():
                if self._flat:
                    model.mark(flat[models.rows[j]])
        else:
            self._flat = False

        if not len(front):
            self._thresholds, self._weights = np.full((1, problem.n_objectives), np.inf), np.ones(1)
        elif several:
            self._thresholds, self._weights = beyond_front(front, done.F, tuning, rng)
            if tuning.floors:
                told = list(models.objectives)
                self._weights *= np.where(above_floors(self._thresholds[:, told], done.F[:, told]), 1, 1e-6)
            self._weights /= 1 + tuning.doubt * self._broken_promises(seen)
        else:
            self._thresholds, self._weights = self._below_best(front.min(), done, seen.X[complete])
        if len(pending):  # a threshold counts only if no pending trial will reach it
            self._weights *= (1 - 0.99 * self._reaches(pending)).prod(axis=0, dtype=float)

    def _below_best(self, best: float, done: Points, feasible: Array) -> tuple[Array, Array]:
        model = self._models.objectives.get(0)
        if model is None or self._is_target[0]:
            depths = DEPTHS * (best if self._is_target[0] else np.ptp(done.F) or 1)
            return best - depths[:, None], depths
        incumbent = model.warp(best)
        if self._tuning.denoise and len(feasible):  # the best observed value is often a lucky one
            incumbent = model.mean(feasible).min()
        return model.warp.inverse(incumbent - DEPTHS[:, None]), DEPTHS**self._tuning.depth_power

    def _broken_promises(self, seen: Points) -> Array:
        """How many results were expected to reach each threshold, as happens again and again past the front's end."""
        usable = ~seen.failed & (seen.violation == 0)
        expected = {
            j: Prediction(*(column[usable[self._models.rows[j]]] for column in model.one_step_ahead()))
            for j, model in self._models.objectives.items()
        }
        return self._dominates(expected, seen.F[usable])[NAIVE:].sum(axis=0)

    def _chance_failures(self) -> float:
        """The share of failures where the other trials say that it is safest, which no choice of point avoids."""
        if (model := self._models.failure) is None:
            return 0.0
        risk = model.warp.inverse(model.left_out().mean)
        return float(np.clip(np.quantile(risk, 0.3), 0, 0.6))

    def __call__(self, X: Array) -> Array:
        gain = self._reaches(X) @ self._weights
        if (model := self._models.failure) is None:
            return gain
        # Any gain elsewhere may be tinier than a chance to survive, so risky points come last, the least risky first.
        risk, limit = model.predict(X), model.warp(np.array([self._caution]))
        excess = risk.mean + MARGIN * risk.deviation - limit
        return np.where(excess > 0, -excess, gain * chance_below(risk, limit)[:, 0])

    def _reaches(self, X: Array) -> Array:
        """The chance that each point is feasible and dominates each threshold."""
        problem, models = self._problem, self._models
        F = problem.arrays(problem.computed(X))[0] if problem.known_F.any() else X
        predictions = {j: model.predict(X) for j, model in models.objectives.items()}
        chances = self._dominates(
            {j: Prediction(p.mean, self._optimism * p.deviation) for j, p in predictions.items()}, F
        )
        if problem.n_objectives == 1 and predictions and self._tuning.augment:
            # A result teaches little where noise prevails: the augmented expected improvement of Huang et al. (2006).
            noise = models.objectives[0].noise
            chances *= 1 - noise / np.hypot(predictions[0].deviation, noise)[:, None]
        if self._flat and predictions:
            flat = np.mean([model.marked for model in models.objectives.values()], axis=0)
            chances *= np.clip(1 - flat, 0.1, 1)[:, None] ** self._tuning.plateau
        for model in models.constraints:
            chances *= chance_below(model.predict(X), model.warp(np.zeros(1)))
        return chances

    def _dominates(self, predictions: Mapping[int, Prediction], F: Array) -> Array:
        """F holds the objectives that have formulas."""
        chances = np.ones((len(F), len(self._thresholds)), np.float32)
        for j, prediction in predictions.items():
            warp, thresholds = self._models.objectives[j].warp, self._thresholds[:, j]
            below = chance_below(prediction, warp(thresholds))
            if self._is_target[j]:  # the measured value must lie within the threshold on either side
                below = np.maximum(below - chance_below(prediction, warp(-thresholds)), 0)
            chances *= below
        for j in np.flatnonzero(self._problem.known_F).tolist():
            chances *= F[:, [j]] <= self._thresholds[:, j]
        return chances
