"""When a run may be interrupted."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any, Self


class Signals(ExitStack):
    """Holds Ctrl-C and SIGTERM back while results are recorded and workers are stopped, and makes SIGTERM an exit."""

    def __enter__(self) -> Self:
        self._allowed = False
        self._held: list[int] = []
        self._handlers: dict[int, Any] = {}
        self.callback(self._deliver)
        for number in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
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
