"""Whether a row says the same as a trial, allowing for the digits that a spreadsheet drops."""

import enum
from collections.abc import Hashable
from typing import Any

from cenas_core.cli.sheets.numbers import same_number
from cenas_core.cli.sheets.rows import Row
from cenas_core.problem.definition import Values
from cenas_core.problem.space import Params, Space
from cenas_core.problem.variables import Choice
from cenas_core.trial import Trial, brief

ROUNDED_RESULT = 0.005  # the share of a result that rounding may change
ROUNDED_SETTING = 0.001  # the same for a setting, in a row without an id
NEAR = 0.1  # the share of its range within which a setting is like the asked one, in a row with an id
MAX_CANDIDATES = 30  # trials with which a row is compared, if it equals none
MAX_DIFFERENCES = 5  # that a message lists


class Action(enum.Enum):
    """What a row does to the journal."""

    ADD = enum.auto()  # a new trial
    CLOSE = enum.auto()  # the end of a pending trial
    FILL = enum.auto()  # measurements that the trial lacked
    CORRECT = enum.auto()  # it replaces what the trial has
    RETRACT = enum.auto()
    KEEP = enum.auto()  # the journal has it already
    SKIP = enum.auto()  # it has no result


def key(items: dict[str, Any]) -> Hashable:
    """Equal for settings or values that are equal to twelve digits. True is not 1."""
    names = tuple(sorted(items))
    return names, "\0".join([_text(items[name]) for name in names])


def _text(value: Any) -> str:
    return f"{value + 0.0:.12g}" if type(value) is float else repr(value)


def widths(space: Space) -> dict[str, float]:
    """Of the variables that have a range."""
    return {name: v.high - v.low for name, v in space.variables.items() if not isinstance(v, Choice)}


def changed_values(given: Values, held: Values) -> list[str]:
    """The outcomes that both have, and that differ by more than rounding."""
    shared = (name for name in given if name in held)
    return [name for name in shared if not same_number(given[name], held[name], ROUNDED_RESULT * abs(held[name]))]


def changed_settings(given: Params, held: Params, ranges: dict[str, float] | None = None) -> list[str]:
    """The variables that differ by more than rounding. With the widths of their `ranges`, it may be coarse."""

    def same(name: str) -> bool:
        if name not in given or name not in held:
            return False
        if type(given[name]) is not float or type(held[name]) is not float:
            return _text(given[name]) == _text(held[name])
        tolerance = NEAR * ranges.get(name, 0) if ranges else 0
        return same_number(given[name], held[name], max(tolerance, ROUNDED_SETTING * abs(held[name])))

    return [name for name in given | held if not same(name)]


def agreement(row: Row, trial: Trial) -> Action | None:
    """What the row's result adds to that of a trial that has ended. None if they differ."""
    if trial.retracted:
        held = trial.retracted_values or {}
        if not held:
            return Action.KEEP if row.status != "done" else None
        same = row.status != "failed" and row.values.keys() <= held.keys() and not changed_values(row.values, held)
        return Action.KEEP if same else None
    held = trial.latest
    if row.status != trial.status or changed_values(row.values, held):
        return None
    return Action.FILL if row.status == "done" and not row.values.keys() <= held.keys() else Action.KEEP


def differences(row: Row, trial: Trial) -> str:
    def shown(items: dict[str, Any], name: str) -> str:
        value = items.get(name, "empty")
        return f"{value:.12g}" if isinstance(value, float) else brief(value)

    if row.status != trial.status:
        return f"it is {row.status}, and was {trial.status}"
    now, before = row.params | row.values, trial.params | trial.values
    names = [*changed_values(row.values, trial.values), *changed_settings(row.params, trial.params)]
    return "; ".join(f"{name} is {shown(now, name)}, and was {shown(before, name)}" for name in names[:MAX_DIFFERENCES])
