"""Tells an outage, or a bug, from a run of bad points.

Both look like a streak of errors. The test is a control: a point that has worked is evaluated again. If it fails too,
the points are not to blame.
"""

import math
from collections.abc import Sequence
from typing import Literal

import attrs
import numpy as np

from cenas_core.optimizer import Lease, Optimizer
from cenas_core.runner.evaluator import TIMEOUT, Failed
from cenas_core.trial import Trial

LONG = 8  # errors in a row that are suspect; two more for each further worker
SHORT = 3  # errors at the end of a run that are suspect, if such a streak is improbable
IMPROBABLE = 0.01  # at the search's own rate of failures, for a streak or for the failure of all its controls
CONTROLS = 2, 16  # the fewest and the most that must fail
EXPLAINED = 3  # times as long a streak may grow where its points have something in common
COINCIDENCE = 0.25  # the largest chance that they have it in common by accident

type Verdict = Literal["go on", "control", "stop"]


@attrs.frozen
class _Error:
    trial: Trial
    failed: Failed
    time: float  # when it ended


class Streak:
    """The errors of one run since the last success began. One that began earlier may predate the outage."""

    def __init__(self, opt: Optimizer, lease: Lease) -> None:
        self._opt, self._lease = opt, lease
        self._inherited = len(opt.trials)
        self._errors: list[_Error] = []
        self._controls: list[Trial] = []
        self._has_worked = False  # an evaluation of this run has ended without an error
        self._false_alarms = 0
        self._verdicts: dict[tuple[int, bool], Verdict] = {}  # until the next trial ends

    def note(self, trial: Trial, error: Failed | None, began: float, ended: float) -> None:
        self._verdicts.clear()
        if error:
            self._errors.append(_Error(trial, error, ended))
        elif trial.status != "pending":
            self._has_worked = True
        elif trial in self._controls:  # it was lost, and the next control is its second try
            self.cancel_controls()
        if trial.status in ("done", "stopped"):
            self._false_alarms += trial in self._controls
            self._errors = [error for error in self._errors if error.time > began]
            if not self._errors or trial in self._controls:
                self._controls = [control for control in self._controls if control.status == "pending"]

    def verdict(self, workers: int, at_end: bool = False) -> Verdict:
        if not self._errors:
            return "go on"
        if (workers, at_end) not in self._verdicts:
            self._verdicts[workers, at_end] = self._judge(workers, at_end)
        return self._verdicts[workers, at_end]

    def _judge(self, workers: int, at_end: bool) -> Verdict:
        length = len(self._errors)
        long = (LONG + 2 * (workers - 1)) * 2 ** min(self._false_alarms, 2)
        if length < long and not (at_end or self._controls):
            return "go on"
        good = self._good_trials()
        if not self._has_worked:
            is_first_try = self._errors[0].trial.id >= self._inherited
            if length >= long and (is_first_try or not good):
                return "stop"
            if not good and any(error.failed.raised for error in self._errors):
                return "stop"
        if not good:
            return "stop" if length >= EXPLAINED * long else "go on"
        rate = self._failure_rate(len(good))
        if self._controls:
            needed = np.clip(math.ceil(math.log(IMPROBABLE, rate)), *CONTROLS)
            return "stop" if sum(control.status != "pending" for control in self._controls) >= needed else "control"
        suspect = length >= long or (length >= SHORT and rate**length < IMPROBABLE)
        return "control" if suspect and (length >= EXPLAINED * long or not self._set_apart(good)) else "go on"

    def _good_trials(self) -> list[Trial]:
        return [trial for trial in self._opt.trials if trial.status in ("done", "stopped") and not trial.outside]

    def _failure_rate(self, successes: int) -> float:
        """Before the streak, by Laplace's rule of succession."""
        failures = max(sum(trial.status == "failed" for trial in self._opt.trials) - len(self._errors), 0)
        return (failures + 1) / (failures + successes + 2)

    def _set_apart(self, good: Sequence[Trial]) -> bool:
        """Whether one variable separates the streak from every success, by a threshold or by one value."""
        space = self._opt.declared.space
        if 2 * len(space) / COINCIDENCE > math.comb(len(good) + len(self._errors), len(good)):
            return False
        worked = space.encode([trial.params for trial in good])
        failed = space.encode([error.trial.params for error in self._errors])
        above = failed.min(axis=0) > worked.max(axis=0)
        below = failed.max(axis=0) < worked.min(axis=0)
        own_value = (failed == failed[0]).all(axis=0) & (worked != failed[0]).all(axis=0)
        return bool((above | below | own_value).any())

    def control(self) -> list[Trial]:
        """A new trial at one of the quickest points that have worked, unless one is under way."""
        if any(control.status == "pending" for control in self._controls):
            return []
        good = self._good_trials()
        proven = [trial for trial in good if trial.status == "done" and trial.seconds is not None]  # not merely added
        points = sorted(proven, key=lambda trial: trial.seconds or 0) or good
        self._controls.append(self._lease.repeat(points[len(self._controls) % len(points)]))
        self._verdicts.clear()
        return self._controls[-1:]

    def release(self) -> None:
        """The streak's trials will be handed out again, and no strategy hears of their errors."""
        self._lease.reopen([error.trial for error in self._errors])
        self.cancel_controls(("pending", "failed"))

    def cancel_controls(self, statuses: Sequence[str] = ("pending",)) -> None:
        if useless := [control for control in self._controls if control.status in statuses]:
            self._opt.cancel(useless, "it only tested for an outage")

    def message(self, bad_point_advice: str) -> str:
        errors = [error for error in self._errors if error.trial not in self._controls] or self._errors
        first = errors[0]
        timeouts = all(error.failed.reason.startswith(TIMEOUT) for error in errors)
        what = f"the {'last' if self._has_worked else 'first'} {len(errors)} trials all "
        what += "ran out of time" if timeouts else "raised errors"
        if any(control.status != "pending" for control in self._controls):
            what += ", and so did points that had worked before"
        cure = "Raise the timeout, or mend what hangs," if timeouts else "Mend the cause"
        advice = "" if timeouts else f"; if the error only marks a bad point, {bad_point_advice}"
        return (
            f"{what}, so the run stopped and released them. {cure} and run again{advice}. "
            f"The first was trial {first.trial.id}, at {first.trial.params!r:.500}:\n\n{first.failed.reason}"
        )
