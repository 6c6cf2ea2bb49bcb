"""When a run may be interrupted."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType
from typing import Any, Self

STOPS = (signal.SIGINT, signal.SIGTERM)
_forking = threading.local()
_watching: list[Signals] = []  # the one that has the wakeup socket


class Signals(ExitStack):
    """Holds Ctrl-C and SIGTERM back while results are recorded and workers are stopped, and makes SIGTERM an exit."""

    def __enter__(self) -> Self:
        self._allowed = False
        self._held: list[int] = []
        self._received: set[int] = set()
        self._interrupt: BaseException | None = None
        self._handlers: dict[int, Any] = {}
        self._arrivals: socket.socket | None = None
        self.callback(self._deliver)
        for number in STOPS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                self._handlers[number] = signal.signal(number, self._receive)
                self.callback(signal.signal, number, self._handlers[number])
        if self._handlers:
            self._watch_arrivals()
        return self

    def _watch_arrivals(self) -> None:
        """Python writes each signal's number to the wakeup socket, even if an evaluation has its own handler for it."""
        reader, writer = map(self.enter_context, socket.socketpair())
        reader.setblocking(False)
        writer.setblocking(False)
        before = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
        if before != -1:  # an event loop needs it
            signal.set_wakeup_fd(before)
            return
        self._arrivals = reader
        _watching.append(self)
        self.callback(_stop_watching)

    def _receive(self, number: int, frame: FrameType | None) -> None:
        self._received.add(number)
        self._held.append(number)
        if self._allowed or len(self._held) > 2:  # a user who insists is heard, whatever is stuck
            self._deliver(frame)

    def _deliver(self, frame: FrameType | None = None) -> None:
        if not self._held:
            return
        number, self._held = self._held[0], []
        try:
            if not callable(self._handlers[number]):
                raise SystemExit(128 + number)
            self._handlers[number](number, frame)
        except BaseException as interrupt:
            self._interrupt = interrupt
            raise

    @contextmanager
    def allowed(self) -> Iterator[None]:
        """Signals interrupt this block. If code within it swallows one, the block still ends with that interrupt.

        scikit-learn's networks, for one, catch Ctrl-C and return half trained.
        """
        self._allowed = True
        try:
            self._deliver()
            yield
            self._held += self._handled_by_others()
            self._deliver()
            if self._interrupt:
                raise self._interrupt
        finally:
            self._allowed = False

    def _handled_by_others(self) -> list[int]:
        with suppress(BlockingIOError):
            arrived = self._arrivals.recv(2**16) if self._arrivals else b""
            return [number for number in self._handlers if number in arrived and number not in self._received]
        return []


def _stop_watching() -> None:
    if _watching:
        _watching.clear()
        signal.set_wakeup_fd(-1)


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
    _stop_watching()
    _unblock()


if os.name == "posix":
    os.register_at_fork(before=_block, after_in_parent=_unblock, after_in_child=_leave_the_run)
