"""Where each trial lies in a space."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from cenas_core.problem.definition import Problem
from cenas_core.problem.space import Params
from cenas_core.problem.variables import Array
from cenas_core.results.rows import Rows
from cenas_core.storage.ledger import Ledger
from cenas_core.trial import Trial

NEAR = 0.05  # the share of a range within which one point may stand for another, as after rounding in a laboratory


class Coordinates:
    """It follows one revision of a ledger. Numbers outside the bounds or off a grid keep their place."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.taken: Counter[bytes] = Counter()  # the rows that have a trial which was not cancelled
        self.unplaced: set[int] = set()  # trials that this space cannot express, such as those of a dropped choice
        self._X = Rows(np.empty((0, len(problem.space))))
        self._keys: dict[int, list[bytes]] = {}  # what each trial has added to `taken`
        self._moved = 0

    def of(self, ids: Sequence[int] | Array) -> Array:
        return self._X.array.take(np.asarray(ids, int), axis=0)

    def near_space(self, X: Array) -> Array:
        """Which rows are inside the bounds, or so nearly that they count as the nearest points of the space."""
        return (abs(self.problem.space.unit(X) - 0.5) <= 0.5 + NEAR).all(axis=1)

    def catch_up(self, ledger: Ledger) -> None:
        if len(ledger.trials) == len(self._X) and len(ledger.moved) == self._moved:
            return
        trials = {trial.id: trial for trial in ledger.moved[self._moved :] + ledger.trials[len(self._X) :]}
        self._X.extend(np.zeros((len(ledger.trials) - len(self._X), len(self.problem.space))))
        self._moved = len(ledger.moved)
        points: dict[int, Params] = {}
        for id, trial in trials.items():
            self._vacate(id)
            if (params := self._params(trial, id < ledger.inherited)) is None:
                self.unplaced.add(id)
            else:
                points[id] = params
        self._X.array[list(points)] = rows = self.problem.space.encode(list(points.values()))
        for id, row in zip(points, rows, strict=True):
            if trials[id].status != "cancelled" and not trials[id].outside:
                self._occupy(id, row.tobytes(), id < ledger.inherited)

    def _params(self, trial: Trial, inherited: bool) -> Params | None:
        try:
            return self.problem.space.check(trial.params, strict=False) if inherited else trial.params
        except TypeError, ValueError:
            return None

    def _occupy(self, id: int, key: bytes, inherited: bool) -> None:
        """A trial of an earlier declaration may not be in today's canonical form, so it takes that point too."""
        self._keys[id] = keys = [key]
        if inherited and self.problem.canonical:
            keys.append(self.problem.canonical_row(key).tobytes())
        for key in keys:
            self.taken[key] += 1

    def _vacate(self, id: int) -> None:
        self.unplaced.discard(id)
        for key in self._keys.pop(id, ()):
            self.taken[key] -= 1
            if not self.taken[key]:
                del self.taken[key]
