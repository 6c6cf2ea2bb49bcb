"""Named variables as one box of coordinates: a row of an array for each point, a column for each variable."""

import difflib
import functools
import graphlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from cenas_core.problem.variables import Array, Choice, Real, Variable, choice_key, has_guess

Params = dict[str, Any]
Held = Mapping[int, float]  # coordinates that must not change, by column
MAX_VARIABLES = 1000
MAX_FEATURES = 2000  # columns of a model's input, unless that leaves a Choice fewer than the least
LEAST_FEATURES = 8
PRUNED = 30  # times as many points as the limit may be looked at in listing a space, if most are dropped
FARTHEST = 1000  # widths of the box by which a coordinate may lie outside it, so that no model overflows


def unknown(kind: str, name: Any, names: Collection[str]) -> ValueError:
    """The error for a name that is not among `names`, with the nearest one if it looks misspelt."""
    close = difflib.get_close_matches(str(name), names, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"use one of {list(names)!r:.300}"
    return ValueError(f"unknown {kind} {name!r:.80}; {hint}")


class Space:
    """Every point has one row of coordinates, which `snap` gives: an absent variable sits at `rest`."""

    def __init__(self, variables: Mapping[str, Variable]) -> None:
        if not isinstance(variables, Mapping):
            raise TypeError("space must map names to variables, as in {'x': Real(0, 1)}")
        if not 0 < len(variables) <= MAX_VARIABLES:
            raise ValueError(f"space has {len(variables)} variables; it needs 1 to {MAX_VARIABLES}")
        for name, variable in variables.items():
            if not isinstance(name, str) or not isinstance(variable, Variable):
                raise TypeError(f"space must map text to a Real, Integer or Choice; got {name!r}: {variable!r:.80}")
        self.variables = {str(name): variable for name, variable in variables.items()}
        self.names = list(self.variables)
        self._kinds = kinds = list(variables.values())
        self.low, self.high = np.array([v.box for v in kinds]).T
        self.width = self.high - self.low
        self._farthest = self.low - FARTHEST * self.width, self.high + FARTHEST * self.width
        self.levels = np.array([v.levels for v in kinds])
        self.discrete = self.levels > 0
        self.categorical = np.array([isinstance(v, Choice) and not v.ordered for v in kinds])
        self.conditional = np.array([bool(v.when) for v in kinds])
        self._allowed: dict[tuple[str, str], set[Any]] = {}
        self._order, self._conditions = self._read_conditions()
        self.parents_first = [self.names[j] for j in self._order]
        self.rest = np.array([v.snap(np.array([sum(v.box) / 2]))[0] for v in kinds])
        self.guess = np.array([v.snap(v.encode([v.guess]))[0] if has_guess(v) else np.nan for v in kinds])
        # Most columns are snapped all at once, by clipping and rounding. The others go through their values.
        self._indirect = [j for j, v in enumerate(kinds) if v.levels == 1 or (v.levels and getattr(v, "log", False))]
        self._ends = self.low + self.discrete / 2, self.high - self.discrete / 2
        for end, side in zip(self._ends, (self.low, self.high), strict=True):
            end[self._indirect] = side[self._indirect]
        self._rounded = [j for j in np.flatnonzero(self.discrete) if j not in self._indirect]
        # Likewise, plain reals are encoded and decoded all at once.
        reals = {j: v for j, v in enumerate(kinds) if isinstance(v, Real) and not (v.log or v.step or v.when)}
        self._reals, self._others = np.array(list(reals), int), [j for j in range(len(kinds)) if j not in reals]
        self._real_names = [self.names[j] for j in reals]
        self._exponents = np.array([v.exponent for v in reals.values()], np.intc)
        self._bounds = np.array([[v.low for v in reals.values()], [v.high for v in reals.values()]])

    def _read_conditions(self) -> tuple[list[int], dict[int, list[tuple[int, Array]]]]:
        """The columns with parents first, and for each conditional one, the coordinates that its parents must have."""
        conditions: dict[int, list[tuple[int, Array]]] = {}
        for j, (name, variable) in enumerate(self.variables.items()):
            for parent, values in variable.when.items():
                if parent not in self.variables:
                    raise unknown(f"variable in the when= of {name!r}:", parent, self.names)
                if (isinstance(kind := self.variables[parent], Real) and not kind.step) or not values:
                    raise ValueError(f"when= of {name!r} must list values of a Choice, an Integer or a Real with step=")
                checked = [self._value(parent, value) for value in values]
                self._allowed[name, parent] = set(map(choice_key, checked))
                allowed = self.variables[parent].encode(checked)
                conditions.setdefault(j, []).append((self.names.index(parent), allowed))
        graph = {j: [parent for parent, _ in conditions.get(j, [])] for j in range(len(self))}
        try:
            order = list(graphlib.TopologicalSorter(graph).static_order())
        except graphlib.CycleError as error:
            circle = " -> ".join(self.names[j] for j in error.args[1])
            raise ValueError(f"the when= conditions form a circle: {circle}") from None
        return order, {j: conditions[j] for j in order if j in conditions}

    def __len__(self) -> int:
        return len(self.names)

    def _value(self, name: str, value: Any, strict: bool = True) -> Any:
        try:
            return self.variables[name].check(value, strict)
        except (TypeError, ValueError) as error:
            raise type(error)(f"variable {name!r}: {error}") from None

    def check_some(self, params: Mapping[str, Any], strict: bool = True) -> Params:
        """The values of any of the variables, as plain values in the space's order."""
        if not isinstance(params, Mapping):
            raise TypeError(f"params must map names among {self.names!r:.300} to values, not {params!r:.80}")
        for name in params:
            if name not in self.variables:
                raise unknown("variable", name, self.names)
        return {name: self._value(name, params[name], strict) for name in self.names if name in params}

    def check(self, params: Mapping[str, Any], strict: bool = True) -> Params:
        """The params as plain values in the space's order. Raises unless they are a point of the space.

        Unless `strict`, numbers may be outside their bounds or off their grids.
        """
        clean = self.check_some(params, strict)
        for name in self.parents_first:
            exists = self.exists(name, clean)
            if exists and name not in clean:
                raise ValueError(f"params lack a value for {name!r}")
            if name in clean and not exists:
                raise ValueError(f"leave {name!r} out: it exists only when {self.variables[name].when}")
        return clean

    def exists(self, name: str, params: Params) -> bool:
        """Whether the variable's conditions hold at these params, of which only its parents' are needed."""
        when = self.variables[name].when
        return not when or all(
            parent in params and choice_key(params[parent]) in self._allowed[name, parent] for parent in when
        )

    def __contains__(self, params: Mapping[str, Any]) -> bool:
        try:
            self.check(params)
        except TypeError, ValueError:
            return False
        return True

    def far_outside(self, params: Mapping[str, Any]) -> list[str]:
        """The variables whose values are so far outside their ranges that they are likely to be typing mistakes."""
        far = []
        for name, value in params.items():
            variable = self.variables.get(name)
            if variable is None or isinstance(variable, Choice) or variable.low <= value <= variable.high:
                continue
            j, bound = self.names.index(name), variable.low if value < variable.low else variable.high
            widths = abs(np.diff(variable.encode([bound, value])).item()) / self.width[j]
            slipped_point = bound != 0 and not 1 / 3 < value / bound < 3  # such as 5.6 for 56, in a range from 20 to 90
            if widths > 0.5 or (widths > 0.1 and slipped_point):
                far.append(name)
        return far

    def encode(self, points: Sequence[Params]) -> Array:
        """Rows of coordinates. Numbers outside their bounds, or off their grids, keep their place."""
        X = self.rest[None].repeat(len(points), axis=0)
        if self._real_names and points:
            values = [[params[name] for name in self._real_names] for params in points]
            with np.errstate(over="ignore"):
                X[:, self._reals] = np.ldexp(values, -self._exponents)
        for j in self._others:
            name = self.names[j]
            rows = [name in params for params in points] if self.conditional[j] else slice(None)
            X[rows, j] = self._kinds[j].encode([params[name] for params in points if name in params])
        return X.clip(*self._farthest)

    def decode(self, X: Array) -> list[Params]:
        columns = {j: self._kinds[j].decode(X[:, j]) for j in self._others}
        if self._real_names:
            with np.errstate(over="ignore"):
                values = np.ldexp(X[:, self._reals], self._exponents).clip(*self._bounds) + 0.0
            columns.update(zip(self._reals.tolist(), values.T.tolist(), strict=True))
        rows = zip(*(columns[j] for j in range(len(self))), strict=True)
        points = [dict(zip(self.names, row, strict=True)) for row in rows]
        if self._conditions:
            for i, j in np.argwhere(~self.active(self.snap(X))):
                del points[i][self.names[j]]
        return points

    def active(self, X: Array) -> Array:
        """Which variables exist at each of the snapped points."""
        mask = np.ones(X.shape, bool)
        for j, conditions in self._conditions.items():
            for parent, allowed in conditions:
                mask[:, j] &= mask[:, parent] & np.isin(X[:, parent], allowed)
        return mask

    def snap(self, X: Array, held: Held | None = None) -> Array:
        """The nearest points of the space that have the held coordinates, and in which those variables exist."""
        X = np.minimum(np.maximum(X, self._ends[0]), self._ends[1])
        if self._rounded:
            X[:, self._rounded] = np.rint(X[:, self._rounded])
        for j in self._indirect:
            X[:, j] = self._kinds[j].snap(X[:, j])
        if held:
            X[:, list(held)] = list(held.values())
            for parent, allowed in self.required(held).items():
                X[:, parent] = allowed[nearest(allowed, X[:, parent])]
        return (np.where(self.active(X), X, self.rest) if self._conditions else X) + 0.0

    def ancestors(self, columns: Collection[int]) -> list[int]:
        """The columns that decide whether these exist."""
        found: set[int] = set()
        for j in reversed(self._conditions):  # children first
            if j in columns or j in found:
                found.update(parent for parent, _ in self._conditions[j])
        return sorted(found)

    def required(self, held: Held) -> dict[int, Array]:
        """The coordinates that other variables must choose from, by column, for all the held ones to exist."""
        options = {j: np.array([coordinate]) for j, coordinate in held.items()}
        for j in reversed(self._conditions):  # children first
            for parent, allowed in self._conditions[j] if j in options else []:
                options[parent] = np.intersect1d(options.get(parent, allowed), allowed)
                if not len(options[parent]):
                    when = self._kinds[j].when
                    raise ValueError(f"these values cannot go together: {self.names[j]!r} exists only when {when}")
        return {j: allowed for j, allowed in options.items() if j not in held}

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """Uniform in the box, and not yet snapped."""
        return self.low + self.width * rng.random((n, len(self)))

    def unit(self, X: Array) -> Array:
        """The box mapped to the unit cube."""
        return (X - self.low) / self.width

    @functools.cached_property
    def feature_counts(self) -> Array:
        """How many columns of `features` each variable has. The longest lists of choices are cut to one length."""
        counts = np.where(self.categorical, self.levels, 1)
        lengths = np.arange(LEAST_FEATURES, MAX_FEATURES + 1)
        fitting = lengths[np.minimum(counts, lengths[:, None]).sum(axis=1) <= MAX_FEATURES]
        return np.minimum(counts, fitting.max(initial=LEAST_FEATURES))

    def features(self, X: Array) -> Array:
        """Inputs for a model: ordered variables in [0, 1], and a 0/1 column for each value of the others.

        Where that would be too many columns, values share them, as in feature hashing (Weinberger et al., 2009).
        """
        X = self.snap(X)
        active = self.active(X)
        columns = [self.unit(X)[:, ~self.categorical]]
        for j in np.flatnonzero(self.categorical):
            count = self.feature_counts[j]
            columns.append((X[:, [j]] % count == np.arange(count)) & active[:, [j]])
        return np.hstack(columns)

    def grid(
        self, limit: int, options: Mapping[int, Array] | None = None, keep: Callable[[Array, int], Array] | None = None
    ) -> Array | None:
        """Every point of the space, or None if there are more than `limit`.

        `options` lists the only coordinates of some columns. `keep(X, j)` masks the points that are worth going on
        with, once column j and those before it in `parents_first` are set.
        """
        X = self.rest[None]
        for j in self._order:
            active = self.active(X)[:, j]
            if not active.any():
                continue
            count = len(options[j]) if options and j in options else self._kinds[j].levels
            if not count or int(active.sum()) * count > (PRUNED if keep else 1) * limit:
                return None
            coordinates = options[j] if options and j in options else _levels(self._kinds[j], np.arange(count))
            parts = [X[~active]]
            for rows in np.array_split(X[active], 1 + int(active.sum()) * count // limit):
                grown = np.repeat(rows, count, axis=0)
                grown[:, j] = np.tile(coordinates, len(rows))
                parts.append(grown[keep(grown, j)] if keep else grown)
                if sum(map(len, parts)) > limit:
                    return None
            X = np.vstack(parts)
        return X


def _levels(variable: Variable, positions: Array) -> Array:
    """The coordinates of a discrete variable's values, by their positions from 0."""
    if isinstance(variable, Choice):
        return positions
    return variable.snap(variable.encode(variable.grid.near(positions) if variable.grid else variable.low + positions))


def nearest(ascending: Array, values: Array) -> Array:
    """For each value, the index of the nearest among the `ascending`."""
    return np.searchsorted((ascending[1:] + ascending[:-1]) / 2, values)
