"""Optuna's distributions as variables, and a study's space as its trials reveal it."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

from cenas_core.problem.space import Params
from cenas_core.problem.variables import Choice, Integer, Real, Variable

RANGES = 3  # a parameter that has had more different ranges depends on others, and is left to chance


@attrs.frozen
class Parameter:
    """A distribution and its variable. Steps are counted from `low`, and a choice is named by its place and text."""

    distribution: Any
    when: dict[str, list[Any]] = attrs.field(factory=dict)

    @property
    def _stepped(self) -> bool:
        return self.distribution.step not in ((None, 1) if isinstance(self.distribution, IntDistribution) else (None,))

    def variable(self) -> Variable:
        d = self.distribution
        if isinstance(d, CategoricalDistribution):
            return Choice(list(dict.fromkeys(map(self.ours, d.choices))), when=self.when)
        if not isinstance(d, FloatDistribution | IntDistribution):
            raise TypeError(f"a search space maps names to Optuna's distributions, not to {d!r:.80}")
        if self._stepped:
            return Integer(0, self.ours(d.high), when=self.when)
        return (Integer if isinstance(d, IntDistribution) else Real)(d.low, d.high, log=d.log, when=self.when)

    def ours(self, value: Any) -> Any:
        d = self.distribution
        if isinstance(d, CategoricalDistribution):
            index = int(d.to_internal_repr(value))
            return f"{index}:{d.choices[index]!a}"
        return round((value - d.low) / d.step) if self._stepped else value

    def theirs(self, value: Any) -> Any:
        d = self.distribution
        if isinstance(d, CategoricalDistribution):
            return d.choices[int(value.partition(":")[0])]
        return min(d.low + value * d.step, d.high) if self._stepped else value


def translate(parameters: Mapping[str, Parameter], params: Mapping[str, Any]) -> Params | None:
    """A trial's values for these parameters, or None if one of them is not among its parameter's values."""
    try:
        return {name: p.ours(params[name]) for name, p in parameters.items() if name in params}
    except TypeError, ValueError:
        return None


def infer(trials: Sequence[FrozenTrial]) -> dict[str, Parameter]:
    """The parameters that all complete trials have, and those whose presence an earlier discrete one decides."""
    ranges: dict[str, list[BaseDistribution]] = {}
    for trial in trials:
        for name, distribution in trial.distributions.items():
            seen = ranges.setdefault(name, [])
            if seen[-1:] != [distribution] and len(seen) <= RANGES:
                seen.append(distribution)
    parameters: dict[str, Parameter] = {}
    for name in list(ranges) * 2:  # a storage need not keep the order in which they were suggested
        if name in parameters or len(ranges[name]) > RANGES or ranges[name][-1].single():
            continue
        if all(name in trial.params for trial in trials):
            parameters[name] = Parameter(ranges[name][-1])
        elif when := _condition(name, parameters, trials):
            parameters[name] = Parameter(ranges[name][-1], when)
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
