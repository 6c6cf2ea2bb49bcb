"""Optuna's distributions as variables, and a study's space as its trials reveal it."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

from cenas_core.problem.space import MAX_VARIABLES, Params
from cenas_core.problem.variables import MAX_CHOICES, MAX_INTEGER, MAX_LOG_INTEGER, Choice, Integer, Real, Variable

RANGES = 3  # a parameter that has had more different ranges depends on others, and is left to chance


@attrs.frozen
class Parameter:
    """A distribution and its variable. Steps are counted from `low`, and a choice is named by its place and text.

    A range of integers that is too long for an Integer is searched as a Real, and rounded.
    """

    distribution: Any
    when: dict[str, list[Any]] = attrs.field(factory=dict)

    @property
    def _counted(self) -> bool:
        """Whether the variable counts the distribution's steps, rather than taking its values."""
        d = self.distribution
        if isinstance(d, IntDistribution):
            return not d.log and (d.step != 1 or max(-d.low, d.high) > MAX_INTEGER)
        return d.step is not None

    def variable(self) -> Variable:
        d = self.distribution
        if isinstance(d, CategoricalDistribution):
            return Choice(list(dict.fromkeys(map(self.ours, d.choices))), when=self.when)
        low, high = self.ours(d.low), self.ours(d.high)
        whole = d.step is not None and high <= (MAX_LOG_INTEGER if d.log else MAX_INTEGER)
        return (Integer if whole else Real)(low, high, log=d.log, when=self.when)

    def ours(self, value: Any) -> Any:
        d = self.distribution
        if isinstance(d, CategoricalDistribution):
            index = int(d.to_internal_repr(value))
            return f"{index}:{d.choices[index]!a}"
        return round((value - d.low) / d.step) if self._counted else value

    def theirs(self, value: Any) -> Any:
        d = self.distribution
        if isinstance(d, CategoricalDistribution):
            return d.choices[int(value.partition(":")[0])]
        if self._counted:
            return min(d.low + round(value) * d.step, d.high)
        return min(max(round(value), d.low), d.high) if isinstance(d, IntDistribution) else value


def _is_searchable(distribution: BaseDistribution) -> bool:
    """Any other is left to chance."""
    if isinstance(distribution, CategoricalDistribution):
        return len(distribution.choices) <= MAX_CHOICES
    if not isinstance(distribution, FloatDistribution | IntDistribution):
        raise TypeError(f"a search space maps names to Optuna's distributions, not to {distribution!r:.80}")
    return max(-distribution.low, distribution.high) <= sys.float_info.max


def searchable(distributions: Mapping[str, BaseDistribution]) -> dict[str, Parameter]:
    """The parameters of a declared space that are within the limits on variables."""
    return dict([(name, Parameter(d)) for name, d in distributions.items() if _is_searchable(d)][:MAX_VARIABLES])


def translate(parameters: Mapping[str, Parameter], params: Mapping[str, Any]) -> Params | None:
    """A trial's values for these parameters, or None if one of them is not among its parameter's values."""
    try:
        return {name: p.ours(params[name]) for name, p in parameters.items() if name in params}
    except TypeError, ValueError:
        return None


def infer(trials: Sequence[FrozenTrial]) -> dict[str, Parameter]:
    """The parameters that all these trials have, and those whose presence an earlier discrete one decides."""
    ranges: dict[str, list[BaseDistribution]] = {}
    for trial in trials:
        for name, distribution in trial.distributions.items():
            seen = ranges.setdefault(name, [])
            if seen[-1:] != [distribution] and len(seen) <= RANGES:
                seen.append(distribution)
    parameters: dict[str, Parameter] = {}
    for name in list(ranges) * 2:  # a storage need not keep the order in which they were suggested
        latest = ranges[name][-1]
        if name in parameters or len(parameters) == MAX_VARIABLES:
            continue
        if len(ranges[name]) > RANGES or latest.single() or not _is_searchable(latest):
            continue
        if all(name in trial.params for trial in trials):
            parameters[name] = Parameter(latest)
        elif when := _condition(name, parameters, trials):
            parameters[name] = Parameter(latest, when)
    return parameters


def _condition(name: str, parents: Mapping[str, Parameter], trials: Sequence[FrozenTrial]) -> dict[str, list[Any]]:
    """Of the parents whose value tells whether a trial has `name`, the one with the fewest values."""
    variables = {parent: parameter.variable() for parent, parameter in parents.items()}
    for parent in sorted((p for p in parents if variables[p].levels), key=lambda p: variables[p].levels):
        values: dict[bool, set[Any]] = {True: set(), False: set()}
        for trial in trials:
            values[name in trial.params].add((translate({parent: parents[parent]}, trial.params) or {}).get(parent))
        if None not in values[True] and not values[True] & values[False]:
            variable = variables[parent]
            inside = [v for v in values[True] if isinstance(variable, Choice) or variable.low <= v <= variable.high]
            if inside:
                return {parent: sorted(inside)}
    return {}
