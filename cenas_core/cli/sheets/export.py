"""Writing CSV that a spreadsheet opens safely, and that `cenas add` reads back."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cenas_core.problem.definition import Problem
from cenas_core.results.table import Trials, own_column
from cenas_core.spreadsheet import spreadsheet_text
from cenas_core.trial import Trial

LONGEST_CELL = 32_767  # characters, in Excel. A longer one spills into the rows below


def as_cell(value: Any, decimal: str = "point") -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe, which keeps it text."""
    if type(value) in (int, float):
        return repr(value).replace(".", ",") if decimal == "comma" else repr(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if decimal == "comma":  # a spreadsheet that expects commas starts a cell after each of them
        return ",".join(map(spreadsheet_text, text.split(",")))
    return spreadsheet_text(text)


def fits_a_cell(value: Any) -> bool:
    return len(as_cell(value)) <= LONGEST_CELL


def as_csv(titles: Sequence[str], rows: Iterable[Mapping[str, Any]], decimal: str) -> str:
    """With decimal commas the cells are separated by semicolons, as spreadsheets in those languages expect."""
    writer = csv.writer(text := io.StringIO(), delimiter=";" if decimal == "comma" else ",")
    writer.writerow(as_cell(title, decimal) for title in titles)
    writer.writerows([as_cell(row[title], decimal) if title in row else "" for title in titles] for row in rows)
    return text.getvalue()


def blank_sheet(problem: Problem, trials: Iterable[Trial], decimal: str) -> str:
    """A row of settings for each trial, with empty cells for what is to be measured."""
    names = [*problem.space.names, *problem.outcomes]
    id, status, comment = (own_column(key, names) for key in ("id", "status", "comment"))
    titles = [id, *problem.space.names, *problem.told, status, comment]
    return as_csv(titles, ({id: trial.id} | trial.params for trial in trials), decimal)


def trials_sheet(problem: Problem, trials: Trials, decimal: str) -> str:
    """A column for every outcome and variable, and then for whatever else any trial has: seconds, info and so on."""
    names = [*problem.outcomes, *problem.space.names]
    id, status, error = (own_column(key, names) for key in ("id", "status", "error"))
    rows = trials.rows()
    titles = list(dict.fromkeys([id, status, *names, error, *(rows[0] if rows else ())]))

    def cells(trial: Trial, row: dict[str, Any]) -> dict[str, Any]:
        # The last report of a running trial stays out, since it would be read back as its result.
        hidden = trial.latest.keys() - trial.known.keys() if trial.status == "pending" else ()
        shown = {
            title: value
            for title, value in row.items()
            if value is not None and title not in hidden and fits_a_cell(value)
        }
        return shown | trial.params | {id: trial.id, status: "retracted" if trial.retracted else trial.status}

    return as_csv(titles, map(cells, trials, rows, strict=True), decimal)
