"""The progress bar of `run`."""

import math
import sys
from collections import Counter
from typing import Self

from tqdm.std import TqdmDefaultWriteLock, tqdm

from cenas_core.results.record import Record
from cenas_core.trial import Trial


class _Bar(tqdm):
    """Forked processes share tqdm's usual lock, so one that was killed while it held it would hang all the others."""

    monitor_interval = 0  # no thread either


_Bar.set_lock(TqdmDefaultWriteLock.th_lock)


class Progress:
    """Counts the budget that is spent, and shows the failures, the stops and each objective's best feasible value."""

    def __init__(self, record: Record, budget: int | None, shown: bool) -> None:
        self._problem, self._stepped = record.problem, record.steps is not None
        self._best: dict[str, float] = {}
        self._least = [math.inf] * self._problem.n_objectives  # the same, as they are minimised
        self._statuses: Counter[str] = Counter()
        finished = [trial for trial in record.trials if trial.status != "pending"] if shown else []
        for trial in finished:
            self._note(trial)
        spent = sum(trial.cost for trial in finished)
        watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar = _Bar(
            total=None if budget is None else max(budget, math.ceil(spent)),
            initial=spent,
            unit="trial",
            bar_format=self._layout(budget),
            postfix=self._summary(),
            disable=not shown,
            miniters=0,
            mininterval=0.1 if watched else 5,  # a log file keeps every redrawing
            dynamic_ncols=True,
        )

    def _layout(self, budget: int | None) -> str:
        spent = "{n:.1f}" if self._stepped else "{n:.0f}"
        if budget is None:
            return spent + " evaluations [{elapsed}, {rate_fmt}{postfix}]"
        return "{l_bar}{bar}| " + spent + "/{total_fmt} [{elapsed}<{remaining}, {rate_fmt}{postfix}]"

    def _note(self, trial: Trial) -> None:
        self._statuses[trial.status] += 1
        if trial.complete and self._problem.meets_constraints(values := trial.values):
            objectives = self._problem.arrays([values])[0][0]
            for column, name in enumerate(self._problem.objectives):
                if objectives[column] < self._least[column]:
                    self._least[column], self._best[name] = objectives[column], values[name]

    def _summary(self) -> str:
        statuses = ("done", "stopped", "failed") if self._stepped else ("failed",)
        counts = ", ".join(f"{self._statuses[status]} {status}" for status in statuses)
        best = ", ".join(f"{name}={value:.6g}" for name, value in self._best.items())
        return f"{counts}, best {best}" if best else counts

    def count(self, trial: Trial) -> None:
        if trial.status != "pending" and not self._bar.disable:
            self._note(trial)
            self._bar.set_postfix_str(self._summary(), refresh=False)
            if self._bar.total is not None:  # the test for an outage may go past the budget
                self._bar.total = max(self._bar.total, math.ceil(self._bar.n + trial.cost - 1e-9))
            self._bar.update(trial.cost)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
