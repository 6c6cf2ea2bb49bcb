"""The commands that show results. They write nothing to the journal, and work while a search runs."""

import shlex
from pathlib import Path
from time import process_time, sleep
from typing import TYPE_CHECKING, Any

from cenas_core.cli.commands.output import csv_writer, remark
from cenas_core.cli.commands.words import pairs, settings
from cenas_core.cli.settings import journal_of, view_search
from cenas_core.cli.sheets.export import as_csv, fits_a_cell, trials_sheet
from cenas_core.cli.sheets.mistakes import Mistakes
from cenas_core.problem.definition import Problem
from cenas_core.problem.space import Params
from cenas_core.results.record import Record
from cenas_core.results.table import Trials, aligned, own_column
from cenas_core.trial import Trial, brief

if TYPE_CHECKING:
    from cenas_core.results.estimates import Estimate

WATCH_SECONDS = 1  # between looks at the journal
RELOAD_SECONDS = 10  # between a watched page's reloads


def trials(search: Path, status: str | None, csv: bool, output: Path | None, decimal: str) -> None:
    record = view_search(search)
    chosen = Trials(trial for trial in record.trials if status in (None, trial.status))
    if csv or output:
        _write_sheet(record.problem, chosen, output, decimal)
    elif chosen:
        print(chosen.table())
    else:
        remark(f"No trial to list in {record!r}")


def front(search: Path, csv: bool, output: Path | None, decimal: str) -> None:
    record = view_search(search)
    if not (csv or output):
        show_front(record)
        return
    _write_sheet(record.problem, best := record.front(), output, decimal)
    if not best:
        remark(f"The front is empty: {best.why_empty}")


def _write_sheet(problem: Problem, trials: Trials, output: Path | None, decimal: str) -> None:
    with csv_writer(output) as write:
        write(trials_sheet(problem, trials, decimal))
    if too_long := {key for trial in trials for key, value in trial.info.items() if not fits_a_cell(value)}:
        remark(
            f"Info too long for a spreadsheet's cell is left out, and stays in the journal: {brief(sorted(too_long))}"
        )


def show_front(record: Record, most: int | None = None) -> None:
    """Where the best result may owe its place to luck, the recommendation comes first."""
    if not (best := record.front()):
        remark(f"The front is empty: {best.why_empty}")
        return
    estimates = record.estimates()
    if estimates.noisy:
        trial = estimates.ranking()[0]
        print("The results are noisy, so the best one below may have been lucky.")
        print(_recommendation(trial, estimates.predict(trial.params)), end="\n\n")
    print(best.table(most))


def recommend(search: Path, csv: bool, output: Path | None, decimal: str) -> None:
    record = view_search(search)
    trial = record.recommend()
    try:
        prediction = record.predict(trial.params)
    except ValueError:  # the results are too few for a model, and this is simply the best of them
        prediction = {}
    if csv or output:
        id = own_column("id", [*record.problem.space.names, *record.problem.outcomes])
        _write_predictions(
            [id, *record.problem.space.names], [{id: trial.id} | trial.params], [prediction], output, decimal
        )
    else:
        print(_recommendation(trial, prediction))


def _recommendation(trial: Trial, prediction: dict[str, Estimate]) -> str:
    point = shlex.join(f"{brief(name)}={brief(value)}" for name, value in trial.params.items())
    measured = "measured" if trial.repeats == 1 else f"measured (mean of {trial.repeats})"
    rows = [["", "expected (90% interval)", measured]]
    for name, value in trial.values.items():
        if name not in trial.known:
            rows.append([brief(name), str(prediction.get(name, "too few results")), brief(value)])
        else:
            rows.append([brief(name), brief(value), ""])
    return f"Recommended: trial {trial.id}, at {point}\n{aligned(rows)}"


def predict(search: Path, params: list[str], csv: bool, output: Path | None, decimal: str) -> None:
    record = view_search(search)
    problem = record.problem
    if from_file := len(params) == 1 and "=" not in params[0] and Path(params[0]).suffix != "":
        points = _points_in(Path(params[0]), problem)
    else:
        points = [problem.space.check(settings(problem.space, pairs(params)), strict=False)]
    predictions = record.estimates().predict_many(points)
    if any(point not in problem.space for point in points):
        remark("Some settings are outside the bounds or off the grid. Beyond the bounds, an estimate is a guess.")
    for name in dict.fromkeys(name for point in points for name in problem.broken(problem.compute(point))):
        remark(f"Some settings break the limit on {name}. The search does not go there, so an estimate is a guess.")
    if csv or output:
        _write_predictions(problem.space.names, points, predictions, output, decimal)
    elif from_file:
        titles = [*problem.space.names, *predictions[0]]
        rows = (point | prediction for point, prediction in zip(points, predictions, strict=True))
        print(aligned([list(map(brief, titles)), *([brief(row.get(title, "")) for title in titles] for row in rows)]))
    else:
        estimates = ([brief(name), str(estimate)] for name, estimate in predictions[0].items())
        print(aligned([["", "expected (90% interval)"], *estimates]))


def _points_in(path: Path, problem: Problem) -> list[Params]:
    from cenas_core.cli.sheets.rows import completed, read_sheet

    mistakes, points = Mistakes(), []
    try:
        sheet = read_sheet(path, problem, mistakes, titles={}, decimal=None, encoding=None, results=False)
        for row in sheet.rows:
            if row.params:
                point, faults = completed(problem.space, row.params, {})
                points.append(point)
                for name, fault in faults.items():
                    mistakes.note(row.number, fault, sheet.title(name))
        mistakes.raise_any()
        if not points:
            raise ValueError("it has no row of settings")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return points


def _write_predictions(
    titles: list[str], points: list[Params], predictions: list[dict[str, Estimate]], output: Path | None, decimal: str
) -> None:
    """No column has an outcome's own name, so that `add` cannot take an estimate for a measurement."""

    def cells(prediction: dict[str, Estimate]) -> dict[str, Any]:
        parts = ("mean", "low", "high")
        return {f"{name}_{part}": getattr(estimate, part) for name, estimate in prediction.items() for part in parts}

    rows = (point | cells(prediction) for point, prediction in zip(points, predictions, strict=True))
    with csv_writer(output) as write:
        write(as_csv([*titles, *cells(predictions[0])], rows, decimal))


def report(search: Path, output: Path, watch: bool) -> None:
    from cenas_core.report import write_report

    def write(**options: Any) -> Path:
        return write_report(view_search(search), output, title=search.name, **options)

    if not watch:
        print(write())
        return
    files = [search, journal_of(search)]
    shown = _state(files)
    print(write(reload=RELOAD_SECONDS), flush=True)
    remark("The page follows the search until you press Ctrl-C.")
    try:
        while True:
            sleep(WATCH_SECONDS)
            if (state := _state(files)) != shown:
                shown, start = state, process_time()
                try:
                    write(reload=RELOAD_SECONDS)
                except (OSError, ValueError) as error:  # such as a TOML file that is half edited
                    remark(f"The page stays as it was: {error}")
                sleep(4 * (process_time() - start))  # the cores belong to the evaluations
    except KeyboardInterrupt:
        write()  # the last page does not reload itself


def _state(files: list[Path]) -> list[tuple[int, int] | None]:
    stats = (file.stat() if file.exists() else None for file in files)
    return [(stat.st_mtime_ns, stat.st_size) if stat else None for stat in stats]
