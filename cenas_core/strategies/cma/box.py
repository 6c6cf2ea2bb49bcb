"""The unbounded space in which a Gaussian lives, folded onto the bounded coordinates of the problem."""

import math
from collections.abc import Mapping

import numpy as np

from cenas_core.numerics.cma import Gaussian, default_population
from cenas_core.problem.definition import Problem
from cenas_core.problem.space import Space, unknown
from cenas_core.problem.variables import Array, Choice, Variable

STEP = 0.2  # the default step size, as a share of each range


def require_ordered(space: Space, name: str) -> None:
    for j in np.flatnonzero(space.conditional | (space.categorical & (space.levels > 2))):
        why = "exists only under a condition" if space.conditional[j] else "is a Choice without ordered=True"
        raise ValueError(f"{name} needs ordered variables, but {space.names[j]!r} {why}; use 'cenas' or 'nsga2'")


def read_start(space: Space, point: Mapping | None, step: float | Mapping | None) -> tuple[Array, Array]:
    """A start point and step sizes in the user's units, as coordinates. By default it is the guess, or the middle."""
    mean = np.where(np.isnan(space.guess), (space.low + space.high) / 2, space.guess)
    steps = STEP * space.width
    sizes = dict.fromkeys(space.names, step) if isinstance(step, float) else step or {}
    for name in [*(point or {}), *sizes]:
        if name not in space.variables:
            raise unknown("variable in start_point or step_size:", name, space.names)
    for j, (name, variable) in enumerate(space.variables.items()):
        if point and name in point:
            try:
                mean[j] = variable.encode([variable.check(point[name])])[0]
            except (TypeError, ValueError) as error:
                raise type(error)(f"start_point of {name!r}: {error}") from None
        if name in sizes:
            steps[j] = np.clip(_step(variable, mean[j], sizes[name]), 1e-100, space.width[j])
    return mean, steps


def _step(variable: Variable, at: float, size: float) -> float:
    """A size in the variable's own units, in coordinates. On a logarithmic scale it holds at the coordinate `at`."""
    if isinstance(variable, Choice):
        return size
    if variable.step and not variable.log:
        return size / variable.step
    with np.errstate(over="ignore"):
        return np.log1p(size * np.exp(-at)) if variable.log else variable.encode([size])[0]


