"""`cenas add`: the rows of a CSV file become results, each of them once."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import attrs

from cenas_core.cli import sheet
from cenas_core.cli.columns import Columns
from cenas_core.cli.text import read_text, undecoded
from cenas_core.optimizer import Optimizer
from cenas_core.problem.definition import Problem, Values
from cenas_core.problem.space import Params, unknown
from cenas_core.problem.variables import Choice
from cenas_core.trial import Trial, brief

MAX_MEBIBYTES = 32
SHOWN = 10  # rows that may be corrections
NOTHING = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "none", "null"}
DONE = {"", "done", "complete", "completed", "finished", "ok", "success"}
FAILED = {"failed", "fail", "error", "crashed"}
OPEN = {"pending", "running", "waiting", "planned"}
VOID = {"pruned", "retracted"}  # whatever values they have are not the point's result
SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum|average|avg|mean|median|min(imum)?|max(imum)?", re.I)


@attrs.frozen
class Row:
    params: Params
    values: Values | None  # None for a failure
    info: dict[str, Any]


def add_results(opt: Optimizer, path: Path, decimal: str | None, encoding: str | None) -> str:
    """Adds the file's new rows, and says what became of all of them. A row for a pending trial is its result."""
    text = ""
    try:
        text = read_text(path, MAX_MEBIBYTES, encoding)
        reader = _Reader(opt.declared, text, decimal)
        read = [reader.read(number, cells, path.name) for number, cells in reader.rows]
    except ValueError as error:
        hint = " The file is not UTF-8: give --encoding, such as cp1252." * (undecoded(text) and "\0" not in text)
        raise ValueError(f"{path}: {error}\nNothing was added.{hint}") from None
    rows, told = [row for row in read if row], opt.declared.told
    with opt.locked():  # two commands with one file add it once
        unmatched: dict[str, list[Trial]] = {}  # the results that no row has yet been found for, oldest last
        for trial in reversed(opt.trials):
            if trial.status != "pending":
                unmatched.setdefault(_fingerprint(trial, told), []).append(trial)
        waiting: dict[str, list[Trial]] = {}
        for trial in opt.pending:
            waiting.setdefault(_digest(trial.params), []).append(trial)
        new, answers = [], []
        for row in rows:
            key = _digest(row.params, row.values)
            if unmatched.get(key):
                unmatched[key].pop()
            else:
                row.info["fingerprint"] = key
                asked = waiting.get(_digest(row.params))
                answers.append((asked.pop(0), row)) if asked else new.append(row)
        opt.add_many((row.params, row.values, row.info) for row in new)
        for trial, row in answers:
            opt.tell(trial, row.values, row.info) if row.values is not None else opt.fail(trial, info=row.info)
    added = [*new, *(row for _, row in answers)]
    counts = {
        "Failures among them": sum(row.values is None for row in added),
        "Results of pending trials among them": len(answers),
        "Already in the journal": len(rows) - len(added),
        "Left out as empty, unfinished, pruned or retracted": len(read) - len(rows),
        "Rows of units": reader.units,
    }
    summary = " ".join([f"Added: {len(added)}.", *(f"{what}: {n}." for what, n in counts.items() if n)])
    return "\n".join([summary, *_corrections(added, (t for trials in unmatched.values() for t in trials), told)])


def _corrections(added: list[Row], absent: Iterable[Trial], told: list[str]) -> list[str]:
    """A new row may correct a result that the file lacks: one of its point, or one with its values from its place.

    It may as well be a repeat of the experiment, so only the user can retract the other.
    """
    earlier: dict[tuple[str, str], Trial] = {}
    for trial in absent if added else ():
        if not trial.retracted:
            earlier["", _digest(trial.params)] = trial
            earlier[str(trial.info.get("added_from")), _digest(_told(trial, told))] = trial
    pairs: dict[int, str] = {}
    for row in added if earlier else ():
        place = row.info["added_from"]
        if old := earlier.get(("", _digest(row.params))) or earlier.get((place, _digest(row.values))):
            pairs.setdefault(old.id, f"  {brief(place, 200)} and {old!r:.300}")
    if not pairs:
        return []
    return [
        "These rows may correct earlier results. Both count until you withdraw one with: cenas retract SEARCH ID",
        *list(pairs.values())[:SHOWN],
        *[f"  and the rows for trials {list(pairs)[SHOWN:]!r:.1000}"] * (len(pairs) > SHOWN),
    ]


def _told(trial: Trial, told: list[str]) -> Values | None:
    values = trial.values
    return {name: values[name] for name in told} if values else None


def _digest(*parts: dict[str, Any] | None) -> str:
    """Twelve digits, since a spreadsheet that saves a file again drops the last ones."""
    spelt = [{k: f"{v + 0.0:.12g}" if type(v) is float else v for k, v in sorted((p or {}).items())} for p in parts]
    return hashlib.sha256(ascii(spelt).encode()).hexdigest()[:16]


def _fingerprint(trial: Trial, told: list[str]) -> str:
    """A retracted trial has lost its values, and must not come back when its file is added again."""
    if trial.retracted:
        return str(trial.info.get("fingerprint"))
    return _digest(trial.params, _told(trial, told))


