"""The one ask/tell front: it validates each call, and records it as events."""

import math
import operator
import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Self

import msgspec

from cenas_core import strategies
from cenas_core.driver import Driver
from cenas_core.plain import as_info, as_reason, whole_number
from cenas_core.problem.definition import Limits, Problem, Values
from cenas_core.problem.space import Params
from cenas_core.problem.variables import Variable
from cenas_core.results.record import Record
from cenas_core.results.table import Trials
from cenas_core.storage import events as ev
from cenas_core.storage.journal import Journal, MemoryJournal
from cenas_core.storage.ledger import Ledger, point_key
from cenas_core.storage.redeclare import outgrown, redeclare
from cenas_core.strategy import Strategy
from cenas_core.trial import Exhausted, Trial

MAX_CELLS = 200_000  # values in the points of one proposal, which must fit a line of the journal
RETRIES = 2  # times that a trial is handed out again after its worker or run died
ROLL_CALL = 1  # seconds between a busy run's looks for dead ones, each of which tries the lock of every other run


class Optimizer(Record):
    """Decides what to try next, and never evaluates. Threads may share one, and processes may share its journal."""

    def __init__(
        self,
        space: Mapping[str, Variable],
        objectives: Mapping[str, str],
        *,
        known: Mapping[str, Callable[[Params], float]] | None = None,
        constraints: Mapping[str, Limits] | None = None,
        canonical: Callable[[Params], Params] | None = None,
        strategy: Strategy[Any] | str | None = None,
        seed: int | None = None,
        journal: str | os.PathLike[str] | None = None,
    ) -> None:
        self.declared = Problem(space, objectives, known, constraints, canonical)  # unlike `problem`, with formulas
        self.strategy = strategies.resolve(strategy)
        self._driver = Driver(self.declared, self.strategy, None if seed is None else whole_number(seed, "seed"))
        self._declaration = ev.Declaration.of(self.declared, self.strategy)
        self._accepted: ev.Declaration | None = None
        self._search = ""
        self._fitting: set[int] = set()  # trials of earlier declarations that have been checked against this one
        self._closed = self._locked = False
        super().__init__(MemoryJournal() if journal is None else Journal(journal))
        self._declare()
        self._search = self._ledger.search

    def _declare(self) -> None:
        ledger = self._sync()
        events = redeclare(ledger, self.declared, self._declaration)
        if events or (isinstance(self._journal, Journal) and self._journal.torn):
            with self._writing() as ledger:
                if events := redeclare(ledger, self.declared, self._declaration):
                    self._record(*events)
                elif isinstance(self._journal, Journal):
                    self._journal.drop_torn()

    @contextmanager
    def _writing(self) -> Iterator[Ledger]:
        if self._closed:
            raise ValueError("this Optimizer is closed; make a new one on the same journal")
        with self._mutex:
            if self._locked:
                yield self._ledger
                return
            with self._journal.lock():
                ledger = self._sync()
                if self._search not in ("", ledger.search):
                    raise ValueError("the journal was deleted or replaced while it was open; open it again")
                try:
                    self._locked = True
                    yield ledger
                finally:
                    self._locked = False

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other threads and processes from changing the search, for a change that depends on what it holds."""
        with self._writing():
            yield

    def _record(self, *events: ev.Event) -> None:
        if events:
            self._journal.append(list(events))
            self._sync()

    def ask(self) -> Trial:
        """The next trial. Raises Exhausted when no admissible point is left."""
        return self._ask(1)[0]

    def ask_many(self, n: int | None = None) -> list[Trial]:
        """`n` trials, or by default the strategy's natural batch. Fewer come only when the space runs out."""
        return Trials(self._ask(n if n is None else whole_number(n, "n", 0, ev.MAX_COUNT)))

    def _ask(self, n: int | None, owner: str | None = None, budget: float = math.inf) -> list[Trial]:
        trials: list[Trial] = []
        with self._writing() as ledger:
            self._require_own_declaration(ledger)
            while len(trials) < (1 if n is None else n):
                try:
                    ids = self._hand_out(ledger, None if n is None else n - len(trials), owner, budget)
                except Exhausted:
                    if not trials:
                        raise
                    break
                except BaseException:
                    self._sync()
                    self._record(*(ev.Release(trial.id) for trial in trials))  # the caller never gets them
                    raise
                if not ids:
                    break
                trials += [ledger.trials[id] for id in ids]
        return trials

    def _hand_out(self, ledger: Ledger, n: int | None, owner: str | None, budget: float) -> list[int]:
        """Released trials, then points that wait, or else a new batch: at most `n`, and all of them for None."""
        first, released = len(ledger.trials), self._released(ledger, budget) if ledger.released else []
        room, waiting = max(budget - first, 0), len(ledger.enqueued) + len(ledger.proposed)
        events: list[ev.Event] = []
        if room and not waiting and not released:
            proposal = self._driver.propose(ledger, int(min(n or 1, room, MAX_CELLS // len(self.declared.space))))
            events, waiting = [proposal], len(proposal.points)
        ids = [*released, *range(first, first + int(min(waiting, room, n or waiting)))][:n]
        if ids:
            self._record(*events, *(ev.Ask(id, owner) for id in ids))
        return ids

    def _released(self, ledger: Ledger, budget: float) -> list[int]:
        """The ids to hand out again. Those that a changed declaration excludes are withdrawn instead."""
        old = [trial for id, trial in ledger.released.items() if id < ledger.inherited and id not in self._fitting]
        if unfit := [trial for trial in old if outgrown(trial, self.declared)]:
            self._record(*(ev.Withdraw(trial.id, "withdrawn: the changed declaration excludes it") for trial in unfit))
        self._fitting.update(trial.id for trial in old)
        return sorted(id for id in ledger.released if id < budget)

    def _require_own_declaration(self, ledger: Ledger) -> None:
        if ledger.declaration is not self._accepted:
            if msgspec.json.encode(ledger.declaration) != msgspec.json.encode(self._declaration):
                raise ValueError("another Optimizer has since changed this journal's declaration; open it again")
            self._accepted = ledger.declaration

    def _find(self, ledger: Ledger, trial: Trial | int, pending: bool = True) -> Trial:
        if isinstance(trial, Trial):
            if trial.search != ledger.search:
                raise ValueError(f"trial {trial.id} is from another optimizer; use add(trial.params, values)")
            found = ledger.expect(trial.id, pending)
            if found is not trial and point_key(found._params) != point_key(trial._params):
                raise ValueError(f"trial {trial.id} is from a copy of this journal; use add(trial.params, values)")
            return found
        if isinstance(trial, bool) or not hasattr(trial, "__index__"):
            raise TypeError(f"give the Trial that ask returned, or its id, not {trial!r:.80}; add() takes params")
        return ledger.expect(operator.index(trial), pending)

    def tell(self, trial: Trial | int, values: Any, info: Mapping[str, Any] | None = None) -> None:
        """Records a result: a mapping, a sequence or one number. NaN or infinity fails the trial."""
        told = self.declared.read(values)
        with self._writing() as ledger:
            found = self._find(ledger, trial)
            if any(name not in told and name not in found.known for name in ledger.problem.outcomes):
                raise ValueError(f"this journal now needs {ledger.problem.outcomes}; open it again")
            self._record(_result(found.id, told, info))

    def fail(self, trial: Trial | int, reason: object = "failed", info: Mapping[str, Any] | None = None) -> None:
        """The point is bad: the search learns to avoid its region."""
        with self._writing() as ledger:
            self._record(ev.Fail(self._find(ledger, trial).id, as_reason(reason), as_info(info)))

    def release(self, trial: Trial | int) -> None:
        """The worker was lost: the same trial is handed out again."""
        with self._writing() as ledger:
            self._record(ev.Release(self._find(ledger, trial).id))

    def retract(self, trial: Trial | int, reason: object = "retracted") -> None:
        """The result was wrong: it leaves the front and the models."""
        with self._writing() as ledger:
            self._record(ev.Retract(self._find(ledger, trial, pending=False).id, as_reason(reason)))

    def _point(self, params: Mapping[str, Any]) -> ev.Point:
        point = self.declared.point(params)
        known = self.declared.compute(point)
        if not all(map(math.isfinite, known.values())):
            raise ValueError(f"a known formula is not finite at {point}: {known}")
        return ev.Point(point, known)

    def add(self, params: Mapping[str, Any], values: Any, info: Mapping[str, Any] | None = None) -> Trial:
        """A result from elsewhere. It steers the search like any other."""
        return self.add_many([(params, values, info)])[0]

    def add_many(self, results: Iterable[tuple[Any, ...]]) -> list[Trial]:
        """Adds all of these (params, values) or (params, values, info), or none. Values of None are a failure."""
        rows = []
        for row in results:
            if not isinstance(row, tuple | list) or len(row) not in (2, 3):
                raise TypeError(f"add_many takes (params, values) or (params, values, info) for each, not {row!r:.80}")
            params, values, *info = row
            point = self._point(params)
            if isinstance(values, Mapping):  # another search's trial.values hold the known ones too
                values = {k: v for k, v in values.items() if not (k in point.known and v == point.known[k])}
            rows.append((point, None if values is None else self.declared.read(values), info[0] if info else None))
        with self._writing() as ledger:
            self._require_own_declaration(ledger)
            first = len(ledger.trials)
            events: list[ev.Event] = []
            for id, (point, told, facts) in enumerate(rows, first):
                failure = ev.Fail(id, "failed elsewhere", as_info(facts))
                events += [ev.Add(id, point), failure if told is None else _result(id, told, facts)]
            self._record(*events)
            return Trials(ledger.trials[first:])

    def enqueue(self, params: Mapping[str, Any], repeats: int = 1) -> None:
        """Asks this point first, until it has that many trials."""
        point, repeats = self._point(params), whole_number(repeats, "repeats", 0, ev.MAX_COUNT)
        key = point_key(point.params)
        with self._writing() as ledger:
            self._require_own_declaration(ledger)
            have = sum(not trial.retracted for trial in ledger.repeats().get(key, []))
            have += ledger.queued[key]
            if repeats > have:
                self._record(ev.Enqueue(point, repeats - have))

    @contextmanager
    def lease(self) -> Iterator[Lease]:
        """For loops such as `run`: its trials are handed out again if it ends, or dies, without their results."""
        lease = Lease(self, uuid.uuid4().hex)
        with self._journal.presence(lease.owner):
            try:
                yield lease
            finally:
                if lease.owner in list(self._sync().owners.values()):  # or a stopped run would wait for the lock
                    with self._writing() as ledger:
                        self._record(*(ev.Release(id) for id, owner in ledger.owners.items() if owner == lease.owner))

    def close(self) -> None:
        """Refuses further changes. Every result is on disk already, and can still be read."""
        self._closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Lease:
    """Asks for trials in the name of one living run."""

    def __init__(self, optimizer: Optimizer, owner: str) -> None:
        self._optimizer, self.owner = optimizer, owner
        self._next_roll_call = -math.inf

    def ask(self, n: int, budget: float = math.inf) -> list[Trial]:
        """Up to `n` trials, taking over those of dead runs. Makes no new one once the journal holds `budget`."""
        with self._optimizer._writing() as ledger:
            if time.monotonic() < self._next_roll_call:
                with suppress(Exhausted):
                    if trials := self._optimizer._ask(n, self.owner, budget):
                        return trials
            self._next_roll_call = time.monotonic() + ROLL_CALL
            others = set(ledger.owners.values()) - {self.owner}
            dead = {owner for owner in others if not self._optimizer._journal.is_present(owner)}
            for id in [id for id, owner in ledger.owners.items() if owner in dead]:
                self.lose(id, "the run that held it died")
            return self._optimizer._ask(n, self.owner, budget)

    def is_managed(self, trial: Trial) -> bool:
        """Whether a run holds this pending trial, or the next one will take it."""
        return trial.id in self._optimizer._ledger.owners or trial.id in self._optimizer._ledger.released

    def reopen(self, trials: Iterable[Trial]) -> None:
        """Takes back failures that a bug caused. The trials are handed out again, and no strategy hears of them."""
        with self._optimizer._writing() as ledger:
            self._optimizer._record(*(ev.Reopen(t.id) for t in trials if not ledger.trials[t.id].retracted))

    def lose(self, trial: Trial | int, reason: str) -> None:
        """Releases a trial whose worker died. Once that has happened too often, the point is to blame, and fails."""
        with self._optimizer._writing() as ledger:
            id = self._optimizer._find(ledger, trial).id
            failure = ev.Fail(id, as_reason(f"lost {RETRIES + 1} times: {reason}"))
            self._optimizer._record(ev.Release(id, lost=True) if ledger.losses[id] < RETRIES else failure)


def _result(id: int, told: Values, info: Mapping[str, Any] | None) -> ev.Tell | ev.Fail:
    for name, value in told.items():
        if not math.isfinite(value):
            return ev.Fail(id, f"{name} is {value}", as_info(info))
    return ev.Tell(id, told, as_info(info))
