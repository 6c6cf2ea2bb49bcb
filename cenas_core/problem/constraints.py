"""Limits on outcomes. This is the one place that decides whether a value meets one."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from cenas_core.plain import number, plain
from cenas_core.problem.grid import EPSILON
from cenas_core.problem.variables import Array

Limits = tuple[float | None, float | None]
ROUNDING = 1e-12  # the share of a limit by which arithmetic may pass it, as 0.1 + 0.2 passes 0.3


def read_limits(name: str, limits: Any) -> Limits:
    if not isinstance(pair := plain(limits), tuple) or len(pair) != 2:
        raise TypeError(f"constraint {name!r} must be (low, high), with None for an open end; got {limits!r}")
    low = -math.inf if pair[0] is None else number(pair[0], f"a limit of {name!r}")
    high = math.inf if pair[1] is None else number(pair[1], f"a limit of {name!r}")
    if not (low <= high and low < math.inf and high > -math.inf):
        raise ValueError(f"no value meets the constraint {name!r} = {limits!r}; give (low, high)")
    return low if math.isfinite(low) else None, high if math.isfinite(high) else None


@attrs.frozen
class Side:
    """One end of a constraint."""

    outcome: str
    sign: int  # -1 for a lower limit, and 1 for an upper one
    limit: float
    rounding: float  # in the outcome's units, and in proportion to the limit, so that no choice of units matters
    single: float  # the limit as single precision gives it: an accuracy of 0.9 from PyTorch is 0.89999998

    def excess(self, values: Array) -> Array:
        """How far each value is beyond the limit. It is 0 for one that is on the limit but for rounding."""
        with np.errstate(over="ignore"):
            excess = self.sign * (values - self.limit)
        on_limit = (excess <= self.rounding) | (values == self.single)
        return np.where(on_limit, np.minimum(excess, 0), excess)


def sides(constraints: Mapping[str, Limits]) -> list[Side]:
    found = []
    for name, (low, high) in constraints.items():
        for sign, limit, other in ((-1, low, high), (1, high, low)):
            if limit is not None:
                found.append(Side(name, sign, limit, _rounding(limit, other), _single(limit)))
    return found


def _rounding(limit: float, other: float | None) -> float:
    """A large limit may be a count, which must not be passed by one. Zero borrows its scale from the other end."""
    return max(min(ROUNDING * abs(limit), 0.5), 4 * EPSILON * abs(limit or other or 0))


def _single(limit: float) -> float:
    """The limit in single precision, where that holds it to within a fraction."""
    return float(np.float32(limit)) if 1e-37 < abs(limit) < 2**23 else limit
