"""A search as the arrays that models learn from."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from cenas_core.evidence import Evidence
from cenas_core.problem.definition import Problem, Values
from cenas_core.problem.variables import Array
from cenas_core.results.blas import one_thread
from cenas_core.results.coordinates import Coordinates
from cenas_core.results.curves import Curves
from cenas_core.results.rows import Rows, after
from cenas_core.storage.ledger import Ledger
from cenas_core.trial import Trial


def expected(trial: Trial) -> Values:
    """A trial's result or, if it was stopped, the forecast of that at the time."""
    return (trial._forecast or trial.latest) | trial.known if trial.status == "stopped" else trial.values


class Observations:
    """All that it holds follows from the ledger, and is only kept so that a call need not derive it again."""

    def __init__(self, problem: Problem, steers: bool = False) -> None:
        self.problem, self._steers = problem, steers
        self._source: tuple[Ledger, int] | None = None

    def _reset(self) -> None:
        self.coordinates = Coordinates(self.problem)
        self._curves: Curves | None = None
        self._curves_filled = self._filled = self._ended = 0
        self.ids: list[int] = []  # the trial of each row of the evidence
        self._row: dict[int, int] = {}
        self._stopped: list[Trial] = []
        self._columns = [Rows(column) for column in self._measure([])]

    @contextmanager
    def _following(self, ledger: Ledger) -> Iterator[None]:
        if self._source != (ledger, ledger.revision):
            self._reset()
        self._source = None  # until it has caught up whole
        with one_thread():
            self.coordinates.catch_up(ledger)
            yield
        self._source = ledger, ledger.revision

    def catch_up(self, ledger: Ledger) -> None:
        """Brings `coordinates` up to date."""
        with self._following(ledger):
            pass

    def _curves_of(self, ledger: Ledger) -> Curves | None:
        if ledger.steps is None:
            return None
        if self._curves is None or self._curves_filled != len(ledger.filled):  # the rule takes each result once
            self._curves = Curves(self.problem, ledger.steps, self.coordinates, self._steers)
            self._curves_filled = len(ledger.filled)
        self._curves.catch_up(ledger)
        return self._curves

    def should_stop(self, ledger: Ledger, trial: Trial) -> bool:
        with self._following(ledger):
            curves = self._curves_of(ledger)
            return bool(curves and curves.knows(trial) and curves.rule.should_stop(trial.id))

    def forecast(self, ledger: Ledger, trial: Trial) -> Values:
        """Where a pending trial's measured outcomes would end; empty if the stopping rule cannot say."""
        with self._following(ledger):
            curves = self._curves_of(ledger)
            if not curves or not curves.knows(trial):
                return {}
            ends = zip(self.problem.outcomes, curves.rule.forecast([trial.id]).mean[0].tolist(), strict=True)
            return {name: value for name, value in ends if math.isfinite(value) and name not in trial.known}

    def evidence(self, ledger: Ledger) -> Evidence:
        """Views, which hold until the next call."""
        with self._following(ledger):
            self._append(after(ledger.ended, self._ended))
            self._refresh([trial for trial in ledger.filled[self._filled :] if trial.id in self._row])
            self._ended, self._filled = len(ledger.ended), len(ledger.filled)
            if self._stopped:
                self._forecast_stopped(self._curves_of(ledger))
        return Evidence(*(column.frozen() for column in self._columns))

    def _measure(self, trials: list[Trial]) -> tuple[Array, ...]:
        """The columns of Evidence, in its order."""
        results = [expected(trial) for trial in trials]
        X = self.coordinates.of([trial.id for trial in trials])
        Y, G = self.problem.signed(results), self.problem.arrays(results)[1]
        failed = np.array([trial.status == "failed" for trial in trials], bool)
        complete = np.array([trial.complete for trial in trials], bool)
        if any(trial.outside for trial in trials):
            complete &= self.coordinates.near_space(X)
        return X, Y, G, np.zeros(Y.shape), failed, complete

    def _append(self, trials: list[Trial]) -> None:
        if trials := [trial for trial in trials if not trial.retracted and trial.id not in self.coordinates.unplaced]:
            for column, rows in zip(self._columns, self._measure(trials), strict=True):
                column.extend(rows)
            self._row.update((trial.id, row) for row, trial in enumerate(trials, len(self.ids)))
            self.ids += [trial.id for trial in trials]
            self._stopped += [trial for trial in trials if trial.status == "stopped"]

    def _refresh(self, trials: list[Trial]) -> None:
        if trials:
            for column, rows in zip(self._columns, self._measure(trials), strict=True):
                column.array[self._rows(trials)] = rows

    def _rows(self, trials: list[Trial]) -> list[int]:
        return [self._row[trial.id] for trial in trials]

    def _forecast_stopped(self, curves: Curves | None) -> None:
        """Each finished curve improves the forecasts of all the stopped ones."""
        _, Y, G, deviation, _, complete = (column.array for column in self._columns)
        problem, objectives = self.problem, slice(self.problem.n_objectives)
        modelled = [trial for trial in self._stopped if curves and curves.knows(trial)]
        if curves and modelled:
            rows, ends = self._rows(modelled), curves.rule.forecast([trial.id for trial in modelled])
            Y[rows] = (ends.mean[:, objectives] - problem.targets) * problem.signs
            complete[rows] = curves.rule.can_wait  # or else the strategy would ask for a stopped leader again and again
            G[rows] = problem.excesses(ends.mean)
            deviation[rows] = np.where(problem.known_F, 0, np.nan_to_num(ends.deviation[:, objectives]))
        if len(modelled) < len(self._stopped):  # their last values are as uncertain as results are varied
            rows = self._rows([trial for trial in self._stopped if not (curves and curves.knows(trial))])
            deviation[rows] = np.where(problem.known_F, 0, [_spread(values) for values in Y.T])


def _spread(values: Array) -> float:
    """A standard deviation that a diverged result does not inflate: the interquartile range of a normal is 1.35."""
    measured = values[~np.isnan(values)]
    return float(np.diff(np.quantile(measured, [0.25, 0.75])).item() / 1.35) if len(measured) else 0.0
