"""Trials in the name of one living run, so that they are handed out again if it dies."""

import math
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from cenas_core.optimizer.asking import Asker
from cenas_core.optimizer.telling import find, find_all
from cenas_core.plain import as_reason
from cenas_core.storage import events as ev
from cenas_core.storage.store import Store
from cenas_core.trial import Exhausted, Trial

RETRIES = 2  # times that a trial is handed out again after its worker or run died
ROLL_CALL = 1  # seconds between a busy run's looks for dead ones, each of which tries the lock of every other run


class Lease:
    """Budgets are in full evaluations, and count the whole journal."""

    def __init__(self, store: Store, asker: Asker) -> None:
        self._store, self._asker, self.owner = store, asker, uuid.uuid4().hex
        self._next_roll_call = -math.inf

    @contextmanager
    def held(self) -> Iterator[Self]:
        with self._store.journal.locks.presence(self.owner):
            try:
                yield self
            finally:
                if self.owner in list(self._store.sync().owners.values()):  # or a stopped run would wait for the lock
                    with self._store.writing() as ledger:
                        ours = [id for id, owner in ledger.owners.items() if owner == self.owner]
                        self._store.record(*map(ev.Release, ours))

    def ask(self, n: int, budget: float = math.inf) -> list[Trial]:
        """Up to `n` trials, taking over those of dead runs. It makes no new one for which the budget has no `room`."""
        with self._store.writing() as ledger:
            if time.monotonic() < self._next_roll_call:
                with suppress(Exhausted):
                    if trials := self._asker.ask(n, owner=self.owner, budget=budget):
                        return trials
            self._next_roll_call = time.monotonic() + ROLL_CALL
            others = set(ledger.owners.values()) - {self.owner}
            dead = {owner for owner in others if not self._store.journal.locks.is_present(owner)}
            for id in [id for id, owner in ledger.owners.items() if owner in dead]:
                self.lose(id, "the run that held it died")
            return self._asker.ask(n, owner=self.owner, budget=budget)

    def room(self, budget: float) -> float:
        """The new trials that fit in the budget, even if they and all the pending ones run to their ends."""
        return self._store.sync().room(budget)

    def repeat(self, trial: Trial | int) -> Trial:
        """A new trial at this one's point, whatever waits and whatever the budget."""
        return self._asker.repeat(find(self._store.sync(), trial), self.owner)

    def is_managed(self, trial: Trial) -> bool:
        """Whether a run holds this pending trial, or the next one will take it."""
        ledger = self._store.sync()
        return trial.id in ledger.owners or trial.id in ledger.released

    def reopen(self, trials: Iterable[Trial | int]) -> None:
        """Retries the failures of a bug or an outage, but for those that someone else has dealt with meanwhile."""
        with self._store.writing() as ledger:
            found = (ledger.trials[id] for id in find_all(ledger, trials))
            self._store.record(*(ev.Reopen(t.id) for t in found if t.status == "failed" and not t.retracted))

    def lose(self, trial: Trial | int, reason: str) -> None:
        """Releases a trial whose worker died. Once that has happened too often, the point is to blame, and fails."""
        with self._store.writing() as ledger:
            id = ledger.expect_pending(find(ledger, trial).id).id
            failure = ev.Fail(id, as_reason(f"lost {RETRIES + 1} times: {reason}"))
            self._store.record(ev.Release(id, lost=True) if ledger.losses[id] < RETRIES else failure)
