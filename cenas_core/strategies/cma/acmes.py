"""ACM-ES (Loshchilov, Schoenauer and Sebag, 2010): a Rank-SVM chooses which of many samples are evaluated."""

import math

import attrs
import numpy as np

from cenas_core.numerics import dominance
from cenas_core.problem.variables import Array
from cenas_core.strategies import options
from cenas_core.strategies.cma.cmaes import CMAES, LARGEST
from cenas_core.strategies.cma.search import Descent
from cenas_core.strategy import History, Points, Proposal
from cenas_core.surrogates.kernel import Score
from cenas_core.surrogates.rank_svm import MAX_SIZE, fit_order


def learn(state: Descent, points: Points, whiten: bool = True, **settings: float) -> Score | None:
    """A score for samples, from the order of the points alone, or None if they all tie."""
    ranks = dominance.ranks(points.F, points.violation)
    if not ranks.any():
        return None
    box = state.box
    metric = state.gaussian.whiten if whiten else lambda U: (U - state.gaussian.mean) / box.width
    score = fit_order(metric(box.unfold(points.X)), ranks, **settings)
    return lambda U: score(metric(box.settle(U)))


def pick_ranks(count: int, among: int, variance: float, rng: np.random.Generator) -> Array:
    """Rank 0, and other distinct ranks whose share of `among` follows a half-normal law. Sorted."""
    log_density = -((np.arange(among) / among) ** 2) / (2 * variance)
    keys = -(log_density + rng.gumbel(size=among))  # the least keys are a draw without replacement
    keys[0] = -np.inf
    return np.sort(np.argsort(keys)[:count])


@attrs.frozen(kw_only=True)
class ACMES(CMAES):
    """Of `pre_children` samples it keeps a generation, and of those it evaluates `evaluated`, both by their rank."""

    training_size: int | None = options.whole(None, low=2, high=MAX_SIZE)  # 70 √n
    training_set: str = options.one_of("recent", "best")
    pre_children: int = options.whole(500)
    evaluated: int | None = options.whole(None)  # a third of the population
    keep_variance: float = options.real(0.8, low=1e-6)
    evaluate_variance: float = options.real(0.4, low=1e-6)
    metric: str = options.one_of("covariance", "euclidean")

    def _generation(self, state: Descent, history: History, n: int, rng: np.random.Generator) -> Proposal:
        size = self.training_size or int(70 * math.sqrt(state.box.n))
        run = state.since_restart(history)
        points = run[-size:] if self.training_set == "recent" else run[run.best(size)]
        warm = len(points) >= min(size, 10 * math.sqrt(state.box.n))
        score = learn(state, points, self.metric == "covariance") if warm else None
        if score is None:
            return super()._generation(state, history, n, rng)
        evaluated = max(self.evaluated or round(state.size / 3), min(n, LARGEST))
        U = state.draw(max(self.pre_children, 2 * state.size, 2 * evaluated), history, rng)
        if not len(U):
            return state.offer(U)
        kept = pick_ranks(max(state.size, evaluated), len(U), self.keep_variance, rng)
        U = U[np.argsort(-score(U), kind="stable")[kept]]
        return state.offer(U, pick_ranks(evaluated, len(U), self.evaluate_variance, rng))
