"""Reading a search: its trials, and the best of them."""

import math
import os
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from cenas_core.extras import missing
from cenas_core.numerics import dominance
from cenas_core.plain import number
from cenas_core.problem.definition import Problem
from cenas_core.problem.space import unknown
from cenas_core.problem.variables import Array
from cenas_core.results.standings import Snapshot, feasible, front_rows
from cenas_core.results.table import Trials
from cenas_core.storage.events import Declaration
from cenas_core.storage.journal import Journal, MemoryJournal
from cenas_core.storage.ledger import Ledger
from cenas_core.storage.redeclare import redeclare
from cenas_core.trial import Batch, Trial

if TYPE_CHECKING:
    import pandas


class Record:
    """A view of a search. Each call first reads what has been recorded since the last, and takes no file lock."""

    def __init__(self, journal: Journal | MemoryJournal) -> None:
        self._journal = journal
        self._ledger = Ledger()
        self._mutex = threading.RLock()
        self._interrupted = False

    def _sync(self) -> Ledger:
        with self._mutex:
            if self._interrupted:  # Ctrl-C or an error stopped the last replay halfway through an event
                self._ledger = Ledger()
                self._journal.rewind()
            self._interrupted = True
            self._journal.replay(self._ledger.apply)
            self._interrupted = False
            return self._ledger

    @property
    def path(self) -> Path | None:
        """Of the journal; None for a search in memory."""
        return self._journal.path

    @property
    def problem(self) -> Problem:
        """The newest declaration: `.space.variables`, `.objectives`, `.constraints`."""
        return self._sync().problem

    @property
    def trials(self) -> Trials:
        return Trials(self._sync().trials)

    @property
    def pending(self) -> Trials:
        return Trials(self._sync().pending.values())

    @property
    def batches(self) -> list[Batch]:
        return [attrs.evolve(b, stats=dict(b.stats), trials=list(b.trials)) for b in self._sync().batches]

    def snapshot(self) -> Snapshot:
        """A copy of the results as they stand, which later ones do not change."""
        with self._mutex:
            return Snapshot(self._sync(), self.path)

    def _front(self) -> tuple[list[Trial], Array]:
        with self._mutex:
            trials, F = feasible(self._sync())
        best = front_rows(F)
        return [trials[i] for i in best], F[best]

    def _some_front(self) -> tuple[list[Trial], Array]:
        trials, F = self._front()
        if not trials:
            done = any(trial.status == "done" for trial in self.trials)
            raise ValueError("no result meets the constraints yet" if done else "no trial is done yet; tell one first")
        return trials, F

    def front(self) -> Trials:
        """The feasible results that no other beats on every objective, best first on the first objective."""
        return Trials(self._front()[0])

    def best(self, name: str | None = None) -> Trial:
        """The best feasible result on the only objective, or on the named one."""
        names = list(self.problem.objectives)
        if name is None and len(names) > 1:
            raise ValueError(f"there are several objectives: use best({names[0]!r}), knee() or front()")
        if name is not None and name not in names:
            raise unknown("objective", name, names)
        trials, F = self._some_front()
        return trials[F[:, names.index(name or names[0])].argmin()]

    def knee(self) -> Trial:
        """The best compromise on the front, whatever the units of the objectives."""
        trials, F = self._some_front()
        return trials[dominance.knee(F)]

    def hypervolume(self, reference: Mapping[str, float] | Sequence[float]) -> float:
        """The volume that the front dominates, up to the worst values of interest, given in the user's own signs."""
        problem = self.problem
        names = list(problem.objectives)
        if isinstance(reference, Mapping):
            given = [reference[name] for name in names] if set(reference) == set(names) else []
        else:
            given = list(reference) if isinstance(reference, Iterable) else [reference]
        point = [number(value, "a reference value") for value in given]
        if len(point) != len(names) or not all(map(math.isfinite, point)):
            raise ValueError(f"the reference needs one finite value for each of {names}; got {reference!r}")
        return dominance.hypervolume(self._front()[1], problem.signs * point)

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each trial, and a column for each variable and outcome."""
        try:
            import pandas
        except ImportError as error:
            raise missing("pandas", "pandas") from error
        return pandas.DataFrame(self.trials.rows())

    def __repr__(self) -> str:
        ledger = self._sync()
        goals = ", ".join(f"{goal} {name}" for name, goal in ledger.problem.objectives.items())
        counts = Counter(trial.status for trial in self.trials)
        states = ", ".join(f"{counts[status]} {status}" for status in ("done", "failed", "pending"))
        strategy = ledger.declaration and ledger.declaration.strategy_name
        return f"<{type(self).__name__}: {goals} over {len(ledger.problem.space)} variables by {strategy}; {states}>"


def read_journal(path: str | os.PathLike[str]) -> Record:
    """Opens a journal for reading alone. It needs no declaration, and never blocks or changes a running search."""
    record = Record(journal := Journal(path))
    if not journal.path.exists():
        raise FileNotFoundError(f"there is no journal at {journal.path}")
    if record._sync().declaration is None:
        raise ValueError(f"{journal.path} holds no search yet")
    return record


def recorded_strategy(path: str | os.PathLike[str]) -> str:
    """The journal's newest strategy, as `Declaration` describes one."""
    declaration = read_journal(path)._ledger.declaration
    return declaration.strategy if declaration else ""


def preview(path: str | os.PathLike[str], problem: Problem) -> Record:
    """What an Optimizer of this problem would find in the journal, which need not exist. It writes nothing."""
    record = Record(copy := MemoryJournal())
    Journal(path).replay(lambda event: copy.append([event]))
    ledger, declaration = record._sync(), Declaration.of(problem, None)
    declaration.strategy = ledger.declaration.strategy if ledger.declaration else "no strategy yet"
    copy.append(redeclare(ledger, problem, declaration))
    return record
