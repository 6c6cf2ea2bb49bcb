"""Screening for several objectives: each child is the most promising of a few pre-children, while that pays."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
import scipy

from cenas_core.numerics import dominance
from cenas_core.strategies import options
from cenas_core.strategy import History, Points, Results
from cenas_core.surrogates.asm import fit_asm
from cenas_core.surrogates.rank_svm import MAX_SIZE
from cenas_core.surrogates.rasm import fit_rasm
from cenas_core.variables import Array

MODELS: dict[str, Any] = {"asm": fit_asm, "rasm": fit_rasm}
CONTROL = 0.15
T = dict(near=1, pay="hv", mem=100)


@attrs.frozen(eq=False)
class Payoff:
    """Fading sums of what plain children, at index 0, and screened ones have gained, and of their numbers."""

    gains: Array = attrs.field(factory=lambda: np.zeros(2))
    counts: Array = attrs.field(factory=lambda: np.zeros(2))

    @property
    def pays(self) -> bool:
        return bool(self.gains[1] * self.counts[0] >= self.gains[0] * self.counts[1])

    def after(self, population: Points, results: Results) -> "Payoff":
        """A child's gain is the hypervolume that it adds to the population that it was bred from."""
        if not results.note or "screened" not in results.note or -1 in results.slots or not len(results):
            return self
        arms = results.note["screened"][results.slots].astype(int)
        if not results.note["trial"]:
            return self
        gains = _gains(population, results)
        fade = np.exp(-len(results) / T["mem"])
        return Payoff(fade * self.gains + np.bincount(arms, gains, 2), fade * self.counts + np.bincount(arms, None, 2))


def _gains(population, results):
    F = population.F[population.violation == 0]
    gains = np.zeros(len(results))
    ok = np.flatnonzero(results.violation == 0)
    if not len(F): return gains
    new = dominance.normalise(results.F[ok], F); F = dominance.normalise(F)
    ref = np.full(F.shape[1], 1.1); base = dominance.hypervolume(F, ref)
    for i, f in zip(ok, new):
        if not (F <= f).all(axis=1).any():
            gains[i] = max(dominance.hypervolume(np.vstack([F, f]), ref) - base, 0)
    return gains if T["pay"] == "hv" else np.sqrt(gains) if T["pay"] == "sqrt" else 1.0 * (gains > 0)


@attrs.frozen(kw_only=True)
class Screening:
    """The options and the breeding step that NSGA2 and MOCMAES share."""

    screen: str | None = options.one_of(None, *MODELS)
    pre_children: int = options.whole(10, high=1000)
    training_size: int = options.whole(300, low=2, high=MAX_SIZE)
    always_screen: bool = options.one_of(False, True)

    def _children(
        self,
        breed: Callable[[Array, int, int], Array],
        count: int,
        population: Points,
        payoff: Payoff,
        history: History,
        rng: np.random.Generator,
    ) -> tuple[Array, Array, dict[str, Any], dict[str, float]]:
        """Up to `count` admissible children as they were bred, their numbers, a note, and statistics.

        `breed(numbers, tries, attempt)` gives `tries` candidates in a row for each of these children.
        """
        screened, note = np.zeros(count, bool), {}
        if self.screen and self.pre_children > 1:
            trial = not self.always_screen and not dominance.ranks(population.F, population.violation).any()
            share = 1 - CONTROL if payoff.pays else CONTROL
            screened = rng.random(count) < (share if trial else 1)
        wanted = np.where(screened, self.pre_children, 1)
        X, numbers = history.X[:0], np.empty(0, int)
        for attempt in range(6):
            if not len(lacking := np.setdiff1d(np.arange(count), numbers)):
                break
            tries = max(wanted[lacking].max(), 2**attempt)
            X, numbers = np.vstack([X, breed(lacking, tries, attempt)]), np.append(numbers, np.repeat(lacking, tries))
            rows = history.admit(X)[1]
            X, numbers = X[rows], numbers[rows]
        gain = np.zeros(len(X))
        if screened[numbers].any():
            gain[screened[numbers]] = self._gain(X[screened[numbers]], population, history)
        order = np.lexsort([-gain, numbers])
        numbers, first = np.unique(numbers[order], return_index=True)
        if self.screen and self.pre_children > 1:
            return X[order[first]], numbers, {"screened": screened[numbers], "trial": trial}, {"screened": screened.mean()}
        return X[order[first]], numbers, note, {}

    def _gain(self, X: Array, population: Points, history: History) -> Array:
        """How much more each candidate scores than the nearest member of the first front."""
        features = history.problem.space.features
        points = population + history[-self.training_size :][::-1]
        known = features(points.X)
        rows = np.sort(np.unique(known, axis=0, return_index=True)[1])[: self.training_size]
        score = MODELS[str(self.screen)](known[rows], points.F[rows], points.violation[rows])
        front = known[: len(population)][dominance.ranks(population.F, population.violation) == 0]
        candidates = features(X)
        return score(candidates) - T["near"] * score(front)[scipy.spatial.distance.cdist(candidates, front).argmin(axis=1)]
