"""The decision to stop a trial."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array


class Ends(NamedTuple):
    """Forecasts of the last step: a row for each trial, and a column for each of `problem.outcomes`."""

    mean: Array
    deviation: Array


class StoppingRule:
    """Holds the curves of one search. Its answers depend only on those, and on the order in which trials ended.

    Values are rows over `problem.outcomes`, formulas included, in the user's own units, with NaN where one is missing.
    """

    def __init__(self, problem: Problem, steps: int) -> None:
        self.problem, self.steps = problem, steps
        self._curves: dict[int, dict[int, Array]] = {}
        self._done: dict[int, Array] = {}

    def observe(self, id: int, x: Array, steps: ArrayLike, values: ArrayLike) -> None:
        """Adds reports of the trial at coordinates `x`: rising steps from 1 to `self.steps`, and a row for each."""
        self._curves.setdefault(id, {}).update(zip(np.asarray(steps).tolist(), np.asarray(values, float), strict=True))

    def end(self, id: int, x: Array, status: Literal["done", "stopped", "failed"], values: ArrayLike = ()) -> None:
        """The trial has ended. One that is done gives its result, whether or not it has reported."""
        if status == "done":
            self._done[id] = np.asarray(values, float)

    def forget(self, id: int) -> None:
        """Drops all that is known of a trial, if anything is: it starts again, or no longer counts."""
        self._curves.pop(id, None)
        self._done.pop(id, None)

    def should_stop(self, id: int) -> bool:
        """Whether to stop a pending trial after its latest report."""
        step, values = max(self._curves[id].items(), key=lambda item: item[0])
        peers = [curve[step] for other, curve in self._curves.items() if other in self._done and step in curve]
        if not peers or not self.steps / 8 <= step < self.steps:
            return False
        m, signs = self.problem.n_objectives, self.problem.signs
        return bool((np.array(peers)[:, :m] * signs < values[:m] * signs).all(axis=1).any())

    def forecast(self, ids: Sequence[int]) -> Ends:
        """Where these trials, each of which has reported, would end, by all that is known now."""
        last = [self._curves[id][max(self._curves[id])] for id in ids]
        mean = np.array(last).reshape(len(ids), len(self.problem.outcomes))
        spread = np.std([*self._done.values(), *mean], axis=0) if len(ids) else 0
        return Ends(mean, np.ones_like(mean) * spread / 2)
