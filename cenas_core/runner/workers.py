"""Evaluators on this machine: in this process, or in worker processes that a trial may crash or hang."""

import faulthandler
import math
import os
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from multiprocessing import connection
from typing import Any

import cloudpickle

from cenas_core.problem.space import Params
from cenas_core.runner.evaluator import (
    Evaluation,
    Failed,
    Lost,
    Outcome,
    Step,
    out_of_time,
    seconds_left,
    spoils_process,
)
from cenas_core.runner.processes import Launcher, death
from cenas_core.trial import Trial

POLL = 0.1  # seconds between looks at the clock, and at workers whose pipe outlives them in their children
FAREWELL = 2  # seconds in which idle workers may end by themselves
# A new interpreter: a fork would break CUDA and threads, and multiprocessing's spawn would run the user's script again.
START = "import sys; sys.path[:] = sys.argv[2:]; from cenas_core.runner.workers import serve; serve(int(sys.argv[1]))"

type Evaluate = Callable[[Params], Any]


class InProcess:
    """Calls the function right here, where a debugger and its side effects work as usual."""

    capacity = 1

    def __init__(self, evaluate: Evaluate) -> None:
        self._evaluate = evaluate
        self._evaluation: Evaluation | None = None

    def submit(self, trial: Trial) -> None:
        self._trial, self._evaluation, self._go_on = trial, Evaluation(self._evaluate, trial.params), True

    def resume(self, trial: Trial, go_on: bool) -> None:
        self._go_on = go_on

    def wait(self) -> list[tuple[Trial, Outcome | Step]]:
        return [(self._trial, self._evaluation.advance(self._go_on))] if self._evaluation else []

    def close(self) -> None:
        if self._evaluation:
            self._evaluation.advance(go_on=False)


