"""The commands that hand out trials."""

import json
from pathlib import Path

from cenas_core.cli.commands.output import csv_writer, remark
from cenas_core.cli.commands.reading import show_front
from cenas_core.cli.commands.words import pairs, settings
from cenas_core.cli.settings import open_search
from cenas_core.cli.sheets.export import blank_sheet
from cenas_core.trial import brief, last_line

MAX_SHOWN = 60  # rows of the front at the end of a run


def run(
    search: Path,
    program: list[str],
    budget: int | None,
    workers: int,
    timeout: float | None,
    time_limit: float | None,
    patience: int | None,
    confirm: int,
    quiet: bool,
) -> None:
    from cenas_core.cli.program import Program
    from cenas_core.runner import loop

    opt = open_search(search)
    evaluator = Program(program, opt, workers, timeout)
    if unsent := evaluator.command.unsent:
        remark(f"No argument gives the program {unsent!r:.300}; write {{{unsent[0]}}} or {{params}}.")
    loop.run(opt, evaluator, budget, time_limit=time_limit, patience=patience, confirm=confirm, progress=not quiet)
    trials = [trial for trial in opt.trials if trial.status != "cancelled"]
    if failed := [trial for trial in trials if trial.status == "failed" and not trial.retracted]:
        last = failed[-1]
        logs = f" Its logs are in {last.info['dir']}" if "dir" in last.info else ""
        news = f"{len(failed)} failed. The last was trial {last.id}: {brief(last_line(last.error), 300)}.{logs}"
        if len(failed) == len(trials):
            raise RuntimeError(f"all {news}")
        remark(news)
    show_front(opt, MAX_SHOWN)


def ask(search: Path, n: int, fixed: list[str], csv: bool, output: Path | None, decimal: str) -> None:
    opt = open_search(search)
    held = settings(opt.declared.space, pairs(fixed)) or None
    if csv or output:
        with csv_writer(output) as write:
            write(blank_sheet(opt.declared, trials := opt.ask_many(n, fixed=held), decimal))
    else:
        for trial in (trials := opt.ask_many(n, fixed=held)):
            print(json.dumps({"id": trial.id, "params": trial.params}))
    if len(trials) < n:
        remark(f"Only {len(trials)} new points were left.")


def enqueue(search: Path, params: list[str], repeats: int) -> None:
    opt = open_search(search)
    given = settings(opt.declared.space, pairs(params))
    opt.enqueue(given, repeats)
    left = [name for name, variable in opt.declared.space.variables.items() if name not in given and not variable.when]
    if repeats > 1 and left:
        remark(f"{left!r:.300} will be chosen anew for each of these trials. For true repeats, give every setting.")