class _Reader:
    def __init__(self, problem: Problem, text: str, decimal: str | None) -> None:
        self.problem, columns = problem, Columns(problem)
        delimiter, header, rows = sheet.find_table(text, columns.score)
        self.place, self.status = columns.locate(header), columns.status
        self.titles = list(map(sheet.tidy, header))
        self.notes = [j for j, title in enumerate(self.titles) if title and j not in self.place.values()]
        tidied = ((number, list(map(sheet.tidy, row))) for number, row in rows)
        self.choices = {n: _spellings(v) for n, v in problem.space.variables.items() if isinstance(v, Choice)}
        self.rows = [(number, row) for number, row in tidied if row != self.titles and not self._is_comment(row)]
        self.units = int(len(self.rows) > 1 and self._is_units(self.rows[0][1]))
        del self.rows[: self.units]
        if self.rows and 0 not in self.place.values():
            (_, first), (number, last) = self.rows[0], self.rows[-1]
            if SUMMARY.fullmatch(last[0]) and not SUMMARY.fullmatch(first[0]):
                raise ValueError(f"row {number} is a summary ({last[0]!r}), not a result; delete it")
        texts = [n for n in self.choices if any(isinstance(v, str | tuple) for v in self._choice(n).values)]
        numeric = [j for name, j in self.place.items() if name not in (*texts, self.status)]
        cells = (row[j] for _, row in self.rows for j in numeric if j < len(row))
        self.numbers = sheet.Numbers(cells, delimiter, decimal)

    def _choice(self, name: str) -> Any:
        return self.problem.space.variables[name]

    def _is_comment(self, row: list[str]) -> bool:
        return row[0].startswith("# ") and not any(sheet.readings(cell) for cell in row[1:])

    def _is_units(self, row: list[str]) -> bool:
        cells = {name: row[j] for name, j in self.place.items() if j < len(row) and row[j]}
        chosen = any(_folded(cell) in self.choices.get(name, ()) for name, cell in cells.items())
        return not (
            chosen
            or self.status in cells
            or any(map(sheet.readings, cells.values()))
            or re.search(r"\d\d", "".join(cells.values()))
        )

    def read(self, number: int, row: list[str], source: str) -> Row | None:
        """None for a row that holds no result."""
        if any(row[len(self.titles) :]):
            raise ValueError(f"row {number} has {len(row)} cells, and the header {len(self.titles)}; quote any commas")
        row = row + [""] * (len(self.titles) - len(row))
        cells = {name: row[j] for name, j in self.place.items()}
        space, name = self.problem.space, self.status
        try:
            status = cells.get(name, "").lower()
            if status not in DONE | FAILED | OPEN | VOID:
                raise unknown("status", status, ["done", "failed", "pending"])
            if (
                not any(cells.values())
                or status in VOID
                or (status in OPEN and all(cells[n].lower() in NOTHING for n in self.problem.told))
            ):
                return None
            params: Params = {}
            for name in space.parents_first:
                cell, when = cells.get(name, ""), space.variables[name].when
                if not space.exists(name, params):
                    if cell.lower() not in NOTHING:
                        raise ValueError(f"leave it empty: {name!r} exists only when {when}")
                elif not cell and status in FAILED and not self.choices.get(name, {}).get(""):
                    return None  # an Optuna trial that failed before it had all its values
                else:
                    params[name] = self._value(name, cell)
            values = {}
            for name in self.problem.told if status not in FAILED else []:
                if cells[name].lower() in NOTHING - {"nan"}:
                    raise ValueError("there is no result; write NaN if the experiment failed, or delete the row")
                values[name] = self.numbers.read(cells[name])
        except (TypeError, ValueError) as error:
            title = self.titles[self.place[name]] if name in self.place else name
            raise ValueError(
                f"row {number}, column {title!r}{' (missing)' * (name not in self.place)}: {error}"
            ) from None
        failed = status in FAILED or not all(map(math.isfinite, values.values()))
        notes = {self.titles[j]: row[j] for j in self.notes if row[j]}
        return Row(params, None if failed else values, notes | {"added_from": f"{source}, row {number}"})

    def _value(self, name: str, cell: str) -> Any:
        variable = self.problem.space.variables[name]
        if not isinstance(variable, Choice):
            value = self.numbers.read(cell)
            for bound in (variable.low, variable.high) if not variable.low <= value <= variable.high else ():
                value = bound if math.isclose(value, bound, rel_tol=1e-14) else value  # saved with 15 digits
            return variable.check(value)
        matches = self.choices[name].get(cell) or self.choices[name].get(_folded(cell))
        if not matches and sheet.readings(cell):
            value = self.numbers.read(cell)
            matches = [v for v in variable.values if type(v) in (int, float) and math.isclose(v, value, rel_tol=1e-14)]
            matches = matches or [v for v in variable.values if type(v) is bool and v == value]
        if not matches:
            raise unknown("value", cell, list(map(str, variable.values))) if cell else ValueError("the cell is empty")
        if len(matches) > 1:
            raise ValueError(f"{cell!r} may be {matches[0]!r} or {matches[1]!r}")
        return matches[0]


def _folded(cell: str) -> str:
    return "\0" + unicodedata.normalize("NFKC", cell).casefold().replace(" ", "")


def _spellings(choice: Choice) -> dict[str, list[Any]]:
    """The values that a cell may mean, by its exact text and by its text without case or spaces. Numbers are read."""
    table: dict[str, list[Any]] = {}
    for value in choice.values:
        if type(value) not in (int, float):
            exact = {sheet.tidy(str(value)), sheet.tidy(sheet.as_cell(value))}
            loose = {str(list(value))} if isinstance(value, tuple) else set()
            for text in exact | set(map(_folded, exact | loose)):
                table.setdefault(text, []).append(value)
    if None in choice.values:  # pandas writes it as an empty cell
        table.setdefault("", [None])
    return table
