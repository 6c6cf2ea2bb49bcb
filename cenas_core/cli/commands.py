"""A function for each command, whose parameters are its options. Each imports only what it needs."""

import json
import sys
from pathlib import Path

from cenas_core.cli.settings import open_search, view_search
from cenas_core.results.record import Record
from cenas_core.results.table import Trials
from cenas_core.trial import brief, last_line


def run(
    search: Path,
    program: list[str],
    budget: int | None,
    workers: int,
    timeout: float | None,
    time_limit: float | None,
    quiet: bool,
) -> None:
    from cenas_core.cli.program import Program
    from cenas_core.runner import loop

    opt = open_search(search)
    evaluator = Program(program, opt, workers, timeout)
    if unsent := evaluator.command.unsent:
        print(f"No argument gives the program {unsent!r:.300}; write {{{unsent[0]}}} or {{params}}.", file=sys.stderr)
    try:
        loop.run(opt, evaluator, budget, time_limit=time_limit, progress=not quiet)
    except RuntimeError as error:  # the advice is for a Python function
        advice = str(error).replace("catch it and return Failed(reason)", 'print {"error": "why"}')
        raise RuntimeError(advice.replace("all raised", "all failed")) from None
    if failed := [trial for trial in opt.trials if trial.status == "failed" and not trial.retracted]:
        last = failed[-1]
        logs = f" Its logs are in {last.info['dir']}" if "dir" in last.info else ""
        news = f"{len(failed)} failed. The last was trial {last.id}: {brief(last_line(last.error), 300)}.{logs}"
        if len(failed) == len(opt.trials):
            raise RuntimeError(f"all {news}")
        print(news, file=sys.stderr)
    _show(opt, opt.front(), most=60)


def ask(search: Path, n: int) -> None:
    for trial in open_search(search).ask_many(n):
        print(json.dumps({"id": trial.id, "params": trial.params}))


def tell(search: Path, id: int, values: list[str], info: list[str]) -> None:
    told = {}
    for name, text in _pairs(values).items():
        try:
            told[name] = float(text)
        except ValueError:
            raise ValueError(f"{name} must be a number with a decimal point, such as 0.93, not {text!r:.80}") from None
    opt = open_search(search, asking=False)
    opt.tell(id, told, _pairs(info) or None)
    if error := opt.trials[id].error:
        print(f"Trial {id} counts as failed: {error}.", file=sys.stderr)


def _pairs(words: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for word in words:
        name, _, value = word.partition("=")
        if not name or name == word:
            raise ValueError(f"write NAME=VALUE with no spaces, as in accuracy=0.93, not {word!r:.80}")
        if name in pairs:
            raise ValueError(f"{name!r} is given twice")
        pairs[name] = value
    return pairs


def fail(search: Path, id: int, reason: list[str]) -> None:
    open_search(search, asking=False).fail(id, " ".join(reason) or "failed")


def release(search: Path, id: int) -> None:
    open_search(search, asking=False).release(id)


def retract(search: Path, id: int, reason: list[str]) -> None:
    open_search(search, asking=False).retract(id, " ".join(reason) or "retracted")


def add(search: Path, file: Path, decimal: str | None, encoding: str | None) -> None:
    from cenas_core.cli.results import add_results

    print(add_results(open_search(search), file, decimal, encoding))


def front(search: Path, csv: bool) -> None:
    record = view_search(search)
    _show(record, record.front(), csv)


def trials(search: Path, status: str | None, csv: bool) -> None:
    record = view_search(search)
    _show(record, Trials(trial for trial in record.trials if status in (None, trial.status)), csv)


def _show(record: Record, trials: Trials, csv: bool = False, most: int | None = None) -> None:
    if csv:
        from cenas_core.cli.sheet import as_csv

        sys.stdout.buffer.write(as_csv(record.problem, trials).encode())
    elif trials:
        print(trials.table(most))
    else:
        print(f"No trial to list in {record!r}", file=sys.stderr)


def report(search: Path, output: Path) -> None:
    from cenas_core.report import write_report

    print(write_report(view_search(search), output, title=search.name))
