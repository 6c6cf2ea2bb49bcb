"""How a strategy with a population starts: from the user's guesses, from added results, and otherwise at random."""

from collections.abc import Callable

import numpy as np

from cenas_core.problem.variables import Array
from cenas_core.strategy import History, Points

CHILDREN = 3  # of each result that is already there
NEAR_GUESS = 0.25  # the share of the generation that is spent at and around the guess
GUESS_SPREAD = 0.1  # of each range


def is_first(population: Points, size: int) -> bool:
    """Whether the population is not yet full, or has nothing to breed from."""
    return len(population) < size or bool(population.failed.all())


def first_generation(
    population: Points, size: int, breed: Callable[[Array, int], Array], history: History, rng: np.random.Generator
) -> Array:
    """Up to `size` admissible points. `breed(parents, count)` gives candidates from rows that are sorted best first.

    A few added results may all lie in one poor region, so at least half of what is new is random until they fill half
    the population.
    """
    X = _around_guess(max(round(NEAR_GUESS * size), 1), history, rng)
    parents = population.X[~population.failed]
    if wanted := max(len(parents), min(CHILDREN * len(parents), size // 2)):
        X = np.vstack([X, history.gather(lambda count: breed(parents, count), wanted)])
    if not len(X):
        return history.sample(size, rng)
    return history.admit(np.vstack([X, history.sample(size, rng)]), size)[0]


def _around_guess(count: int, history: History, rng: np.random.Generator) -> Array:
    """The guess itself, and points near it. There are none once it has a trial."""
    space = history.problem.space
    guessed = ~np.isnan(space.guess)
    if not guessed.any() or not len(guess := history.admit(np.where(guessed, space.guess, space.rest)[None])[0]):
        return history.X[:0]
    spread = GUESS_SPREAD * space.width * ~space.categorical
    near = space.guess + spread * rng.standard_normal((count - 1, len(space)))
    return np.vstack([guess, np.where(guessed, near, space.sample(count - 1, rng))])