class Box:
    """Samples are mirrored at the walls, which are rounded by parabolas so that an optimum on a bound stays smooth.

    This is pycma's linear and quadratic transformation.
    Away from the walls a sample is its own point, to the bit. Variables with one value are left out.
    """

    def __init__(self, problem: Problem) -> None:
        self.space = space = problem.space
        self._polytope = problem.polytope
        self.free = np.flatnonzero((space.levels != 1) | (space.levels == 1).all())
        self.n = len(self.free)
        self.low, self.high, self.width = space.low[self.free], space.high[self.free], space.width[self.free]
        self.discrete = space.discrete[self.free]
        self._integers = bool(self.discrete.any())
        self._margin = 0.02 * self.width
        self._inner = self.low + self._margin, self.high - self._margin
        self._walls = self.low - self._margin, self.high + self._margin
        levels = space.snap(np.array([space.low, space.high]))[:, self.free]
        self._ends = np.where(self.discrete, self._unbend(levels), self._walls)
        variables = [space.variables[space.names[j]] for j in self.free]
        self._log_steps = np.array([(v.step or 0) * v.log if not isinstance(v, Choice) else 0 for v in variables])
        # The deviation, in levels, at which about one sample of a generation leaves a level.
        self._least = 0.6 / math.sqrt(2 * math.log(self.n * default_population(self.n)))

    def sample(self, gaussian: Gaussian, count: int, rng: np.random.Generator) -> Array:
        """A sample beyond a wall gets ten more tries, unless the mean has itself come to that wall.

        Mirror images of a narrow valley would otherwise halve the speed of a search whose optimum is inside.
        """
        U = gaussian.sample(count, rng)
        if self._inside(U):
            return U
        exempt = self.discrete | (gaussian.mean < self._inner[0]) | (gaussian.mean > self._inner[1])

        def acceptable(samples: Array) -> Array:
            return (((self.low <= samples) & (self.high >= samples)) | exempt).all(axis=-1)

        rows = np.flatnonzero(~acceptable(U))
        tries = gaussian.sample(10 * len(rows), rng).reshape(10, len(rows), self.n)
        first_acceptable = acceptable(tries).argmax(axis=0)
        U[rows] = tries[first_acceptable, np.arange(len(rows))]
        return U

    def fold(self, U: Array) -> Array:
        """Samples as coordinates, not yet snapped."""
        if not self._inside(U):
            U = self._mirror(U)[0]
            low_wall, high_wall = self._walls
            U = np.where(self._inner[0] > U, self.low + (U - low_wall) ** 2 / (4 * self._margin), U)
            U = np.where(self._inner[1] < U, self.high - (U - high_wall) ** 2 / (4 * self._margin), U)
        return self.embed(U)

    def embed(self, U: Array) -> Array:
        """With the columns of the variables that have one value."""
        if self.n == len(self.space):
            return U
        X = np.tile(self.space.rest, (len(U), 1))
        X[:, self.free] = U
        return X

    def unfold(self, X: Array) -> Array:
        """The samples between the walls that give these coordinates."""
        return self._unbend(X[:, self.free])

    def settle(self, U: Array) -> Array:
        """Samples as a model has to see them: mirrored, rounded and repaired like the points that were evaluated."""
        if self._integers or self._polytope:
            return self.unfold(self.place(self.fold(U)))
        return U if self._inside(U) else self._mirror(U)[0]

    def place(self, X: Array) -> Array:
        """Snapped, and moved onto the Linear constraints where that can be done."""
        snapped = self.space.snap(X)
        if not self._polytope:
            return snapped
        repaired = self._polytope.repair(X, {})
        return np.where(np.isnan(repaired), snapped, repaired)

    def confine(self, gaussian: Gaussian) -> Gaussian:
        """With its mean between the walls, no wider than the box, and wide enough to change every variable."""
        mean, now = gaussian.mean, gaussian.deviations
        wanted = np.minimum(np.maximum(now, self.floor(mean)), self.width / 3)
        if not np.count_nonzero((wanted != now) | (mean < self._ends[0]) | (mean > self._ends[1])):
            return gaussian
        mean, sign = self._mirror(mean)
        return gaussian.moved(mean.clip(*self._ends), sign * wanted / now)

    def floor(self, mean: Array) -> Array:
        """The least deviations: a few roundings of a real, and enough for an integer to change now and then."""
        floor = np.maximum(4e-16 * np.abs(mean), 1e-100)
        if self._integers:
            is_log = self._log_steps > 0
            level = np.where(is_log, self._log_steps * np.exp(-mean * is_log), 1)  # its width in coordinates
            return np.where(self.discrete, np.maximum(self._least * level, floor), floor)
        return floor

    def _inside(self, U: Array) -> bool:
        return not np.count_nonzero((self._inner[0] > U) | (self._inner[1] < U))

    def _mirror(self, U: Array) -> tuple[Array, Array]:
        """The images between the walls, and -1 for each entry that was mirrored an odd number of times, or else 1."""
        low, high = self._walls
        turns, rest = np.divmod(U - low, high - low)
        return np.where(turns == 0, U, np.where(turns % 2, high - rest, low + rest)), 1 - 2 * (turns % 2)

    def _unbend(self, X: Array) -> Array:
        """The inverse of the parabolas."""
        if self._inside(X):
            return X
        U = np.where(self._inner[0] > X, self._walls[0] + np.sqrt(4 * self._margin * abs(X - self.low)), X)
        return np.where(self._inner[1] < X, self._walls[1] - np.sqrt(4 * self._margin * abs(self.high - X)), U)
