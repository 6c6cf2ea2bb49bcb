"""Bayesian optimization by expected gain in hypervolume, which hands a long continuous search over to s*ACM-ES."""

from collections.abc import Mapping
from typing import ClassVar

import attrs
import numpy as np

from cenas_core.numerics import dominance
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.strategies import options
from cenas_core.strategies.bayes.candidates import best_candidate, first_design
from cenas_core.strategies.bayes.features import Features
from cenas_core.strategies.bayes.forecast import Forecast
from cenas_core.strategies.cma.saacmes import SAACMES
from cenas_core.strategies.cma.search import Descent
from cenas_core.strategy import History, Points, Proposal, Results

TRAINING = 200  # the most results that the models learn from, which bounds the time of an ask
HUGE = 1e100  # values are clipped to this, so that their squares are finite
PENDING = 64  # the most pending trials that they allow for
FRONT = 500  # the most points of the front that targets are placed by


@attrs.frozen(eq=False)
class State:
    problem: Problem
    features: Features
    settings: Mapping[str, Array] = attrs.field(factory=dict)  # of each model, and the result at which they were tuned
    search: Descent | None = None  # after the handover


@attrs.frozen(kw_only=True)
class Bayes:
    """The default: any space, any number of objectives, limits, failures, noise and parallel workers."""

    version: ClassVar[int] = 2
    first_points: int = options.whole(3, low=3)
    handover: bool = options.one_of(True, False)

    def start(self, problem: Problem) -> State:
        return State(problem, Features(problem))

    def propose(self, state: State, history: History, pending: Array, n: int, rng: np.random.Generator) -> Proposal:
        if state.search:
            return SAACMES().propose(state.search, history, pending, n, rng)
        if len(history) + len(pending) < self.first_points:
            return Proposal(first_design(history.problem.space, max(self.first_points, n), rng))
        if (~history.failed).sum() < 3:
            return Proposal(history.sample(n, rng))
        if self.handover and _outgrown(history):
            return _hand_over(history, pending, n, rng)
        return _most_promising(state, history, pending, rng)

    def update(self, state: State, results: Results) -> State:
        note = results.note or {}
        search = state.search
        if search is None and "handover" in note:
            search = SAACMES().start_at(state.problem, *note["handover"])
        if search is None:
            return attrs.evolve(state, settings={**state.settings, **note})
        ours = "samples" not in note  # a late trial from before the handover joins as an added point
        return attrs.evolve(
            state, search=SAACMES().update(search, attrs.evolve(results, note=None) if ours else results)
        )


def _most_promising(state: State, history: History, pending: Array, rng: np.random.Generator) -> Proposal:
    problem, violation = history.problem, history.violation
    leaders = np.flatnonzero(violation == violation.min())
    leaders = rng.permutation(leaders[dominance.nondominated(history.F[leaders])])[:FRONT]
    seen = _tamed(history[_training_rows(history, leaders)])

    tuned = int(state.settings.get("tuned", 0))
    tune = len(history) >= tuned + min(tuned / 12, 20)  # tuning is the costly step, and few new results change little
    forecast = Forecast(problem, state.features, seen, pending[-PENDING:], state.settings, tune)
    front = history.F[leaders[violation[leaders] == 0]]
    forecast.aim(front.clip(-HUGE, np.nanmax(seen.F, axis=0)), rng)

    rank = dominance.ranks(seen.F, seen.violation)
    spread = problem.n_objectives > 1 and len(front)
    parents = seen.X[rank == 0] if spread else seen.X[np.argsort(rank, kind="stable")[[0, 0, 0, 1, 2]]]
    X = best_candidate(forecast.worth, parents, seen.X[rank <= 1], history, rng)
    return Proposal(X, forecast.settings | ({"tuned": np.array(len(history))} if tune else {}))


def _hand_over(history: History, pending: Array, n: int, rng: np.random.Generator) -> Proposal:
    """The first generation of s*ACM-ES, around the best point and as wide as the next best lie."""
    space = history.problem.space
    best = history.X[history.best(10 + 2 * len(space))]
    start = np.array([best[0], np.sqrt(((best - best[0]) ** 2).mean(axis=0)) + 1e-4 * space.width])
    proposal = SAACMES().propose(SAACMES().start_at(history.problem, *start), history, pending, n, rng)
    return attrs.evolve(proposal, note={**proposal.note, "handover": start})


def _outgrown(history: History) -> bool:
    """A Gaussian process stalls in a narrow valley, which a covariance matrix learns."""
    space = history.problem.space
    coarse = (space.levels > 1) & (space.levels < 1000)
    continuous = not (coarse | space.conditional | space.categorical).any()
    return continuous and history.problem.n_objectives == 1 and len(history) >= 200 + 5 * len(space)


def _training_rows(history: History, leaders: Array) -> Array:
    """All results while they are few. Then the newest, some of the front, and those nearest to its first point."""
    if len(history) <= TRAINING:
        return np.arange(len(history))
    space, leaders = history.problem.space, leaders[: TRAINING // 5]
    offsets = history.X - history.X[leaders[0]]
    offsets[:, space.categorical] = 0.4 * space.width[space.categorical] * (offsets[:, space.categorical] != 0)
    distance = offsets**2 @ space.width**-2.0
    distance[leaders] = distance[-TRAINING // 5 :] = -1
    distance[np.flatnonzero(~history.failed)[-3:]] = -1  # enough to fit, however many have failed
    return np.sort(np.argpartition(distance, TRAINING)[:TRAINING])


def _tamed(points: Points) -> Points:
    """With penalty values, such as 1e9 for a diverged run, brought near enough to leave the others their detail."""
    F, G = points.F.clip(-HUGE, HUGE), points.G.clip(-HUGE, HUGE)
    for column in F.T:
        values = column[~points.failed]
        gaps = [np.unique(some) - values.min() for some in (values, values[:10])]  # the first ones saw the whole space
        if usual := max(np.quantile(some, 0.75, method="lower") for some in gaps):
            np.minimum(column, values.min() + 20 * usual, out=column)
    return Points(points.X, F, G)
