"""What all the figures of one search agree on: which results count, and which trial to point to."""

import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cenas_core.evidence import Evidence
from cenas_core.numerics import dominance
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.results.record import Record, read_journal
from cenas_core.results.standings import Snapshot, front_rows
from cenas_core.storage.points import point_key
from cenas_core.surrogates.failures import penalties_as_failures
from cenas_core.trial import Trial

if TYPE_CHECKING:
    from cenas_core.results.estimates import Estimate

type SearchLike = Record | Snapshot | Findings | str | os.PathLike[str]


class Findings:
    """A search at one moment, without the results that hold a penalty value. Models are fitted when first needed."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.problem, self.objectives = snapshot, snapshot.problem, snapshot.objectives
        done = [trial for trial in snapshot.trials if trial.status == "done"]
        self.penalised = _penalised(self.problem, done)
        left_out = {trial.id for trial in self.penalised}
        self.results = [trial for trial in done if trial.id not in left_out]  # some may lack a measurement
        self.infeasible = [trial for trial in snapshot.infeasible if trial.id not in left_out]

        spoilt = {point_key(trial.params) for trial in self.penalised}  # a penalty spoils a mean of repeats too
        rows = [i for i, trial in enumerate(snapshot.feasible) if not spoilt or point_key(trial.params) not in spoilt]
        self.feasible, self.F = [snapshot.feasible[i] for i in rows], snapshot.F[rows]
        self.front_rows = front_rows(self.F) if spoilt else snapshot.front_rows
        self.front = [self.feasible[i] for i in self.front_rows]

    @classmethod
    def of(cls, search: SearchLike) -> Findings:
        if isinstance(search, str | os.PathLike):
            search = read_journal(search)
        if isinstance(search, Record):
            search = search.snapshot()
        if not isinstance(search, Snapshot | Findings):
            raise TypeError(f"give an Optimizer, or the path of its journal, not {search!r:.80}")
        return cls(search) if isinstance(search, Snapshot) else search

    @property
    def why_no_front(self) -> str:
        reason = self.snapshot.why_no_front or "every result that meets the constraints holds a penalty value"
        return "" if self.front else f"The front is empty: {reason}."

    @functools.cached_property
    def knee(self) -> Trial | None:
        """With one objective, the best result."""
        if not self.front:
            return None
        if any(trial is self.snapshot.knee for trial in self.front):
            return self.snapshot.knee
        return self.front[dominance.knee(self.F[self.front_rows])]

    @functools.cached_property
    def ranking(self) -> list[Trial]:
        """The feasible trials that the models know, the most promising first."""
        feasible = {trial.id for trial in self.feasible}
        return [trial for trial in self.snapshot.estimates.ranking() if trial.id in feasible] if feasible else []

    @functools.cached_property
    def noisy(self) -> bool:
        """Whether the best result may owe its place to luck, so that the recommendation should lead."""
        return bool(self.front) and self.snapshot.estimates.noisy and bool(self.ranking)

    @property
    def leader(self) -> Trial | None:
        """The trial that the figures mark in orange."""
        return self.ranking[0] if self.noisy else self.knee

    @property
    def leader_name(self) -> str:
        if self.noisy:
            return "recommended"
        return "knee" if len(self.objectives) > 1 else "best"

    @functools.cached_property
    def expected(self) -> dict[str, Estimate]:
        """The true outcomes of the recommended trial, where the results are noisy."""
        return self.snapshot.estimates.predict(self.ranking[0].params) if self.noisy else {}

    @functools.cached_property
    def importances(self) -> dict[str, dict[str, float]]:
        return self.snapshot.estimates.importances() if self.results or self.snapshot.steps else {}

    @functools.cached_property
    def variables(self) -> list[str]:
        """The variables by their largest share of any objective, or as declared while there are no shares."""
        shares = self.importances.values()
        return sorted(self.problem.space.names, key=lambda name: -max((share[name] for share in shares), default=0))

    @functools.cached_property
    def measured(self) -> list[str]:
        """The outcomes that no formula gives. A journal does not hold a function, but its trials hold its values."""
        computed = {name for trial in self.snapshot.trials[-1:] for name in trial.known}
        return [name for name in self.problem.told if name not in computed]


def column(trials: Sequence[Trial], outcome: str) -> Array:
    """An outcome as it was measured, with NaN where it was not."""
    return np.array([trial.values.get(outcome, np.nan) for trial in trials], float)


def _penalised(problem: Problem, done: list[Trial]) -> list[Trial]:
    """The results that the models take for failures."""
    results = [trial.values for trial in done]
    Y, G, none = problem.signed(results), problem.arrays(results)[1], np.zeros(len(done), bool)
    evidence = Evidence(np.empty((len(done), 0)), Y, G, np.zeros(Y.shape), failed=none, complete=~none)
    return [done[i] for i in np.flatnonzero(penalties_as_failures(evidence, problem).failed)]
