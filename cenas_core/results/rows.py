"""What lets arrays follow a growing search at a cost in proportion to what is new."""

from itertools import islice

import numpy as np

from cenas_core.problem.variables import Array
from cenas_core.trial import Trial


class Rows:
    """An array that grows at its end."""

    def __init__(self, empty: Array) -> None:
        self._room, self._size = empty, 0

    def __len__(self) -> int:
        return self._size

    @property
    def array(self) -> Array:
        """The rows so far, which can be written to."""
        return self._room[: self._size]

    def frozen(self) -> Array:
        view = self.array
        view.flags.writeable = False
        return view

    def extend(self, rows: Array) -> None:
        end = self._size + len(rows)
        if end > len(self._room):
            self._room = np.resize(self._room, (2 * end, *self._room.shape[1:]))
        self._room[self._size : end] = rows
        self._size = end


def after(trials: dict[int, Trial], seen: int) -> list[Trial]:
    """All but the first `seen`, found from the end."""
    return list(islice(reversed(trials.values()), len(trials) - seen))[::-1]
