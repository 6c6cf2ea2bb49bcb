"""Points along one variable, with the others kept as near to a good trial's as the space allows."""

from collections.abc import Sequence

import attrs
import numpy as np

from cenas_core.problem.definition import Problem
from cenas_core.problem.space import Params
from cenas_core.problem.variables import Array, Choice
from cenas_core.report import style
from cenas_core.trial import Trial

POINTS = 41  # along a range
MAX_CHOICES = 12


@attrs.frozen
class Sweep:
    variable: str
    through: Trial
    points: list[Params]
    own: int  # the point at that trial's own value


def sweep(problem: Problem, name: str, ranking: Sequence[Trial]) -> Sweep | None:
    """Through the first of the trials that has the variable. None if none has, or if it cannot take a second value.

    A variable that comes into being along the way gets its value from the first trial that has it. The other
    variables of a Linear constraint move as little as they must.
    """
    space, j = problem.space, problem.space.names.index(name)
    through = next((trial for trial in ranking if name in trial.params), None)
    if through is None:
        return None
    start = space.encode([_completed(problem, through.params, ranking)])
    own = space.variables[name].snap(start[:, j])
    coordinates = np.union1d(_coordinates(problem, name, ranking), own)
    X = start.repeat(len(coordinates), axis=0)
    X[:, j] = coordinates
    if problem.polytope and j in problem.polytope.columns:
        X = np.vstack([problem.place(row[None], {j: row[j]}) for row in X])
    else:
        X = problem.place(X, {})
    X = X[~np.isnan(X).any(axis=1)]
    if len(X) < 2:
        return None
    return Sweep(name, through, space.decode(X), own=int(abs(X[:, j] - own).argmin()))


def _completed(problem: Problem, params: Params, ranking: Sequence[Trial]) -> Params:
    """With a value for each absent variable that any of the trials has."""
    for trial in ranking:
        if len(params) == len(problem.space):
            break
        params = trial.params | params
    return params


def _coordinates(problem: Problem, name: str, ranking: Sequence[Trial]) -> Array:
    variable = problem.space.variables[name]
    if not isinstance(variable, Choice):
        return variable.snap(np.linspace(*variable.box, POINTS))
    if variable.ordered or variable.levels <= MAX_CHOICES:
        return np.array(style.spread(variable.levels, MAX_CHOICES), float)
    tried = [trial.params[name] for trial in ranking if name in trial.params]
    best_first = dict.fromkeys(variable.encode(tried).tolist())
    return np.array(list(best_first)[:MAX_CHOICES])
