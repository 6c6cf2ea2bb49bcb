"""The ask/tell interface: it validates each call, and records it as events."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self

from cenas_core import strategies
from cenas_core.driver import Driver
from cenas_core.optimizer import telling
from cenas_core.optimizer.asking import Asker
from cenas_core.optimizer.declaring import Declarer
from cenas_core.optimizer.lease import Lease
from cenas_core.optimizer.related import Search, related_evidence
from cenas_core.optimizer.telling import GivenCurve, Remarks, find, find_all
from cenas_core.plain import as_reason, whole_number
from cenas_core.problem.constraints import Limits
from cenas_core.problem.definition import Goal, Problem
from cenas_core.problem.space import Params
from cenas_core.problem.variables import Variable
from cenas_core.results.observations import Observations
from cenas_core.results.record import Record
from cenas_core.results.table import Trials
from cenas_core.storage import events as ev
from cenas_core.storage.declaration import MAX_STEPS, Declaration
from cenas_core.storage.journal import Journal, MemoryJournal
from cenas_core.storage.ledger import Ledger
from cenas_core.storage.points import point_key
from cenas_core.strategy import Strategy
from cenas_core.trial import Trial

__all__ = ["Lease", "Optimizer"]

type Named = Mapping[str, Any]


class Optimizer(Record):
    """Decides what to try next, and never evaluates. Threads may share one, and processes may share its journal."""

    def __init__(
        self,
        space: Mapping[str, Variable],
        objectives: Mapping[str, Goal],
        *,
        known: Mapping[str, Callable[[Params], float]] | None = None,
        constraints: Mapping[str, Limits] | None = None,
        canonical: Callable[[Params], Params] | None = None,
        steps: int | None = None,
        related: Search | Iterable[Search] | None = None,
        strategy: Strategy[Any] | str | None = None,
        seed: int | None = None,
        journal: str | os.PathLike[str] | None = None,
    ) -> None:
        self.declared = Problem(space, objectives, known, constraints, canonical)  # unlike `problem`, with formulas
        self.strategy = strategies.resolve(strategy)
        steps = None if steps is None else whole_number(steps, "steps", 1, MAX_STEPS)
        seed = None if seed is None else whole_number(seed, "seed")
        super().__init__(MemoryJournal() if journal is None else Journal(journal))
        self._own_observations = Observations(self.declared, steers=getattr(self.strategy, "reads_forecasts", False))
        driver = Driver(
            self._own_observations, self.strategy, seed, related_evidence(related, self.declared, self.path)
        )
        self._declarer = Declarer(self._store, self.declared, Declaration.of(self.declared, self.strategy, steps))
        self._asker = Asker(self._store, self._declarer, driver)

    def _observations(self, ledger: Ledger) -> Observations:
        return self._own_observations if self._declarer.has_our_problem(ledger) else super()._observations(ledger)

    def ask(self, *, fixed: Named | None = None) -> Trial:
        """The next trial, with the `fixed` variables at those values. Raises Exhausted when no new point is left."""
        return self._asker.ask(1, self._fixed(fixed))[0]

    def ask_many(self, n: int | None = None, *, fixed: Named | None = None) -> Trials:
        """`n` trials, or by default the strategy's natural batch. Fewer come only when the space runs out."""
        return Trials(self._asker.ask(n if n is None else whole_number(n, "n", 0, ev.MAX_COUNT), self._fixed(fixed)))

    def _fixed(self, fixed: Named | None) -> Params | None:
        return None if fixed is None else telling.fixed_values(self.declared, fixed)

    def enqueue(self, params: Named, repeats: int = 1) -> None:
        """Asks this point first, until it has that many trials. The strategy chooses any variables that it omits."""
        repeats = whole_number(repeats, "repeats", 0, ev.MAX_COUNT)
        point = telling.enqueued_point(self.declared, params)
        with self._store.writing() as ledger:
            self._declarer.require_problem(ledger)
            if (count := repeats - ledger.repeats.standing(point.params) - ledger.queue.count(point.params)) > 0:
                self._store.record(ev.Enqueue(point, count))

    def tell(
        self,
        trial: Trial | int,
        values: Any,
        info: Named | None = None,
        *,
        params: Named | None = None,
        curve: Mapping[Any, Any] | None = None,
        seconds: float | None = None,
    ) -> None:
        """Records a result: a mapping, a sequence or one number. NaN or infinity fails the trial.

        None is a value that is not measured yet, which a later tell may give. `params` are what was really made.
        `curve` maps steps to values, for a trial that did not report them as it ran.
        """
        remarks = Remarks.of(info, seconds)
        with self._store.writing() as ledger:
            found = find(ledger, trial)
            if found.missing and curve is None:
                self._fill(ledger, found, values, params, remarks)
                return
            told = self.declared.read(values)
            telling.require_outcomes(ledger, ledger.expect_pending(found.id), told)
            reports = (
                GivenCurve.of(self.declared, curve, {}, ledger.steps).reports(found.id, found.step) if curve else []
            )
            ending = telling.result(found.id, told, remarks)
            self._store.record(*self._amendment(ledger, found, params), *reports, ending)

    def _fill(self, ledger: Ledger, trial: Trial, values: Any, params: Named | None, remarks: Remarks) -> None:
        late = telling.late_measurements(trial, self.declared.read(values, partial=True))
        if (amendment := self._amendment(ledger, trial, params)) or telling.divergence(late):
            told = telling.corrected_values(self.declared, trial, late)
            telling.require_outcomes(ledger, trial, told)
            self._store.record(ev.Correct(trial.id), *amendment, telling.result(trial.id, told, remarks))
        elif late or remarks != Remarks():
            self._store.record(ev.Fill(trial.id, late, remarks.info, remarks.seconds))

    def _amendment(self, ledger: Ledger, trial: Trial, params: Named | None) -> list[ev.Amend]:
        if params is None:
            return []
        self._declarer.require_problem(ledger)
        return telling.amendment(self.declared, trial, params)

    def report(
        self, trial: Trial | int, step: int, values: Any, info: Named | None = None, *, seconds: float | None = None
    ) -> bool:
        """Records a running trial's values at a step from 1 to `steps`, and says whether it should go on.

        After False it has ended, and needs no `tell`: it is stopped, it has diverged or, at the last step, it is done.
        """
        told, remarks = self.declared.read(values, partial=True), Remarks.of(info, seconds)
        with self._store.writing() as ledger:
            if ledger.steps is None:
                raise ValueError("report needs to know how many steps a full evaluation has: give Optimizer steps=")
            found = find(ledger, trial)
            if found.status == "cancelled" or (found.status == "stopped" and found.error):
                return False  # someone else decided that, and this is how the trial hears of it
            step = telling.next_step(step, ledger.expect_pending(found.id).step, ledger.steps)
            if error := telling.divergence(told):
                self._store.record(telling.diverged(found.id, step, error, remarks))
                return False
            news = None if remarks.info == found._info else remarks.info
            report = ev.Report(found.id, step, telling.measured(told), news, remarks.seconds)
            if step == ledger.steps:
                telling.require_outcomes(ledger, found, told)
                self._store.record(report, ev.Tell(found.id, told))
                return False
            self._store.record(report)
            observations = self._observations(ledger)
            if not observations.should_stop(ledger, found) or _repeats_a_result(ledger, found):
                return True
            self._store.record(ev.Stop(found.id, observations.forecast(ledger, found)))
            return False

    def stop(
        self, trial: Trial | int, reason: object = "stopped by hand", *, curve: Mapping[Any, Any] | None = None
    ) -> None:
        """Ends a trial early by your own decision, as neither a failure nor a result. `curve` is as in `add`."""
        with self._store.transaction() as ledger:
            found = ledger.expect_pending(find(ledger, trial).id)
            given = GivenCurve.of(self.declared, curve, {}, ledger.steps)
            self._stop(ledger, found, given, as_reason(reason) or "stopped by hand", Remarks())

    def _stop(self, ledger: Ledger, trial: Trial, curve: GivenCurve, reason: str | None, remarks: Remarks) -> None:
        if failure := curve.failure(trial.id, trial.step, remarks):
            self._store.record(*failure)
            return
        self._store.record(*curve.reports(trial.id, trial.step))
        forecast = self._observations(ledger).forecast(ledger, trial) if trial.step else telling.measured(curve.last)
        self._store.record(ev.Stop(trial.id, forecast, reason, remarks.info, remarks.seconds))

    def fail(
        self,
        trial: Trial | int,
        reason: object = "failed",
        info: Named | None = None,
        *,
        params: Named | None = None,
        seconds: float | None = None,
    ) -> None:
        """The point is bad: the search learns to avoid its region."""
        remarks = Remarks.of(info, seconds)
        with self._store.writing() as ledger:
            found = ledger.expect_pending(find(ledger, trial).id)
            failure = ev.Fail(found.id, as_reason(reason), remarks.info, remarks.seconds)
            self._store.record(*self._amendment(ledger, found, params), failure)

    def release(self, trial: Trial | int) -> None:
        """The worker was lost: the same trial is handed out again, and starts its curve again."""
        with self._store.writing() as ledger:
            self._store.record(ev.Release(ledger.expect_pending(find(ledger, trial).id).id))

    def cancel(self, trials: Trial | int | Iterable[Trial | int], reason: object = "cancelled") -> None:
        """These pending or failed trials will not be run. They cost no budget, and say nothing about their points."""
        with self._store.writing() as ledger:
            events: list[ev.Event] = []
            for id in find_all(ledger, trials):
                if ledger.trials[id].status == "failed":
                    events.append(ev.Reopen(id))
                else:
                    ledger.expect_pending(id)
                events.append(ev.Cancel(id, as_reason(reason)))
            self._store.record(*events)

    def retry(self, trials: Trial | int | Iterable[Trial | int]) -> None:
        """These failed or cancelled trials are handed out again. The search forgets that they ever ended."""
        with self._store.writing() as ledger:
            self._store.record(*(ev.Reopen(ledger.expect_retriable(id).id) for id in find_all(ledger, trials)))

    def retract(self, trial: Trial | int, reason: object = "retracted") -> None:
        """The result was wrong: it leaves the front and the models."""
        with self._store.writing() as ledger:
            self._store.record(ev.Retract(ledger.expect_result(find(ledger, trial).id).id, as_reason(reason)))

    def correct(
        self, trial: Trial | int, values: Any = None, info: Named | None = None, *, params: Named | None = None
    ) -> None:
        """Replaces values or params of a trial that has ended, such as mistyped ones. What is left out stays."""
        remarks = Remarks.of(info)
        with self._store.writing() as ledger:
            found = find(ledger, trial)
            if found.status == "pending":
                raise ValueError(f"trial {found.id} has no result to correct; tell it one")
            ending: ev.Event
            if values is not None or found.status == "done":
                told = telling.corrected_values(self.declared, found, {} if values is None else values)
                ending = telling.result(found.id, told, remarks)
            elif found.status == "failed" and not found.retracted:
                ending = ev.Fail(found.id, found.error or "failed", remarks.info)
            else:
                raise ValueError(f"trial {found.id} has no values; give them too")
            self._store.record(ev.Correct(found.id), *self._amendment(ledger, found, params or {}), ending)

    def add(
        self,
        params: Named,
        values: Any,
        info: Named | None = None,
        *,
        curve: Mapping[Any, Any] | None = None,
        seconds: float | None = None,
    ) -> Trial:
        """A result from elsewhere, which steers the search like any other. Values of None are a failure.

        `curve` maps steps to values. With it, values of None are a trial that was stopped early; if only its last
        values are known, and not their step, the curve is `{None: values}`.
        """
        point, remarks = telling.point(self.declared, params, strict=False), Remarks.of(info, seconds)
        with self._store.transaction() as ledger:
            self._declarer.require_problem(ledger)
            id, given = len(ledger.trials), GivenCurve.of(self.declared, curve, point.known, ledger.steps)
            if values is None and curve is not None:
                self._store.record(ev.Add(id, point))
                self._stop(ledger, ledger.trials[id], given, None, remarks)
            else:
                ending = telling.added_result(self.declared, id, values, point.known, remarks)
                self._store.record(ev.Add(id, point), *given.reports(id, after=0), ending)
            return ledger.trials[id]

    def add_many(self, results: Iterable[tuple[Any, ...]]) -> Trials:
        """Adds all of these (params, values) or (params, values, info), or none. Values of None are a failure."""
        rows = list(results)
        for row in rows:
            if not isinstance(row, tuple | list) or len(row) not in (2, 3):
                raise TypeError(f"add_many takes (params, values) or (params, values, info) for each, not {row!r:.80}")
        with self._store.writing() as ledger:
            self._declarer.require_problem(ledger)
            first = len(ledger.trials)
            events: list[ev.Event] = []
            for id, (params, values, *info) in enumerate(rows, first):
                point, remarks = (
                    telling.point(self.declared, params, strict=False),
                    Remarks.of(info[0] if info else None),
                )
                events += [ev.Add(id, point), telling.added_result(self.declared, id, values, point.known, remarks)]
            self._store.record(*events)
            return Trials(ledger.trials[first:])

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other threads and processes from changing the search, for a change that depends on what it holds."""
        with self._store.writing():
            yield

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Like `locked`, and the changes within reach the journal together at its end. After an error, none does."""
        with self._store.transaction():
            yield

    def lease(self) -> AbstractContextManager[Lease]:
        """For loops such as `run`: its trials are handed out again if it ends, or dies, without their results."""
        return Lease(self._store, self._asker).held()

    def close(self) -> None:
        """Refuses further changes. Every result is on disk already, and can still be read."""
        self._store.closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _repeats_a_result(ledger: Ledger, trial: Trial) -> bool:
    """A repeat is run to measure its point again, so it is never stopped."""
    return any(other.status == "done" for other in ledger.repeats.groups()[point_key(trial._params)])
