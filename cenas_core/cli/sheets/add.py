"""`cenas add`: the rows of a sheet become results, each of them once, and either all or none."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from cenas_core.cli.sheets.compare import Action, changed_values
from cenas_core.cli.sheets.matching import Match, Matcher
from cenas_core.cli.sheets.mistakes import Mistakes, listed
from cenas_core.cli.sheets.origins import SOURCE, place
from cenas_core.cli.sheets.rows import Row, Sheet, read_sheet
from cenas_core.cli.sheets.typos import OddSettings, odd_results
from cenas_core.cli.text import undecoded
from cenas_core.optimizer import Optimizer
from cenas_core.problem.definition import Problem
from cenas_core.problem.variables import Choice
from cenas_core.results.table import note, own_column
from cenas_core.trial import Trial

RECORDED = (Action.ADD, Action.CLOSE, Action.FILL, Action.CORRECT)
FORCE = "If these numbers are what was really set and measured, add the sheet with --force."


@attrs.frozen(kw_only=True)
class Options:
    decimal: str | None = None
    encoding: str | None = None
    columns: Mapping[str, str] = attrs.field(factory=dict)  # titles, by the names of variables and outcomes
    correct: bool = False
    repeat: bool = False
    force: bool = False


def add_sheet(opt: Optimizer, path: Path, options: Options) -> str:
    """Records what is new in the file, and says what became of all its rows."""
    problem, mistakes = opt.declared, Mistakes()
    try:
        sheet = read_sheet(path, problem, mistakes, options.columns, options.decimal, options.encoding)
        with opt.transaction(), warnings.catch_warnings(action="ignore"):  # odd settings are named here, by row
            trials = opt.trials
            matcher = Matcher(problem, trials, path.name, mistakes, options.correct, options.repeat)
            matches = matcher.match(sheet)
            news = [match for match in matches if match.action in RECORDED]
            for row, name, reason in () if options.force else _doubts(problem, trials, sheet, news):
                mistakes.note(row.number, f"{reason}; is it a typing mistake?", sheet.title(name))
                mistakes.advise(FORCE)
            mistakes.raise_any()
            for match in matches:
                try:
                    _record(opt, match, path.name)
                except ValueError as error:
                    mistakes.note(match.row.number, error)
            mistakes.raise_any()
    except ValueError as error:
        raise ValueError(f"{path}: {error}\nNothing was added.") from None
    return "\n".join([_counts(sheet, matches), *matcher.remarks, *_remarks(opt, sheet, news)])


def _doubts(problem: Problem, trials: list[Trial], sheet: Sheet, news: list[Match]) -> Iterator[tuple[Row, str, str]]:
    """The likely typing mistakes among the numbers that are about to be recorded: row, name and reason."""
    odd_settings = OddSettings(problem.space, trials)
    for match in news:
        for name, reason in odd_settings.find(match.row.params):
            yield match.row, name, reason
    for name, variable in problem.space.variables.items():
        if name in sheet.percentages and not isinstance(variable, Choice):
            cells = [(match.row, match.row.params[name]) for match in news if name in match.row.params]
            yield from _out_of_scale(name, cells, variable.high)

    replaced = {match.trial.id for match in news if match.trial and match.action is Action.CORRECT}
    results = [trial.values for trial in trials if trial.id not in replaced]
    measured = [(match.row, _fresh(match)) for match in news if match.row.status == "done"]
    for name in sheet.columns.outcomes if measured and not sheet.columns.from_optuna else ():
        cells = [(row, fresh[name]) for row, fresh in measured if name in fresh]
        earlier = [values[name] for values in results if name in values]
        if name in sheet.percentages:
            yield from _out_of_scale(name, cells, max(map(abs, earlier), default=0))
        odd = odd_results([value for _, value in cells], earlier)
        yield from ((row, name, odd[value]) for row, value in cells if value in odd)


def _out_of_scale(name: str, cells: list[tuple[Row, float]], usual: float) -> Iterator[tuple[Row, str, str]]:
    """Percentages that were read as fractions, where the other numbers of that name are plainly not fractions."""
    if usual > 2 * max([1, *(abs(value) for _, value in cells)]):
        for row, _ in cells:
            yield row, name, f"a % sign makes 80% into 0.8, but {name} otherwise reaches {usual:g}"


def _fresh(match: Match) -> dict[str, float]:
    """The row's measurements that its trial lacks or has differently."""
    values, held = match.row.values, match.trial.values if match.trial else {}
    changed = changed_values(values, held)
    return {name: value for name, value in values.items() if name not in held or name in changed}


def _record(opt: Optimizer, match: Match, source: str) -> None:
    row, trial, problem = match.row, match.trial, opt.declared
    if match.action is Action.RETRACT and trial:
        opt.retract(trial, row.error or "retracted")
    if match.action not in RECORDED:
        return
    info = row.notes | {SOURCE: place(source, row)}
    if trial and (remark := note(trial)):  # as `trials --csv` wrote it, and about to be out of date
        info = {title: text for title, text in info.items() if text != remark}
    seconds = _own_number(problem, info, "seconds")
    step = _own_number(problem, info, "step") if row.status == "stopped" else None
    if row.status == "failed":
        info |= row.values  # they are not its result, but they were measured
    values = dict.fromkeys(problem.told) | row.values

    if trial is None:
        curve = _curve(row, step, opt.steps)
        match.trial = opt.add(row.params, values if row.status == "done" else None, info, curve=curve, seconds=seconds)
    elif match.action is Action.FILL:
        opt.tell(trial, _fresh(match), info, seconds=seconds)
    elif match.action is Action.CORRECT and row.status == "done":
        opt.correct(trial, _fresh(match) if trial.status == "done" else values, info, params=row.params)
    elif row.status == trial.status == "failed" and not trial.retracted:
        opt.correct(trial, info=info, params=row.params)
    else:
        _end(opt, trial, row, info, seconds)


