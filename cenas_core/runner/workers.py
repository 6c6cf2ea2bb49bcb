"""Evaluators on this machine: in this process, or in worker processes that a trial may crash or hang."""

import faulthandler
import math
import os
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import connection
from typing import Any

import cloudpickle

from cenas_core.problem.space import Params
from cenas_core.runner.evaluator import Failed, Lost, Outcome, attempt
from cenas_core.runner.processes import ProcessTree, checked_limits, death, worker_environment
from cenas_core.trial import Trial

POLL = 0.1  # seconds between looks at the clock, and at workers whose pipe outlives them in their children
# A new interpreter: a fork would break CUDA and threads, and multiprocessing's spawn would run the user's script again.
START = "import sys; sys.path[:] = sys.argv[2:]; from cenas_core.runner.workers import serve; serve(int(sys.argv[1]))"


class InProcess:
    """Calls the function right here, where a debugger and its side effects work as usual."""

    capacity = 1

    def __init__(self, evaluate: Callable[[Params], Any]) -> None:
        self._evaluate = evaluate

    def submit(self, trial: Trial) -> None:
        self._trial = trial

    def wait(self) -> list[tuple[Trial, Outcome]]:
        return [(self._trial, attempt(self._evaluate, self._trial.params))]

    def close(self) -> None:
        pass


class _Worker:
    def __init__(self, workers: int) -> None:
        self.pipe, theirs = connection.Pipe()
        with theirs:
            command = [sys.executable, "-u", "-c", START, str(theirs.fileno()), *map(str, sys.path)]
            self.tree = ProcessTree(command, pass_fds=[theirs.fileno()], env=worker_environment(workers))
        self.loaded = False
        self.trial: Trial | None = None
        self.deadline = math.inf

    def send(self, message: bytes) -> None:
        with suppress(OSError):  # it has died, which the next look at it finds
            self.pipe.send_bytes(message)

    def stop(self) -> None:
        self.tree.kill()
        self.pipe.close()


class WorkerProcesses:
    """Long-lived processes with a trial each. The time that one takes to start does not count towards `timeout`."""

    def __init__(self, evaluate: Callable[[Params], Any], workers: int, timeout: float | None) -> None:
        self.capacity, self._timeout = checked_limits(workers, timeout)
        try:
            self._function = cloudpickle.dumps((sys.argv, evaluate))
        except Exception as error:
            raise TypeError(
                f"evaluate cannot be sent to a worker process: {error}. Create that object inside evaluate, "
                "or leave out workers= and timeout= to evaluate in this process"
            ) from error
        self._workers: list[_Worker] = []
        self._ended: list[tuple[Trial, Outcome]] = []

    def submit(self, trial: Trial) -> None:
        for worker in [w for w in self._workers if not w.trial and w.tree.process.poll() is not None]:
            self._retire(worker)
        if not any(w.trial is None for w in self._workers):
            self._workers.append(_Worker(self.capacity))
        worker = next(w for w in self._workers if w.trial is None)
        worker.trial = trial
        if worker.loaded:
            self._begin(worker, trial)

    def _begin(self, worker: _Worker, trial: Trial) -> None:
        worker.send(cloudpickle.dumps(trial.params))
        worker.loaded, worker.deadline = True, time.monotonic() + self._timeout

    def _retire(self, worker: _Worker) -> None:
        worker.stop()
        self._workers.remove(worker)

    def _end(self, worker: _Worker, trial: Trial, outcome: Outcome) -> None:
        self._ended.append((trial, outcome))
        worker.trial, worker.deadline = None, math.inf

    def _look(self, worker: _Worker, trial: Trial) -> None:
        dead = worker.tree.process.poll() is not None
        try:
            message = worker.pipe.recv() if worker.pipe.poll() else None
        except EOFError, OSError:
            message = None
            with suppress(Exception):  # its pipe closes a moment before it ends
                dead = worker.tree.process.wait(POLL) is not None
        if isinstance(message, Failed) and not worker.loaded:
            raise RuntimeError(f"a worker process could not load evaluate:\n{message.reason}")
        if isinstance(message, Outcome):
            self._end(worker, trial, message)
        elif message == "started":
            worker.send(self._function)
        elif message == "loaded":
            self._begin(worker, trial)
        elif dead:
            outcome = death(worker.tree.process.returncode)
            if not (worker.loaded or isinstance(outcome, Lost)):
                raise RuntimeError(f"a worker process could not start: {outcome.reason}")
            self._end(worker, trial, outcome)
            self._retire(worker)
        elif time.monotonic() > worker.deadline:
            self._end(worker, trial, Failed(f"timeout: no result after {self._timeout:g} s"))
            self._retire(worker)

    def wait(self) -> list[tuple[Trial, Outcome]]:
        busy = [(worker, worker.trial) for worker in self._workers if worker.trial]
        ready = connection.wait([worker.pipe for worker, _ in busy], POLL)
        for worker, trial in busy:
            if worker.pipe in ready or worker.tree.process.poll() is not None or time.monotonic() > worker.deadline:
                self._look(worker, trial)
        ended, self._ended = self._ended, []
        return ended

    def close(self) -> list[tuple[Trial, Outcome]]:
        for worker in self._workers:
            with suppress(Exception):  # an interrupt may have left half a message
                if worker.trial and worker.loaded and worker.pipe.poll():
                    os.set_blocking(worker.pipe.fileno(), False)
                    self._end(worker, worker.trial, worker.pipe.recv())
            if not worker.trial:
                worker.pipe.close()  # it now ends by itself, and flushes the files that evaluate left open
        patience = time.monotonic() + 2
        for worker in self._workers:
            with suppress(Exception):
                worker.tree.process.wait(0 if worker.trial else patience - time.monotonic())
            worker.stop()
        ended, self._ended, self._workers = self._ended, [], []
        return ended


def serve(descriptor: int) -> None:
    """The life of a worker process."""
    faulthandler.enable()
    os.set_inheritable(descriptor, False)
    pipe = connection.Connection(descriptor)
    os.register_at_fork(after_in_child=pipe.close)  # or a death in mid-message would leave the run waiting
    with suppress(EOFError, ConnectionError):
        pipe.send("started")
        function = pipe.recv_bytes()
        try:
            sys.argv, evaluate = cloudpickle.loads(function)
        except Exception:
            pipe.send(Failed(traceback.format_exc()))
            return
        del function
        pipe.send("loaded")
        while True:
            outcome = attempt(evaluate, pipe.recv())
            try:
                message = cloudpickle.dumps(outcome)
            except Exception as error:
                message = cloudpickle.dumps(Failed(f"evaluate must return numbers: {error}", raised=True))
            pipe.send_bytes(message)
