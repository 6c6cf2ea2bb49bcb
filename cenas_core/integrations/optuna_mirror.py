"""An Optimizer in memory that follows an Optuna study."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import attrs
import optuna
from optuna.trial import FrozenTrial, TrialState

from cenas_core.integrations.optuna_space import Parameter, translate
from cenas_core.integrations.optuna_trials import Cursor, curve_of, last_step
from cenas_core.optimizer import Optimizer
from cenas_core.problem.space import Params
from cenas_core.strategy import Strategy
from cenas_core.trial import Exhausted, Trial

type Formulas = Mapping[int, Callable[[Params], float]]


class UnusableFormula(Exception):
    """It reads a parameter that the searched space lacks."""

    def __init__(self, position: int) -> None:
        self.position = position


@attrs.frozen
class Layout:
    """What the trials so far show of a study. The mirror is made anew when that changes."""

    parameters: dict[str, Parameter]
    constraints: list[str]
    steps: int  # of the longest complete trial; 0 if none has reported
    constants: Params = attrs.field(eq=False)  # the parameters that have one value only


def is_informative(trial: FrozenTrial) -> bool:
    """Whether it has a result, or was pruned for what it reported. Any other finished trial is a bad point."""
    return trial.state == TrialState.COMPLETE or (trial.state == TrialState.PRUNED and bool(trial.intermediate_values))


class Mirror:
    """It knows which of its trials stands for which of the study's. A call may raise UnusableFormula, which ends it."""

    def __init__(
        self, study: optuna.Study, layout: Layout, known: Formulas, strategy: Strategy[Any], seed: int | None
    ) -> None:
        self.layout, self.known, self.cursor = layout, known, Cursor()
        self._parameters = layout.parameters
        self._objectives = [f"<objective {i}>" for i in range(len(study.directions))]
        self.opt = Optimizer(
            {name: parameter.variable() for name, parameter in layout.parameters.items()},
            {name: goal.name[:3].lower() for name, goal in zip(self._objectives, study.directions, strict=True)},
            known={self._objectives[i]: functools.partial(self._compute, i) for i in known},
            constraints={f"<constraint {name}>": (None, 0) for name in layout.constraints},
            strategy=strategy,
            seed=seed,
            steps=layout.steps or None,
        )
        self._pending: dict[int, Trial] = {}

    def _theirs(self, params: Params) -> Params:
        return {name: self._parameters[name].theirs(value) for name, value in params.items()}

    def _compute(self, position: int, params: Params) -> float:
        try:
            return self.known[position](self.layout.constants | self._theirs(params))
        except KeyError:
            raise UnusableFormula(position) from None

    def _point(self, trial: FrozenTrial) -> Params | None:
        params = translate(self._parameters, trial.params)
        return params if params is not None and params in self.opt.problem.space else None

    def fits(self, trial: FrozenTrial) -> bool:
        """Whether this informative trial shows nothing new about the layout."""
        ours = {name: parameter.distribution for name, parameter in self._parameters.items()}
        same = all(ours.get(name) == d or d.single() for name, d in trial.distributions.items())
        longer = trial.state == TrialState.COMPLETE and last_step(trial) > self.layout.steps
        constrained = set(trial.constraints) <= set(self.layout.constraints)
        return same and constrained and not longer and self._point(trial) is not None

    def ask(self, trial: FrozenTrial) -> Params | None:
        """None if a finite space is used up."""
        if trial.number not in self._pending:
            try:
                self._pending[trial.number] = self.opt.ask(fixed=self._enqueued(trial))
            except Exhausted:
                return None
        return self._theirs(self._pending[trial.number].params)

    def _enqueued(self, trial: FrozenTrial) -> Params | None:
        """The values that `enqueue_trial` gave it, if a point of the space can have them."""
        if fixed := translate(self._parameters, trial.system_attrs.get("fixed_params", {})):
            with suppress(TypeError, ValueError):
                self.opt.declared.held(fixed)
                return fixed
        return None

    def catch_up(self, trials: Sequence[FrozenTrial]) -> None:
        for trial in trials:
            if trial.state.is_finished():
                self._finish(trial)
                self.cursor.recorded.add(trial.number)
            elif trial.number not in self._pending and (point := self._point(trial)):  # another process has it
                repeats = sum(other.status != "cancelled" and other.params == point for other in self.opt.trials)
                self.opt.enqueue(point, repeats + 1)
                self._pending[trial.number] = self.opt.ask()

    def _finish(self, trial: FrozenTrial) -> None:
        values, curve = self._result(trial), self._curve(trial)
        asked, point = self._pending.pop(trial.number, None), self._point(trial)
        if point and values is not None:
            self._check_formulas(trial, point)
        if asked and not self._was_tried(asked, trial):
            self.opt.cancel(asked, "the study tried other values")
            asked = None
        if not asked:
            if point:
                self.opt.add(point, values, curve=curve)
        elif values is not None:
            self.opt.tell(asked, values, curve=curve)
        elif curve:
            self.opt.stop(asked, "pruned", curve=curve)
        else:
            self.opt.fail(asked, trial.state.name)

    def _was_tried(self, asked: Trial, trial: FrozenTrial) -> bool:
        used = translate(self._parameters, trial.params)
        meant = translate(self._parameters, self._theirs(asked.params)) or {}
        return used is not None and used.items() <= meant.items()

    def _check_formulas(self, trial: FrozenTrial, point: Params) -> None:
        """A formula may also read a missing parameter without an error, as `params.get` does."""
        if trial.params.keys() - point.keys() - self.layout.constants.keys():
            for position, formula in self.known.items():
                if not math.isclose(self._compute(position, point), formula(dict(trial.params))):
                    raise UnusableFormula(position)

    def _result(self, trial: FrozenTrial) -> dict[str, float] | None:
        if trial.state != TrialState.COMPLETE:
            return None
        outcomes = dict(zip(self._objectives, trial.values, strict=True))
        outcomes |= {f"<constraint {name}>": trial.constraints.get(name, 0.0) for name in self.layout.constraints}
        return {name: outcomes[name] for name in self.opt.declared.told}

    def _curve(self, trial: FrozenTrial) -> dict[int | None, dict[str, float]] | None:
        """As `Optimizer.add` takes it. Optuna's trials can report only if there is one objective."""
        if not is_informative(trial) or not trial.intermediate_values or 0 in self.known:
            return None
        name, reports = self._objectives[0], curve_of(trial)
        if trial.state == TrialState.COMPLETE:
            return {step: {name: value} for step, value in reports.items()}
        if not math.isfinite(last := reports[max(reports)]):
            return None  # it diverged
        usable = {step: value for step, value in reports.items() if step <= self.layout.steps and math.isfinite(value)}
        return {step: {name: value} for step, value in usable.items()} or {None: {name: last}}
