"""Crossover and mutation on any space. Children are not yet snapped."""

import numpy as np

from cenas_core.problem.space import Space
from cenas_core.problem.variables import Array


def crossover(A: Array, B: Array, space: Space, rng: np.random.Generator, eta: float = 20) -> Array:
    """A child of each pair of rows, by simulated binary crossover (Deb and Agrawal, 1995).

    An unordered choice takes either parent's value.
    """
    u = rng.random(A.shape)
    beta = np.where(u < 0.5, 2 * u, 1 / (2 - 2 * u)) ** (1 / (eta + 1))
    beta[:, space.categorical] = 1
    blend = (A + B) / 2 + rng.choice([-1, 1], A.shape) * beta * (A - B) / 2
    return np.where((rng.random(A.shape) < 0.5) | space.categorical, blend, A)


def mutate(X: Array, space: Space, rng: np.random.Generator, extra: float = 0, eta: float | Array = 20) -> Array:
    """Changes one variable of each row, and `extra` more on average.

    An unordered choice takes another value at random. The others take a polynomial step (Deb and Goyal, 1996), of at
    least one level. The larger `eta` is, the shorter is the step.
    """
    X = space.snap(X)
    active = space.active(X)
    free = active & (space.levels != 1)
    chosen = free & (rng.random(X.shape) * free.sum(axis=1, keepdims=True) < extra)
    one_for_certain = (rng.random(X.shape) + free).argmax(axis=1)
    chosen[np.arange(len(X)), one_for_certain] = True

    size = 1 - rng.random(X.shape) ** (1 / (eta + 1))  # like one_level, a share of the range
    one_level = 1 / np.maximum(space.levels, 1)
    step = rng.choice([-1, 1], X.shape) * space.width * np.where(space.discrete, one_level + size, size)
    outside = (X + step < space.low) | (X + step > space.high)
    stepped = np.where(outside & space.discrete, X - step, X + step)
    shift = rng.integers(1, np.maximum(space.levels, 2), X.shape)
    another_choice = (X + shift) % np.maximum(space.levels, 1)

    children = np.where(chosen, np.where(space.categorical, another_choice, stepped), X)
    return np.where(active, children, space.sample(len(X), rng))  # a variable that comes to exist starts at random
