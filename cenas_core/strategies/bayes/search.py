"""Maximising the acquisition function: a pool of candidates, then a local search from the best of them."""

from collections.abc import Callable

import numpy as np

from cenas_core.numerics import variation
from cenas_core.problem.space import Space
from cenas_core.problem.variables import Array
from cenas_core.strategy import History

BRED, RANDOM = 130, 20  # candidates before the local search
STARTS = 3
REACHES = 1.0, 0.08  # the longest step of its first round and of its last, as shares of a range
MOVES = 36, 24  # of one variable each, from each start in each round; the fewer where formulas must run for each
COMBINED = np.array([2, 3, 5, 8, 1000])  # how many of a start's best moves are then tried together
STEPS = 0.003, 0.3  # the range of step sizes in the pool, as shares of each variable's range


def breed(parents: Array, mates: Array, count: int, space: Space, rng: np.random.Generator) -> Array:
    """Children by crossover, mutation of discrete variables, and steps of any size in any share of the ordered ones."""
    X, other = (rows[rng.integers(len(rows), size=count)] for rows in (parents, mates))
    X = np.where(rng.random(X.shape) < rng.choice([0, 0, 0.2, 0.5], (count, 1)), other, X)
    if space.discrete.any():
        X = np.where(space.discrete | ~space.active(X), variation.mutate(X, space, rng, extra=0.5), X)
    step = STEPS[0] * (STEPS[1] / STEPS[0]) ** rng.random((count, 1))
    moved = (rng.random(X.shape) < len(space) ** -rng.random((count, 1))) & ~space.categorical
    return X + moved * step * space.width * rng.standard_normal(X.shape)


def single_moves(
    starts: Array, count: int, reach: float, space: Space, rng: np.random.Generator
) -> tuple[Array, Array]:
    """For each start, `count` columns and a new coordinate for each. The variables take turns, up and then down."""
    free = space.active(starts) & (space.levels != 1)
    order = np.argsort(rng.random(starts.shape) - free, axis=1)
    sizes = np.maximum(free.sum(axis=1, keepdims=True), 1)
    lap, place = np.divmod(np.arange(count), sizes)
    columns = np.take_along_axis(order, place, axis=1)
    now, levels, width = np.take_along_axis(starts, columns, axis=1), space.levels[columns], space.width[columns]
    turn = lap + np.take_along_axis(rng.integers(2**16, size=starts.shape), columns, axis=1)

    step = reach * 0.05 ** rng.random(columns.shape) + np.where(levels > 0, 0.6 / np.maximum(levels, 1), 0)
    other_value = (now + 1 + turn % np.maximum(levels - 1, 1)) % np.maximum(levels, 1)
    return columns, np.where(space.categorical[columns], other_value, now + (-1) ** turn * step * width)


class Maximiser:
    """Remembers the best admissible candidate that it has scored."""

    def __init__(self, acquisition: Callable[[Array], Array], history: History, rng: np.random.Generator) -> None:
        self._acquisition, self._history, self._rng = acquisition, history, rng
        self._space = history.problem.space

    def _score(self, X: Array) -> tuple[Array, Array]:
        """The candidates as they would be proposed, and their values. One that is not admissible has -infinity."""
        admitted, rows = self._history.admit(X)
        X, values = X.copy(), np.full(len(X), -np.inf)
        if len(rows):
            X[rows], values[rows] = admitted, self._acquisition(admitted)
        return X, values

    def best(self, parents: Array, mates: Array, rounds: int) -> Array:
        space, rng = self._space, self._rng
        X, values = self._score(np.vstack([breed(parents, mates, BRED, space, rng), self._history.draw(RANDOM, rng)]))
        if np.isinf(values).all():
            X = self._history.sample(30, rng)
            values = self._acquisition(X)
        leaders = np.argsort(-values, kind="stable")[:STARTS]
        leaders = leaders[(values[leaders] > -np.inf) | (leaders == leaders[0])]
        X, values = X[leaders], values[leaders]
        for reach in np.geomspace(*REACHES, rounds):
            X, values = self._climb(X, values, reach)
        return X[[values.argmax()]]

    def _climb(self, starts: Array, values: Array, reach: float) -> tuple[Array, Array]:
        """One round of a pattern search: it changes each variable alone, and then those that gained, together."""
        count = MOVES[bool(self._history.problem.known)]
        columns, coordinates = single_moves(starts, count, reach, self._space, self._rng)
        moved = np.repeat(starts[:, None], count, axis=1)
        np.put_along_axis(moved, columns[..., None], coordinates[..., None], axis=2)
        moved, scores = self._score(np.concatenate(moved))
        moved, scores = moved.reshape(len(starts), count, -1), scores.reshape(len(starts), count)

        combined = np.repeat(starts[:, None], len(COMBINED), axis=1)
        for i, value in enumerate(values):
            gains = np.argsort(-scores[i], kind="stable")[: (scores[i] > value).sum()]
            gains = gains[np.sort(np.unique(columns[i, gains], return_index=True)[1])]  # each variable's best
            chosen = np.arange(len(gains)) < COMBINED[:, None]
            combined[i][:, columns[i, gains]] = np.where(chosen, coordinates[i, gains], starts[i, columns[i, gains]])
        combined, more = self._score(np.concatenate(combined))

        X = np.concatenate([starts[:, None], moved, combined.reshape(len(starts), len(COMBINED), -1)], axis=1)
        scores = np.column_stack([values, scores, more.reshape(len(starts), -1)])
        return X[np.arange(len(X)), scores.argmax(axis=1)], scores.max(axis=1)
