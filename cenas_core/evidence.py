"""All that a model can learn from a search, including the results that a strategy's population cannot hold."""

from typing import Any, Self

import attrs

from cenas_core.problem.variables import Array


@attrs.frozen(eq=False)
class Evidence:
    """A row for each trial that has ended and has not been withdrawn, in order of arrival. Do not write to it."""

    X: Array  # coordinates, which may lie outside the box or off a grid; NaN where a related search lacks a variable
    Y: Array  # objectives, signed so that less is better; for a Target, the value minus the target. NaN if unmeasured
    G: Array  # a column for each end of a constraint, which is met where it is at most 0. NaN if unmeasured
    deviation: Array  # like Y: 0 where it was measured, and for a stopped trial the error of its forecast alone
    failed: Array  # a mask
    complete: Array  # a mask of the trials to improve on: in the space, and done in full or stopped while it can wait

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(column[rows] for column in attrs.astuple(self, recurse=False)))
