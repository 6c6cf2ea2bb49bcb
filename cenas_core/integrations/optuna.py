"""Any strategy as an Optuna sampler: `optuna.create_study(sampler=CenasSampler())`."""

import functools
import threading
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cenas_core.extras import missing

try:
    import optuna
except ModuleNotFoundError as error:
    raise missing("optuna", "optuna") from error

from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from cenas_core import strategies
from cenas_core.integrations.optuna_space import Parameter, infer, translate
from cenas_core.optimizer import Optimizer
from cenas_core.plain import whole_number
from cenas_core.problem.space import Params
from cenas_core.strategy import Strategy
from cenas_core.trial import Exhausted, Trial

Formulas = Mapping[int, Callable[[Params], float]]


class CenasSampler(optuna.samplers.BaseSampler):
    """The study stays the only record: the sampler follows it with an Optimizer in memory.

    Without `search_space`, the space is inferred from complete trials. `known` maps the position of an objective to
    its formula. Failed and pruned trials count as bad points, and `trial.set_constraint` is respected.
    """

    def __init__(
        self,
        strategy: Strategy[Any] | str | None = None,
        *,
        search_space: Mapping[str, BaseDistribution] | None = None,
        known: Formulas | None = None,
        seed: int | None = None,
    ) -> None:
        self._strategy, self._known = strategies.resolve(strategy), dict(known or {})
        self._declared = {name: Parameter(distribution) for name, distribution in (search_space or {}).items()}
        for parameter in self._declared.values():
            parameter.variable()
        self._seed = None if seed is None else whole_number(seed, "seed")
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_strategy", "_known", "_declared", "_seed")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock = threading.Lock()
        self._mirror: _Mirror | None = None

    def _seed_for(self, trial: FrozenTrial) -> int | None:
        """Processes that share a seed, and a study that is resumed, must not draw the same points again."""
        return None if self._seed is None else self._seed + (trial.number << 64)

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        with self._lock:
            mirror = self._follow(study, trial)
            return {name: p.distribution for name, p in mirror.parameters.items()} if mirror else {}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with self._lock:
            mirror = self._mirror or self._follow(study, trial)
            params = mirror.ask(trial.number) if mirror and search_space else {}
        if params is None:  # a finite space is used up, and Optuna still wants a trial
            return {name: self.sample_independent(study, trial, name, d) for name, d in search_space.items()}
        return {name: value for name, value in params.items() if name in search_space}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        seed = None if self._seed is None else zlib.crc32(ascii((self._seed, trial.number, param_name)).encode())
        return optuna.samplers.RandomSampler(seed).sample_independent(study, trial, param_name, param_distribution)

    def _follow(self, study: optuna.Study, current: FrozenTrial) -> _Mirror | None:
        trials = optuna.Study.get_trials(study, deepcopy=False)  # Hyperband's own method would give one bracket only
        name = study.study_name, trials and trials[0].datetime_start  # a sampler may serve two studies of one name
        mirror = self._mirror if self._mirror and self._mirror.study == name else None
        if not mirror or not all(mirror.fits(t) for t in mirror.unseen(trials) if t.state == TrialState.COMPLETE):
            complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
            parameters = self._declared or infer(complete)
            limits = sorted({name for trial in complete for name in trial.constraints})
            if not parameters:
                mirror = None
            elif not mirror or (parameters, limits) != (mirror.parameters, mirror.limits):
                fixed = {n: t.params[n] for t in complete for n, d in t.distributions.items() if d.single()}
                goals, seed = study.directions, self._seed_for(current)
                mirror = _Mirror(name, goals, parameters, limits, self._known, fixed, self._strategy, seed)
        self._mirror = mirror
        if mirror:
            mirror.catch_up([trial for trial in mirror.unseen(trials) if trial.number != current.number])
        return mirror


