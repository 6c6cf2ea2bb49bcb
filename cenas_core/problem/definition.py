"""What the user declares, and the translation between named outcomes and the arrays that strategies see."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cenas_core.plain import number, plain
from cenas_core.problem.space import Params, Space, unknown
from cenas_core.problem.variables import Array, Variable

Values = dict[str, float]
Limits = tuple[float | None, float | None]
MAX_OBJECTIVES = 16
MAX_OUTCOMES = 1000
REMEMBERED = 50_000  # points whose formulas and canonical spelling are kept


def _named(mapping: Any, what: str, example: str, limit: int) -> dict[str, Any]:
    if not isinstance(mapping, Mapping) or not all(isinstance(name, str) for name in mapping):
        raise TypeError(f"{what} must be a mapping by name, as in {example}; got {mapping!r:.80}")
    if len(mapping) > limit:
        raise ValueError(f"{len(mapping)} {what} are more than the limit of {limit}")
    return {str(name): value for name, value in mapping.items()}


def _limits(name: str, limits: Any) -> Limits:
    if not isinstance(pair := plain(limits), tuple) or len(pair) != 2:
        raise TypeError(f"constraint {name!r} must be (low, high), with None for an open end; got {limits!r}")
    low, high = (
        end if side is None else number(side, f"a limit of {name!r}")
        for side, end in zip(pair, (-math.inf, math.inf), strict=True)
    )
    if not (low <= high and low < math.inf and high > -math.inf):
        raise ValueError(f"no value meets the constraint {name!r} = {limits!r}; give (low, high)")
    return low if math.isfinite(low) else None, high if math.isfinite(high) else None


class Problem:
    """In arrays, objectives `F` are minimised, and each limit is a column of `G` that is met where it is at most 0."""

    def __init__(
        self,
        space: Mapping[str, Variable],
        objectives: Mapping[str, str],
        known: Mapping[str, Callable[[Params], float]] | None = None,
        constraints: Mapping[str, Limits] | None = None,
        canonical: Callable[[Params], Params] | None = None,
    ) -> None:
        self.space = Space(space)
        self.objectives = _named(objectives, "objectives", "{'loss': 'min'}", MAX_OBJECTIVES)
        self.known = _named(known or {}, "known formulas", "{'size': lambda p: p['n'] ** 2}", MAX_OUTCOMES)
        limits = _named(constraints or {}, "constraints", "{'memory': (None, 8)}", MAX_OUTCOMES)
        self.constraints = {name: _limits(name, pair) for name, pair in limits.items()}
        self.canonical = canonical
        self.outcomes = list(self.objectives | self.constraints | self.known)
        self.told = [name for name in self.outcomes if name not in self.known]
        self._check()
        self.n_objectives = len(self.objectives)
        self.signs = np.array([1.0 if goal == "min" else -1.0 for goal in self.objectives.values()])
        self._sides = [
            (self.outcomes.index(name), sign, limit)
            for name, pair in self.constraints.items()
            for sign, limit in zip((-1, 1), pair, strict=True)
            if limit is not None
        ]
        self.known_F = np.array([name in self.known for name in self.objectives])
        self.known_G = np.array([self.outcomes[j] in self.known for j, _, _ in self._sides], bool)
        self._computed = functools.lru_cache(REMEMBERED)(self._compute)
        self.canonical_row = functools.lru_cache(REMEMBERED)(self._canonical_row)

    def _check(self) -> None:
        if len(self.outcomes) > MAX_OUTCOMES:
            raise ValueError(f"{len(self.outcomes)} outcomes are more than the limit of {MAX_OUTCOMES}")
        if not self.objectives:
            raise ValueError("give at least one objective, as in {'loss': 'min'}")
        for name, goal in self.objectives.items():
            if not isinstance(goal, str) or goal not in ("min", "max"):
                raise ValueError(f"objective {name!r} must be 'min' or 'max', not {goal!r}")
        for name, formula in self.known.items():
            if not callable(formula):
                raise TypeError(f"known[{name!r}] must be a function of params, not {formula!r:.80}")
        if self.canonical is not None and not callable(self.canonical):
            raise TypeError(f"canonical must be a function from params to params, not {self.canonical!r:.80}")
        for name in self.outcomes:
            if name in self.space.variables:
                raise ValueError(
                    f"{name!r} names both a variable and an outcome. Rename the outcome; "
                    f"known={{'{name}_value': lambda p: p[{name!r}]}} makes one from the variable"
                )

    def point(self, params: Mapping[str, Any]) -> Params:
        """A user's params, checked and in their canonical spelling."""
        checked = self.space.check(params)
        if self.canonical is None:
            return checked
        spelt = self.canonical(checked)
        try:
            return self.space.check(spelt)
        except (TypeError, ValueError) as error:
            raise ValueError(f"canonical must return a point of the space: {error}") from None

    def allows(self, params: Params) -> bool:
        """Whether params from an earlier declaration are still in the space, and within the limits on formulas."""
        if params not in self.space:
            return False
        known = self.compute(self.space.check(params))
        return all(map(math.isfinite, known.values())) and bool((self.arrays([known])[1][0, self.known_G] <= 0).all())

    def _canonical_row(self, row: bytes) -> Array:
        return self.space.encode([self.point(*self.space.decode(np.frombuffer(row)[None]))])[0]

    def read(self, values: Any) -> Values:
        """A result, as a mapping, a sequence in the order of `told`, or one number, by name."""
        if hasattr(values, "keys"):
            named = dict(values)
            for name in named:
                if name in self.known:
                    raise ValueError(f"{name!r} is computed by its known formula; leave it out")
                if name not in self.told:
                    raise ValueError(f"{unknown('outcome', name, self.told)} (other facts go in info=)")
            if len(named) < len(self.told):
                raise ValueError(f"the result lacks {[n for n in self.told if n not in named]}; give {self.told}")
            return {name: number(named[name], repr(name)) for name in self.told}
        listed = plain(values)
        while isinstance(listed, tuple) and len(listed) == 1:
            listed = listed[0]
        if not isinstance(listed, tuple):
            listed = (number(listed, "a result that is not a mapping or a sequence"),)
        if len(listed) != len(self.told):
            raise ValueError(f"the result has {len(listed)} values; give {len(self.told)}, for {self.told}")
        return {name: number(value, repr(name)) for name, value in zip(self.told, listed, strict=True)}

    def compute(self, params: Params) -> Values:
        """The known formulas at a point."""
        return {name: number(formula(dict(params)), f"known[{name!r}]") for name, formula in self.known.items()}

    def _compute(self, row: bytes) -> Values:
        return self.compute(*self.space.decode(np.frombuffer(row)[None]))

    def computed(self, X: Array) -> list[Values]:
        """The known formulas at snapped coordinates, remembered."""
        return [self._computed(row.tobytes()) if self.known else {} for row in X]

    def arrays(self, results: Sequence[Mapping[str, float]]) -> tuple[Array, Array]:
        """`F` and `G`, with NaN for each outcome that a result lacks."""
        table = np.array([r.get(name, math.nan) for r in results for name in self.outcomes], float)
        table = table.reshape(len(results), len(self.outcomes))
        G = np.empty((len(results), len(self._sides)))
        for k, (j, sign, limit) in enumerate(self._sides):
            G[:, k] = sign * (table[:, j] - limit)
        return table[:, : self.n_objectives] * self.signs, G
