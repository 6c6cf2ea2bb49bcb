"""Keeps the stopping rule abreast of a ledger's reports."""

import math

import numpy as np

from cenas_core.problem.definition import Problem, Values
from cenas_core.problem.variables import Array
from cenas_core.results.coordinates import Coordinates
from cenas_core.results.rows import after
from cenas_core.stopping import StoppingRule
from cenas_core.storage.ledger import Ledger
from cenas_core.trial import Curve, Trial


class Curves:
    """It follows one revision of a ledger. Curves made under another number of `steps` say nothing about this one."""

    def __init__(self, problem: Problem, steps: int, coordinates: Coordinates, steers: bool) -> None:
        self.problem, self.steps, self._coordinates = problem, steps, coordinates
        self.rule = StoppingRule(problem, steps, steers)
        self._running: dict[int, tuple[Curve, int]] = {}  # with the reports that the rule has
        self._ended = 0

    def knows(self, trial: Trial) -> bool:
        """Whether the rule has a curve of this trial."""
        fits = trial._curve is not None and trial._curve.length == self.steps
        return fits and not trial.retracted and trial.id not in self._coordinates.unplaced

    def catch_up(self, ledger: Ledger) -> None:
        for id, (curve, _) in list(self._running.items()):
            trial = ledger.trials[id]
            if trial._curve is not curve or trial.status == "cancelled" or trial._asked:  # restarted, or elsewhere
                self.rule.forget(id)
                del self._running[id]
        for trial in after(ledger.ended, self._ended):
            self._end(trial)
        self._ended = len(ledger.ended)
        for trial in ledger.reporting.values():
            if self.knows(trial):
                self._observe(trial)

    def row(self, values: Values) -> Array:
        return np.array([values.get(name, math.nan) for name in self.problem.outcomes])

    def _end(self, trial: Trial) -> None:
        if self.knows(trial):
            self._observe(trial)
            del self._running[trial.id]
        elif trial._curve or trial.status == "stopped" or trial.retracted or trial.id in self._coordinates.unplaced:
            return
        x = self._coordinates.of([trial.id])[0]
        if trial.status == "done":
            self.rule.end(trial.id, x, "done", self.row(trial.values))
        else:
            self.rule.end(trial.id, x, "stopped" if trial.status == "stopped" else "failed")

    def _observe(self, trial: Trial) -> None:
        curve = trial._curve
        assert curve
        _, seen = self._running.get(trial.id, (curve, 0))
        if seen == len(curve.steps):
            return
        steps = np.array(curve.steps[seen:])
        reported = np.array(curve.values[seen * len(curve.names) :]).reshape(len(steps), len(curve.names))
        rows = np.tile(self.row(trial.known), (len(steps), 1))
        for column, name in enumerate(self.problem.outcomes):
            if name not in trial.known and name in curve.names:
                rows[:, column] = reported[:, curve.names.index(name)]
        self.rule.observe(trial.id, self._coordinates.of([trial.id])[0], steps, rows)
        self._running[trial.id] = curve, len(curve.steps)
