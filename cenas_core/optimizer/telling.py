"""What a user says about a trial, checked and turned into events. Nothing here records them."""

import math
import operator
import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Self

import attrs

from cenas_core.plain import as_info, finite, whole_number
from cenas_core.problem.definition import Problem, Values
from cenas_core.problem.space import Params
from cenas_core.storage import events as ev
from cenas_core.storage.declaration import MAX_STEPS
from cenas_core.storage.ledger import Ledger
from cenas_core.storage.points import point_key
from cenas_core.trial import Trial

type Measured = Mapping[str, float | None]


@attrs.frozen
class Remarks:
    """What may come with any result."""

    info: ev.Info = None
    seconds: float | None = None

    @classmethod
    def of(cls, info: Mapping[str, Any] | None, seconds: Any = None) -> Self:
        if seconds is not None and (seconds := finite(seconds, "seconds")) < 0:
            raise ValueError(f"seconds must be the time that the trial has taken, not {seconds}")
        return cls(as_info(info), seconds)


def find(ledger: Ledger, trial: Trial | int) -> Trial:
    if isinstance(trial, Trial):
        if trial.search != ledger.search:
            raise ValueError(f"trial {trial.id} is from another optimizer; use add(trial.params, values)")
        found = ledger.trial(trial.id)
        if found is not trial and point_key(found.asked) != point_key(trial.asked):
            raise ValueError(f"trial {trial.id} is from a copy of this journal; use add(trial.params, values)")
        return found
    if isinstance(trial, bool) or not hasattr(trial, "__index__"):
        raise TypeError(f"give the Trial that ask returned, or its id, not {trial!r:.80}; add() takes params")
    return ledger.trial(operator.index(trial))


def find_all(ledger: Ledger, trials: Trial | int | Iterable[Trial | int]) -> list[int]:
    """The ids of one trial or of several, each once."""
    several = isinstance(trials, Iterable) and not isinstance(trials, str | Mapping)
    given: Any = trials if several else [trials]
    return list(dict.fromkeys(find(ledger, trial).id for trial in given))


def point(problem: Problem, params: Mapping[str, Any], strict: bool) -> ev.Point:
    """Unless `strict`, it may lie outside the space, and is kept as it is."""
    try:
        checked, outside = problem.point(params), False
    except ValueError:
        if strict:
            raise
        outside = True
    if outside:  # or it is wrong in another way, which this says
        checked = problem.point(params, strict=False)
    known = problem.compute(checked)
    if not all(map(math.isfinite, known.values())):
        raise ValueError(f"a known formula is not finite at {checked}: {known}")
    for name in problem.space.far_outside(checked) if outside else ():
        variable: Any = problem.space.variables[name]
        warnings.warn(
            f"{name} = {checked[name]} is far outside [{variable.low}, {variable.high}]. It is kept as it is; "
            "if it is a typing mistake, call correct(trial, params=...)",
            skip_file_prefixes=(os.path.dirname(__file__),),
        )
    return ev.Point(checked, known, outside=outside)


def fixed_values(problem: Problem, params: Mapping[str, Any]) -> Params:
    """Values of some of the variables. Raises unless a point can have them all."""
    problem.held(params)
    return problem.space.check_some(params)


def enqueued_point(problem: Problem, params: Mapping[str, Any]) -> ev.Point:
    if not (given := problem.space.check_some(params)):
        raise ValueError(f"enqueue needs a value for at least one of {problem.space.names!r:.300}")
    if given in problem.space:
        return point(problem, given, strict=True)
    return ev.Point(fixed_values(problem, given), partial=True)


def amendment(problem: Problem, trial: Trial, made: Mapping[str, Any]) -> list[ev.Amend]:
    """The event for what was really made, if that is news. Variables that `made` omits are as they were."""
    space = problem.space
    changed = space.check_some(made, strict=False)
    before = trial.params
    params: Params = {}
    for name in space.parents_first:
        if name in changed:
            params[name] = changed[name]
        elif name in before and space.exists(name, params):
            params[name] = before[name]
    if point_key(params) == point_key(before) and problem.known.keys() <= trial.known.keys():
        return []
    return [ev.Amend(trial.id, point(problem, params, strict=False))]


def measured(values: Measured) -> Values:
    return {name: value for name, value in values.items() if value is not None}


