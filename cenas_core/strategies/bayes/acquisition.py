"""The acquisition function: a candidate's expected improvement, of the best value or of the front's hypervolume."""

from collections.abc import Mapping

import numpy as np
import scipy

from cenas_core.numerics import dominance
from cenas_core.problem.variables import Array
from cenas_core.strategies.bayes.models import Models
from cenas_core.strategies.bayes.thresholds import beyond_front
from cenas_core.strategies.bayes.tuning import Tuning
from cenas_core.strategy import Points
from cenas_core.surrogates.gp.model import Prediction

SLOPE = 2.0  # of the logistic curve that stands in for the normal one: it is quicker, and has safer tails
DEPTHS = np.geomspace(1e-5, 6, 56)  # of the thresholds below the best value, in deviations of the results
NAIVE = 6  # the first results, of which nothing could be expected
CAUTION = 0.3  # the failure model's forecast, from 0 to 1, at which a trial is taken to be as likely to fail as not
MARGIN = 0.3  # deviations by which that forecast must stay below it
SAFEST = 0.3  # the trials that show how often failure comes by chance are this share of the successes
CROWD, CLOSE = 4, 0.02  # a plateau has this many results, within this share of the front's extent


def chance_below(prediction: Prediction, thresholds: Array) -> Array:
    """For each prediction (rows) and threshold (columns). It works in place on small floats, for speed."""
    table = (prediction.mean[:, None] - thresholds).astype(np.float32)
    table *= (SLOPE / prediction.deviation[:, None]).astype(np.float32)
    np.exp(np.minimum(table, 80, out=table), out=table)
    table += 1
    return np.reciprocal(table, out=table)


def on_plateaus(seen: Points) -> Array:
    """A mask of the dominated results that several others nearly equal, as where a change has no effect."""
    flat, done = np.zeros(len(seen), bool), seen[~seen.failed]
    if len(done) >= CROWD:
        behind = dominance.ranks(done.F, done.violation) > 0
        scaled = done.F / (np.ptp(done.F[~behind], axis=0) + 1e-9 * np.ptp(done.F, axis=0) + 1e-100)
        equals = (scipy.spatial.distance.cdist(scaled, scaled, "chebyshev") < CLOSE).sum(axis=1)
        flat[~seen.failed] = behind & (equals >= CROWD)
    return flat


class Acquisition:
    """A weighted sum, over thresholds beyond the front, of the chance to succeed, be feasible and dominate each.

    `seen` holds the results that the models learnt from. The `front` is empty while no result is feasible.
    """

    def __init__(
        self, tuning: Tuning, models: Models, seen: Points, front: Array, pending: Array, rng: np.random.Generator
    ) -> None:
        self._problem, self._tuning, self._models = models.problem, tuning, models
        several = self._problem.n_objectives > 1
        # With no front to spread along, a large batch would stake everything on one model, so it trusts it less.
        self._optimism = tuning.front_optimism if several else tuning.optimism + tuning.batch_optimism * len(pending)
        self._caution = CAUTION + self._chance_failures(seen)
        flat = on_plateaus(seen)
        for j, model in models.objectives.items():
            model.mark(flat[models.rows[j]])

        results = np.vstack([seen.F[~seen.failed], front])
        if not len(front):
            self._thresholds, self._weights = np.full((1, self._problem.n_objectives), np.inf), np.ones(1)
        elif several:
            self._thresholds, self._weights = beyond_front(front, results, rng)
            self._weights /= 1 + tuning.doubt * self._broken_promises(seen)
        else:
            self._thresholds, self._weights = self._below(front.min(), results)[:, None], DEPTHS.copy()
        if len(pending):  # a threshold counts only if no pending trial will reach it
            self._weights *= (1 - 0.99 * self._reaches(pending)).prod(axis=0, dtype=float)

    def _below(self, best: float, results: Array) -> Array:
        """The thresholds of a single objective."""
        if self._problem.is_target[0]:
            return best * (1 - DEPTHS / DEPTHS[-1])
        if model := self._models.objectives.get(0):
            return model.warp.inverse(model.warp(best) - DEPTHS)
        return best - DEPTHS * (np.ptp(results) or 1)

    def _broken_promises(self, seen: Points) -> Array:
        """How many results were expected to reach each threshold, as happens again and again past the front's end."""
        usable = ~seen.failed & (seen.violation == 0)
        expected = {}
        for j, model in self._models.objectives.items():
            foreseen, rows = model.one_step_ahead(), usable[self._models.rows[j]]
            expected[j] = Prediction(foreseen.mean[rows], foreseen.deviation[rows])
        return self._dominates(expected, seen.F[usable])[NAIVE:].sum(axis=0)

    def _chance_failures(self, seen: Points) -> float:
        """The share of failures where the other trials say that it is safest, which no choice of point avoids."""
        if (model := self._models.failure) is None:
            return 0.0
        risk = model.warp.inverse(model.left_out().mean)
        safest = SAFEST * (~seen.failed).mean()  # or else a run of failures in one place would pass for chance
        return float(np.clip(np.quantile(risk, safest), 0, 0.6))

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
        chances = self._dominates({j: self._hoped(p, models.objectives[j].noise) for j, p in predictions.items()}, F)
        if problem.n_objectives == 1 and predictions and not models.has_quirks:
            # A result teaches little where noise prevails: the augmented expected improvement of Huang et al. (2006).
            noise = models.objectives[0].noise
            chances *= 1 - noise / np.hypot(predictions[0].deviation, noise)[:, None]
        if predictions:
            # A smooth model goes on promising gains beside a plateau, so the chance of landing on one must weigh much.
            flat = np.mean([prediction.marked for prediction in predictions.values()], axis=0)
            chances *= np.clip(1 - flat, 0.1, 1)[:, None] ** self._tuning.plateau_aversion
        for model in models.constraints:
            chances *= chance_below(model.predict(X), model.warp(np.zeros(1)))
        return chances

    def _hoped(self, prediction: Prediction, noise: float) -> Prediction:
        deviation = np.hypot(prediction.deviation, noise * self._models.has_quirks)
        return Prediction(prediction.mean, self._optimism * deviation)

    def _dominates(self, predictions: Mapping[int, Prediction], F: Array) -> Array:
        """F holds the objectives that have formulas."""
        chances = np.ones((len(F), len(self._thresholds)), np.float32)
        for j, prediction in predictions.items():
            warp, thresholds = self._models.objectives[j].warp, self._thresholds[:, j]
            below = chance_below(prediction, warp(thresholds))
            if self._problem.is_target[j]:  # the measured value must lie within the threshold on either side
                below = np.maximum(below - chance_below(prediction, warp(-thresholds)), 0)
            chances *= below
        for j in np.flatnonzero(self._problem.known_F).tolist():
            chances *= F[:, [j]] <= self._thresholds[:, j]
        return chances
