"""A formula whose form the search can use, where a plain function can only be called."""

import math
from collections.abc import Mapping
from typing import Any

import attrs

from cenas_core.plain import finite
from cenas_core.problem.space import Space, unknown
from cenas_core.problem.variables import Choice, Real

ROUNDING = 1e-13  # the share of the terms' sizes by which their sum may be wrong
LEEWAY = 0.0201  # the share of a mixture's total by which weighing, or a sheet's rounding, may miss it: 2% included


def _weights(weights: Mapping[str, float]) -> dict[str, float]:
    if not isinstance(weights, Mapping) or not all(isinstance(name, str) for name in weights):
        raise TypeError(f"Linear takes weights by variable, as in {{'a': 1, 'b': 1}}, not {weights!r:.80}")
    return {str(name): finite(weight, f"the weight of {name!r}") for name, weight in weights.items()}


def _constant(value: float) -> float:
    return finite(value, "the constant of a Linear")


@attrs.frozen
class Linear:
    """The constant plus each variable times its weight. A variable that does not exist at a point counts as 0."""

    weights: dict[str, float] = attrs.field(converter=_weights)
    constant: float = attrs.field(default=0.0, converter=_constant)

    def __call__(self, params: Mapping[str, Any]) -> float:
        """The sum, without the noise of floating point: 0.1 + 0.2 - 0.3 is 0."""
        terms = self._terms(params)
        total, size = sum(terms), sum(map(abs, terms))
        if not math.isfinite(size) or not size or (size < 2**53 and all(term.is_integer() for term in terms)):
            return total
        decimal = round(total, 10 - math.floor(math.log10(size))) + 0.0
        return decimal if abs(decimal - total) <= ROUNDING * size else total

    def rounding(self, params: Mapping[str, Any]) -> float:
        """By how much another way of adding up the terms may differ."""
        return 2 * ROUNDING * sum(map(abs, self._terms(params)))

    def leeway(self, total: float, space: Space) -> float:
        """By how much a mixture as it was really made may miss this total. Counts and choices are made exactly."""
        variables = {name: space.variables[name] for name in self.weights}
        ranges = [abs(self.weights[name]) * (v.high - v.low) for name, v in variables.items() if isinstance(v, Real)]
        return LEEWAY * (abs(total - self.constant) or max(ranges)) if ranges else 0

    def _terms(self, params: Mapping[str, Any]) -> list[float]:
        return [self.constant, *(weight * params.get(name, 0) for name, weight in self.weights.items())]

    def check(self, space: Space) -> None:
        """Raises unless each weight belongs to a variable whose values are numbers."""
        for name in self.weights:
            if (variable := space.variables.get(name)) is None:
                raise unknown("variable", name, space.names)
            if isinstance(variable, Choice) and not all(isinstance(value, int | float) for value in variable.values):
                raise ValueError(f"the values of {name!r} are not all numbers, so a Linear cannot weigh it")
