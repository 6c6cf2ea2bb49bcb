"""The progress bar of `run`."""

import sys
from typing import Self

from tqdm.std import TqdmDefaultWriteLock, tqdm

from cenas_core.results.record import Record
from cenas_core.trial import Trial


class _Bar(tqdm):
    """Forked processes share tqdm's usual lock, so one that was killed while it held it would hang all the others."""

    monitor_interval = 0  # no thread either


_Bar.set_lock(TqdmDefaultWriteLock.th_lock)


class Progress:
    """Counts the journal's finished trials, and shows the best feasible value of each objective and the failures."""

    def __init__(self, record: Record, budget: int | None, shown: bool) -> None:
        self._problem = record.problem
        self._best: dict[str, float] = {}
        self._failed = 0
        finished = [trial for trial in record.trials if trial.status != "pending"] if shown else []
        for trial in finished:
            self._note(trial)
        watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar = _Bar(
            total=None if budget is None else max(budget, len(finished)),
            initial=len(finished),
            unit="trial",
            postfix=self._summary(),
            disable=not shown,
            miniters=1,
            mininterval=0.1 if watched else 5,  # a log file keeps every redrawing
            dynamic_ncols=True,
        )

    def _note(self, trial: Trial) -> None:
        self._failed += trial.status == "failed"
        values = trial.values
        if values and all(
            (low is None or low <= values[name]) and (high is None or values[name] <= high)
            for name, (low, high) in self._problem.constraints.items()
        ):
            for name, goal in self._problem.objectives.items():
                self._best[name] = (min if goal == "min" else max)(values[name], self._best.get(name, values[name]))

    def _summary(self) -> str:
        best = ", ".join(f"{name}={value:.6g}" for name, value in self._best.items())
        return f"{self._failed} failed" + (f", best {best}" if best else "")

    def count(self, trial: Trial) -> None:
        if trial.status != "pending" and not self._bar.disable:
            self._note(trial)
            self._bar.set_postfix_str(self._summary(), refresh=False)
            self._bar.update()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()
