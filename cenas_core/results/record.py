"""Reading a search: its trials, and the best of them."""

import functools
import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from cenas_core.evidence import Evidence
from cenas_core.extras import missing
from cenas_core.numerics import dominance
from cenas_core.plain import number
from cenas_core.problem.definition import Problem
from cenas_core.problem.space import unknown
from cenas_core.problem.variables import Array
from cenas_core.results.observations import Observations
from cenas_core.results.standings import Snapshot, feasible, front_rows, why_no_front
from cenas_core.results.table import Trials
from cenas_core.storage.declaration import Declaration
from cenas_core.storage.journal import Journal, MemoryJournal
from cenas_core.storage.ledger import Ledger
from cenas_core.storage.redeclare import redeclare
from cenas_core.storage.store import Store
from cenas_core.trial import Batch, Trial

if TYPE_CHECKING:
    import pandas

    from cenas_core.results.estimates import Estimate, Estimates


class Record:
    """A view of a search. Each call first reads what has been recorded since the last, and takes no file lock."""

    def __init__(self, journal: Journal | MemoryJournal) -> None:
        self._store = Store(journal)
        self._recorded_observations: Observations | None = None
        self._estimator: tuple[object, Callable[[], Estimates]] | None = None  # with the results that it is for

    def _observations(self, ledger: Ledger) -> Observations:
        if self._recorded_observations is None or self._recorded_observations.problem is not ledger.problem:
            self._recorded_observations = Observations(ledger.problem)
        return self._recorded_observations

    @property
    def path(self) -> Path | None:
        """Of the journal; None for a search in memory."""
        return self._store.journal.path

    @property
    def problem(self) -> Problem:
        """The newest declaration: `.space.variables`, `.objectives`, `.constraints`."""
        return self._store.sync().problem

    @property
    def steps(self) -> int | None:
        """Of a full evaluation, if trials report."""
        return self._store.sync().steps

    @property
    def spent(self) -> float:
        """The budget used, in full evaluations: a trial that ended early counts for the steps that it ran."""
        with self._store.mutex:
            return self._store.sync().spent

    @property
    def trials(self) -> Trials:
        return Trials(self._store.sync().trials)

    @property
    def pending(self) -> Trials:
        return Trials(self._store.sync().pending.values())

    @property
    def batches(self) -> list[Batch]:
        return [attrs.evolve(b, stats=dict(b.stats), trials=list(b.trials)) for b in self._store.sync().batches]

    def snapshot(self) -> Snapshot:
        """A copy of the results as they stand, which later ones do not change."""
        with self._store.mutex:
            ledger = self._store.sync()
            return Snapshot(ledger, self.path, self._estimator_of(ledger))

    def evidence(self) -> tuple[Evidence, Trials]:
        """A copy of what a model can learn from the search, and the trial of each of its rows."""
        with self._store.mutex:
            return self._evidence(self._store.sync())

    def _evidence(self, ledger: Ledger) -> tuple[Evidence, Trials]:
        observations = self._observations(ledger)
        evidence = observations.evidence(ledger)
        return evidence[np.arange(len(evidence))], Trials(ledger.trials[id] for id in observations.ids)

    def _estimator_of(self, ledger: Ledger) -> Callable[[], Estimates]:
        """Copies the results as they stand, for models that are only fitted if someone asks."""
        results = ledger, ledger.revision, len(ledger.ended), len(ledger.filled)
        if self._estimator is None or self._estimator[0] != results:
            problem, (evidence, trials) = self._observations(ledger).problem, self._evidence(ledger)
            modelled = {trial.id: trial.detached() for trial in trials}
            candidates = [trial.detached() for trial in feasible(ledger)[0] if trial.id in modelled]

            @functools.cache
            def estimates() -> Estimates:
                from cenas_core.results.estimates import Estimates  # SciPy's optimizers are slow to import

                return Estimates(problem, evidence, list(modelled.values()), candidates)

            self._estimator = results, estimates
        return self._estimator[1]

    def estimates(self) -> Estimates:
        """Models of the outcomes, as the results stand. They are the same under any strategy."""
        with self._store.mutex:
            estimator = self._estimator_of(self._store.sync())
        return estimator()

    def predict(self, params: Mapping[str, Any]) -> dict[str, Estimate]:
        """Each outcome's true value at these params: its `mean`, and a 90% interval from `low` to `high`."""
        return self.estimates().predict(params)

    def recommend(self) -> Trial:
        """The feasible trial that the models think best, or the knee of those. Unlike `best`, it allows for noise."""
        ranking = self.estimates().ranking()
        return ranking[0] if ranking else self.knee()

    def _front(self) -> tuple[list[Trial], Array]:
        with self._store.mutex:
            trials, F = feasible(self._store.sync())
        best = front_rows(F)
        return [trials[i] for i in best], F[best]

    def _some_front(self) -> tuple[list[Trial], Array]:
        trials, F = self._front()
        if not trials:
            raise ValueError(self.why_no_front())
        return trials, F

    def front(self) -> Trials:
        """The feasible results that no other beats on every objective, best first on the first objective."""
        front = Trials(self._front()[0])
        front.why_empty = "" if front else self.why_no_front()
        return front

    def why_no_front(self) -> str:
        """Why the front is empty, such as which constraints are broken and by how much; "" if it is not."""
        with self._store.mutex:
            return why_no_front(self._store.sync())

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
        return dominance.hypervolume(self._front()[1], problem.arrays([dict(zip(names, point, strict=True))])[0][0])

    def to_dataframe(self) -> pandas.DataFrame:
        """A row for each trial, and a column for each variable, each outcome, the seconds and each key of `info`."""
        try:
            import pandas
        except ImportError as error:
            raise missing("pandas", "pandas") from error
        return pandas.DataFrame(self.trials.rows())

    def __repr__(self) -> str:
        ledger = self._store.sync()
        goals = ", ".join(f"{goal} {name}" for name, goal in ledger.problem.objectives.items())
        counts: Counter[str] = Counter(trial.status for trial in self.trials)
        listed = ["done", "failed", "pending", *(status for status in ("stopped", "cancelled") if counts[status])]
        states = ", ".join(f"{counts[status]} {status}" for status in listed)
        strategy = ledger.declaration and ledger.declaration.strategy_name
        return f"<{type(self).__name__}: {goals} over {len(ledger.problem.space)} variables by {strategy}; {states}>"


def read_journal(path: str | os.PathLike[str]) -> Record:
    """Opens a journal for reading alone. It needs no declaration, and never blocks or changes a running search."""
    record = Record(journal := Journal(path))
    if not journal.path.exists():
        raise FileNotFoundError(f"there is no journal at {journal.path}")
    if record._store.sync().declaration is None:
        raise ValueError(f"{journal.path} holds no search yet")
    return record


def preview(path: str | os.PathLike[str], problem: Problem, steps: int | None = None) -> Record:
    """What an Optimizer of this problem would find in the journal, which need not exist. It writes nothing."""
    record = Record(copy := MemoryJournal())
    Journal(path).replay(lambda event: copy.append([event]))
    ledger, declaration = record._store.sync(), Declaration.of(problem, None, steps)
    declaration.strategy = ledger.declaration.strategy if ledger.declaration else "no strategy yet"
    copy.append(redeclare(ledger, problem, declaration))
    return record
