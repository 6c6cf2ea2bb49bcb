"""What the results so far say about the true values, under any strategy: predictions, and a recommendation."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from cenas_core.evidence import Evidence
from cenas_core.numerics import dominance
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Array
from cenas_core.results.blas import one_thread
from cenas_core.results.outcome_model import FEWEST, OutcomeModel
from cenas_core.surrogates.failures import penalties_as_failures
from cenas_core.surrogates.gp.features import Features
from cenas_core.surrogates.gp.priors import Priors
from cenas_core.trial import Trial

FEWEST_FOR_IMPORTANCES = 12
# A search gains by trusting its model. An interval must hold, so it allows for more noise and more doubt.
PRIORS = Priors(diversity=1.25, noise=0.02, choice_noise=0.02, pessimism=0, level=1)


@attrs.frozen
class Estimate:
    """An outcome's true value, without the noise of one measurement: a best guess, and a 90% interval."""

    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        width, size = self.high - self.low, max(abs(self.low), abs(self.high))
        if not width:
            return f"{self.mean:.6g}"
        whole, significant = math.ceil(math.log10(size)), 2 + math.floor(math.log10(size / width))
        digits = min(max(significant, whole if whole < 7 else 0), 12)
        return f"{self.mean:.{digits}g} ({self.low:.{digits}g} to {self.high:.{digits}g})"


class Estimates:
    """A model of each outcome, fitted when it is first needed. Later results do not change it.

    `trials` are those of the evidence's rows, and `feasible` has one for each point that meets the constraints.
    """

    def __init__(
        self,
        problem: Problem,
        evidence: Evidence,
        trials: Sequence[Trial],
        feasible: Sequence[Trial],
    ) -> None:
        self._problem, self._evidence, self._feasible = problem, penalties_as_failures(evidence, problem), feasible
        self._formulas = problem.known
        self._penalised = {trial.id for trial, failed in zip(trials, self._evidence.failed, strict=True) if failed}
        self._results = [trial.known | trial.values for trial in trials]
        self._computed = {name for trial in trials for name in trial.known}
        self._features = Features(problem, PRIORS)
        self._models: dict[str, OutcomeModel | None] = {}

    def _model(self, name: str) -> OutcomeModel | None:
        """None while the outcome has too few measurements."""
        if name not in self._models:
            problem, evidence, j = self._problem, self._evidence, self._problem.outcomes.index(name)
            values, deviation = np.array([r.get(name, np.nan) for r in self._results]), np.zeros(len(evidence))
            if j < problem.n_objectives:  # with the forecasts of stopped trials
                values, deviation = evidence.Y[:, j] * problem.signs[j] + problem.targets[j], evidence.deviation[:, j]
            goal = problem.objectives.get(name)
            sign = {"min": 1, "max": -1}.get(goal) if isinstance(goal, str) else None
            rows = np.isfinite(values) & ~evidence.failed
            with one_thread():
                fits = rows.sum() >= FEWEST
                arguments = self._features, evidence.X[rows], values[rows], deviation[rows], sign
                self._models[name] = OutcomeModel(*arguments) if fits else None
        return self._models[name]

    def predict(self, params: Mapping[str, Any]) -> dict[str, Estimate]:
        """Each outcome at one point, which may lie outside the bounds. One with too few measurements is left out."""
        return self.predict_many([params])[0]

    def predict_many(self, points: Sequence[Mapping[str, Any]]) -> list[dict[str, Estimate]]:
        problem = self._problem
        checked = [problem.point(params, strict=False) for params in points]
        X, columns = problem.space.encode(checked), {}
        for name in problem.outcomes:
            if formula := self._formulas.get(name):
                columns[name] = [Estimate(*[float(formula(dict(params)))] * 3) for params in checked]
            elif model := self._model(name):
                columns[name] = [Estimate(*row) for row in model.intervals(X).tolist()]
        if not columns.keys() - self._formulas.keys() and problem.outcomes - self._formulas.keys():
            raise ValueError(f"a prediction needs at least {FEWEST} results; tell or add more first")
        return [{name: column[i] for name, column in columns.items()} for i in range(len(checked))]

    def noise(self, name: str) -> float:
        """The standard deviation of one measurement among the good results; 0 where it does not matter."""
        model = None if name in self._computed else self._model(name)
        return model.noise if model else 0.0

    @property
    def noisy(self) -> bool:
        """Whether the best result may owe its place to luck."""
        return any(map(self.noise, self._problem.objectives))

    def ranking(self) -> list[Trial]:
        """The feasible trials by their estimated true values: the recommendation first, and then front by front."""
        problem, trials = self._problem, [trial for trial in self._feasible if trial.id not in self._penalised]
        last = [trial for trial in self._feasible if trial.id in self._penalised]  # no model has seen their values
        if not trials:
            return last
        X, results = problem.space.encode([trial.params for trial in trials]), [trial.values for trial in trials]
        for name in {*problem.objectives, *(side.outcome for side in problem.sides)}:
            if self.noise(name) and (model := self._model(name)):
                for result, mean in zip(results, model.means(X).tolist(), strict=True):
                    result[name] = mean
        F, G = problem.arrays(results)
        ranks = dominance.ranks(F, np.maximum(G, 0).sum(axis=1))
        front = np.flatnonzero(ranks == 0)
        ranks[front[dominance.knee(F[front])]] = -1
        return [trials[i] for i in np.argsort(ranks, kind="stable")] + last

    def importances(self) -> dict[str, dict[str, float]]:
        """For each objective, the share of its variance over the space that each variable explains, largest first."""
        names, found = self._problem.space.names, {}
        for name in self._problem.objectives:
            if (model := self._model(name)) and len(model) >= FEWEST_FOR_IMPORTANCES:
                with one_thread():
                    shares: Array = model.shares()
                found[name] = {names[j]: float(shares[j]) for j in np.argsort(-shares, kind="stable")}
        return found
