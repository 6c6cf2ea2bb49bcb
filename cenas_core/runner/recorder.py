"""What an evaluation says, as calls of the Optimizer."""

import warnings
from collections.abc import Callable
from typing import Any

import attrs

from cenas_core.optimizer import Lease, Optimizer
from cenas_core.runner.evaluator import Failed, Lost, Outcome, Result, Step
from cenas_core.trial import Trial, last_line


class Recorder:
    """Follows one try of one trial.

    The last step is recorded only when the evaluation has ended. So the code after a training loop, which saves the
    model or measures it once more, still runs, and what it returns is part of the result.
    """

    def __init__(self, opt: Optimizer, lease: Lease, trial: Trial) -> None:
        self._opt, self._lease, self.trial = opt, lease, trial
        self.latest: Step | None = None
        self.ended = False  # the trial has; its evaluation may still be cleaning up
        self.error: Failed | None = None  # a failure that the point need not have caused

    @property
    def is_complete(self) -> bool:
        """Whether the last step has come and waits to be recorded."""
        return not self.ended and self.latest is not None and self.latest.step == self._opt.steps

    @property
    def last_result(self) -> Result:
        return Result(self.latest.values, seconds=self.latest.seconds) if self.latest else Result({})

    def step(self, step: Step) -> bool:
        """Whether the evaluation should go on."""
        if self._opt.steps is None:
            raise ValueError(
                "evaluate yields, but the search has no steps. Give the Optimizer steps=, "
                "the number of times that a whole evaluation yields"
            )
        if self.is_complete and step.step != self._opt.steps:  # it has more steps than the search declares
            self._finish()
        if self.ended:
            return False
        try:
            values = self._measured(step.values)
            if self.latest and self.latest.step == step.step:  # as when a program's result repeats its last report
                self.latest = attrs.evolve(step, values=self.latest.values | values)
                return True
            self.latest = attrs.evolve(step, values=values)
            if not self.is_complete:
                self.ended = not self._record(self._opt.report, self.latest, step.step, values)
        except (TypeError, ValueError) as error:
            self._fail(_malformed(f"evaluate gave {step.values!r:.2000} at step {step.step!r:.80}", error, step))
        return not self.ended

    def outcome(self, outcome: Outcome) -> None:
        if isinstance(outcome, Result) and not self.ended:
            outcome = self._checked(outcome)
        if self.ended or (self.is_complete and (isinstance(outcome, Lost) or _is_error(outcome))):
            self._finish()
            if isinstance(outcome, Failed | Lost):
                cause = last_line(outcome.reason)
                warnings.warn(f"trial {self.trial.id} is {self.trial.status}, but then it met {cause}", stacklevel=2)
        elif isinstance(outcome, Lost):
            self._lose(outcome)
        elif isinstance(outcome, Failed):
            self._fail(outcome)
        else:
            self._tell(outcome)

    def _finish(self) -> None:
        """Records a last step that waits, although its evaluation has not ended well."""
        if self.is_complete:
            self.outcome(self.last_result)

    def _measured(self, values: Any) -> dict[str, float]:
        read = self._opt.declared.read(values, partial=True)
        return {name: value for name, value in read.items() if value is not None}

    def _checked(self, result: Result) -> Result | Failed:
        """After a step, a result need only give what has changed."""
        try:
            self._opt.declared.read(result.values, partial=self.latest is not None)
        except (TypeError, ValueError) as error:
            return _malformed(f"evaluate returned {result.values!r:.2000}", error, result)
        return result

    def _tell(self, result: Result) -> None:
        if (latest := self.latest) is None:
            self._record(self._opt.tell, result, result.values)
        else:
            values = dict.fromkeys(self._opt.declared.told) | latest.values | self._measured(result.values)
            result = attrs.evolve(result, info={**(latest.info or {}), **(result.info or {})} or None)
            if self.is_complete:
                self._record(self._opt.report, result, latest.step, values)
            else:
                self._record(self._opt.tell, result, values)
        self.ended = True

    def _fail(self, failed: Failed) -> None:
        self._record(self._opt.fail, failed, failed.reason)
        self.ended = True
        if _is_error(failed) and self.trial.status == "failed":
            self.error = failed

    def _lose(self, lost: Lost) -> None:
        try:
            self._lease.lose(self.trial, lost.reason)
        except ValueError as error:
            self._excuse(lost, error)
        self.ended = True
        if self.trial.status == "failed":  # once too often
            self.error = Failed(self.trial.error or lost.reason, crashed=True)

    def _record(self, method: Callable[..., Any], message: Step | Result | Failed, *arguments: Any) -> Any:
        """Info that is too large must not cost the result."""
        try:
            return method(self.trial, *arguments, message.info, seconds=message.seconds)
        except (TypeError, ValueError) as error:
            if not message.info or self.trial.status != "pending":
                return self._excuse(message, error)
            answer = method(self.trial, *arguments, {"dropped": str(error)}, seconds=message.seconds)
            warnings.warn(f"trial {self.trial.id} is kept without its info: {error}", stacklevel=2)
            return answer

    def _excuse(self, message: Outcome | Step, error: Exception) -> None:
        """Raises the error, unless someone else has told, failed or cancelled the trial meanwhile."""
        if self.trial.status == "pending":
            raise error
        warnings.warn(f"{unrecorded(self.trial, message)}: {error}", stacklevel=2)


def unrecorded(trial: Trial, message: Outcome | Step) -> str:
    """All that the user needs to tell the result by hand. The values come first, and are never cut short."""
    width = 2000 + len(repr(getattr(message, "values", "")))
    return f"trial {trial.id} ended with {message!r:.{width}}, which is not recorded"


def _malformed(what: str, error: Exception, message: Step | Result) -> Failed:
    return Failed(f"{what}\n{type(error).__name__}: {error}", message.info, raised=True, seconds=message.seconds)


def _is_error(outcome: Outcome) -> bool:
    return isinstance(outcome, Failed) and (outcome.raised or outcome.crashed)
