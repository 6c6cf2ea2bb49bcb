"""Screening for several objectives: a surrogate picks the children among several times as many, while that pays."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import attrs
import numpy as np

from cenas_core.numerics import dominance
from cenas_core.problem.space import Space
from cenas_core.problem.variables import Array
from cenas_core.strategies import notes, options
from cenas_core.strategy import History, Points, Results
from cenas_core.surrogates.asm import fit_asm
from cenas_core.surrogates.rasm import fit_rasm

MODELS = {"asm": fit_asm, "rasm": fit_rasm}
MINORITY = 0.15  # the share of children that go the way that has paid less, so that it is still measured
MEMORY = 200  # evaluations over which a payoff fades
NARROWEST = 1e-3  # the least share of its range by which a real is scaled
SIBLINGS = 3  # the most children that one place in the generation may supply


class Brood(NamedTuple):
    X: Array  # as bred, not yet snapped
    places: Array  # for each child, the place in the generation that it was bred for
    note: dict[str, Any]
    stats: dict[str, float]


@attrs.frozen(eq=False)
class ScreeningNote:
    screened: Array  # a mask of the children that the surrogate chose


@attrs.frozen
class Tally:
    """Sums over children, in which older ones count for less."""

    born: float = 0
    survived: float = 0
    gained: float = 0

    def after(self, fade: float, survived: Array, gains: Array) -> Tally:
        return Tally(
            fade * self.born + len(gains), fade * self.survived + survived.sum(), fade * self.gained + gains.sum()
        )


@attrs.frozen
class Payoff:
    """How the children that were bred each way have fared lately."""

    plain: Tally = Tally()
    screened: Tally = Tally()

    @property
    def stalled(self) -> bool:
        """Less than a tenth of the screened children survive."""
        return bool(10 * (self.screened.survived + 1) < self.screened.born)

    @property
    def pays(self) -> bool:
        """A screened child gains at least as much as a plain one."""
        return bool(self.screened.gained * self.plain.born >= self.plain.gained * self.screened.born)

    def after(self, population: Points, results: Results, survivors: Array) -> Payoff:
        """`survivors` are rows of the population followed by the results."""
        note = notes.read(ScreeningNote, results.note)
        if note is None or -1 in results.slots:
            return self
        screened, fade = note.screened[results.slots], np.exp(-len(results) / MEMORY)
        survived = np.isin(len(population) + np.arange(len(results)), survivors)
        gains = _gains(population, results)
        return Payoff(
            self.plain.after(fade, survived[~screened], gains[~screened]),
            self.screened.after(fade, survived[screened], gains[screened]),
        )


def _one_front(points: Points) -> bool:
    return not dominance.ranks(points.F, points.violation).any()


def _gains(population: Points, children: Points) -> Array:
    """The least that would have to be added to a child's objectives for some member to be as good in all.

    This is the additive ε-indicator (Zitzler et al., 2003).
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
        X, places = _candidates(breed, np.where(screened, self.pre_children, 1), history)

        filled, chosen = np.unique(places, return_index=True)  # at first, each place's first candidate
        screened, pool = screened[filled], np.flatnonzero(screened[places])
        if len(pool):
            best_first = pool[np.argsort(-self._scores(X[pool], population, history), kind="stable")]
            eligible = best_first[_better_siblings(places[best_first]) < SIBLINGS]
            chosen[screened] = eligible[: screened.sum()]
        if not screening:
            return Brood(X[chosen], places[chosen], {}, {})
        stats = {"screened": screened.sum() / max(len(screened), 1)}
        return Brood(X[chosen], places[chosen], notes.write(ScreeningNote(screened)), stats)

    def _scores(self, X: Array, population: Points, history: History) -> Array:
        """By a model of the population and the newest results."""
        space = history.problem.space
        points = population + history[-self.training_size :][::-1]
        observed = space.features(points.X)
        first_copies = np.sort(np.unique(observed, axis=0, return_index=True)[1])
        rows = first_copies[: self.training_size]
        scales = _scales(observed[rows], space)
        score = MODELS[str(self.screen)](observed[rows] / scales, points.F[rows], points.violation[rows])
        return score(space.features(X) / scales)


def _scales(features: Array, space: Space) -> Array:
    """Divisors that give each ordered variable the spread that it had at the start.

    As a population converges, it stays spread along the front and narrows in the variables that lead towards it.
    A kernel of one width would be blind to those, which are the ones that decide dominance.
    """
    ordered = ~space.categorical
    least = np.where(space.discrete, 1 / np.maximum(space.levels, 1), NARROWEST)[ordered]
    spread = features[:, : ordered.sum()].std(axis=0) * math.sqrt(12)  # 1 for a uniform variable
    return np.pad(np.maximum(spread, least), (0, features.shape[1] - ordered.sum()), constant_values=1)


def _candidates(breed: Callable[[Array, int], Array], wanted: Array, history: History) -> tuple[Array, Array]:
    """Admissible candidates, about `wanted[place]` for each place, and their places. An empty place is tried again."""
    X, places = history.X[:0], np.empty(0, int)
    for attempt in range(6):
        if not len(lacking := np.setdiff1d(np.arange(len(wanted)), places)):
            break
        more = np.repeat(lacking, np.maximum(wanted[lacking], 2**attempt))
        X, places = np.vstack([X, breed(more, attempt)]), np.append(places, more)
        admitted, rows = history.admit(X)
        X, places = X[rows], places[rows]
        X[:, history.tied] = admitted[:, history.tied]  # a child's own children start from what was evaluated
    return X, places


def _better_siblings(places: Array) -> Array:
    """For each candidate, how many before it were bred for the same place."""
    by_place = np.argsort(places, kind="stable")
    counts = np.empty(len(places), int)
    counts[by_place] = np.arange(len(places)) - np.searchsorted(places[by_place], places[by_place])
    return counts
