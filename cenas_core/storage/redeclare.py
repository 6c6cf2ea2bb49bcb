"""Opening a journal under a declaration that may have changed. Old results are kept, or the change is refused."""

import math
import uuid

from cenas_core.problem.definition import Problem, Values
from cenas_core.problem.formulas import Linear
from cenas_core.storage import events as ev
from cenas_core.storage.declaration import Declaration
from cenas_core.storage.ledger import Ledger
from cenas_core.trial import Trial

CARRY_OVER = (
    "To carry the results over, start a new journal, and for each done trial of read_journal(old).trials "
    "call opt.add(params, values) with the names and values that now apply"
)


def redeclare(ledger: Ledger, problem: Problem, declaration: Declaration) -> list[ev.Event]:
    """The events that bring the ledger to this problem; none if it is there already, whatever its strategy."""
    changed = ledger.declaration is None or not ledger.declaration.has_problem_of(declaration)
    if not changed and not problem.known:
        return []
    # A released trial has no result to keep. If it no longer fits, it is withdrawn when its turn comes.
    idle = [t for t in ledger.trials if t.retracted or t.status == "cancelled" or t.id in ledger.released]
    idle_ids = {trial.id for trial in idle}
    kept = [trial for trial in ledger.trials if trial.id not in idle_ids]
    if changed and kept:
        _compare_names(ledger.problem, problem, kept)
    computed: dict[int, Values] = {}
    if problem.known:
        for trial in kept:
            computed[trial.id] = _compare_formulas(problem, trial)
        for trial in idle:  # it may yet be run, under the formulas that then apply
            if changed and not trial.retracted and trial.params in problem.space:
                computed[trial.id] = _finite(problem.compute(trial.params))
    return restart(ledger, problem, declaration, {id: new for id, new in computed.items() if new}) if changed else []


def restart(ledger: Ledger, problem: Problem, declaration: Declaration, computed: dict[int, Values]) -> list[ev.Event]:
    """The events that start the strategy afresh. Enqueued points that still fit keep their places."""
    waiting = (_carried_over(point, problem) for point in ledger.queue.points)
    return [
        ev.Declare(ev.FORMAT, ledger.search or uuid.uuid4().hex, declaration, computed),
        *(ev.Enqueue(point, 1) for point in waiting if point),
    ]


def _carried_over(point: ev.Point, problem: Problem) -> ev.Point | None:
    if problem.allows(point.params):
        params = problem.space.check(point.params)
        return ev.Point(params, problem.compute(params))
    if not point.partial:
        return None
    try:
        problem.held(point.params)
    except TypeError, ValueError:
        return None
    return ev.Point(problem.space.check_some(point.params), partial=True)


def _finite(values: Values) -> Values:
    return {name: value for name, value in values.items() if math.isfinite(value)}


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
        formula = problem.known[name]
        rounding = formula.rounding(params) if isinstance(formula, Linear) else 0
        if not math.isfinite(value) or not math.isclose(value, recorded.get(name, value), abs_tol=rounding):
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
    new_outcomes = [name for name in problem.told if name not in before.outcomes]
    if lacking := [name for name in new_outcomes if any(name not in values for values in done)]:
        raise ValueError(f"the journal's results hold {before.outcomes}, and lack {lacking}. {CARRY_OVER}")
    if told := [name for name in problem.told if any(name in trial.known for trial in trials)]:
        raise ValueError(f"in the journal {told} come from known formulas, and now they would be told. {CARRY_OVER}")


def _reached(name: str, problem: Problem, trials: list[Trial]) -> bool:
    return any(problem.space.exists(name, trial.params) for trial in trials)


def outgrown(trial: Trial, problem: Problem) -> bool:
    """Whether a released trial of an earlier declaration can no longer be handed out."""
    if not problem.allows(trial.params) or any(name in trial.known for name in problem.told):
        return True
    known = problem.compute(trial.params)
    return not all(math.isclose(value, trial.known.get(name, math.nan)) for name, value in known.items())
