"""What the user declares, and the translation between named outcomes and the arrays that strategies see."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from cenas_core.plain import finite, number, plain
from cenas_core.problem.constraints import Limits, read_limits, sides
from cenas_core.problem.formulas import Linear
from cenas_core.problem.linear.polytope import polytope_of
from cenas_core.problem.space import Held, Params, Space, unknown
from cenas_core.problem.variables import Array, Variable

Values = dict[str, float]
MAX_OBJECTIVES = 16
MAX_OUTCOMES = 1000
REMEMBERED = 50_000  # points whose formulas and canonical form are kept


def _named(mapping: Any, what: str, example: str, limit: int) -> dict[str, Any]:
    if not isinstance(mapping, Mapping) or not all(isinstance(name, str) for name in mapping):
        raise TypeError(f"{what} must be a mapping by name, as in {example}; got {mapping!r:.80}")
    if len(mapping) > limit:
        raise ValueError(f"{len(mapping)} {what} are more than the limit of {limit}")
    return {str(name): value for name, value in mapping.items()}


def _target(value: float) -> float:
    return finite(value, "the value of a Target")


@attrs.frozen
class Target:
    """An objective that should come as near to `value` as it can, from either side."""

    value: float = attrs.field(converter=_target)

    def __str__(self) -> str:
        return f"target {self.value:.12g}"


Goal = str | Target  # "min", "max" or a Target


class Problem:
    """In arrays, objectives `F` are minimised, and each end of a constraint is a column of `G`, met at 0 or less."""

    def __init__(
        self,
        space: Mapping[str, Variable],
        objectives: Mapping[str, Goal],
        known: Mapping[str, Callable[[Params], float]] | None = None,
        constraints: Mapping[str, Limits] | None = None,
        canonical: Callable[[Params], Params] | None = None,
    ) -> None:
        self.space = Space(space)
        self.objectives = _named(objectives, "objectives", "{'loss': 'min'}", MAX_OBJECTIVES)
        self.known = _named(known or {}, "known formulas", "{'size': lambda p: p['n'] ** 2}", MAX_OUTCOMES)
        limits = _named(constraints or {}, "constraints", "{'memory': (None, 8)}", MAX_OUTCOMES)
        self.constraints = {name: read_limits(name, pair) for name, pair in limits.items()}
        self.canonical = canonical
        self.outcomes = list(self.objectives | self.constraints | self.known)
        self.told = [name for name in self.outcomes if name not in self.known]
        self._check()
        self.n_objectives = len(self.objectives)
        goals = self.objectives.values()
        self.signs = np.array([-1.0 if goal == "max" else 1.0 for goal in goals])
        self.is_target = np.array([isinstance(goal, Target) for goal in goals])
        self.targets = np.array([goal.value if isinstance(goal, Target) else 0.0 for goal in goals])
        self.sides = sides(self.constraints, self._leeways())  # one for each column of G
        self._side_columns = [self.outcomes.index(side.outcome) for side in self.sides]
        self.known_F = np.array([name in self.known for name in self.objectives])
        self.known_G = np.array([side.outcome in self.known for side in self.sides], bool)
        limited = {side.outcome: self.known[side.outcome] for side in self.sides if side.outcome in self.known}
        linear = {name: formula for name, formula in limited.items() if isinstance(formula, Linear)}
        self.polytope = polytope_of(self.space, linear, self.constraints)
        repaired = self.polytope.formulas if self.polytope else {}
        self.has_opaque_constraints = len(repaired) < len(limited)  # their formulas must be called to be checked
        self._computed = functools.lru_cache(REMEMBERED)(self._compute)
        self.canonical_row = functools.lru_cache(REMEMBERED)(self._canonical_row)

    def _leeways(self) -> dict[str, float]:
        """A Linear equality is part of the space. Like a bound, it does not rule out a result that just misses it."""
        return {
            name: formula.leeway(low, self.space)
            for name, (low, high) in self.constraints.items()
            if low is not None and low == high and isinstance(formula := self.known.get(name), Linear)
        }

    def _check(self) -> None:
        if len(self.outcomes) > MAX_OUTCOMES:
            raise ValueError(f"{len(self.outcomes)} outcomes are more than the limit of {MAX_OUTCOMES}")
        if not self.objectives:
            raise ValueError("give at least one objective, as in {'loss': 'min'}")
        for name, goal in self.objectives.items():
            if not isinstance(goal, Target) and not (isinstance(goal, str) and goal in ("min", "max")):
                raise ValueError(f"objective {name!r} must be 'min' or 'max', or a Target(value), not {goal!r}")
        for name, formula in self.known.items():
            if not callable(formula):
                raise TypeError(f"known[{name!r}] must be a function of params, not {formula!r:.80}")
            if isinstance(formula, Linear):
                formula.check(self.space)
        if self.canonical is not None and not callable(self.canonical):
            raise TypeError(f"canonical must be a function from params to params, not {self.canonical!r:.80}")
        for name in self.outcomes:
            if name in self.space.variables:
                raise ValueError(
                    f"{name!r} names both a variable and an outcome. Rename the outcome; "
                    f"known={{'{name}_value': lambda p: p[{name!r}]}} makes one from the variable"
                )

    def point(self, params: Mapping[str, Any], strict: bool = True) -> Params:
        """A user's params, checked and in their canonical form. Unless `strict`, they may be outside the space."""
        checked = self.space.check(params, strict)
        if self.canonical is None or not (strict or checked in self.space):
            return checked
        canonical = self.canonical(checked)
        try:
            return self.space.check(canonical)
        except (TypeError, ValueError) as error:
            raise ValueError(f"canonical must return a point of the space: {error}") from None

    def held(self, params: Mapping[str, Any]) -> dict[int, float]:
        """Values of some variables as `History.fixed` takes them. Raises if no point can have them all."""
        space = self.space
        checked = space.check_some(params)
        held = {space.names.index(name): space.variables[name].encode([checked[name]]).item() for name in checked}
        space.required(held)
        if self.polytope:
            self.polytope.require_solvable(held)
        return held

    def place(self, X: Array, held: Held) -> Array:
        """Snapped points near these, with the held coordinates and within the Linear constraints; or else NaN."""
        return self.polytope.repair(X, held) if self.polytope else self.space.snap(X, held)

    def draw(self, n: int, rng: np.random.Generator, held: Held) -> Array:
        """Up to `n` such points at random, spread evenly."""
        return self.polytope.sample(n, rng, held) if self.polytope else self.space.snap(self.space.sample(n, rng), held)

    def every_point(self, limit: int, held: Held) -> Array | None:
        """All such points, or None if there are more than `limit`."""
        options = self.space.required(held) | {j: np.array([coordinate]) for j, coordinate in held.items()}
        return self.polytope.every_point(limit, options, held) if self.polytope else self.space.grid(limit, options)

    def formula_excess(self, X: Array) -> Array:
        """By how much snapped points break the constraints on formulas."""
        return self._formula_excess(self.computed(X))

    def _formula_excess(self, known: Sequence[Values]) -> Array:
        G = self.excesses(self._table(known), exact=True)[:, self.known_G]
        return np.nan_to_num(np.maximum(G, 0).sum(axis=1), nan=np.inf, posinf=np.inf)

    def allows(self, params: Params) -> bool:
        """Whether params from an earlier declaration are still in the space, and meet the constraints on formulas."""
        if params not in self.space:
            return False
        known = self.compute(self.space.check(params))
        return all(map(math.isfinite, known.values())) and not self._formula_excess([known])[0]

    def _canonical_row(self, row: bytes) -> Array:
        return self.space.encode([self.point(self.space.decode(np.frombuffer(row)[None])[0])])[0]

    def read(self, values: Any, partial: bool = False) -> dict[str, Any]:
        """A result, as a mapping, a sequence in the order of `told`, or one number, by name.

        None stands for an outcome that was not measured. A `partial` mapping may also leave it out.
        """
        named = self._by_name(values)
        if not partial and (lacking := [name for name in self.told if name not in named]):
            raise ValueError(f"the result lacks {lacking}; give {self.told}, with None for one that was not measured")
        return {name: None if named.get(name) is None else number(named[name], repr(name)) for name in self.told}

    def _by_name(self, values: Any) -> dict[str, Any]:
        if hasattr(values, "keys"):
            named = dict(values)
            for name in named:
                if name in self.known:
                    raise ValueError(f"{name!r} is computed by its known formula; leave it out")
                if name not in self.told:
                    raise ValueError(f"{unknown('outcome', name, self.told)} (other facts go in info=)")
            return named
        listed = plain(values)
        while isinstance(listed, tuple) and len(listed) == 1 and listed[0] is not None:
            listed = listed[0]
        if not isinstance(listed, tuple):
            listed = (number(listed, "a result that is not a mapping or a sequence"),)
        if len(listed) != len(self.told):
            raise ValueError(f"the result has {len(listed)} values; give {len(self.told)}, for {self.told}")
        return dict(zip(self.told, listed, strict=True))

    def compute(self, params: Params) -> Values:
        """The known formulas at a point."""
        return {name: number(formula(dict(params)), f"known[{name!r}]") for name, formula in self.known.items()}

    def _compute(self, row: bytes) -> Values:
        return self.compute(*self.space.decode(np.frombuffer(row)[None]))

    def computed(self, X: Array) -> list[Values]:
        """The known formulas at snapped coordinates, remembered."""
        return [self._computed(row.tobytes()) if self.known else {} for row in X]

    def arrays(self, results: Sequence[Mapping[str, float]]) -> tuple[Array, Array]:
        """`F` and `G`, with NaN for each outcome that a result lacks. A Target's objective is its distance."""
        table = self._table(results)
        return self.minimised(self._signed(table)), self.excesses(table)

    def signed(self, results: Sequence[Mapping[str, float]]) -> Array:
        """The objectives as a model sees them: like `F`, but for a Target the value minus the target."""
        return self._signed(self._table(results))

    def minimised(self, Y: Array) -> Array:
        """`F` from the signed objectives, which are on the last axis."""
        return np.where(self.is_target, abs(Y), Y)

    def excesses(self, table: Array, exact: bool = False) -> Array:
        """`G` from a table in the user's units, with a column for each of `outcomes`. `exact` allows no leeway."""
        G = np.empty((len(table), len(self.sides)))
        for k, (side, j) in enumerate(zip(self.sides, self._side_columns, strict=True)):
            G[:, k] = side.excess(table[:, j], exact)
        return G

    def meets_constraints(self, values: Mapping[str, float]) -> bool:
        """Whether one result has every constrained outcome, and each is within its limits."""
        return bool((self.arrays([values])[1] <= 0).all())

    def broken(self, values: Mapping[str, float]) -> list[str]:
        """The constraints that one result breaks. An outcome that it lacks breaks none."""
        excesses = self.arrays([values])[1][0]
        return [side.outcome for side, excess in zip(self.sides, excesses, strict=True) if excess > 0]

    def _table(self, results: Sequence[Mapping[str, float]]) -> Array:
        table = np.array([result.get(name, math.nan) for result in results for name in self.outcomes], float)
        return table.reshape(len(results), len(self.outcomes))

    def _signed(self, table: Array) -> Array:
        return (table[:, : self.n_objectives] - self.targets) * self.signs
