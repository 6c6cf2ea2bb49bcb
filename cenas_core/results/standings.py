"""Which results count, and which of them are best."""

import copy
from pathlib import Path

import attrs
import numpy as np

from cenas_core.numerics import dominance
from cenas_core.problem.variables import Array
from cenas_core.results.table import Trials
from cenas_core.storage.ledger import Ledger
from cenas_core.trial import Trial


def feasible(ledger: Ledger) -> tuple[list[Trial], Array]:
    """One trial for each point that meets the constraints, with the mean of its repeats, and their `F`."""
    points = [group[0] if len(group) == 1 else _mean(group) for group in ledger.repeats().values()]
    trials = [trial for trial in points if trial.status == "done"]
    F, G = ledger.problem.arrays([trial.values for trial in trials])
    rows = np.flatnonzero((G <= 0).all(axis=1))
    return [trials[i] for i in rows.tolist()], F[rows]


def _mean(repeats: list[Trial]) -> Trial:
    done = [trial for trial in repeats if trial.status == "done"]
    if len(done) < 2:
        return (done or repeats)[0]
    results = [trial.values for trial in done]
    shared = [name for name in results[0] if all(name in result for result in results)]
    import statistics  # exact, so equal repeats stay on their side of a limit; slow to import, and rarely needed

    return attrs.evolve(done[0], values={name: statistics.mean(r[name] for r in results) for name in shared})


def front_rows(F: Array) -> list[int]:
    """The rows that no other dominates, best first on the first objective."""
    best = dominance.nondominated(F)
    return sorted(np.flatnonzero(best).tolist(), key=lambda i: F[i].tolist())


class Snapshot:
    """A copy of a search at one moment, so that all figures of a running one agree."""

    def __init__(self, ledger: Ledger, journal: Path | None) -> None:
        self.problem, self.journal = ledger.problem, journal
        self.strategy = ledger.declaration.strategy_name if ledger.declaration else ""
        self.objectives = list(self.problem.objectives)
        self.trials = Trials(map(copy.copy, ledger.trials))
        self.batches = [attrs.evolve(batch, trials=[]) for batch in ledger.batches]
        self.done = Trials(trial for trial in self.trials if trial.status == "done")
        G = self.problem.arrays([trial.values for trial in self.done])[1]
        self.infeasible = Trials(self.done[i] for i in np.flatnonzero((G > 0).any(axis=1)))
        trials, F = feasible(ledger)
        order = np.argsort([trial.id for trial in trials]).astype(int)
        self.feasible = Trials(copy.copy(trials[i]) for i in order)  # by id, and repeats as their mean
        self.F: Array = F[order]
        self.front_rows = front_rows(self.F)
        self.front = Trials(self.feasible[i] for i in self.front_rows)
        self.knee = self.front[dominance.knee(self.F[self.front_rows])] if self.front else None
