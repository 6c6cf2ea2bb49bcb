"""The stopping rule as an Optuna pruner."""

import math
import threading
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from cenas_core.integrations.optuna_trials import Cursor, all_trials, curve_of, identity, last_step
from cenas_core.plain import whole_number
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Real
from cenas_core.stopping import StoppingRule

NOWHERE = np.zeros(1)  # a study has no fixed space, so the rule sees every trial at one point


class CenasPruner(optuna.pruners.BasePruner):
    """Prunes by the rule that `Optimizer.report` uses, under any sampler. The study stays the only record.

    `steps` is the length of a full trial. Without it, that is the length of the longest complete trial.
    """

    def __init__(self, steps: int | None = None) -> None:
        self.__setstate__({"_steps": None if steps is None else whole_number(steps, "steps", 1)})

    def __getstate__(self) -> dict[str, Any]:
        return {"_steps": self._steps}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._steps: int | None = state["_steps"]
        self._lock = threading.Lock()
        self._referee: _Referee | None = None

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        if trial.last_step is None:
            return False
        if not math.isfinite(trial.intermediate_values[trial.last_step]):
            return True
        if self._steps and trial.last_step > self._steps:
            raise ValueError(
                f"trial {trial.number} reported step {trial.last_step}, but CenasPruner has steps={self._steps}; "
                "give the last step of a full trial, or leave it out"
            )
        with self._lock:
            return self._follow(study).should_prune(trial)

    def _follow(self, study: optuna.Study) -> _Referee:
        trials = all_trials(study)
        name, referee = identity(study, trials), self._referee
        if not referee or referee.study != name:
            referee = _Referee(name, study.direction, self._steps or 1)
        if not self._steps:
            complete = [trial for trial in referee.cursor.unrecorded(trials) if trial.state == TrialState.COMPLETE]
            if (longest := max(map(last_step, complete), default=0)) > referee.rule.steps:
                referee = _Referee(name, study.direction, longest)
        self._referee = referee
        for trial in referee.cursor.unrecorded(trials):
            referee.catch_up(trial)
        return referee


class _Referee:
    """The rule for one study and one length of trial."""

    def __init__(self, study: object, direction: optuna.study.StudyDirection, steps: int) -> None:
        self.study, self.cursor = study, Cursor()
        self.rule = StoppingRule(Problem({"x": Real(0, 1)}, {"value": direction.name[:3].lower()}), steps)
        self._observed: dict[int, int] = {}  # the last step of each running trial that the rule has
        self._judged: dict[int, int] = {}  # and the last at which it was allowed to go on

    def catch_up(self, trial: FrozenTrial) -> None:
        self._observe(trial)
        if not trial.state.is_finished():
            return
        feasible = all(value <= 0 for value in trial.constraints.values())
        if trial.state == TrialState.COMPLETE and feasible and math.isfinite(trial.values[0]):
            self.rule.end(trial.number, NOWHERE, "done", trial.values)
        elif trial.state == TrialState.PRUNED and trial.values and math.isfinite(trial.values[0]):
            self.rule.end(trial.number, NOWHERE, "stopped")
        else:
            self.rule.end(trial.number, NOWHERE, "failed")
        self.cursor.recorded.add(trial.number)
        self._observed.pop(trial.number, None)
        self._judged.pop(trial.number, None)

    def _observe(self, trial: FrozenTrial) -> None:
        seen = self._observed.get(trial.number, 0)
        if last_step(trial) > seen:
            new = {s: [v] for s, v in curve_of(trial).items() if seen < s <= self.rule.steps and math.isfinite(v)}
            if new:
                self.rule.observe(trial.number, NOWHERE, list(new), list(new.values()))
                self._observed[trial.number] = max(new)

    def should_prune(self, trial: FrozenTrial) -> bool:
        if trial.number not in self._observed or last_step(trial) >= self.rule.steps:
            return False
        if self.rule.should_stop(trial.number, since=self._judged.get(trial.number, 0)):
            return True
        self._judged[trial.number] = self._observed[trial.number]
        return False
