"""`run`: the loop of asking, evaluating and telling, which survives whatever an evaluation does."""

import math
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any

import attrs

from cenas_core.optimizer import Lease, Optimizer
from cenas_core.plain import seconds, whole_number
from cenas_core.problem.space import Params
from cenas_core.runner.evaluator import Evaluator, Lost, Outcome, Result, Step
from cenas_core.runner.outage import Streak
from cenas_core.runner.recorder import Recorder, unrecorded
from cenas_core.runner.schedule import Schedule
from cenas_core.runner.signals import Signals
from cenas_core.trial import Trial

BAD_POINT_ADVICE = "catch it and return Failed(reason)"  # an Evaluator may have its own `bad_point_advice`


def run(
    opt: Optimizer,
    evaluate: Callable[[Params], Any] | Evaluator,
    budget: int | None = None,
    *,
    time_limit: float | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    patience: int | None = None,
    confirm: int = 0,
    progress: bool = True,
) -> None:
    """Evaluates trials until the journal has spent `budget` full evaluations, `time_limit` seconds have passed,
    `patience` evaluations in a row have brought no gain, or no point is left.

    `evaluate` maps params to values or to a Result, or yields them after each step. It runs in this process, unless
    `workers` or `timeout` (seconds for one trial) is given. Or it is an Evaluator, which is closed at the end.
    The last `confirm` evaluations of the budget repeat the most promising points.
    """
    from cenas_core.runner.progress import Progress  # here, since tqdm and psutil would add a fifth to the import

    if not isinstance(opt, Optimizer):
        raise TypeError(f"run takes an Optimizer and then what evaluates its trials, not {opt!r:.80}")
    deadline = time.monotonic() + seconds(time_limit, "time_limit")
    most = math.inf if budget is None else whole_number(budget, "budget")
    patience = None if patience is None else whole_number(patience, "patience", 1)
    if (confirm := whole_number(confirm, "confirm")) and confirm >= most:
        raise ValueError(f"the {confirm} repeats of confirm count towards the budget of {budget}; raise the budget")
    evaluator = _evaluator(evaluate, workers, timeout)
    lost_results: list[str] = []
    try:
        with Signals() as signals, opt.lease() as lease, Progress(opt, budget, progress) as bar:
            schedule = Schedule(opt, lease, most, deadline, patience, confirm)
            loop = _Loop(opt, lease, evaluator, schedule, bar.count, lost_results)
            try:
                loop.run(signals)
            finally:
                outage = loop.close()
            if outage:
                raise RuntimeError(outage)
            ending = schedule.ending() if progress else ""
    except BaseException as error:  # on a full disk one error leads to the next, and the user sees only the last
        for note in lost_results:
            error.add_note(note)
        raise
    if ending:
        print(ending, file=sys.stderr)


def _evaluator(evaluate: Any, workers: int | None, timeout: float | None) -> Evaluator:
    from cenas_core.runner.processes import checked_limits, worker_environment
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
    workers, timeout = checked_limits(1 if workers is None else workers, timeout)
    return WorkerProcesses(lambda: evaluate, [worker_environment(workers)] * workers, timeout)


@attrs.frozen
class _Running:
    recorder: Recorder
    start: float


class _Loop:
    def __init__(
        self,
        opt: Optimizer,
        lease: Lease,
        evaluator: Evaluator,
        schedule: Schedule,
        show: Callable[[Trial], None],
        lost_results: list[str],
    ) -> None:
        self._opt, self._lease, self._evaluator, self._schedule = opt, lease, evaluator, schedule
        self._show, self._lost_results = show, lost_results
        self._streak = Streak(opt, lease)
        self._running: dict[int, _Running] = {}
        self._capacity = 1

    def run(self, signals: Signals) -> None:
        while True:
            with signals.allowed():
                self._fill()
                if not self._running:
                    return
                news = self._evaluator.wait()
                news = news if isinstance(news, list) else list(news)
            self._settle(news, answer=True)

    def _fill(self) -> None:
        self._capacity = whole_number(self._evaluator.capacity, "an Evaluator's capacity", 1)
        while len(self._running) < self._capacity and self._schedule.has_time and (trials := self._next_trials()):
            for trial in trials if self._schedule.has_time else []:  # asking takes time too
                self._running[trial.id] = _Running(Recorder(self._opt, self._lease, trial), time.perf_counter())
                self._evaluator.submit(trial)

    def _next_trials(self) -> list[Trial]:
        """While a control is under way, the other workers go on: most suspicions are unfounded."""
        verdict = self._streak.verdict(self._capacity)
        if verdict == "stop":
            return []
        if verdict == "control" and (control := self._streak.control()):
            return control
        if trials := self._schedule.ask(self._capacity, len(self._running)):
            return trials
        if not self._running and self._streak.verdict(self._capacity, at_end=True) == "control":
            return self._streak.control()
        return []

    def _settle(self, news: Iterable[tuple[Trial, Any]], answer: bool) -> None:
        """Tries to record every message, even after one has failed."""
        errors = []
        for trial, message in news:
            try:
                self._take(trial, message if isinstance(message, Outcome | Step) else Result(message), answer)
            except Exception as error:
                errors.append(error)
        if errors:
            raise errors[0]

    def _take(self, trial: Trial, message: Outcome | Step, answer: bool) -> None:
        running = self._running.get(trial.id) if isinstance(message, Step) else self._running.pop(trial.id, None)
        if running is None:
            raise ValueError(f"the Evaluator reported trial {trial.id}, which it was not evaluating")
        if not isinstance(message, Lost) and message.seconds is None:
            message = attrs.evolve(message, seconds=time.perf_counter() - running.start)
        recorder, had_ended = running.recorder, running.recorder.ended
        if isinstance(message, Step):
            go_on = recorder.step(message)
            if answer:
                self._answer(trial, go_on)
        else:
            try:
                recorder.outcome(message)
            except Exception:
                kept = recorder.last_result if recorder.is_complete and not isinstance(message, Result) else message
                self._lost_results.append(unrecorded(trial, kept))
                raise
        if recorder.ended and not had_ended:
            self._streak.note(recorder.trial, recorder.error, running.start, time.perf_counter())
            self._show(recorder.trial)

    def _answer(self, trial: Trial, go_on: bool) -> None:
        if not hasattr(self._evaluator, "resume"):
            raise TypeError("an Evaluator that gives Steps needs resume(trial, go_on), to hear whether each goes on")
        self._evaluator.resume(trial, go_on)

    def close(self) -> str:
        """Keeps all finished work. If errors that the points do not explain end the run, it returns why."""
        try:
            self._settle([pair for pair in self._evaluator.close() or () if pair[0].id in self._running], answer=False)
        finally:
            recorders = [running.recorder for running in self._running.values()]
            self._settle([(r.trial, r.last_result) for r in recorders if r.is_complete], answer=False)
        if self._streak.verdict(self._capacity, at_end=True) == "go on":
            self._streak.cancel_controls()
            return ""
        message = self._streak.message(getattr(self._evaluator, "bad_point_advice", BAD_POINT_ADVICE))
        self._streak.release()
        return message
