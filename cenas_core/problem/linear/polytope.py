"""The points of a space that meet the constraints on Linear formulas, in the coordinates that strategies use."""

import functools
import math
from collections.abc import Mapping

import numpy as np

from cenas_core.problem.constraints import Limits
from cenas_core.problem.formulas import Linear
from cenas_core.problem.linear import integer_program, walk
from cenas_core.problem.linear.repair import repair, tidied
from cenas_core.problem.linear.system import Bounded, System
from cenas_core.problem.space import Held, Space, nearest
from cenas_core.problem.variables import Array, Choice, Variable

MAX_CONSTRAINTS = 100  # a repair solves a system of this size for each row
CELLS_AT_ONCE = 2**22  # rows times entries of that system
TRIES = 8  # random points for each that is wanted, before a walk takes over
LEAST_TRIES = 32  # cost hardly more than one


class Polytope:
    """A repair changes neither a Choice of unevenly spaced numbers, nor a variable that decides whether another
    of the sum exists. It fits the other variables to those.
    """

    def __init__(self, space: Space, formulas: Mapping[str, Linear], constraints: Mapping[str, Limits]) -> None:
        self.space, self.formulas = space, formulas
        self.constraints = {name: constraints[name] for name in formulas}
        weights = np.array([[formula.weights.get(name, 0) for name in space.names] for formula in formulas.values()])
        self.columns = np.flatnonzero(weights.any(axis=0))
        self._variables = [space.variables[space.names[j]] for j in self.columns]
        self.system = system = self._system(weights[:, self.columns])
        self._n = len(self.columns)
        self._is_equality = np.array([low == high for low, high in self.constraints.values()])
        self._is_choice = np.array([isinstance(variable, Choice) for variable in self._variables], bool)
        uneven = self._is_choice & (system.step[: self._n] == 0)
        self._stays = uneven | np.isin(self.columns, space.ancestors(self.columns.tolist()))
        self._may_be_absent = self._padded(space.conditional[self.columns])
        self._low = np.where(self._may_be_absent, np.minimum(system.low, 0), system.low)  # over all conditions
        self._high = np.where(self._may_be_absent, np.maximum(system.high, 0), system.high)
        self._directions = functools.lru_cache(32)(self._find_directions)
        self.require_solvable({})

    def _system(self, weights: Array) -> System:
        """The totals leave out the formulas' constants. An open end becomes one that no point can reach."""
        low, high = np.array([_ends(variable) for variable in self._variables]).reshape(-1, 2).T
        beyond = 2 * abs(weights) @ np.maximum(abs(low), abs(high))
        limits = np.array(list(self.constraints.values()), float).T  # None is NaN
        least, most = limits - [formula.constant for formula in self.formulas.values()]
        least = np.where(least >= -beyond, least, np.fmin(-beyond, most))
        most = np.where(most <= beyond, most, np.fmax(beyond, least))
        low, high = np.append(low, least), np.append(high, most)
        step = self._padded([_step(variable) for variable in self._variables])
        log = self._padded([not isinstance(variable, Choice) and variable.log for variable in self._variables])
        E = np.hstack([weights, -np.eye(len(weights))])
        return System(E, low, high, step.astype(float), first=low, log=log.astype(bool))

    def _padded(self, by_variable: Array | list[float]) -> Array:
        """With a zero for each total."""
        return np.pad(by_variable, (0, len(self.formulas)))

    def _values(self, X: Array) -> Array:
        """Rows `z` at snapped points. A variable that does not exist counts as 0."""
        values = np.empty((len(X), self._n))
        for k, (j, variable) in enumerate(zip(self.columns, self._variables, strict=True)):
            values[:, k] = variable.numbers(X[:, j])
        if self._may_be_absent.any():
            values *= self.space.active(X)[:, self.columns]
        return self.system.with_totals(values)

    def _stuck(self, held: Held) -> Array:
        """A mask of the entries that no repair or walk may change."""
        return self._padded(self._stays | np.isin(self.columns, [*held, *self.space.required(held)]))

    def _bounded(self, X: Array, held: Held) -> Bounded:
        absent = np.pad(~self.space.active(X)[:, self.columns], [(0, 0), (0, len(self.formulas))])
        return Bounded(self._values(X), self.system.low, self.system.high).pinned(absent | self._stuck(held))

    def _with_values(self, X: Array, Z: Array, held: Held) -> Array:
        """The points with these values, snapped."""
        X = X.copy()
        for k in np.flatnonzero(~self._stuck(held)[: self._n]):
            X[:, self.columns[k]] = _coordinates(self._variables[k], Z[:, k])
        return self.space.snap(X, held)

    def contains(self, X: Array) -> Array:
        """A mask of the snapped points that meet the constraints."""
        return self.system.solved(self._values(X))

    def repair(self, X: Array, held: Held) -> Array:
        """Nearby snapped points that meet the constraints, or NaN where none was found. One that meets them stays."""
        placed = self.space.snap(X, held)
        rows = np.flatnonzero(~np.isnan(placed).any(axis=1))
        rows = rows[~self.contains(placed[rows])]
        at_once = max(CELLS_AT_ONCE // self.system.E.size, 1)
        for start in range(0, len(rows), at_once):
            part = rows[start : start + at_once]
            points = self._bounded(placed[part], held)
            wanted = points.moved(points.Z + self._overshoot(X[part]))
            moved = self._with_values(X[part], repair(self.system, wanted, self._ties(X[part])), held)
            placed[part] = np.where(self.contains(moved)[:, None], moved, np.nan)
        return placed

    def _overshoot(self, X: Array) -> Array:
        """How far the values are beyond their bounds. A step through a wall then ends on a face, or in a corner."""
        system, unit = self.system, self.space.unit(X)[:, self.columns].clip(-2, 3)
        widths = np.pad(unit - unit.clip(0, 1), [(0, 0), (0, len(self.formulas))])
        return widths * np.where(system.log | self._padded(self._is_choice), 0, system.high - system.low)

    def _ties(self, X: Array) -> Array:
        """Numbers in [0, 1) that look random, but follow from the points, since a repair must give one answer."""
        mixed = self.space.unit(X).clip(-1, 2) @ np.sqrt(np.arange(2, len(self.space) + 2) + math.pi)
        return np.modf(1e4 * abs(np.sin(np.outer(mixed + 1, np.arange(100, 100 + len(self.system.step))))))[0]

    def sample(self, n: int, rng: np.random.Generator, held: Held) -> Array:
        """Up to `n` snapped points, spread evenly. Some may be the same."""
        X = self.space.sample(max(n if self._is_equality.any() else TRIES * n, LEAST_TRIES), rng)
        snapped = self.space.snap(X, held)
        inside = self.contains(snapped)
        lucky = snapped[inside][:n]
        if len(lucky) == n:
            return lucky
        X = X[~inside][: max(n - len(lucky), LEAST_TRIES)]
        starts = self.repair(X, held)
        repaired = ~np.isnan(starts[:, 0])
        if repaired.any() or len(lucky):
            X[:, self.columns] = starts[:, self.columns]
            X = X[repaired]
        else:
            X = self._solved_exactly(X, held, rng)
        if len(X) and (directions := self._directions(self._stuck(held).tobytes())):
            points = self._bounded(self.space.snap(X, held), held)
            X = self._with_values(X, tidied(self.system, walk.walk(self.system, points, directions, rng)), held)
        X = np.vstack([lucky, self.repair(X, held)])
        return X[~np.isnan(X[:, 0])][:n]

    def _find_directions(self, stuck: bytes) -> walk.Directions | None:
        return walk.directions(self.system, ~np.frombuffer(stuck, bool) & (self.system.low < self.system.high))

    def _solved_exactly(self, X: Array, held: Held, rng: np.random.Generator) -> Array:
        """Copies of the first point, moved onto the constraints by the integer program; none if that fails."""
        first = self._bounded(self.space.snap(X[:1], held), held)
        if not self.system.step.any():
            return X[:0]
        costs = rng.standard_normal(len(self.system.step))
        z = integer_program.solve(self.system, first.low[0], first.high[0], self.system.step > 0, costs).z
        return X[:0] if z is None else self._with_values(X[:1], z[None], held).repeat(len(X), axis=0)

    def every_point(self, limit: int, options: Mapping[int, Array], held: Held) -> Array | None:
        """Like `Space.grid`, but it drops a point as soon as its first columns rule out the constraints."""
        determined = self._determined(held)
        turns = np.array([self.space.parents_first.index(name) for name in self.space.names])
        chosen = ~np.isin(np.arange(len(turns)), determined)
        options = {**options, **{j: self.space.rest[[j]] for j in determined}}
        X = self.space.grid(limit, options, lambda X, j: self._may_contain(X, chosen & (turns <= turns[j])))
        if X is None:
            return None
        X = self.repair(X, held)
        return np.unique(X[~np.isnan(X[:, 0])], axis=0)

    def _may_contain(self, X: Array, decided: Array) -> Array:
        """A mask of the points that might meet the constraints, if only the `decided` columns had to stay."""
        Z, stays = self._values(X), self._padded(decided[self.columns])
        least, most = self.system.reach(np.where(stays, Z, self._low), np.where(stays, Z, self._high))
        rounding = 1e-12 * abs(self.system.E) @ np.maximum(abs(self._low), abs(self._high))
        return ((least <= rounding) & (most >= -rounding)).all(axis=1)

    def _determined(self, held: Held) -> list[int]:
        """The continuous variables of the equalities, if the other variables leave each of them only one value."""
        free = np.array([not self.space.discrete[j] and j not in held for j in self.columns], bool)
        weights = self.system.weights[self._is_equality][:, free]
        return self.columns[free].tolist() if weights.size and np.linalg.matrix_rank(weights) == free.sum() else []

    def require_solvable(self, held: Held) -> None:
        """Raises if it can be shown that no point with these held coordinates meets the constraints."""
        X = self.repair(self.space.sample(16, np.random.default_rng(0)), held)
        if not np.isnan(X).all():
            return
        is_held = self._padded(np.isin(self.columns, list(held)))
        z = self._values(self.space.snap(self.space.rest[None], held))[0]
        low, high = np.where(is_held, z, self._low), np.where(is_held, z, self._high)
        within = "with the held values" if held else "within the variables' bounds"
        self._require_in_reach(low, high, within)
        on_grid, no_costs = (self.system.step > 0) & ~self._may_be_absent, np.zeros(len(z))
        names = f"the constraints on {list(self.formulas)}"
        if integer_program.solve(self.system, low, high, np.zeros_like(on_grid), no_costs).impossible:
            raise ValueError(f"no point {within} meets {names} together; widen a limit or a range")
        if integer_program.solve(self.system, low, high, on_grid, no_costs).impossible:
            raise ValueError(
                f"no point {within} is on their grids and meets {names}. Choose steps that add up to the limit, "
                "make one variable a Real without step=, or give the constraint a range"
            )

    def _require_in_reach(self, low: Array, high: Array, within: str) -> None:
        is_total = np.arange(len(low)) >= self._n
        least, most = self.system.reach(np.where(is_total, 0, low), np.where(is_total, 0, high))
        rounding = 1e-12 * np.maximum(abs(least), abs(most))
        missed = (least - rounding > high[is_total]) | (most + rounding < low[is_total])
        for i in np.flatnonzero(missed):
            name, formula = list(self.formulas.items())[i]
            raise ValueError(
                f"no point meets the constraint {name!r} = {self.constraints[name]}: {within}, it runs from "
                f"{least[i] + formula.constant:.12g} to {most[i] + formula.constant:.12g}. Change them, or the limits"
            )


def _ends(variable: Variable) -> tuple[float, float]:
    """Its lowest and highest value."""
    if isinstance(variable, Choice):
        return min(variable.values), max(variable.values)
    return variable.low, variable.grid.near(variable.levels - 1).item() if variable.grid else variable.high


def _step(variable: Variable) -> float:
    """Between its values, or 0 unless they are evenly spaced. So a Choice of 0 and 1 is a grid like any other."""
    if not isinstance(variable, Choice):
        return variable.step or 0
    values = np.unique(np.array(variable.values, float))
    step = np.ptp(values) / max(len(values) - 1, 1)
    return step if np.allclose(np.diff(values), step, rtol=1e-12, atol=0) else 0


def _coordinates(variable: Variable, values: Array) -> Array:
    if not isinstance(variable, Choice):
        return variable.encode(values)
    ascending, places = np.unique(np.array(variable.values, float), return_index=True)
    return places[nearest(ascending, values)]


def polytope_of(space: Space, formulas: Mapping[str, Linear], constraints: Mapping[str, Limits]) -> Polytope | None:
    """For as many constraints as a repair can handle, equalities first. Points must meet any others by chance."""
    is_equality = {name: constraints[name][0] == constraints[name][1] for name in formulas}
    if sum(is_equality.values()) > MAX_CONSTRAINTS:
        raise ValueError(f"{sum(is_equality.values())} equalities are more than the limit of {MAX_CONSTRAINTS}")
    chosen = sorted(formulas, key=lambda name: not is_equality[name])[:MAX_CONSTRAINTS]
    return Polytope(space, {name: formulas[name] for name in chosen}, constraints) if chosen else None
