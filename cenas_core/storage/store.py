"""A journal with the ledger that it amounts to, kept in step."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cenas_core.storage import events as ev
from cenas_core.storage.journal import Journal, MemoryJournal
from cenas_core.storage.ledger import Ledger


class Store:
    """An event reaches the ledger by way of the journal, so what can be seen is on the disk."""

    def __init__(self, journal: Journal | MemoryJournal) -> None:
        self.journal, self.mutex = journal, threading.RLock()
        self.search = ""  # once set, a journal of any other search takes no change
        self.closed = False
        self._ledger = Ledger()
        self._locked = False
        self._spoilt = False  # the ledger may hold half an event, or events that the journal does not
        self._unwritten: list[ev.Event] | None = None  # those of an open transaction

    def sync(self) -> Ledger:
        """The ledger, with all that has been recorded since the last call. It takes no file lock."""
        with self.mutex:
            if self._spoilt:
                self._replay_afresh()
            elif self._unwritten is None:
                self._spoilt = True
                self.journal.replay(self._ledger.apply)
            self._spoilt = False
            return self._ledger

    def _replay_afresh(self) -> None:
        self._ledger = ledger = Ledger(self._ledger.known_trials or self._ledger.trials)
        self.journal.rewind()
        self.journal.replay(ledger.apply)
        for event in self._unwritten or ():
            ledger.apply(event)
        ledger.known_trials = ()

    @contextmanager
    def writing(self) -> Iterator[Ledger]:
        """Keeps other threads and processes out, and gives the ledger as it then stands."""
        if self.closed:
            raise ValueError("this Optimizer is closed; make a new one on the same journal")
        with self.mutex:
            if self._locked:
                yield self.sync() if self._spoilt else self._ledger
                return
            with self.journal.locks.writer():
                ledger = self.sync()
                if self.search not in ("", ledger.search):
                    raise ValueError("the journal was deleted or replaced while it was open; open it again")
                try:
                    self._locked = True
                    yield ledger
                finally:
                    self._locked = False

    def record(self, *events: ev.Event) -> None:
        """Records all of these, or none. Call it while `writing`, with events that the ledger can take."""
        if not events:
            return
        if self._ledger.format < ev.FORMAT:
            events = (ev.Upgrade(ev.FORMAT), *events)
        if self._unwritten is None:
            self.journal.append(list(events))
            self.sync()
            return
        self._spoilt = True
        for event in events:
            self._ledger.apply(event)
        self._unwritten += events
        self._spoilt = False

    @contextmanager
    def transaction(self) -> Iterator[Ledger]:
        """What is recorded within shows at once, and is written at the end. After an error, none of it happened."""
        with self.writing() as ledger:
            outermost = self._unwritten is None
            self._unwritten = events = [] if self._unwritten is None else self._unwritten
            start = len(events)
            try:
                yield ledger
                if outermost and events:
                    self.journal.append(events)
                    self.journal.replay(lambda _: None)  # the ledger has them already
            except BaseException:
                self._spoilt |= len(events) > start
                del events[start:]
                raise
            finally:
                if outermost:
                    self._unwritten = None
                if self._spoilt:
                    self.sync()
