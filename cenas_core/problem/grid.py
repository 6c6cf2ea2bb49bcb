"""Evenly spaced numbers, computed exactly: the third step of 0.1 is 0.3, and not 0.30000000000000004."""

import math
from fractions import Fraction
from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

EPSILON = float(np.finfo(float).eps)


def exact(value: float) -> Fraction:
    """The number that a float stands for: 0.1 is a tenth, 0.1 + 0.2 is three tenths, and 1 / 3 is a third."""
    if value == int(value) and abs(value) <= 2**53:
        return Fraction(value)
    for simple in (Fraction(f"{value:.12g}"), Fraction(value).limit_denominator(1000)):
        if abs(simple - Fraction(value)) <= 4 * EPSILON * abs(value):
            return simple
    return Fraction(repr(value))


@attrs.frozen
class Grid:
    """The numbers `first + k * step`, for each position k from 0 to `levels - 1`."""

    first: Fraction
    step: Fraction
    levels: int
    rounding: float  # how far from a level, in steps, floating point can put a value that is meant to be on it

    @classmethod
    def spanning(cls, low: float, high: float, step: float) -> Self:
        """From `low`, as far as `high` allows."""
        rounding = 0.0 if isinstance(step, int) else 8 * EPSILON * (max(abs(low), abs(high)) / step + 1)
        steps = (exact(high) - exact(low)) / exact(step)
        return cls(exact(low), exact(step), math.floor(steps + Fraction(rounding)) + 1, rounding)

    def positions(self, values: ArrayLike) -> NDArray:
        """Whole numbers for values on the grid, and fractions for those between its levels."""
        with np.errstate(over="ignore", invalid="ignore"):
            positions = (np.asarray(values, float) - float(self.first)) / float(self.step)
            nearest = np.rint(positions)
            return np.where(abs(positions - nearest) <= self.rounding, nearest, positions) + 0.0

    def near(self, positions: ArrayLike) -> NDArray:
        """The values at these positions, quickly, and to within rounding."""
        return float(self.first) + np.asarray(positions) * float(self.step)

    def at(self, positions: list[int]) -> list[float]:
        """The values at these positions, exactly: Python rounds a quotient of integers only once."""
        denominator = math.lcm(self.first.denominator, self.step.denominator)
        first, step = int(self.first * denominator), int(self.step * denominator)
        return [(first + k * step) / denominator for k in positions]
