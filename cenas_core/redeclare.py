"""Opening a journal under a declaration that may have changed. Old results are kept, or the change is refused."""

import math
import uuid

import msgspec

from cenas_core import events as ev
from cenas_core.ledger import Ledger
from cenas_core.problem import Problem, Values

CHECKED = 1000  # trials, evenly spread, at which unchanged formulas are computed again
CARRY_OVER = (
    "To carry the results over, start a new journal, and for each done trial of read_journal(old).trials "
    "call opt.add(params, values) with the names and values that now apply"
)


def redeclare(ledger: Ledger, problem: Problem, declaration: ev.Declaration) -> list[ev.Event]:
    """The events that bring the ledger to this declaration; none if it is there already."""
    changed = msgspec.json.encode(ledger.declaration) != msgspec.json.encode(declaration)
    if changed and ledger.trials:
        _compare_names(ledger, problem)
    step = 1 if changed else len(ledger.trials) // CHECKED + 1
    computed: dict[int, Values] = {}
    for trial in ledger.trials[::step] if problem.known else []:
        recorded = trial.known | trial.values
        for name, value in problem.compute(trial.params).items():
            if not math.isfinite(value) or not math.isclose(value, recorded.get(name, value), rel_tol=1e-9):
                was = f", where the journal has {recorded[name]!r}" if name in recorded else ""
                raise ValueError(f"the formula {name!r} now gives {value!r} for trial {trial.id}{was}. {CARRY_OVER}")
            if name not in trial.known:
                computed.setdefault(trial.id, {})[name] = value
    if not changed:
        return []
    waiting = [point.params for point in ledger.enqueued if point.params in problem.space]
    return [
        ev.Declare(ev.FORMAT, ledger.search or uuid.uuid4().hex, declaration, computed),
        *(ev.Enqueue(ev.Point(params, problem.compute(params)), 1) for params in waiting),
    ]


def _compare_names(ledger: Ledger, problem: Problem) -> None:
    old, new = ledger.problem.space.variables, problem.space.variables
    # A variable that exists only under a new choice value leaves the old points whole.
    added = [n for n in new if n not in old and not _unreached(n, problem, ledger)]
    removed = [n for n in old if n not in new and any(n in trial._params for trial in ledger.trials)]
    if added or removed:
        raise ValueError(f"the journal's variables differ: {added} are new, and {removed} are gone. {CARRY_OVER}")
    done = [trial.values for trial in ledger.trials if trial.status == "done"]
    if lacking := [name for name in problem.told if any(name not in values for values in done)]:
        raise ValueError(f"the journal's results hold {ledger.problem.outcomes}, and lack {lacking}. {CARRY_OVER}")
    if told := [name for name in problem.told if any(name in trial.known for trial in ledger.trials)]:
        raise ValueError(f"in the journal {told} come from known formulas, and now they would be told. {CARRY_OVER}")


def _unreached(name: str, problem: Problem, ledger: Ledger) -> bool:
    when = problem.space.variables[name].when.items()
    points = (trial.params for trial in ledger.trials)
    return not any(all(parent in p and p[parent] in values for parent, values in when) for p in points)
