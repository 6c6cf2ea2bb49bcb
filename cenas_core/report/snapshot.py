"""A search at one moment, so that all figures of a running one agree."""

import copy
import os

import attrs
import numpy as np

from cenas_core.numerics import dominance
from cenas_core.record import Record, front_rows, read_journal
from cenas_core.table import Trials
from cenas_core.variables import Array


class Snapshot:
    def __init__(self, record: Record) -> None:
        with record._mutex:
            feasible, F = record._feasible()
            ledger = record._ledger
            self.trials = Trials(map(copy.copy, ledger.trials))
            self.batches = [attrs.evolve(batch, trials=[]) for batch in ledger.batches]
            order = np.argsort([trial.id for trial in feasible]).astype(int)
            self.feasible = Trials(copy.copy(feasible[i]) for i in order)  # by id, and repeats as their mean
            self.problem = ledger.problem
        self.journal = getattr(record._journal, "path", None)
        self.strategy = ledger.declaration.strategy.partition("(")[0] if ledger.declaration else ""
        self.objectives = list(self.problem.objectives)
        self.F: Array = F[order]
        self.done = Trials(trial for trial in self.trials if trial.status == "done")
        G = self.problem.arrays([trial.values for trial in self.done])[1]
        self.infeasible = Trials(self.done[i] for i in np.flatnonzero((G > 0).any(axis=1)))
        self.front_rows = front_rows(self.F)
        self.front = Trials(self.feasible[i] for i in self.front_rows)
        self.knee = self.front[dominance.knee(self.F[self.front_rows])] if self.front else None


Search = Record | Snapshot | str | os.PathLike[str]


def snapshot(search: Search) -> Snapshot:
    if isinstance(search, str | os.PathLike):
        search = read_journal(search)
    if not isinstance(search, Record | Snapshot):
        raise TypeError(f"give an Optimizer, or the path of its journal, not {search!r:.80}")
    return search if isinstance(search, Snapshot) else Snapshot(search)
