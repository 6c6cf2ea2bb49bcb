"""Which results count, and which of them are best."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import attrs
import numpy as np

from cenas_core.numerics import dominance
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.results.table import Trials
from cenas_core.storage.ledger import Ledger
from cenas_core.trial import Trial, brief

if TYPE_CHECKING:
    from cenas_core.results.estimates import Estimates


def _points(ledger: Ledger) -> list[Trial]:
    """One trial for each point that has a complete result, with the mean of its repeats, by id."""
    points = (group[0] if len(group) == 1 else _mean(group) for group in ledger.repeats.groups().values())
    return sorted((trial for trial in points if trial.complete), key=lambda trial: trial.id)


def _mean(repeats: list[Trial]) -> Trial:
    """The first complete trial, with each outcome's mean over all the repeats that have measured it."""
    results = [trial.values for trial in repeats if trial.status == "done"]
    first = next((trial for trial in repeats if trial.complete), repeats[0])
    if len(results) < 2 or not first.complete:
        return first
    import statistics  # exact, so equal repeats stay on their side of a limit; slow to import, and rarely needed

    means = {name: statistics.mean(result[name] for result in results if name in result) for name in first.values}
    return attrs.evolve(first, values=means, repeats=len(results))


def feasible(ledger: Ledger) -> tuple[list[Trial], Array]:
    """The points that meet the constraints, and their `F`."""
    trials = _points(ledger)
    F, G = ledger.problem.arrays([trial.values for trial in trials])
    rows = np.flatnonzero((G <= 0).all(axis=1))
    return [trials[i] for i in rows.tolist()], F[rows]


def why_no_front(ledger: Ledger) -> str:
    """A sentence without its capital or full stop, as in an error; "" if there is a front."""
    if trials := _points(ledger):
        return _why_infeasible(ledger.problem, trials)
    if incomplete := [trial for trial in ledger.trials if trial.missing]:
        names = ", ".join(dict.fromkeys(brief(name) for trial in incomplete for name in trial.missing))
        ids = brief(", ".join(str(trial.id) for trial in incomplete))
        return f"no result is complete yet: {names} must still be told for the trials {ids}"
    counts = Counter("retracted" if trial.retracted else trial.status for trial in ledger.trials)
    states = ", ".join(f"{count} {status}" for status, count in counts.items())
    return f"no trial is done yet ({states})" if states else "no trial is done yet; ask for one, and tell its result"


def _why_infeasible(problem: Problem, trials: list[Trial]) -> str:
    G = problem.arrays([trial.values for trial in trials])[1]
    if (G <= 0).all(axis=1).any():
        return ""

    def breach(row: int, column: int) -> str:
        side = problem.sides[column]
        value, bound = trials[row].values[side.outcome], "at most" if side.sign > 0 else "at least"
        shown = brief(value) if brief(value) != brief(side.limit) else repr(value)
        return f"{brief(side.outcome)} must be {bound} {brief(side.limit)}, and trial {trials[row].id} has {shown}"

    if never_met := np.flatnonzero((G > 0).all(axis=0)).tolist():
        nearest = "; ".join(f"{breach(int(G[:, column].argmin()), column)}, the nearest" for column in never_met[:5])
        return f"no result meets the constraints yet: {nearest}"
    scale = abs(G).max(axis=0)
    row = int((np.maximum(G, 0) / np.where(scale > 0, scale, 1)).sum(axis=1).argmin())
    breaches = "; ".join(breach(row, column) for column in np.flatnonzero(G[row] > 0).tolist()[:5])
    return f"no result meets the constraints together yet, though each limit is met by some. The nearest: {breaches}"


def front_rows(F: Array) -> list[int]:
    """The rows that no other dominates, best first on the first objective."""
    best = dominance.nondominated(F)
    return sorted(np.flatnonzero(best).tolist(), key=lambda i: F[i].tolist())


class Snapshot:
    """A copy of a search at one moment, so that all figures of a running one agree."""

    def __init__(self, ledger: Ledger, journal: Path | None, estimator: Callable[[], Estimates]) -> None:
        self._estimator = estimator
        self.problem, self.journal = ledger.problem, journal
        self.strategy = ledger.declaration.strategy_name if ledger.declaration else ""
        self.objectives = list(self.problem.objectives)
        self.steps, self.spent = ledger.steps, ledger.spent
        self.trials = Trials(trial.detached() for trial in ledger.trials)
        self.batches = [attrs.evolve(batch, trials=[]) for batch in ledger.batches]
        self.done = Trials(trial for trial in self.trials if trial.complete)
        self.incomplete = Trials(trial for trial in self.trials if trial.missing)
        G = self.problem.arrays([trial.values for trial in self.done])[1]
        self.infeasible = Trials(self.done[i] for i in np.flatnonzero((G > 0).any(axis=1)))
        trials, self.F = feasible(ledger)
        self.feasible = Trials(trial.detached() for trial in trials)  # by id, and repeats as their mean
        self.front_rows = front_rows(self.F)
        self.front = Trials(self.feasible[i] for i in self.front_rows)
        self.knee = self.front[dominance.knee(self.F[self.front_rows])] if self.front else None
        self.why_no_front = self.front.why_empty = "" if self.front else why_no_front(ledger)

    @property
    def estimates(self) -> Estimates:
        return self._estimator()