def divergence(values: Measured) -> str | None:
    """Why these values fail a trial, if they do."""
    return next((f"{name} is {value}" for name, value in measured(values).items() if not math.isfinite(value)), None)


def result(id: int, values: Measured, remarks: Remarks) -> ev.Tell | ev.Fail:
    if error := divergence(values):
        return ev.Fail(id, error, remarks.info, remarks.seconds)
    return ev.Tell(id, dict(values), remarks.info, remarks.seconds)


def require_outcomes(ledger: Ledger, trial: Trial, values: Measured) -> None:
    """Another optimizer may have declared more outcomes since this one was made."""
    if any(name not in values and name not in trial.known for name in ledger.problem.outcomes):
        raise ValueError(f"this journal now needs {ledger.problem.outcomes}; open it again")


def late_measurements(trial: Trial, values: Measured) -> Values:
    """Those that the trial lacks. It may be told the others again, but not differently."""
    before, given = trial.values, measured(values)
    for name, value in given.items():
        if name in before and not math.isclose(value, before[name], rel_tol=1e-12):
            raise ValueError(
                f"trial {trial.id} has {name} = {before[name]!r} already, and lacks only {list(trial.missing)}; "
                f"to change that to {value!r}, correct it"
            )
    return {name: value for name, value in given.items() if name not in before}


def corrected_values(problem: Problem, trial: Trial, values: Any) -> Measured:
    """The trial's values with these changes. A name that is left out stays, and None takes a measurement away."""
    changes = problem.read(values, partial=trial.status == "done")
    named = values.keys() if hasattr(values, "keys") else changes.keys()
    return dict.fromkeys(problem.told) | (trial._values or {}) | {name: changes[name] for name in named}


def next_step(step: Any, last: int, steps: int | None) -> int:
    """The step of a report that follows one at `last`."""
    step = whole_number(step, "step, which counts from 1,", 1, steps or MAX_STEPS)
    if step <= last:
        raise ValueError(
            f"step {step} must come after step {last}, which is reported already. "
            "To start the trial again from its first step, release it"
        )
    return step


def read(problem: Problem, values: Any, known: Values, partial: bool = False) -> Measured:
    """Values from elsewhere. Those of another search's trial hold the known ones too."""
    if known and isinstance(values, Mapping):
        values = {name: value for name, value in values.items() if not (name in known and value == known[name])}
    return problem.read(values, partial)


def added_result(problem: Problem, id: int, values: Any, known: Values, remarks: Remarks) -> ev.Tell | ev.Fail:
    if values is None:
        return ev.Fail(id, "failed elsewhere", remarks.info, remarks.seconds)
    return result(id, read(problem, values, known), remarks)


@attrs.frozen
class GivenCurve:
    """A curve that comes whole, for the record, and that the stopping rule is not asked to judge."""

    by_step: dict[int, Measured]
    last: Measured  # values whose step is not known

    @classmethod
    def of(cls, problem: Problem, curve: Mapping[Any, Any] | None, known: Values, steps: int | None) -> Self:
        if not isinstance(curve, Mapping | None):
            raise TypeError(f"curve must map steps to values, as in {{1: 0.4, 2: 0.6}}, not {curve!r:.80}")
        given = {step: read(problem, values, known, partial=True) for step, values in (curve or {}).items()}
        last = given.pop(None, {})
        return cls({next_step(step, 0, steps): given[step] for step in sorted(given)}, last)

    def reports(self, id: int, after: int, before: float = math.inf) -> list[ev.Report]:
        """Those of the finite values between two steps."""
        between = {step: values for step, values in self.by_step.items() if after < step < before}
        return [ev.Report(id, step, measured(values)) for step, values in between.items() if not divergence(values)]

    def failure(self, id: int, after: int, remarks: Remarks) -> list[ev.Event]:
        """The events of a trial that diverged after that step; none if it did not."""
        for step, values in self.by_step.items():
            if step > after and (error := divergence(values)):
                return [*self.reports(id, after, step), diverged(id, step, error, remarks)]
        if error := divergence(self.last):
            return [*self.reports(id, after), ev.Fail(id, error, remarks.info, remarks.seconds)]
        return []


def diverged(id: int, step: int, error: str, remarks: Remarks) -> ev.Fail:
    return ev.Fail(id, f"{error} at step {step}", remarks.info, remarks.seconds, step)
