"""The constraints as arrays, and many points with the bounds that each must keep to."""

from typing import Any, Self

import attrs
import numpy as np

from cenas_core.problem.variables import Array

TOLERANCE = 2e-14  # the share of its terms' sizes by which an equation may miss: well within what Linear cleans away


@attrs.frozen(eq=False)
class System:
    """What holds for all points. Each array has a column for each variable, and then one for each total."""

    E: Array  # a row for each constraint
    low: Array
    high: Array
    step: Array  # between the levels of a grid, which starts at `first`; 0 for a continuum
    first: Array
    log: Array  # a mask of the variables on a logarithmic scale

    @property
    def n_variables(self) -> int:
        return self.E.shape[1] - self.E.shape[0]

    @property
    def weights(self) -> Array:
        return self.E[:, : self.n_variables]

    def with_totals(self, values: Array) -> Array:
        """Rows `z` from the variables' values. Each total is as near to its sum as its limits allow."""
        n = self.n_variables
        return np.hstack([values, (values @ self.weights.T).clip(self.low[n:], self.high[n:])])

    def solved(self, Z: Array, tolerance: float = TOLERANCE) -> Array:
        """A mask of the rows that meet every equation but for rounding."""
        return (abs(Z @ self.E.T) <= tolerance / 2 * (abs(Z) @ abs(self.E).T)).all(axis=1)

    def reach(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The least and the most that each equation's left side can be within these bounds."""
        positive, negative = self.E.clip(min=0).T, self.E.clip(max=0).T
        return low @ positive + high @ negative, high @ positive + low @ negative


@attrs.frozen(eq=False)
class Bounded:
    """Rows `z`, each with bounds of its own: a variable that is held or absent has no room."""

    Z: Array
    low: Array
    high: Array

    def __len__(self) -> int:
        return len(self.Z)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.Z[rows], self.low[rows], self.high[rows])

    def moved(self, Z: Array) -> Self:
        return type(self)(Z, self.low, self.high)

    def pinned(self, mask: Array) -> Self:
        """With no room for the masked entries."""
        return type(self)(self.Z, np.where(mask, self.Z, self.low), np.where(mask, self.Z, self.high))
