"""Any strategy as an Optuna sampler, and the stopping rule as a pruner.

optuna.create_study(sampler=CenasSampler(), pruner=CenasPruner())
"""

import threading
import warnings
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from cenas_core.extras import missing

try:
    import optuna
except ModuleNotFoundError as error:
    raise missing("optuna", "optuna") from error

from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from cenas_core import strategies
from cenas_core.integrations.optuna_mirror import Formulas, Layout, Mirror, UnusableFormula, is_informative
from cenas_core.integrations.optuna_pruner import CenasPruner
from cenas_core.integrations.optuna_space import infer, searchable
from cenas_core.integrations.optuna_trials import all_trials, identity, last_step
from cenas_core.plain import whole_number
from cenas_core.problem.definition import MAX_OBJECTIVES, MAX_OUTCOMES
from cenas_core.strategy import Strategy

__all__ = ["CenasPruner", "CenasSampler"]


class CenasSampler(optuna.samplers.BaseSampler):
    """The study stays the only record: the sampler follows it with an Optimizer in memory.

    Without `search_space`, the space is inferred from the trials. `known` maps the position of an objective to its
    formula. A pruned trial teaches what its reports say about its end, and `trial.set_constraint` is respected.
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
        self._declared = searchable(search_space or {})
        self._seed = None if seed is None else whole_number(seed, "seed")
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("_strategy", "_known", "_declared", "_seed")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock = threading.Lock()
        self._study: object = None
        self._mirror: Mirror | None = None

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        with self._lock:
            mirror = self._follow(study, trial)
            return {name: p.distribution for name, p in mirror.layout.parameters.items()} if mirror else {}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        with self._lock:
            params = self._ask(study, trial) if search_space else {}
        if params is None:  # a finite space is used up, and Optuna still wants a trial
            return {name: self.sample_independent(study, trial, name, d) for name, d in search_space.items()}
        return {name: value for name, value in params.items() if name in search_space}

    def sample_independent(
        self, study: optuna.Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        seed = None if self._seed is None else zlib.crc32(ascii((self._seed, trial.number, param_name)).encode())
        return optuna.samplers.RandomSampler(seed).sample_independent(study, trial, param_name, param_distribution)

    def _ask(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, Any] | None:
        mirror = self._mirror or self._follow(study, trial)
        try:
            return mirror.ask(trial) if mirror else {}
        except UnusableFormula as unusable:
            self._give_up(unusable.position, study, trial)
            self._follow(study, trial)
            return self._ask(study, trial)

    def _follow(self, study: optuna.Study, current: FrozenTrial) -> Mirror | None:
        """Brings the mirror up to date, and makes it anew if the study has outgrown it."""
        trials = all_trials(study)
        mirror = self._mirror if self._study == identity(study, trials) else None
        if not mirror or not all(map(mirror.fits, filter(is_informative, mirror.cursor.unrecorded(trials)))):
            layout = self._layout(trials)
            if not mirror or layout != mirror.layout:
                mirror = self._new_mirror(study, layout, self._known, current)
        self._study, self._mirror = identity(study, trials), mirror
        if mirror:
            try:
                mirror.catch_up([trial for trial in mirror.cursor.unrecorded(trials) if trial.number != current.number])
            except UnusableFormula as unusable:
                self._give_up(unusable.position, study, current)
                return self._follow(study, current)
        return mirror

    def _layout(self, trials: Sequence[FrozenTrial]) -> Layout:
        trials = [trial for trial in trials if is_informative(trial)]
        return Layout(
            parameters=self._declared or infer(trials),
            constraints=sorted({name for trial in trials for name in trial.constraints}),
            steps=max((last_step(trial) for trial in trials if trial.state == TrialState.COMPLETE), default=0),
            constants={name: t.params[name] for t in trials for name, d in t.distributions.items() if d.single()},
        )

    def _new_mirror(self, study: optuna.Study, layout: Layout, known: Formulas, current: FrozenTrial) -> Mirror | None:
        objectives = len(study.directions)
        if not set(known) <= set(range(objectives)):
            raise ValueError(f"known maps an objective's position, from 0 to {objectives - 1}, to a formula")
        if objectives > MAX_OBJECTIVES or objectives + len(layout.constraints) > MAX_OUTCOMES:
            limits = f"{MAX_OBJECTIVES} objectives or {MAX_OUTCOMES} objectives and constraints"
            warnings.warn(f"CenasSampler draws at random, since the study has more than {limits}", stacklevel=1)
            return None
        # Processes that share a seed, and a study that is resumed, must not draw the same points again.
        seed = None if self._seed is None else self._seed + (current.number << 64)
        return Mirror(study, layout, known, self._strategy, seed) if layout.parameters else None

    def _give_up(self, position: int, study: optuna.Study, current: FrozenTrial) -> None:
        """Learns an objective from its results, in place of its formula, until the layout changes."""
        assert self._mirror
        warnings.warn(
            f"known[{position}] reads a parameter that is not in the searched space, so that objective is learnt from "
            "its results. To have the formula used, give CenasSampler a search_space with every parameter",
            stacklevel=1,
        )
        known = {i: formula for i, formula in self._mirror.known.items() if i != position}
        self._mirror = self._new_mirror(study, self._mirror.layout, known, current)
