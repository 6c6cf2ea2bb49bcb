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
LARGEST_RESIDUE = 2**-30  # about 1e-9, which is the rounding of numbers in the millions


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
    leeway: float  # by which a result may miss the limit, though no proposed point may

    def excess(self, values: Array, exact: bool = False) -> Array:
        """How far each value is beyond the limit. It is 0 for one that is on the limit but for rounding."""
        with np.errstate(over="ignore"):
            excess = self.sign * (values - self.limit)
        on_limit = (excess <= self.rounding) | (values == self.single) if self.limit else _is_residue(excess)
        if self.leeway and not exact:
            on_limit |= excess <= self.leeway
        return np.where(on_limit, np.minimum(excess, 0), excess)


def _is_residue(values: Array) -> Array:
    """Which values are what rounding leaves of a difference that should be zero, as of 0.1 + 0.2 - 0.3.

    A limit of zero has no scale. But such a residue is a few units in the last place, so it has only a few
    significant bits, where a value that is truly small, such as 1.6e-19, has them all.
    """
    small = np.where(abs(values) <= LARGEST_RESIDUE, values, np.nan)
    return np.frexp(small)[0] * 2**6 % 1 == 0


def sides(constraints: Mapping[str, Limits], leeways: Mapping[str, float]) -> list[Side]:
    return [
        Side(name, sign, limit, _rounding(limit), _single(limit), leeways.get(name, 0))
        for name, limits in constraints.items()
        for sign, limit in zip((-1, 1), limits, strict=True)
        if limit is not None
    ]


def _rounding(limit: float) -> float:
    """A large limit may be a count, which must not be passed by one."""
    return max(min(ROUNDING * abs(limit), 0.5), 4 * EPSILON * abs(limit))


def _single(limit: float) -> float:
    """The limit in single precision, where that holds it to within a fraction."""
    return float(np.float32(limit)) if 1e-37 < abs(limit) < 2**23 else limit
