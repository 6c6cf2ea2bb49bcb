"""The commands that record what became of trials."""

import math
import warnings
from pathlib import Path
from typing import Any

from cenas_core.cli.commands.output import remark
from cenas_core.cli.commands.words import number, pairs, settings
from cenas_core.cli.settings import open_search
from cenas_core.cli.sheets.mistakes import listed
from cenas_core.cli.sheets.typos import OddSettings, odd_results
from cenas_core.optimizer import Optimizer
from cenas_core.problem.definition import Problem
from cenas_core.trial import Trial


def tell(
    search: Path,
    id: int,
    values: list[str],
    params: list[str],
    info: list[str],
    seconds: float | None,
    step: int | None,
    correct: bool,
    force: bool,
) -> None:
    opt, texts, facts = open_search(search), pairs([*values, *params]), pairs(info) or None
    problem = opt.declared
    made = settings(problem.space, {name: text for name, text in texts.items() if name in problem.space.variables})
    told = _measurements(problem, {name: text for name, text in texts.items() if name not in made})
    if not force and (odd := [f"{name}: {why}" for name, why in OddSettings(problem.space, opt.trials).find(made)]):
        raise ValueError(f"{'; '.join(odd)}. If that is no typing mistake, give --force")
    if step is not None:
        if opt.steps is None:
            raise ValueError(f"--step needs steps, the number in a full evaluation; write steps = 50 in {search}")
        if made or correct:
            raise ValueError("--step takes outcomes only; give settings and corrections in a tell without it")
        goes_on = opt.report(id, step, told, facts, seconds=seconds)
        print("continue" if goes_on else opt.trials[id].status)
        return
    with opt.locked(), warnings.catch_warnings(action="ignore"):  # odd settings were named above
        trial = opt.trials[id] if 0 <= id < len(opt.trials) else None
        if trial and correct:
            blanks = dict.fromkeys(problem.told) if told and trial.status != "done" else {}
            opt.correct(trial, blanks | told or None, facts, params=made)
        else:
            if trial:
                _require_tellable(problem, trial, told)
            opt.tell(id, told, facts, params=made or None, seconds=seconds)
    _comment(opt, opt.trials[id], told, force)


def _measurements(problem: Problem, texts: dict[str, str]) -> dict[str, float | None]:
    told: dict[str, float | None] = {}
    for name, text in texts.items():
        try:
            told[name] = number(text) if text else None
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    problem.read(told, partial=True)  # raises for a name that is no outcome
    return told


def _require_tellable(problem: Problem, trial: Trial, told: dict[str, float | None]) -> None:
    """The optimizer checks these too, but its advice is for Python."""
    if trial.status != "pending" and not trial.missing:
        raise ValueError(f"trial {trial.id} is already {trial.status}; to replace its result, give --correct")
    held = trial.values
    if changed := [name for name, value in told.items() if name in held and value not in (None, held[name])]:
        raise ValueError(f"trial {trial.id} has another value for {changed} already; to replace it, give --correct")
    if trial.status == "pending" and (lacking := [name for name in problem.told if name not in told]):
        raise ValueError(f"the result lacks {lacking}; if that is not measured yet, write {lacking[0]}= with no value")
    if trial.status == "pending" and all(value is None for value in told.values()):
        raise ValueError("no outcome has a value; a trial without a result stays pending, or you can fail it")


def _comment(opt: Optimizer, trial: Trial, told: dict[str, Any], force: bool) -> None:
    """A script may be telling, and could not try again. So an odd result is named, but kept."""
    if trial.error:
        remark(f"Trial {trial.id} counts as failed: {trial.error}.")
        return
    others = [other.values for other in opt.trials if other.id != trial.id]
    for name, value in told.items():
        if value is not None and math.isfinite(value) and not force:
            for reason in odd_results([value], [values[name] for values in others if name in values]).values():
                remark(f"{name}: {reason}. If that is a typing mistake, tell it again with --correct.")


def add(search: Path, file: Path, column: list[str], **options: Any) -> None:
    from cenas_core.cli.sheets.add import Options, add_sheet

    print(add_sheet(open_search(search), file, Options(columns=pairs(column), **options)))


def fail(search: Path, id: int, reason: list[str]) -> None:
    open_search(search).fail(id, " ".join(reason) or "failed")


def release(search: Path, id: int) -> None:
    open_search(search).release(id)


def retract(search: Path, id: int, reason: list[str]) -> None:
    open_search(search).retract(id, " ".join(reason) or "retracted")


def cancel(search: Path, ids: list[int], pending: bool) -> None:
    if not (ids or pending):
        raise ValueError("give the ids of the trials to cancel, or --pending for all that are pending")
    opt = open_search(search)
    with opt.locked():
        ids = ids + [trial.id for trial in opt.pending if pending]
        opt.cancel(ids)
    print(f"Cancelled: {listed('trial', ids)}." if ids else "No trial is pending.")


def retry(search: Path, ids: list[int], timed_out: bool, failed: bool) -> None:
    from cenas_core.runner import evaluator

    if not (ids or timed_out or failed):
        raise ValueError("give the ids of the trials to retry, or --timed-out, or --failed")
    opt = open_search(search)
    with opt.locked():
        failures = [trial for trial in opt.trials if trial.status == "failed" and not trial.retracted]
        ids = ids + [trial.id for trial in failures if failed or (timed_out and evaluator.timed_out(trial))]
        opt.retry(ids)
    print(f"The next ask or run hands out {listed('trial', ids)} again." if ids else "There is no such trial to retry.")