class _Mirror:
    """An Optimizer over one space, and which of its trials stands for which of the study's."""

    def __init__(
        self,
        study: object,
        goals: Sequence[optuna.study.StudyDirection],
        parameters: dict[str, Parameter],
        limits: list[str],
        known: Formulas,
        fixed: Params,
        strategy: Strategy[Any],
        seed: int | None,
    ) -> None:
        self.study, self.parameters, self.limits, self.fixed = study, parameters, limits, fixed
        self.objectives = [f"<objective {i}>" for i in range(len(goals))]
        if not set(known) <= set(range(len(self.objectives))):
            raise ValueError(f"known maps an objective's position, from 0 to {len(self.objectives) - 1}, to a formula")
        self.opt = Optimizer(
            {name: parameter.variable() for name, parameter in parameters.items()},
            {name: goal.name[:3].lower() for name, goal in zip(self.objectives, goals, strict=True)},
            known={self.objectives[i]: functools.partial(self._compute, formula) for i, formula in known.items()},
            constraints={f"<constraint {name}>": (None, 0) for name in limits},
            strategy=strategy,
            seed=seed,
        )
        self.told = self.opt.declared.told
        self.pending: dict[int, Trial] = {}
        self.finished: set[int] = set()
        self._open: list[int] = []  # the numbers below `_seen` that had not finished when it last looked
        self._seen = 0

    def unseen(self, trials: Sequence[FrozenTrial]) -> list[FrozenTrial]:
        """Those whose end it has not recorded, found without going through the whole study."""
        numbers = [*self._open, *range(self._seen, len(trials))]
        self._open, self._seen = [number for number in numbers if number not in self.finished], len(trials)
        return [trials[number] for number in self._open]

    def _theirs(self, params: Params) -> Params:
        return {name: self.parameters[name].theirs(value) for name, value in params.items()}

    def _compute(self, formula: Callable[[Params], float], params: Params) -> float:
        return formula(self.fixed | self._theirs(params))

    def _point(self, trial: FrozenTrial) -> Params | None:
        params = translate(self.parameters, trial.params)
        return params if params is not None and params in self.opt.problem.space else None

    def fits(self, trial: FrozenTrial) -> bool:
        """Whether this complete trial shows nothing new about the space or the constraints."""
        ours = {name: parameter.distribution for name, parameter in self.parameters.items()}
        same = all(ours.get(name) == d or d.single() for name, d in trial.distributions.items())
        return same and self._point(trial) is not None and set(trial.constraints) <= set(self.limits)

    def ask(self, number: int) -> Params | None:
        try:
            if number not in self.pending:
                self.pending[number] = self.opt.ask()
        except Exhausted:
            return None
        return self._theirs(self.pending[number].params)

    def catch_up(self, trials: Sequence[FrozenTrial]) -> None:
        for trial in trials:
            if trial.state.is_finished():
                self._finish(trial)
                self.finished.add(trial.number)
            elif trial.number not in self.pending and (point := self._point(trial)):  # another process has it
                self.opt.enqueue(point, 1 + sum(t.params == point and not t.retracted for t in self.opt.trials))
                self.pending[trial.number] = self.opt.ask()

    def _finish(self, trial: FrozenTrial) -> None:
        values = None
        if trial.state == TrialState.COMPLETE:
            outcomes = dict(zip(self.objectives, trial.values, strict=True))
            outcomes |= {f"<constraint {name}>": trial.constraints.get(name, 0.0) for name in self.limits}
            values = {name: outcomes[name] for name in self.told}
        asked, used = self.pending.pop(trial.number, None), translate(self.parameters, trial.params)
        if asked and used is not None and used.items() <= asked.params.items():
            self.opt.fail(asked, trial.state.name) if values is None else self.opt.tell(asked, values)
            return
        if asked:  # the user fixed some values, so the point that was asked for was never tried
            self.opt.fail(asked)
            self.opt.retract(asked)
        if point := self._point(trial):
            self.opt.add(point, values)
