"""Reads a study's trials: which are new, and what they reported."""

from collections.abc import Sequence

import optuna
from optuna.trial import FrozenTrial


def all_trials(study: optuna.Study) -> list[FrozenTrial]:
    return optuna.Study.get_trials(study, deepcopy=False)  # under Hyperband, the study's own method gives one bracket


def identity(study: optuna.Study, trials: Sequence[FrozenTrial]) -> object:
    """One sampler or pruner may serve two studies of one name."""
    return study.study_name, trials and trials[0].datetime_start


def curve_of(trial: FrozenTrial) -> dict[int, float]:
    """The reports in order, with steps that count from 1, whether the trial counted from 0 or from 1."""
    shift = 0 in trial.intermediate_values
    return {step + shift: value for step, value in sorted(trial.intermediate_values.items())}


def last_step(trial: FrozenTrial) -> int:
    """Of `curve_of`, or 0 if it has not reported."""
    return max(trial.intermediate_values, default=0) + (0 in trial.intermediate_values)


class Cursor:
    """Finds the trials whose end has not been recorded, without going through the whole study."""

    def __init__(self) -> None:
        self.recorded: set[int] = set()
        self._open: list[int] = []  # the numbers below `_seen` that were not recorded when it last looked
        self._seen = 0

    def unrecorded(self, trials: Sequence[FrozenTrial]) -> list[FrozenTrial]:
        numbers = [*self._open, *range(self._seen, len(trials))]
        self._open, self._seen = [number for number in numbers if number not in self.recorded], len(trials)
        return [trials[number] for number in self._open]
