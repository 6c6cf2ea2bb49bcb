"""The lines of a table as rows of settings and results. Nothing here looks at the journal."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import attrs

from cenas_core.cli.sheets.cells import BLANKS, Setting
from cenas_core.cli.sheets.columns import Columns, Headers, split_unit
from cenas_core.cli.sheets.mistakes import Mistakes, listed
from cenas_core.cli.sheets.numbers import Numbers, readings
from cenas_core.cli.sheets.table import Line, Table, find_table
from cenas_core.cli.text import read_text, undecoded
from cenas_core.problem.definition import Problem, Values
from cenas_core.problem.space import Params, Space, unknown
from cenas_core.problem.variables import Choice

type RowStatus = Literal["pending", "done", "failed", "stopped", "cancelled", "retracted"]

MAX_MEBIBYTES = 64
NOT_UTF8 = "The file is not UTF-8. If its accents are misread, give --encoding, such as cp1252."
_WORDS: dict[RowStatus, list[str]] = {
    "pending": ["", "pending", "running", "waiting", "planned"],
    "done": ["done", "complete", "completed", "finished", "ok", "success"],
    "failed": ["failed", "fail", "error", "crashed"],
    "stopped": ["stopped", "pruned"],
    "cancelled": ["cancelled", "canceled", "cancel", "skipped"],
    "retracted": ["retracted"],
}
STATUSES = {word: status for status, words in _WORDS.items() for word in words}
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|average|avg|mean|median|min(imum)?|max(imum)?|sd|std|stdev):?", re.I)
_STARTS_LIKE_A_NUMBER = re.compile(r"(?!1 ?/)[-+<>~≈ ]*[.,]?\d")  # but 1/s is a unit


@attrs.define
class Row:
    number: int
    id: str  # as it is written; empty where there is none
    status: RowStatus  # "done" if it has a measurement and says nothing else
    params: Params
    values: Values  # the finite numbers only
    error: str
    curve: dict[int, Values]
    notes: dict[str, Any]


class Sheet:
    """The rows that have no mistake in them. The mistakes of the others go to `mistakes`."""

    def __init__(
        self, table: Table, columns: Columns, problem: Problem, decimal: str | None, mistakes: Mistakes
    ) -> None:
        self.columns, self._problem, self._mistakes = columns, problem, mistakes
        self._settings = {name: Setting(problem.space.variables[name], self._number) for name in columns.variables}
        lines = [line for line in table.lines if not _is_comment(line)]
        self.has_units = len(lines) > 1 and self._is_units(lines[0])
        lines = self._without_summaries(lines[self.has_units :])
        self._lines = self._of_header_width(lines, table.delimiter)
        self._places = {name: place for name, place in columns.variables.items() if self._is_numeric(name)}
        self._places |= columns.outcomes  # of the columns that hold numbers
        self._drop_units()
        self._numbers = Numbers(self._numeric_cells, table.delimiter, decimal)
        self.percentages = self._percentages()
        self.rows = [row for line in self._lines if (row := self._read(line))]
        self._lines.clear()  # they take more memory than the rows

    def title(self, name: str) -> str:
        """Of the column for a variable or an outcome."""
        place = self.columns.variables.get(name, self.columns.outcomes.get(name))
        return name if place is None else self.columns.titles[place]

    def _number(self, cell: str) -> float:
        return self._numbers.read(cell)

    def _is_numeric(self, name: str) -> bool:
        variable = self._problem.space.variables[name]
        return not isinstance(variable, Choice) or not any(isinstance(v, str | tuple) for v in variable.values)

    def _is_units(self, line: Line) -> bool:
        columns, cells = self.columns, dict(enumerate(line.cells))
        places = [*columns.variables.values(), *columns.outcomes.values(), columns.id or 0]
        return not (
            any(_STARTS_LIKE_A_NUMBER.match(cells.get(j, "")) or readings(cells.get(j, "")) for j in places)
            or any(cells.get(j) and self._settings[n].is_named_by(cells[j]) for n, j in columns.variables.items())
            or (columns.status is not None and cells.get(columns.status))
        )

    def _without_summaries(self, lines: list[Line]) -> list[Line]:
        """A total or an average below the table would pass for a result if its label stood in a column of notes."""

        def label(line: Line) -> str:
            place, cell = next((place, cell) for place, cell in enumerate(line.cells) if cell)
            return cell if _SUMMARY.fullmatch(cell) and place not in self.columns.variables.values() else ""

        while len(lines) > 1 and label(lines[-1]) and not label(lines[0]):
            last = lines.pop()
            self._mistakes.note(last.number, f"this is a summary ({label(last)!r}), not a result; delete it")
        return lines

    def _of_header_width(self, lines: list[Line], delimiter: str) -> list[Line]:
        """An unquoted decimal comma shifts the cells after it, even where that only pushes out an empty one."""
        width = len(self.columns.titles)
        commas_shift = delimiter == "," and any(len(line.cells) == width for line in lines)
        fitting = []
        for line in lines:
            beyond = line.cells[width:]
            if any(beyond) or (beyond and commas_shift):
                text = f"it has {len(line.cells)} cells, and the header {width}; put a cell with a comma in quotes"
                self._mistakes.note(line.number, text)
            else:
                line.cells.extend([""] * (width - len(line.cells)))
                fitting.append(line)
        return fitting

    def _drop_units(self) -> None:
        """Under `Yield (%)`, 80% is 80, and under `Temp [°C]`, 56 °C is 56."""
        for place in self._places.values():
            if unit := split_unit(self.columns.titles[place])[1]:
                for _, cells in self._lines:
                    if cells[place].endswith(unit) and readings(bare := cells[place].removesuffix(unit).strip()):
                        cells[place] = bare

    def _numeric_cells(self) -> Iterator[tuple[int, str]]:
        return ((number, cells[place]) for number, cells in self._lines for place in self._places.values())

    def _percentages(self) -> set[str]:
        """The names whose cells all have a percent sign. Where only some do, nobody can tell the others' scale."""
        names = set()
        for name, place in self._places.items():
            if signed := [line for line in self._lines if line.cells[place].endswith(("%", "％"))]:
                marked = {line.number for line in signed}
                plain = [n for n, cells in self._lines if n not in marked and _is_nonzero(cells[place])]
                if not plain:
                    names.add(name)
                for line in signed if plain else ():
                    text = f"it has a % sign, unlike {listed('row', plain[:5])}; write all of them in one way"
                    self._mistakes.note(line.number, text, self.title(name))
                    line.cells[place] = ""
        return names

    def _read(self, line: Line) -> Row | None:
        columns, (number, cells) = self.columns, line
        faults: list[tuple[int, Exception]] = []

        def attempt(read: Callable[[str], Any], place: int) -> Any:
            try:
                return read(cells[place])
            except (TypeError, ValueError) as error:
                faults.append((place, error))
                return None

        status: RowStatus = "pending" if columns.status is None else attempt(_status, columns.status)
        params: Params = {}
        for name, place in columns.variables.items():
            if self._holds_setting(name, cells[place], params):
                params[name] = attempt(self._settings[name].read, place)
        filled = ((name, place) for name, place in columns.outcomes.items() if cells[place].lower() not in BLANKS)
        measured = {name: attempt(self._number, place) for name, place in filled}
        reported = {step: attempt(self._number, place) for step, place in columns.steps.items() if cells[place]}
        for place, fault in faults:
            self._mistakes.note(number, fault, columns.titles[place])
        if faults:
            return None

        values = {name: value for name, value in measured.items() if math.isfinite(value)}
        error = "" if columns.error is None else cells[columns.error]
        if status in ("pending", "done"):
            if divergence := next((f"{name} is {v}" for name, v in measured.items() if name not in values), None):
                status, error = "failed", divergence
            else:
                status = "done" if values or (params and not self._problem.told) else "pending"
        elif status == "cancelled" and values:
            self._mistakes.note(number, "it is marked as cancelled, but has a result; clear one or the other")
            return None
        objective = next(iter(self._problem.objectives))
        curve = {step: {objective: value} for step, value in reported.items() if math.isfinite(value)}
        notes = {title: cells[place] for title, place in columns.notes.items() if cells[place]}
        id = "" if columns.id is None else cells[columns.id]
        return Row(number, id, status, params, values, error, curve, notes)

    def _holds_setting(self, name: str, cell: str, parents: Params) -> bool:
        """A blank is a setting only where it is a choice, and the variable exists."""
        if cell.lower() not in BLANKS and cell.lower() != "nan":
            return True
        return self._settings[name].is_named_by(cell) and self._problem.space.exists(name, parents)


