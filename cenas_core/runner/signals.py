"""When a run may be interrupted."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any, Self

STOPS = (signal.SIGINT, signal.SIGTERM)
_forking = threading.local()


class Signals(ExitStack):
    """Holds Ctrl-C and SIGTERM back while results are recorded and workers are stopped, and makes SIGTERM an exit."""

    def __enter__(self) -> Self:
        self._allowed = False
        self._held: list[int] = []
        self._handlers: dict[int, Any] = {}
        self.callback(self._deliver)
        for number in STOPS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                self._handlers[number] = signal.signal(number, self._receive)
                self.callback(signal.signal, number, self._handlers[number])
        return self

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self._held.append(number)
        if self._allowed or len(self._held) > 2:  # a user who insists is heard, whatever is stuck
            self._deliver(frame)

    def _deliver(self, frame: FrameType | None = None) -> None:
        if self._held:
            number, self._held = self._held[0], []
            if not callable(self._handlers[number]):
                raise SystemExit(128 + number)
            self._handlers[number](number, frame)

    @contextmanager
    def allowed(self) -> Iterator[None]:
        self._allowed = True
        try:
            self._deliver()
            yield
        finally:
            self._allowed = False


def _block() -> None:
    """Python forgets a signal that reaches a forked process before it has begun to run."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOPS)


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _leave_the_run() -> None:
    """A process that an evaluation forks is no part of the run, and must end when its pool tells it to."""
    for number in STOPS:
        while isinstance(signals := getattr(signal.getsignal(number), "__self__", None), Signals):
            signal.signal(number, signals._handlers[number])
    _unblock()


if os.name == "posix":
    os.register_at_fork(before=_block, after_in_parent=_unblock, after_in_child=_leave_the_run)
