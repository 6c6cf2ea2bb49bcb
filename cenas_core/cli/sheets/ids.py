"""Finding the trials of rows by their ids, if the ids are this search's and not a numbering of the user's own."""

from collections.abc import Sequence

from cenas_core.cli.sheets.compare import NEAR, key
from cenas_core.cli.sheets.rows import Row
from cenas_core.problem.space import Params
from cenas_core.trial import Trial

FOREIGN_ID = "id"  # the key in a trial's info for an id that named no trial when its row was added


def named_trials(rows: Sequence[Row], trials: Sequence[Trial], widths: dict[str, float]) -> dict[int, Trial] | None:
    """By row number. None if more ids name no trial than name one with settings like their row's."""
    rows = [row for row in rows if row.id and (row.params or row.status != "pending")]
    if not rows:
        return {}
    labelled = ((trial.info.get(FOREIGN_ID), trial) for trial in trials)
    added_as = {(id, key(trial.params)) for id, trial in labelled if isinstance(id, str)}
    named: dict[int, Trial] = {}
    strangers = alike = 0
    for row in rows:
        trial = _trial(row.id, trials)
        if trial is None or (added_as and (row.id, key(row.params)) in added_as):
            strangers += 1
        else:
            named[row.number] = trial
            alike += _is_near(row.params, trial.params, widths) or _is_near(row.params, trial.asked, widths)
    return None if named and strangers > alike else named


def _trial(id: str, trials: Sequence[Trial]) -> Trial | None:
    whole = id.removesuffix(".0")  # as pandas writes a column with a gap
    return trials[int(whole)] if whole.isdecimal() and len(whole) < 20 and int(whole) < len(trials) else None


def _is_near(given: Params, held: Params, widths: dict[str, float]) -> bool:
    return all(
        abs(value - held[name]) <= NEAR * widths[name] if name in widths else value == held[name]
        for name, value in given.items()
        if name in held
    )