def read_sheet(
    path: Path,
    problem: Problem,
    mistakes: Mistakes,
    titles: Mapping[str, str],
    decimal: str | None,
    encoding: str | None,
    results: bool = True,
) -> Sheet:
    """`titles` are those that the user gave for some columns. Without `results`, the file needs settings only."""
    text, headers = read_text(path, MAX_MEBIBYTES, encoding), Headers(problem, titles, results)
    if undecoded(text) and "\0" not in text:
        mistakes.advise(NOT_UTF8)
    try:
        table = find_table(text, headers.likeness)
        return Sheet(table, headers.locate(table.header), problem, decimal, mistakes)
    except ValueError as error:
        raise ValueError("\n".join([str(error), *mistakes.advice])) from None


def _status(cell: str) -> RowStatus:
    if cell.lower() not in STATUSES:
        raise unknown("status", cell.lower(), list(_WORDS))
    return STATUSES[cell.lower()]


def _is_comment(line: Line) -> bool:
    return line.cells[0].startswith("# ") and not any(map(readings, line.cells[1:]))


def _is_nonzero(cell: str) -> bool:
    return any(0 < abs(number) < math.inf for number in readings(cell).values())


def completed(space: Space, given: Params, asked: Params) -> tuple[Params, dict[str, str]]:
    """A whole point from the given settings, with the asked ones for blanks; and what is wrong, by variable."""
    if len(given) == len(space) and not space.conditional.any():
        return given, {}
    params: Params = {}
    faults: dict[str, str] = {}
    for name in space.parents_first:
        if not space.exists(name, params):
            if name in given and not faults:
                faults[name] = f"leave it empty: {name!r} exists only when {space.variables[name].when}"
        elif name in given or name in asked:
            params[name] = given[name] if name in given else asked[name]
        else:
            faults[name] = "the setting is missing"
    return params, faults
