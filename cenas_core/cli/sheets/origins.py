"""Where a trial's result came from, and which trial an edited row without an id was before."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable

from cenas_core.cli.sheets.compare import MAX_CANDIDATES, Action, agreement, changed_settings, key
from cenas_core.cli.sheets.rows import Row
from cenas_core.trial import Trial

SOURCE = "added_from"  # the key in a trial's info for the file and row that it came from


def place(source: str, row: Row) -> str:
    return f"{source}, row {row.number}"


def file_of(trial: Trial) -> str:
    """The name of the file from which it came, if any."""
    return str(trial.info.get(SOURCE, "")).rpartition(", row ")[0]


class Suspects:
    """Trials that a row may have been before one of its cells was changed."""

    def __init__(self, trials: list[Trial], result: Callable[[Trial], Hashable]) -> None:
        self._by_place = {str(trial.info.get(SOURCE)): trial for trial in trials}
        self._at_point: dict[Hashable, list[Trial]] = defaultdict(list)
        self._with_result: dict[Hashable, list[Trial]] = defaultdict(list)
        for trial in trials:
            self._at_point[key(trial.params)].append(trial)
            self._with_result[result(trial)].append(trial)
        self._taken: set[int] = set()

    def take(self, row: Row, point: Hashable, here: str, anywhere: bool) -> Trial | None:
        """One with its settings, or else with its values and all settings but one: in its place, or `anywhere`."""
        if not self._at_point:
            return None
        in_place = [trial] if (trial := self._by_place.get(here)) else []
        at_point = self._at_point.get(point, [])
        while at_point and at_point[-1].id in self._taken:
            at_point.pop()
        same_values = self._with_result.get(key(row.values), [])[:MAX_CANDIDATES] if anywhere else []
        candidates = itertools.chain(
            (trial for trial in in_place if key(trial.params) == point),
            at_point[-1:],
            (trial for trial in [*in_place, *same_values] if _has_one_setting_changed(row, trial)),
        )
        if found := next((trial for trial in candidates if trial.id not in self._taken), None):
            self._taken.add(found.id)
        return found


def _has_one_setting_changed(row: Row, trial: Trial) -> bool:
    is_same_result = row.status == "done" and agreement(row, trial) is Action.KEEP
    return is_same_result and len(changed_settings(row.params, trial.params)) == 1
