"""Opening a journal under a declaration that may have changed. Old results are kept, or the change is refused."""

import math
import uuid

import msgspec

from cenas_core.problem.definition import Problem, Values
from cenas_core.storage import events as ev
from cenas_core.storage.ledger import Ledger
from cenas_core.trial import Trial

CARRY_OVER = (
    "To carry the results over, start a new journal, and for each done trial of read_journal(old).trials "
    "call opt.add(params, values) with the names and values that now apply"
)


def redeclare(ledger: Ledger, problem: Problem, declaration: ev.Declaration) -> list[ev.Event]:
    """The events that bring the ledger to this declaration; none if it is there already."""
    changed = msgspec.json.encode(ledger.declaration) != msgspec.json.encode(declaration)
    # A released trial has no result to keep. If it no longer fits, it is withdrawn when its turn comes.
    kept = [t for t in ledger.trials if not t.retracted and t.id not in ledger.released]
    if changed and kept:
        _compare_names(ledger.problem, problem, kept)
    computed: dict[int, Values] = {}
    if problem.known:
        for trial in kept + [t for t in ledger.released.values() if t.params in problem.space]:
            if new := _compare_formulas(problem, trial):
                computed[trial.id] = new
    if not changed:
        return []
    waiting = [problem.space.check(p.params) for p in ledger.enqueued if problem.allows(p.params)]
    return [
        ev.Declare(ev.FORMAT, ledger.search or uuid.uuid4().hex, declaration, computed),
        *(ev.Enqueue(ev.Point(params, problem.compute(params)), 1) for params in waiting),
    ]


def _compare_formulas(problem: Problem, trial: Trial) -> Values:
    """Raises if a formula contradicts the journal. Returns the values of those that the trial lacks."""
    recorded, params = trial.known | trial.values, trial.params
    try:
        values = problem.compute(params)
    except Exception as error:
        if params not in problem.space and (trial.status != "done" or recorded.keys() >= problem.known.keys()):
            return {}  # a formula need not cover values that have left the space
        error.add_note(f"A known formula raised this for trial {trial.id} of the journal, at {params}")
        raise
    for name, value in values.items():
        if not math.isfinite(value) or not math.isclose(value, recorded.get(name, value), rel_tol=1e-9):
            was = f", where the journal has {recorded[name]!r}" if name in recorded else ""
            raise ValueError(f"the formula {name!r} now gives {value!r} for trial {trial.id}{was}. {CARRY_OVER}")
    return {name: value for name, value in values.items() if name not in trial.known}


def _compare_names(before: Problem, problem: Problem, trials: list[Trial]) -> None:
    old, new = before.space.variables, problem.space.variables
    # A variable that exists only under a new choice value leaves the old points whole.
    added = [name for name in new if name not in old and _reached(name, problem, trials)]
    removed = [name for name in old if name not in new and any(name in trial._params for trial in trials)]
    if added or removed:
        raise ValueError(f"the journal's variables differ: {added} are new, and {removed} are gone. {CARRY_OVER}")
    done = [trial.values for trial in trials if trial.status == "done"]
    if lacking := [name for name in problem.told if any(name not in values for values in done)]:
        raise ValueError(f"the journal's results hold {before.outcomes}, and lack {lacking}. {CARRY_OVER}")
    if told := [name for name in problem.told if any(name in trial.known for trial in trials)]:
        raise ValueError(f"in the journal {told} come from known formulas, and now they would be told. {CARRY_OVER}")


def _reached(name: str, problem: Problem, trials: list[Trial]) -> bool:
    return any(problem.space.exists(name, trial.params) for trial in trials)


def outgrown(trial: Trial, problem: Problem) -> bool:
    """Whether a released trial of an earlier declaration can no longer be handed out."""
    return not problem.allows(trial.params) or any(name in trial.known for name in problem.told)
