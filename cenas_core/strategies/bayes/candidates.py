"""Where candidates come from: the first design, and children of the best points."""

from collections.abc import Callable

import numpy as np

from cenas_core.numerics import variation
from cenas_core.problem.space import Space
from cenas_core.problem.variables import Array
from cenas_core.strategy import History
from cenas_core.surrogates.families import families

POOL = 200  # candidates in the first round
CHILDREN = 50  # in each later one
ROUNDS = 6, 16  # there is one for each two variables, within this range; the fewest where formulas must run
LEADERS = 3  # the best candidates so far, which are the parents in those rounds
STEPS = 0.003, 0.3  # the range of step sizes, as shares of each variable's range


def first_design(space: Space, size: int, rng: np.random.Generator) -> Array:
    """The middle of the space, points at which each family agrees, and a Latin hypercube if those are under `size`.

    Random points all lie near a family's average. All-small and all-large show the models its whole range.
    """
    rows = [] if space.categorical.all() else [np.where(space.categorical, rng.random(len(space)), 0.5)]
    levels = {tuple(f): space.levels[f[0]] if space.categorical[f[0]] else 0 for f in families(space)}
    for i in rng.permutation(max((count or 2 for count in levels.values()), default=0))[:8]:
        rows.append(rng.random(len(space)))
        for family, count in levels.items():
            rows[-1][list(family)] = (i % count + 0.5) / count if count else i % 2
    n = max(size - len(rows), 0)
    strata = rng.permuted(np.tile(np.arange(n)[:, None], len(space)), axis=0)
    return space.low + space.width * np.vstack([*rows, (strata + rng.random(strata.shape)) / n])


def breed(parents: Array, mates: Array, count: int, space: Space, rng: np.random.Generator, reach: float = 1) -> Array:
    """Children by crossover, mutation of discrete variables, and steps of any size in any share of the ordered ones."""
    X, other = (rows[rng.integers(len(rows), size=count)] for rows in (parents, mates))
    X = np.where(rng.random(X.shape) < rng.choice([0, 0, 0.2, 0.5], (count, 1)), other, X)
    if space.discrete.any():
        X = np.where(space.discrete | ~space.active(X), variation.mutate(X, space, rng, extra=0.5), X)
    step = reach * STEPS[0] * (STEPS[1] / STEPS[0]) ** rng.random((count, 1))
    moved = (rng.random(X.shape) < len(space) ** -rng.random((count, 1))) & ~space.categorical
    return X + moved * step * space.width * rng.standard_normal(X.shape)


def best_candidate(
    worth: Callable[[Array], Array], parents: Array, mates: Array, history: History, rng: np.random.Generator
) -> Array:
    """One admissible point, by a short evolution on `worth`. Formulas run at most once for each of 500 candidates."""
    space = history.problem.space
    pool = [breed(parents, mates, POOL - POOL // 20, space, rng), space.sample(POOL // 20, rng)]
    X = history.admit(np.vstack(pool))[0]
    if not len(X):
        X = history.sample(CHILDREN, rng)
    values, rounds = worth(X), ROUNDS[0] if history.problem.known else np.clip(len(space) // 2, *ROUNDS)
    for generation in range(rounds):
        leaders = X[np.argsort(-values, kind="stable")[:LEADERS]]
        children = history.admit(breed(leaders, leaders, CHILDREN, space, rng, 0.2 ** (generation / rounds)))[0]
        X, values = np.vstack([X, children]), np.append(values, worth(children))
    return X[[values.argmax()]]
