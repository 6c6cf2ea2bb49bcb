"""`run`: the loop of asking, evaluating and telling, which survives whatever an evaluation does."""

import math
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from cenas_core.optimizer import Lease, Optimizer
from cenas_core.plain import seconds, whole_number
from cenas_core.problem.space import Params
from cenas_core.runner.evaluator import Evaluator, Failed, Lost, Outcome, Result
from cenas_core.runner.signals import Signals
from cenas_core.trial import Exhausted, Trial

SUSPECT = 8  # first trials that must all raise before a run stops; two more for each further worker


def run(
    opt: Optimizer,
    evaluate: Callable[[Params], Any] | Evaluator,
    budget: int | None = None,
    *,
    time_limit: float | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    progress: bool = True,
) -> None:
    """Evaluates trials until the journal holds `budget`, `time_limit` seconds have passed, or no point is left.

    `evaluate` maps params to values or to a Result. It runs in this process, unless `workers` or `timeout` (seconds
    for one trial) is given. Or it is an Evaluator, which is closed at the end.
    """
    from cenas_core.runner.progress import Progress  # here, since tqdm and psutil would add a fifth to the import

    if not isinstance(opt, Optimizer):
        raise TypeError(f"run takes an Optimizer and then what evaluates its trials, not {opt!r:.80}")
    deadline = time.monotonic() + seconds(time_limit, "time_limit")
    most = math.inf if budget is None else whole_number(budget, "budget")
    evaluator = _evaluator(evaluate, workers, timeout)
    with Signals() as signals, opt.lease() as lease, Progress(opt, budget, progress) as bar:
        loop = _Loop(opt, lease, evaluator, bar.count)
        try:
            ending = loop.run(most, deadline, signals)
        finally:
            loop.close()
    if loop.blames_evaluate():
        raise RuntimeError(
            f"the first {len(loop.raised)} trials all raised, so the run stopped and released them. Fix the error and "
            "run again; if it only marks a bad point, catch it and return Failed(reason). The first was trial "
            f"{loop.raised[0][0].id}, at {loop.raised[0][0].params!r:.500}:\n\n{loop.raised[0][1]}"
        )
    if progress and ending:
        print(ending, file=sys.stderr)


def _evaluator(evaluate: Any, workers: int | None, timeout: float | None) -> Evaluator:
    from cenas_core.runner.workers import InProcess, WorkerProcesses

    methods = all(hasattr(evaluate, name) for name in ("submit", "wait", "close"))  # reading `capacity` may start work
    if methods and not isinstance(evaluate, type):
        if workers is not None or timeout is not None:
            raise ValueError("an Evaluator has its own workers and timeout; give them to it, not to run")
        return evaluate
    if methods or not callable(evaluate):
        raise TypeError(
            "evaluate must be a function of params, or an object with capacity, submit, wait and close; "
            f"got {evaluate!r:.80}"
        )
    if workers is None and timeout is None:
        return InProcess(evaluate)
    return WorkerProcesses(evaluate, 1 if workers is None else workers, timeout)


class _Loop:
    def __init__(self, opt: Optimizer, lease: Lease, evaluator: Evaluator, show: Callable[[Trial], None]) -> None:
        self.opt, self.lease, self.evaluator, self.show = opt, lease, evaluator, show
        self.running: dict[int, Trial] = {}
        self.raised: list[tuple[Trial, str]] = []  # the first trials, for as long as all of them raise
        self.proven = False  # a trial has ended in another way
        self.suspect = False  # so many have raised that no more are started

    def run(self, budget: float, deadline: float, signals: Signals) -> str:
        """Returns what the user should know about the way that it ended."""
        ending, started = "", False
        while True:
            with signals.allowed():
                capacity = whole_number(self.evaluator.capacity, "an Evaluator's capacity", 1)
                self.suspect = len(self.raised) >= SUSPECT + 2 * (capacity - 1)
                if len(self.running) < capacity and time.monotonic() < deadline and not self.suspect:
                    try:
                        trials = self.lease.ask(capacity - len(self.running), budget)
                    except Exhausted as error:
                        trials, budget, ending = [], len(self.opt.trials), f"The search is over: {error}."
                    for trial in trials if time.monotonic() < deadline else []:
                        self.running[trial.id], started = trial, True
                        self.evaluator.submit(trial)
                if not self.running:
                    break
                ended = self.evaluator.wait()
                ended = ended if isinstance(ended, list) else list(ended)
            self.settle(ended)
        if not (ending or started) and (held := len(self.opt.trials)) >= budget:
            ending = f"Nothing is left to do: the search has {held} trials, and the budget is {budget}."
        if waiting := [trial.id for trial in self.opt.pending if not self.lease.is_managed(trial)]:
            ending += f" Trials {waiting!r:.200} were asked outside a run and are pending: tell or release them."
        return ending.strip()

    def settle(self, ended: Iterable[tuple[Trial, Outcome]]) -> None:
        for trial, outcome in ended:
            if self.running.pop(trial.id, None) is None:
                raise ValueError(f"the Evaluator reported trial {trial.id}, which it was not evaluating")
            try:
                self._record(trial, outcome if isinstance(outcome, Outcome) else Result(outcome))
            except (OSError, ValueError) as error:
                note = f"trial {trial.id} ended with {outcome!r:.2000}, which is not recorded"
                if isinstance(error, OSError) or trial.status == "pending":
                    error.add_note(note)
                    raise
                warnings.warn(f"{note}: {error}", stacklevel=2)  # someone has told or failed it meanwhile

    def _record(self, trial: Trial, outcome: Outcome) -> None:
        if isinstance(outcome, Result):
            try:
                self.opt.declared.read(outcome.values)
            except (TypeError, ValueError) as error:
                reason = f"evaluate returned {outcome.values!r:.2000}\n{type(error).__name__}: {error}"
                outcome = Failed(reason, raised=True)
        match outcome:
            case Result():
                try:
                    self.opt.tell(trial, outcome.values, outcome.info)
                except (TypeError, ValueError) as error:  # info that is too large must not cost the result
                    self.opt.tell(trial, outcome.values, {"dropped": str(error)})
                    warnings.warn(f"trial {trial.id} is kept without its info: {error}", stacklevel=2)
            case Failed():
                self.opt.fail(trial, outcome.reason, outcome.info)
            case Lost():
                self.lease.lose(trial, outcome.reason)
        if isinstance(outcome, Failed) and outcome.raised and not self.proven:
            self.raised.append((trial, outcome.reason))
        elif not isinstance(outcome, Lost):
            self.proven, self.raised = True, []
        self.show(trial)

    def blames_evaluate(self) -> bool:
        """A few errors are enough where the function has never worked."""
        return bool(self.raised) and (self.suspect or not any(trial.status == "done" for trial in self.opt.trials))

    def close(self) -> None:
        self.settle(pair for pair in self.evaluator.close() or () if pair[0].id in self.running)
        if self.blames_evaluate():
            self.lease.reopen([trial for trial, _ in self.raised])
