"""Named variables as one box of coordinates: a row of an array for each point, a column for each variable."""

import difflib
import graphlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from cenas_core.problem.variables import Array, Choice, Real, Variable, choice_key

Params = dict[str, Any]
MAX_VARIABLES = 1000


def unknown(kind: str, name: Any, names: Collection[str]) -> ValueError:
    """The error for a name that is not among `names`, with the nearest one if it looks misspelt."""
    close = difflib.get_close_matches(str(name), names, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"use one of {list(names)!r:.300}"
    return ValueError(f"unknown {kind} {name!r:.80}; {hint}")


class Space:
    """Every point has one spelling in coordinates, which `snap` gives: an absent variable sits at `rest`."""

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
        self.levels = np.array([v.levels for v in kinds])
        self.discrete = self.levels > 0
        self.categorical = np.array([isinstance(v, Choice) and not v.ordered for v in kinds])
        self.conditional = np.array([bool(v.when) for v in kinds])
        self._allowed: dict[tuple[str, str], set[Any]] = {}
        self._order, self._conditions = self._read_conditions()
        self.parents_first = [self.names[j] for j in self._order]
        self.rest = np.array([v.encode(v.decode(np.array([sum(v.box) / 2])))[0] for v in kinds])
        # Most columns are snapped all at once, by clipping and rounding. The others go through their values.
        self._indirect = [j for j, v in enumerate(kinds) if v.levels == 1 or getattr(v, "log", False)]
        self._ends = self.low + self.discrete / 2, self.high - self.discrete / 2
        for end, side in zip(self._ends, (self.low, self.high), strict=True):
            end[self._indirect] = side[self._indirect]
        self._rounded = [j for j in np.flatnonzero(self.discrete) if j not in self._indirect]
        # Likewise, plain reals are encoded and decoded all at once.
        reals = {j: v for j, v in enumerate(kinds) if isinstance(v, Real) and not v.log and not v.when}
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
                if isinstance(self.variables[parent], Real) or not values:
                    raise ValueError(f"when= of {name!r} must list values of a Choice or an Integer")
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

    def _value(self, name: str, value: Any) -> Any:
        try:
            return self.variables[name].check(value)
        except (TypeError, ValueError) as error:
            raise type(error)(f"variable {name!r}: {error}") from None

    def check(self, params: Mapping[str, Any]) -> Params:
        """The params as plain values in the space's order. Raises unless they are a point of the space."""
        if not isinstance(params, Mapping):
            raise TypeError(f"params must map each of {self.names!r:.300} to its value, not {params!r:.80}")
        for name in params:
            if name not in self.variables:
                raise unknown("variable", name, self.names)
        clean = {name: self._value(name, params[name]) for name in self.names if name in params}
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

    def encode(self, points: Sequence[Params]) -> Array:
        X = self.rest[None].repeat(len(points), axis=0)
        if self._real_names and points:
            values = [[params[name] for name in self._real_names] for params in points]
            X[:, self._reals] = np.ldexp(values, -self._exponents)
        for j in self._others:
            name = self.names[j]
            rows = [name in params for params in points] if self.conditional[j] else slice(None)
            X[rows, j] = self._kinds[j].encode([params[name] for params in points if name in params])
        return X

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

    def snap(self, X: Array) -> Array:
        """The nearest points of the space."""
        X = np.minimum(np.maximum(X, self._ends[0]), self._ends[1])
        if self._rounded:
            X[:, self._rounded] = np.rint(X[:, self._rounded])
        for j in self._indirect:
            X[:, j] = self._kinds[j].encode(self._kinds[j].decode(X[:, j]))
        return (np.where(self.active(X), X, self.rest) if self._conditions else X) + 0.0

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """Uniform in the box, and not yet snapped."""
        return self.low + self.width * rng.random((n, len(self)))

    def unit(self, X: Array) -> Array:
        """The box mapped to the unit cube."""
        return (X - self.low) / self.width

    def features(self, X: Array) -> Array:
        """Inputs for a model: ordered variables in [0, 1], and a 0/1 column for each value of the others."""
        X = self.snap(X)
        active = self.active(X)
        hot = [(X[:, [j]] == np.arange(self.levels[j])) & active[:, [j]] for j in np.flatnonzero(self.categorical)]
        return np.hstack([self.unit(X)[:, ~self.categorical], *hot])

    def grid(self, limit: int) -> Array | None:
        """Every point of the space, or None if there are more than `limit`."""
        X = self.rest[None]
        for j in self._order:
            variable, active = self._kinds[j], self.active(X)[:, j]
            if active.any():
                if not variable.levels or len(X) + int(active.sum()) * (variable.levels - 1) > limit:
                    return None
                grown = np.repeat(X[active], variable.levels, axis=0)
                if not isinstance(variable, Real):
                    grown[:, j] = np.tile(variable.encode(variable.values), active.sum())
                X = np.vstack([X[~active], grown])
        return X
