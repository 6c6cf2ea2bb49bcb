"""Screening for several objectives: a surrogate picks the children among several times as many, while that pays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from cenas_core.numerics import dominance
from cenas_core.problem.variables import Array
from cenas_core.strategies import options
from cenas_core.strategy import History, Points, Results
from cenas_core.surrogates.asm import fit_asm
from cenas_core.surrogates.rasm import fit_rasm

MODELS = {"asm": fit_asm, "rasm": fit_rasm}
MINORITY = 0.15  # the share of children that go the way that has paid less, so that it is still measured
MEMORY = 200  # evaluations over which a payoff fades
SIBLINGS = 3  # the most children that one place in the generation may supply


class Brood(NamedTuple):
    X: Array  # as bred, not yet snapped
    places: Array  # for each child, the place in the generation that it was bred for
    note: dict[str, Any]
    stats: dict[str, float]


@attrs.frozen(eq=False)
class Payoff:
    """Fading sums, over plain children at index 0 and screened ones at index 1."""

    born: Array = attrs.field(factory=lambda: np.zeros(2))
    survived: Array = attrs.field(factory=lambda: np.zeros(2))
    gained: Array = attrs.field(factory=lambda: np.zeros(2))

    @property
    def stalled(self) -> bool:
        """Less than a tenth of the screened children survive."""
        return bool(10 * (self.survived[1] + 1) < self.born[1])

    @property
    def pays(self) -> bool:
        return bool(self.gained[1] * self.born[0] >= self.gained[0] * self.born[1])

    def after(self, population: Points, results: Results, survivors: Array) -> Payoff:
        """`survivors` are rows of the population followed by the results."""
        if not results.note or "screened" not in results.note or -1 in results.slots:
            return self
        ways, fade = results.note["screened"][results.slots].astype(int), np.exp(-len(results) / MEMORY)
        survived = np.isin(len(population) + np.arange(len(results)), survivors)
        return Payoff(
            fade * self.born + np.bincount(ways, None, 2),
            fade * self.survived + np.bincount(ways, survived, 2),
            fade * self.gained + np.bincount(ways, _gains(population, results), 2),
        )


def _one_front(points: Points) -> bool:
    return not dominance.ranks(points.F, points.violation).any()


def _gains(population: Points, children: Points) -> Array:
    """The least that would have to be added to a child's objectives for some member to be as good in all.

    It counts a filled gap like a step forward, and unlike the hypervolume it is cheap for many objectives.
    """
    gains, F = np.zeros(len(children)), population.F[population.violation == 0]
    if len(F):
        feasible = children.violation == 0
        ahead = dominance.normalise(F) - dominance.normalise(children.F[feasible], F)[:, None]
        gains[feasible] = ahead.max(axis=2).min(axis=1).clip(0, 1)
    return gains


@attrs.frozen(kw_only=True)
class Screening:
    """The options and the breeding step that NSGA2 and MOCMAES share.

    The surrogate knows dominance and nothing of spread. So once the whole population is one front, or few screened
    children survive, some are bred without it, and most go whichever way has lately gained more.
    """

    screen: str | None = options.one_of(None, *MODELS)
    pre_children: int = options.whole(10, high=1000)
    training_size: int = options.whole(300, low=2, high=2000)
    always_screen: bool = options.one_of(False, True)

    def _brood(
        self,
        breed: Callable[[Array, int], Array],
        count: int,
        population: Points,
        payoff: Payoff,
        history: History,
        rng: np.random.Generator,
    ) -> Brood:
        """Up to `count` admissible children. `breed(places, attempt)` gives a candidate for each listed place."""
        screening = self.screen is not None and self.pre_children > 1
        screened = np.full(count, screening)
        if screening and not self.always_screen and (payoff.stalled or _one_front(population)):
            screened = rng.random(count) < (1 - MINORITY if payoff.pays else MINORITY)
        X, places = history.X[:0], np.empty(0, int)
        for attempt in range(6):
            if not len(lacking := np.setdiff1d(np.arange(count), places)):
                break
            more = np.repeat(lacking, np.maximum(np.where(screened[lacking], self.pre_children, 1), 2**attempt))
            X, places = np.vstack([X, breed(more, attempt)]), np.append(places, more)
            rows = history.admit(X)[1]
            X, places = X[rows], places[rows]

        filled, rows = np.unique(places, return_index=True)
        if len(pool := np.flatnonzero(screened[places])):
            pool = pool[np.argsort(-self._scores(X[pool], population, history), kind="stable")]
            by_place = np.argsort(places[pool], kind="stable")
            elder = np.arange(len(pool)) - np.searchsorted(places[pool][by_place], places[pool][by_place])
            rows[screened[filled]] = pool[np.sort(by_place[elder < SIBLINGS])][: screened[filled].sum()]
        note = {"screened": screened[filled]} if screening else {}
        return Brood(X[rows], places[rows], note, {"screened": screened.mean()} if screening else {})

    def _scores(self, X: Array, population: Points, history: History) -> Array:
        """By a model of the population and the newest results."""
        features = history.problem.space.features
        points = population + history[-self.training_size :][::-1]
        known = features(points.X)
        rows = np.sort(np.unique(known, axis=0, return_index=True)[1])[: self.training_size]
        return MODELS[str(self.screen)](known[rows], points.F[rows], points.violation[rows])(features(X))
