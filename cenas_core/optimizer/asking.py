"""Which trial an ask gets: a released one, a point that waits, or a new one from the strategy."""

import math
import warnings
from itertools import accumulate, islice, takewhile

from cenas_core.driver import Driver
from cenas_core.optimizer.declaring import Declarer
from cenas_core.problem.space import Params
from cenas_core.storage import events as ev
from cenas_core.storage.ledger import Ledger
from cenas_core.storage.points import agrees
from cenas_core.storage.redeclare import outgrown
from cenas_core.storage.store import Store
from cenas_core.trial import Exhausted, Trial

MAX_CELLS = 200_000  # values in the points of one proposal, which must fit a line of the journal


class Asker:
    def __init__(self, store: Store, declarer: Declarer, driver: Driver) -> None:
        self._store, self._declarer, self._driver = store, declarer, driver
        self._fitting: set[int] = set()  # trials of earlier declarations that have been checked against this one

    def ask(
        self, n: int | None, fixed: Params | None = None, owner: str | None = None, budget: float = math.inf
    ) -> list[Trial]:
        """Up to `n` trials, or for None all that wait or else one batch. Raises Exhausted if there is not one."""
        ids: list[int] = []
        with self._store.writing() as ledger:
            self._declarer.require_strategy(ledger)
            while len(ids) < (1 if n is None else n):
                try:
                    more = self._hand_out(ledger, None if n is None else n - len(ids), fixed, owner, budget)
                except Exhausted:
                    if not ids:
                        raise
                    break
                except BaseException:
                    self._store.sync()
                    self._store.record(*map(ev.Release, ids))  # the caller never gets them
                    raise
                if more is None:
                    break
                ids += more
            return [ledger.trials[id] for id in ids]

    def repeat(self, trial: Trial, owner: str) -> Trial:
        """A new trial at the same point, ahead of all that wait."""
        with self._store.writing() as ledger:
            self._declarer.require_problem(ledger)
            point, id = ev.Point(trial.params, trial.known, outside=trial.outside), len(ledger.trials)
            hold = ev.Hold([point], enqueued=len(ledger.queue.points))
            self._store.record(ev.Enqueue(point, 1), hold, ev.Ask(id, owner))
            return ledger.trials[id]

    def _hand_out(
        self, ledger: Ledger, n: int | None, fixed: Params | None, owner: str | None, budget: float
    ) -> list[int] | None:
        """One transaction's worth of trials. None if the budget has room for no more."""
        released = self._released(ledger, fixed, budget)[:n]
        room = min(ledger.room(budget), math.inf if n is None else n - len(released))
        events: list[ev.Event] = []
        new = 0 if fixed else _waiting(ledger, room)
        if not released and not new:
            if not room:
                return None
            source = self._source(ledger, n, room, fixed)
            events, new = [source], int(min(len(source.points), room))
        ids = [*released, *range(len(ledger.trials), len(ledger.trials) + new)]
        self._store.record(*events, *(ev.Ask(id, owner) for id in ids))
        return ids

    def _source(self, ledger: Ledger, n: int | None, room: float, fixed: Params | None) -> ev.Propose | ev.Hold:
        """New points, where none waits that can be handed out as it is."""
        for place, point in enumerate(ledger.queue.points):
            if agrees(point.params, fixed or {}):
                return ev.Hold(self._completed(ledger, point.params) if point.partial else [point], enqueued=place)
        wanted = int(min(n or 1, room, MAX_CELLS // len(self._driver.problem.space)))
        proposal = self._driver.propose(ledger, wanted, fixed)
        if not fixed:
            return proposal
        return ev.Hold(proposal.points[: int(min(len(proposal.points), room))], proposal.stats)

    def _completed(self, ledger: Ledger, partial: Params) -> list[ev.Point]:
        try:
            return self._driver.propose(ledger, 1, partial).points[:1]
        except Exhausted as error:
            warnings.warn(f"the enqueued {partial} is dropped, since no new point has it: {error}", stacklevel=6)
            return []

    def _released(self, ledger: Ledger, fixed: Params | None, budget: float) -> list[int]:
        """The ids to hand out again. Those that a changed declaration excludes are withdrawn instead."""
        if not ledger.released:
            return []
        unchecked = [
            trial for id, trial in ledger.released.items() if id < ledger.inherited and id not in self._fitting
        ]
        unfit = {trial.id for trial in unchecked if outgrown(trial, self._driver.problem)}
        self._store.record(*(ev.Withdraw(id, "withdrawn: the changed declaration excludes it") for id in sorted(unfit)))
        self._fitting.update(trial.id for trial in unchecked if trial.id not in unfit)
        ids = sorted(id for id, trial in ledger.released.items() if not fixed or agrees(trial.params, fixed))
        if ledger.room(budget + 1):
            return ids
        # The search is larger than this budget, which then covers its earliest trials.
        totals = list(accumulate(1 if trial.status == "pending" else trial.cost for trial in ledger.trials))
        return [id for id in ids if round(totals[id], 9) <= budget]


def _waiting(ledger: Ledger, room: float) -> int:
    """How many points wait, up to `room` and up to the first enqueued one that the strategy has yet to complete."""
    queue = ledger.queue.points
    whole = sum(1 for _ in takewhile(lambda point: not point.partial, islice(queue, int(min(room, len(queue))))))
    return int(min(room, whole + len(ledger.proposed))) if whole == len(queue) else whole
