"""The models of one ask, and what they say a candidate is worth."""

from collections.abc import Mapping

import numpy as np
import scipy

from cenas_core.numerics import dominance
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.strategies.bayes.features import Features
from cenas_core.strategies.bayes.targets import above_floors, place_targets
from cenas_core.strategy import Points
from cenas_core.surrogates.gp import GaussianProcess

SLOPE = 2.3  # of the logistic curve that stands in for the normal one: it is quicker, and has safer tails
DOUBT = 15.0  # how much a target loses for each result that was expected to reach it, and did not
NAIVE = 6  # the first results, of which nothing could be expected
CAUTION = 0.3  # the failure model's forecast, from 0 to 1, at which a trial is taken to be as likely to fail as not
MARGIN = 0.3  # deviations by which that forecast must stay below it
CROWD, CLOSE = 4, 0.02  # a rut has this many results, within this share of the front's extent
LIMITS = 8  # the told limits that get a model: those broken most often


def odds(mean: Array, deviation: Array, thresholds: Array) -> Array:
    """One over the chance that each prediction (rows) falls below each threshold (columns)."""
    table = (mean[:, None] - thresholds).astype(np.float32)
    table *= (SLOPE / deviation[:, None]).astype(np.float32)
    return np.exp(table, out=table) + 1


def in_ruts(done: Points) -> Array:
    """A mask of the dominated results that several others nearly equal, as where a change has no effect."""
    behind = dominance.ranks(done.F, done.violation) > 0
    scaled = done.F / (np.ptp(done.F[~behind], axis=0) + 1e-9 * np.ptp(done.F, axis=0) + 1e-100)
    return behind & ((scipy.spatial.distance.cdist(scaled, scaled, "chebyshev") < CLOSE).sum(axis=1) >= CROWD)


class Forecast:
    """A model for each told objective and limit, and one for failure. Formulas are computed, never modelled."""

    def __init__(
        self, problem: Problem, features: Features, seen: Points, pending: Array, settings: Mapping, tune: bool
    ) -> None:
        self._problem, self._features, self._pending = problem, features, pending
        self._done = done = seen[~seen.failed]
        self._past = features.formulas(done.X)
        P, waiting = features(seen.X, self._past), features(pending, self._past)
        visited = np.vstack([P[seen.failed], waiting])
        self.settings: dict[str, Array] = {}

        def fit(name: str, X: Array, y: Array, visited: Array, warp: bool = True) -> GaussianProcess:
            old = settings.get(name)
            model = GaussianProcess(X, y, features.prior, old, tune=tune or old is None, visited=visited, warp=warp)
            if model.settings is not old:
                self.settings[name] = model.settings
            return model

        told = np.flatnonzero(~problem.known_F)
        self._objectives = {int(j): fit(f"f{j}", P[~seen.failed], done.F[:, j], visited) for j in told}
        ruts = in_ruts(done)
        for model in self._objectives.values():
            model.mark(ruts)
        told = np.flatnonzero(~problem.known_G)
        told = told[np.argsort((done.G[:, told] <= 0).sum(axis=0), kind="stable")[:LIMITS]]
        self._limits = [fit(f"g{j}", P[~seen.failed], done.G[:, j], P[:0], warp=False) for j in told]
        self._failure = fit("failure", P, seen.failed - CAUTION, P[:0], warp=False) if seen.failed.any() else None

    def aim(self, front: Array, rng: np.random.Generator) -> None:
        """Sets the targets beyond a front, which is empty while no result is feasible."""
        done, told = self._done, list(self._objectives)
        self._targets = np.full((1, done.F.shape[1]), np.inf)
        self._weights = np.ones(1)
        if len(front):
            self._targets, self._weights = place_targets(front, done.F, rng)
            self._weights *= np.where(above_floors(self._targets[:, told], done.F[:, told]), 1, 1e-6)
        if len(front) and self._problem.n_objectives > 1:
            # Where the models keep promising what does not come, as past the end of a front, believe them less.
            foreseen = {j: model.foreseen for j, model in self._objectives.items()}
            expected = self._chances(foreseen, done.F)[NAIVE:] * (done.violation[NAIVE:, None] == 0)
            self._weights /= 1 + DOUBT * expected.sum(axis=0)
        if len(self._pending):  # a target counts only if no pending trial will reach it
            self._weights *= (1 - 0.99 * self._reaches(self._pending)).prod(axis=0, dtype=float)

    def worth(self, X: Array) -> Array:
        """The expected gain in hypervolume of each candidate."""
        gain = self._reaches(X) @ self._weights
        if not self._failure:
            return gain
        # Any gain elsewhere may be tinier than a chance to survive, so risky points come last, the least risky first.
        mean, deviation, _ = self._failure.predict(self._features(X, self._past))
        excess = mean + MARGIN * deviation - self._failure.warp(np.zeros(1))
        return np.where(excess > 0, -excess, gain)

    def _reaches(self, X: Array) -> Array:
        """The chance that each point will succeed, be feasible and dominate each target."""
        problem, P = self._problem, self._features(X, self._past)
        F = problem.arrays(problem.computed(X))[0] if problem.known_F.any() else X
        predictions = {j: model.predict(P) for j, model in self._objectives.items()}
        if problem.n_objectives == 1 and predictions:
            # With no front to spread along, a large batch would stake everything on one model, so it trusts it less.
            (mean, deviation, _), noise = predictions[0], self._objectives[0].noise
            chances = self._chances({0: (mean, deviation * (1 + len(self._pending) / 8))}, F)
            chances *= 1 - noise / np.hypot(deviation, noise)[:, None]  # a result teaches little where noise prevails
        else:
            chances = self._chances(predictions, F)
        if predictions:
            # A smooth model goes on promising gains beside a plateau, so the chance of landing on one must weigh much.
            rut = np.mean([prediction.marked for prediction in predictions.values()], axis=0)
            chances *= np.clip(1 - rut, 0.1, 1)[:, None] ** 3
        with np.errstate(over="ignore"):
            for model in self._limits:
                chances /= odds(*model.predict(P)[:2], model.warp(np.zeros(1)))
            if self._failure:
                return chances / odds(*self._failure.predict(P)[:2], self._failure.warp(np.zeros(1)))
        return chances

    def _chances(self, predictions: Mapping[int, tuple[Array, ...]], F: Array) -> Array:
        against = np.ones((len(F), len(self._targets)), np.float32)
        with np.errstate(over="ignore"):
            for j, (mean, deviation, *_) in predictions.items():
                against *= odds(mean, deviation, self._objectives[j].warp(self._targets[:, j]))
        for j in np.flatnonzero(self._problem.known_F).tolist():
            against[~(F[:, [j]] <= self._targets[:, j])] = np.inf
        return np.reciprocal(against, out=against)