class _Worker:
    """One process, as the run sees it. `place` is its index among the environments."""

    def __init__(self, launcher: Launcher, place: int, environment: Mapping[str, str]) -> None:
        self.pipe, theirs = connection.Pipe()
        with theirs:
            command = [sys.executable, "-u", "-c", START, str(theirs.fileno()), *map(str, sys.path)]
            self.tree = launcher.start(command, environment, pass_fds=[theirs.fileno()])
        self.place = place
        self.loaded = False
        self.trial: Trial | None = None
        self.paused: Step | None = None  # the step whose answer it waits for
        self.deadline = math.inf

    @property
    def is_dead(self) -> bool:
        return self.tree.process.poll() is not None

    def send(self, message: bytes) -> None:
        with suppress(OSError):  # it has died, which the next look at it finds
            self.pipe.send_bytes(message)

    def receive(self) -> Any:
        """The next message, or None."""
        try:
            return self.pipe.recv() if self.pipe.poll() else None
        except EOFError, OSError:
            self.await_end(POLL)  # its pipe closes a moment before it ends
            return None

    def await_end(self, seconds: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self.tree.process.wait(seconds)

    def stop(self) -> None:
        self.tree.kill()
        self.pipe.close()


class WorkerProcesses:
    """Long-lived processes with a trial each, one for each of the environments.

    Each calls `load()` for the function to evaluate. That, like its start, does not count towards `timeout`.
    """

    def __init__(self, load: Callable[[], Evaluate], environments: Sequence[Mapping[str, str]], timeout: float) -> None:
        self.capacity, self._environments, self._timeout = len(environments), environments, timeout
        try:
            self._parcel = cloudpickle.dumps((sys.argv, load))
        except Exception as error:
            raise TypeError(
                f"evaluate cannot be sent to a worker process: {error}. Create that object inside evaluate, "
                "or leave out workers= and timeout= to evaluate in this process"
            ) from error
        self._launcher = Launcher()
        self._workers: list[_Worker] = []
        self._news: list[tuple[Trial, Outcome | Step]] = []

    def submit(self, trial: Trial) -> None:
        for worker in [worker for worker in self._workers if not worker.trial and worker.is_dead]:
            self._retire(worker)
        worker = next((worker for worker in self._workers if not worker.trial), None) or self._hire()
        worker.trial = trial
        if worker.loaded:
            self._begin(worker, trial)

    def resume(self, trial: Trial, go_on: bool) -> None:
        for worker in self._workers:
            if worker.paused and worker.trial and worker.trial.id == trial.id:
                worker.send(cloudpickle.dumps(go_on))
                worker.deadline = time.monotonic() + seconds_left(self._timeout, worker.paused.seconds or 0, go_on)
                worker.paused = None

    def _hire(self) -> _Worker:
        place = min(set(range(self.capacity)) - {worker.place for worker in self._workers})
        self._workers.append(worker := _Worker(self._launcher, place, self._environments[place]))
        return worker

    def _begin(self, worker: _Worker, trial: Trial) -> None:
        worker.send(cloudpickle.dumps(trial.params))
        worker.loaded, worker.deadline = True, time.monotonic() + self._timeout

    def _retire(self, worker: _Worker) -> None:
        worker.stop()
        self._workers.remove(worker)

    def _pass_on(self, worker: _Worker, trial: Trial, message: Outcome | Step) -> None:
        self._news.append((trial, message))
        worker.deadline = math.inf
        worker.trial, worker.paused = (trial, message) if isinstance(message, Step) else (None, None)

    def _look(self, worker: _Worker, trial: Trial) -> None:
        message = worker.receive()
        if message is None and worker.is_dead:
            message = worker.receive()  # it may have answered just before it died
        if isinstance(message, Failed) and not worker.loaded:
            raise RuntimeError(f"a worker process could not load evaluate:\n{message.reason}")
        if isinstance(message, Outcome | Step):
            self._pass_on(worker, trial, message)
            if spoils_process(message):
                self._retire(worker)
        elif message == "started":
            worker.send(self._parcel)
        elif message == "loaded":
            self._begin(worker, trial)
        elif worker.is_dead:
            outcome = death(worker.tree.process.returncode)
            if not (worker.loaded or isinstance(outcome, Lost)):
                raise RuntimeError(f"a worker process could not start: {outcome.reason}")
            self._pass_on(worker, trial, outcome)
            self._retire(worker)
        elif time.monotonic() > worker.deadline:
            self._pass_on(worker, trial, out_of_time(self._timeout))
            self._retire(worker)

    def wait(self) -> list[tuple[Trial, Outcome | Step]]:
        busy = [(worker, worker.trial) for worker in self._workers if worker.trial]
        ready = connection.wait([worker.pipe for worker, _ in busy], POLL)
        for worker, trial in busy:
            if worker.pipe in ready or worker.is_dead or time.monotonic() > worker.deadline:
                self._look(worker, trial)
        news, self._news = self._news, []
        return news

    def close(self) -> list[tuple[Trial, Outcome | Step]]:
        for worker in self._workers:
            with suppress(Exception):  # an interrupt may have left half a message
                if worker.trial and worker.loaded and worker.pipe.poll():
                    os.set_blocking(worker.pipe.fileno(), False)
                    self._pass_on(worker, worker.trial, worker.pipe.recv())
        resting = [worker for worker in self._workers if worker.paused or not worker.trial]
        for worker in resting:
            worker.tree.note_descendants()
            worker.pipe.close()  # it now ends by itself, and flushes the files that evaluate left open
        deadline = time.monotonic() + FAREWELL
        for worker in resting:
            worker.await_end(deadline - time.monotonic())
        for worker in self._workers:
            worker.stop()
        self._launcher.close()
        news, self._news, self._workers = self._news, [], []
        return news


def serve(descriptor: int) -> None:
    """The life of a worker process."""
    faulthandler.enable()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or an evaluation could catch it, and return half done
    os.set_inheritable(descriptor, False)
    pipe = connection.Connection(descriptor)
    os.register_at_fork(after_in_child=pipe.close)  # or a death in mid-message would leave the run waiting
    with suppress(EOFError, ConnectionError):
        pipe.send("started")
        parcel = pipe.recv_bytes()
        try:
            sys.argv, load = cloudpickle.loads(parcel)
            evaluate = load()
        except Exception:
            pipe.send(Failed(traceback.format_exc()))
            return
        del parcel, load
        pipe.send("loaded")
        while True:
            _serve_trial(pipe, Evaluation(evaluate, pipe.recv()))


def _serve_trial(pipe: connection.Connection, evaluation: Evaluation) -> None:
    go_on = True
    try:
        while True:
            message = evaluation.advance(go_on)
            try:
                pickled = cloudpickle.dumps(message)
            except Exception as error:
                message = Failed(f"evaluate must give numbers: {error}", raised=True)
                pickled = cloudpickle.dumps(message)
            pipe.send_bytes(pickled)
            if not isinstance(message, Step):
                return
            go_on = pipe.recv()
    finally:
        evaluation.advance(go_on=False)  # a generator cleans up even if the run has ended