def _end(opt: Optimizer, trial: Trial, row: Row, info: dict[str, Any], seconds: float | None) -> None:
    """Ends the trial as the row says, whether or not it had ended in another way."""
    if trial.status in ("done", "stopped"):
        opt.retract(trial)
    if trial.status != "pending":
        opt.retry(trial)
    match row.status:
        case "done":
            opt.tell(trial, dict.fromkeys(opt.declared.told) | row.values, info, params=row.params, seconds=seconds)
        case "failed":
            opt.fail(trial, row.error or "failed", info, params=row.params, seconds=seconds)
        case "stopped" if row.values:
            raise ValueError("it is marked as stopped, but has a new result; clear one or the other")
        case "stopped":
            opt.stop(trial, row.error)
        case _:
            opt.cancel(trial, row.error or "cancelled")


def _own_number(problem: Problem, info: dict[str, Any], key: str) -> float | None:
    """Takes the seconds or the step, as `trials --csv` writes them, out of a row's notes."""
    title = own_column(key, [*problem.space.names, *problem.outcomes]) if key in info or f"trial_{key}" in info else ""
    if not info.get(title, "").replace(".", "", 1).isdecimal():
        return None
    return float(info.pop(title))


def _curve(row: Row, step: float | None, steps: int | None) -> dict[Any, Any] | None:
    """A row's reports, counted from 1 where Optuna's usually count from 0. A stopped row has at least its last."""
    curve: dict[Any, Any] = {number + (0 in row.curve): values for number, values in row.curve.items()} if steps else {}
    if row.status == "stopped" and not curve:
        return {int(step) if step and steps and row.values else None: row.values}
    return curve if curve and row.status != "failed" else None


def _counts(sheet: Sheet, matches: list[Match]) -> str:
    actions = Counter(match.action for match in matches)
    ends = Counter(match.row.status for match in matches if match.action in (Action.ADD, Action.CLOSE))
    closed = [match for match in matches if match.action is Action.CLOSE and match.row.status != "retracted"]
    counts = {
        "Failures among them": ends["failed"],
        "Stopped early among them": ends["stopped"],
        "Results of pending trials among them": sum(match.row.status != "cancelled" for match in closed),
        "Filled in": actions[Action.FILL],
        "Corrected": actions[Action.CORRECT],
        "Cancelled": ends["cancelled"] + ends["retracted"],
        "Retracted": actions[Action.RETRACT],
        "Already in the journal": actions[Action.KEEP],
        "Left out, without a result": actions[Action.SKIP],
        "Rows of units": int(sheet.has_units),
    }
    added = ends["done"] + ends["failed"] + ends["stopped"]
    return " ".join([f"Added: {added}.", *(f"{what}: {count}." for what, count in counts.items() if count)])


def _remarks(opt: Optimizer, sheet: Sheet, news: list[Match]) -> Iterator[str]:
    """What the user might not expect of the rows that were just recorded."""
    problem, columns = opt.declared, sheet.columns
    trials = [(match.row, match.trial) for match in news if match.trial]
    done = [(row, trial) for row, trial in trials if trial.status == "done"]
    absent = [name for name, v in problem.space.variables.items() if name not in columns.variables and not v.when]
    if absent and columns.notes and done:
        yield f"No column is named after {absent!r:.300}, so those settings are recorded as they were asked."
    for name in problem.told:
        if rows := [row.number for row, trial in done if name in trial.missing]:
            yield f"{name} is still missing in {listed('row', rows)}. Fill it in later, and add the sheet again."
    if rows := [row.number for row, trial in trials if trial.status == "failed" and row.values]:
        yield (
            f"The numbers in the failed {listed('row', rows)} are kept as notes only. "
            "If it did not fail, clear its status, and leave a missing value empty."
        )
    if rows := [row.number for row, trial in done if trial.outside]:
        yield f"The settings in {listed('row', rows)} are outside the bounds or off the grid, and are kept as they are."
    if rows := [row.number for row, _ in done if any(map(undecoded, row.notes.values()))]:
        yield f"Notes in {listed('row', rows)} are not UTF-8. To mend them, add again with --encoding cp1252 --correct."
    broken: dict[str, dict[int, float]] = {}
    for row, trial in done if problem.known_G.any() else ():
        for name in problem.broken(trial.known):
            broken.setdefault(name, {})[row.number] = trial.known[name]
    for name, values in broken.items():
        number, value = next(iter(values.items()))
        yield (
            f"The settings in {listed('row', list(values))} break the limit on {name}, which is {value:g} in row "
            f"{number}. Such a result is learnt from, but is not on the front."
        )
    if columns.id is not None and (waiting := [trial.id for trial in opt.pending]):
        yield f"Still pending: {listed('trial', waiting)}."
