"""Which trial each row of a sheet is about, and what the row changes. A sheet can be added any number of times.

A row finds its trial by its id, or else by its settings. It may close a pending trial, fill in blanks, or say nothing
new. Where it contradicts the journal, only the user knows which is right.
"""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence

import attrs
import numpy as np

from cenas_core.cli.sheets.compare import (
    MAX_CANDIDATES,
    ROUNDED_SETTING,
    Action,
    agreement,
    changed_settings,
    differences,
    key,
    widths,
)
from cenas_core.cli.sheets.ids import FOREIGN_ID, named_trials
from cenas_core.cli.sheets.mistakes import Mistakes, listed
from cenas_core.cli.sheets.origins import Suspects, file_of, place
from cenas_core.cli.sheets.rows import Row, Sheet, completed
from cenas_core.problem.definition import Problem
from cenas_core.trial import Trial

SAVED = 1e-8  # the share of its range by which a spreadsheet may change a setting in saving it

CORRECT = "If the sheet is right, add it with --correct. If the journal is, change the sheet back."
REPEAT = "If a row without an id is a new experiment, add the sheet with --repeat, and both results count."


@attrs.define
class Match:
    row: Row
    action: Action
    trial: Trial | None = None


class Matcher:
    """Matches one sheet, whose file is named `source`. `correct` and `repeat` say how to take a contradiction."""

    def __init__(
        self, problem: Problem, trials: list[Trial], source: str, mistakes: Mistakes, correct: bool, repeat: bool
    ) -> None:
        self._problem, self._trials, self._source, self._mistakes = problem, trials, source, mistakes
        self._correct, self._repeat = correct, repeat
        self._widths = widths(problem.space)
        self._free = {trial.id: trial for trial in trials}  # those that no row has claimed
        self._matches: list[Match] = []
        self.remarks: list[str] = []

    def match(self, sheet: Sheet) -> list[Match]:
        """An entry for each row that has no mistake, in the sheet's order."""
        rows = self._match_by_id(sheet)
        if rows and self._free:
            rows = self._match_by_point(rows)
        if rows and self._free:
            rows = self._match_rounded(rows)
        self._match_edited(rows)
        return sorted(self._matches, key=lambda match: match.row.number)

    def _settle(self, row: Row, action: Action, trial: Trial | None = None) -> None:
        if action is Action.KEEP and trial and self._has_new_notes(row, trial):
            action = Action.CORRECT
        self._matches.append(Match(row, action, trial))
        if trial:
            del self._free[trial.id]

    def _has_new_notes(self, row: Row, trial: Trial) -> bool:
        """Numbers typed beside a failure are no result, but they are kept. Other notes change with `correct`."""
        if trial.retracted:
            return False
        if row.status == "failed":
            return not row.values.items() <= trial.info.items()
        is_own_row = row.status == "done" and file_of(trial) == self._source
        return self._correct and is_own_row and not row.notes.items() <= trial.info.items()

    def _refuse(self, row: Row, trial: Trial, *advice: str) -> None:
        del self._free[trial.id]
        self._mistakes.note(row.number, f"it differs from trial {trial.id} of the journal: {differences(row, trial)}")
        for sentence in advice:
            self._mistakes.advise(sentence)

    def _match_by_id(self, sheet: Sheet) -> list[Row]:
        """Like each step after it, it returns the rows that it leaves open."""
        named = named_trials(sheet.rows, self._trials, self._widths)
        if named is None:
            self.remarks.append("The ids in the sheet are not this search's, so its rows are found by their settings.")
        claims: dict[int, Row] = {}
        left = []
        for row in sheet.rows:
            trial = named.get(row.number) if named else None
            if row.status == "pending" or (not trial and row.status in ("cancelled", "retracted")):
                self._settle(row, Action.SKIP)
            elif not self._complete(row, trial, sheet):
                continue
            elif not trial:
                left.append(row)
            elif (first := claims.setdefault(trial.id, row)) is row:
                self._match_named(row, trial)
            elif (first.status, first.params, first.values) == (row.status, row.params, row.values):
                self._settle(row, Action.KEEP)
            else:
                self._mistakes.note(row.number, f"row {first.number} has the same id; clear the id of a repeat")
        return left

    def _complete(self, row: Row, trial: Trial | None, sheet: Sheet) -> bool:
        """Gives the row a whole point, and says whether it could."""
        held = trial.params if trial else {}
        for name in held.keys() & row.params.keys() & self._widths.keys() if held else ():
            if abs(row.params[name] - held[name]) <= SAVED * self._widths[name]:
                row.params[name] = held[name]  # so that a mixture still adds up
        row.params, faults = completed(self._problem.space, row.params, held)
        if faults and sheet.columns.from_optuna and row.status != "done":
            self._settle(row, Action.SKIP)  # it ended before it had drawn all its values
            return False
        for name, fault in faults.items():
            is_stranger = row.id and not trial and name not in row.params
            text = f"{fault}, and no trial has the id {row.id!r:.40}" if is_stranger else fault
            self._mistakes.note(row.number, text, sheet.title(name))
        if row.id and not trial:
            row.notes[FOREIGN_ID] = row.id
        return not faults

    def _match_named(self, row: Row, trial: Trial) -> None:
        agreed = agreement(row, trial)
        is_void = trial.retracted or trial.status == "cancelled"
        if row.status == "retracted" and row.values and not agreed and trial.status != "done":
            self._mistakes.note(row.number, "it is marked as retracted, but has a new result; clear one or the other")
        elif trial.status == "pending":
            self._settle(row, Action.CLOSE, trial)
        elif row.status in ("cancelled", "retracted") and is_void:
            self._settle(row, Action.KEEP, trial)
        elif row.status == "retracted":
            self._settle(row, Action.RETRACT, trial)
        elif agreed and not changed_settings(row.params, trial.params, self._widths):
            self._settle(row, agreed, trial)
        elif not row.values and file_of(trial) not in ("", self._source):
            self._settle(row, Action.KEEP, trial)  # an older sheet, from before the experiment was tried again
        elif self._correct or is_void or (trial.status, row.status) == ("failed", "done"):  # no number is replaced
            self._settle(row, Action.CORRECT, trial)
        else:
            self._refuse(row, trial, CORRECT)

    def _match_by_point(self, rows: list[Row]) -> list[Row]:
        trials_at: dict[Hashable, list[Trial]] = defaultdict(list)
        for trial in self._free.values():
            trials_at[key(trial.params)].append(trial)
        rows_at: dict[Hashable, list[Row]] = defaultdict(list)
        for row in rows:
            rows_at[key(row.params)].append(row)
        left = []
        for point, group in rows_at.items():
            unequal = self._match_equal(group, trials_at[point]) if point in trials_at else group
            free = (trial for trial in trials_at.get(point, ()) if trial.id in self._free)
            candidates = iter(sorted(free, key=lambda trial: trial.complete))
            for some in itertools.batched(unequal, MAX_CANDIDATES, strict=False):
                left += self._match_among(some, list(itertools.islice(candidates, MAX_CANDIDATES)))
        return sorted(left, key=lambda row: row.number)

    def _match_equal(self, rows: list[Row], trials: list[Trial]) -> list[Row]:
        """Among the repeats of one point."""
        by_result: dict[Hashable, list[Trial]] = defaultdict(list)
        for trial in reversed(trials):
            by_result[self._result(trial)].append(trial)
        left = []
        for row in rows:
            if twins := by_result.get(key(row.values) if row.status == "done" else row.status):
                self._settle(row, Action.KEEP, twins.pop())
            else:
                left.append(row)
        return left

    def _result(self, trial: Trial) -> Hashable:
        values = trial.retracted_values or trial.values
        return key({name: values[name] for name in self._problem.told if name in values}) if values else trial.status

    def _match_among(self, rows: Sequence[Row], trials: Sequence[Trial]) -> list[Row]:
        """Pairs as many rows as can be with trials that agree with them or wait for them, by most shared values."""
        actions = [[Action.CLOSE if t.status == "pending" else agreement(row, t) for t in trials] for row in rows]
        if not any(map(any, actions)):
            return list(rows)
        shared = np.array([[len(row.values.keys() & trial.values.keys()) for trial in trials] for row in rows])
        ended = np.array([trial.status != "pending" for trial in trials])
        merit = np.array(actions, bool) * (len(rows) * (shared.max() + 2) + shared + ended)
        if len(rows) == 1:
            partners = {0: int(merit.argmax())}
        else:
            from scipy.optimize import linear_sum_assignment

            partners = dict(zip(*linear_sum_assignment(merit, maximize=True), strict=True))
        left = []
        for i, row in enumerate(rows):
            if i in partners and (action := actions[i][partners[i]]):
                self._settle(row, action, trials[partners[i]])
            else:
                left.append(row)
        return left

    def _match_rounded(self, rows: list[Row]) -> list[Row]:
        """For rows in which a spreadsheet has shortened the settings. The most varied variable narrows the search."""
        names = [name for name in self._widths if not self._problem.space.variables[name].when]
        if not names:
            return rows
        points = {id: trial.params for id, trial in self._free.items()}
        pivot = max(names, key=lambda name: len({params.get(name) for params in points.values()}))
        ordered = sorted((params[pivot], id) for id, params in points.items() if pivot in params)

        def candidates(row: Row) -> Iterator[Trial]:
            value = row.params[pivot]
            start = max(bisect.bisect(ordered, (value, 0)) - MAX_CANDIDATES // 2, 0)
            for other, id in ordered[start : start + MAX_CANDIDATES]:
                may_be = id in self._free and abs(value - other) <= ROUNDED_SETTING * abs(other)
                if may_be and not changed_settings(row.params, points[id]):
                    yield self._trials[id]

        return [left for row in rows for left in self._match_among([row], list(candidates(row)))]

    def _match_edited(self, rows: list[Row]) -> None:
        """A row that no trial accounts for is a new result, unless it looks like an edit of one that no row holds."""
        overlap = {file_of(match.trial) for match in self._matches if match.trial and match.action is Action.KEEP}
        absent = [trial for trial in self._free.values() if trial.status in ("done", "failed") and not trial.retracted]
        points = {row.number: key(row.params) for row in rows} if absent else {}
        visited = {key(trial.params) for trial in absent} if rows else set()
        # A file with new points is a new batch, in which an old point is a control. Any other may be a list of fixes.
        is_batch = not visited.issuperset(points.values())
        own_files = {self._source, *overlap} - {""}  # this one, under its present name and earlier ones
        related = [trial for trial in absent if file_of(trial) in own_files or not is_batch]
        suspects = Suspects(related if rows else [], self._result)
        repeats = []
        for row in rows:
            point, here = points.get(row.number), place(self._source, row)
            trial = None if self._repeat else suspects.take(row, point, here, anywhere=bool(overlap & own_files))
            if not trial:
                self._settle(row, Action.ADD)
                repeats += [row.number] if point in visited else []
            elif self._correct:
                self._settle(row, Action.CORRECT, trial)
            else:
                self._refuse(row, trial, CORRECT, REPEAT)
        if repeats:
            self.remarks.append(f"Earlier settings are repeated in {listed('row', repeats)}; all results count.")
        gone = [trial.id for trial in absent if trial.id in self._free and file_of(trial) == self._source]
        if gone and self._source in overlap:
            self.remarks.append(
                f"No row is left for {listed('trial', gone)}. A result counts until you retract it, so if you have "
                "changed its row into a new one, use `cenas retract`."
            )
