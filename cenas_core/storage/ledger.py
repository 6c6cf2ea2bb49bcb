"""The trial state machine: what a sequence of events amounts to. No I/O."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from typing import cast

import attrs

from cenas_core.problem.definition import Problem, Values
from cenas_core.storage import events as ev
from cenas_core.storage.declaration import Declaration
from cenas_core.storage.deliveries import Deliveries
from cenas_core.storage.points import Queue, Repeats, point_key
from cenas_core.trial import Batch, Curve, Status, Trial

_ADVICE = {
    "done": "to correct it, retract it or call correct with the right values",
    "failed": "retry it, or correct it with the result",
    "stopped": "report returned False for it, and it needs no result",
    "cancelled": "retry it if it was run after all",
}


class Ledger:
    """While `revision` stays, `trials`, `ended`, `finished`, `filled` and `moved` only grow at their ends."""

    def __init__(self, known_trials: Sequence[Trial] = ()) -> None:
        self.search, self.format = "", ev.FORMAT
        self.declaration: Declaration | None = None
        self.problem: Problem
        self.steps: int | None = None
        self.measured: list[str] = []  # the outcomes that no formula gives
        self.inherited = 0  # trials made under earlier declarations
        self.revision = 0  # changes when what a strategy or a model has learnt no longer holds

        self.trials: list[Trial] = []
        self.batches: list[Batch] = []
        self.pending: dict[int, Trial] = {}
        self.reporting: dict[int, Trial] = {}  # the pending trials that have a curve
        self.ended: dict[int, Trial] = {}  # done, failed and stopped trials, in the order of their ends
        self.finished: dict[int, Trial] = {}  # the same, but each done one only from when it has every outcome
        self.filled: list[Trial] = []  # an entry for each late measurement
        self.moved: list[Trial] = []  # an entry for each trial that left its point: it was amended or cancelled
        self.repeats = Repeats(self.trials)
        self._ended_cost = 0.0

        self.owners: dict[int, str] = {}  # the run that holds a pending trial
        self.released: dict[int, Trial] = {}
        self.losses: Counter[int] = Counter()
        self.queue = Queue()
        self.proposed: deque[ev.Point] = deque()  # the rest of the newest proposal
        self._proposal = 0  # its batch
        self._held: deque[tuple[ev.Point, int | None]] = deque()  # with their batch
        self.slots: dict[int, int] = {}  # the row of a trial in its proposal
        self.deliveries = Deliveries()
        self.known_trials = known_trials  # the objects of an earlier replay, which the user may hold

    @property
    def spent(self) -> float:
        """Full evaluations' worth, with the steps so far of running trials."""
        running = sum(trial.step / self.steps for trial in self.reporting.values()) if self.steps else 0
        return round(self._ended_cost + running, 9)

    def room(self, budget: float) -> float:
        """The new trials that fit in the budget, even if they and all the pending ones run to their ends."""
        left = round(budget - self._ended_cost - len(self.pending), 9)
        return left if left == math.inf else max(math.floor(left), 0)

    def trial(self, id: int) -> Trial:
        if not 0 <= id < len(self.trials):
            raise ValueError(f"there is no trial {id} among these {len(self.trials)}; use an id that ask gave")
        return self.trials[id]

    def expect_pending(self, id: int) -> Trial:
        if (trial := self.trial(id)).status != "pending":
            raise ValueError(f"trial {id} is already {trial.status}; {_ADVICE[trial.status]}")
        return trial

    def expect_result(self, id: int) -> Trial:
        """The trial with that id. Raises unless it has a result that stands."""
        if (trial := self.trial(id)).status in ("pending", "cancelled"):
            raise ValueError(f"trial {id} has no result to retract; release, cancel or fail a pending trial")
        if trial.retracted:
            raise ValueError(f"trial {id} is already retracted")
        return trial

    def expect_retriable(self, id: int) -> Trial:
        if (trial := self.trial(id)).status not in ("failed", "cancelled"):
            advice = "release it" if trial.status == "pending" else "enqueue its params to repeat it"
            raise ValueError(f"trial {id} is {trial.status}; only a failed or cancelled one is retried, so {advice}")
        return trial

    def apply(self, event: ev.Event) -> None:
        """Raises ValueError for an event that cannot follow those before it."""
        if self.declaration is None and not isinstance(event, ev.Declare):
            raise ValueError("a search must begin with its declaration")
        match event:
            case ev.Report():
                self._report(event)
            case ev.Ask():
                self._ask(event)
            case ev.Tell():
                self._tell(event)
            case ev.Propose():
                self._propose(event)
            case ev.Add():
                self._create(event.id, event.point, None)
                self._skip_repeat(event.point)
            case ev.Fail():
                trial = _annotated(self.expect_pending(event.id), event)
                trial.error = event.error
                self._end(trial, "failed", event.step)
            case ev.Stop():
                trial = _annotated(self.expect_pending(event.id), event)
                trial.error, trial._forecast = event.reason, event.forecast
                self._end(trial, "stopped")
            case ev.Cancel():
                trial = self.expect_pending(event.id)
                trial.error = event.reason
                self._end(trial, "cancelled")
                self.moved.append(trial)
            case ev.Withdraw():
                trial = self.expect_pending(event.id)
                trial.error, trial.retracted = event.error, True
                self._end(trial, "failed")
            case ev.Amend():
                self._amend(event)
            case ev.Fill():
                self._fill(event)
            case ev.Release():
                self._release(self.expect_pending(event.id))
                self.losses[event.id] += event.lost
            case ev.Reopen():
                self._release(self._take_back(self.expect_retriable(event.id)))
                del self.losses[event.id]
            case ev.Correct():
                self._take_back(self.trial(event.id))
            case ev.Retract():
                trial = self.expect_result(event.id)
                trial.status, trial.error, trial.retracted = "failed", event.error, True
                trial.retracted_values, trial._values, trial.missing = trial.values or None, None, ()
                self.revision += 1
            case ev.Hold():
                self._hold(event)
            case ev.Enqueue():
                self.queue.extend(event.point, event.count)
                self._skip_repeat(event.point)
            case ev.Declare():
                self._declare(event)
            case ev.Upgrade():
                self._take_format(event.format)

    def _take_format(self, format: int) -> None:
        if not 1 <= format <= ev.FORMAT:
            raise ValueError(f"it has format {format}, and this release reads 1 to {ev.FORMAT}; upgrade cenas")
        self.format = format

    def _declare(self, event: ev.Declare) -> None:
        self._take_format(event.format)
        declaration = event.declaration
        if self.declaration is None or not self.declaration.has_problem_of(declaration):
            self._change_problem(declaration)
        self.search, self.declaration = event.search, declaration
        for id, known in event.computed.items():
            self.trial(id).known = self.trial(id).known | known
        self.finished = {id: trial for id, trial in self.finished.items() if not self._lacking(trial)}
        for trial in self.ended.values():
            trial.missing = self._lacking(trial)
            if not trial.missing:
                self.finished.setdefault(trial.id, trial)
        self.deliveries = Deliveries()
        for trial in self.finished.values():
            self.deliveries.receive(trial, None)
        self.queue.clear()
        self.proposed.clear()
        self.inherited = len(self.trials)
        self.revision += 1

    def _change_problem(self, declaration: Declaration) -> None:
        self.problem = declaration.problem()
        self.measured = [name for name in self.problem.outcomes if name not in declaration.known]
        if self.declaration and point_key(self.declaration.space) != point_key(declaration.space):
            for trial in self.trials:
                trial.outside = trial.params not in self.problem.space
        if declaration.steps != self.steps:
            for trial in list(self.reporting.values()):
                self._restart(trial)
        self.steps = declaration.steps

    def _lacking(self, trial: Trial) -> tuple[str, ...]:
        values = trial._values
        return () if values is None else tuple([name for name in self.measured if name not in values])

    def _open_batch(self, stats: ev.Stats) -> int:
        number = len(self.batches)
        self.batches.append(Batch(number, {name: float(value) for name, value in stats.items()}))
        return number

    def _propose(self, event: ev.Propose) -> None:
        if self.proposed or not event.points:
            raise ValueError("a batch must hold points, and follow one that has been handed out")
        self._proposal = self._open_batch(event.stats)
        self.deliveries.open(self._proposal, event.note, len(event.points))
        self.proposed.extend(event.points)

    def _hold(self, event: ev.Hold) -> None:
        """Held points are not what the strategy's distribution drew, so their results reach it as added ones."""
        batch = None
        if event.enqueued is None:
            batch = self._open_batch(event.stats)
        else:
            self.queue.take(event.enqueued)
        self.deliveries.close_loose()
        for point in event.points:
            self._held.append((point, batch))
            self._skip_repeat(point)

    def _ask(self, event: ev.Ask) -> None:
        if event.id in self.released:
            self._restart(self.released.pop(event.id))
        elif self._held:
            self._create(event.id, *self._held.popleft())
        elif self.queue.points:
            self._create(event.id, self.queue.take(), None)
        elif self.proposed:
            self.slots[event.id] = self.proposed[0].slot
            self._create(event.id, self.proposed.popleft(), self._proposal)
        else:
            raise ValueError(f"no point waits to become trial {event.id}")
        if event.owner:
            self.owners[event.id] = event.owner

    def _create(self, id: int, point: ev.Point, batch: int | None) -> None:
        if id != len(self.trials):
            raise ValueError(f"trial {id} is out of sequence")
        trial = Trial(id, point.params, point.known, batch, self.search, outside=point.outside)
        if id < len(self.known_trials):
            trial = _reused(self.known_trials[id], trial)
        self.trials.append(trial)
        self.pending[id] = trial
        if batch is not None:
            self.batches[batch].trials.append(trial)

    def _skip_repeat(self, point: ev.Point) -> None:
        """The user has brought a point that the strategy was about to hand out."""
        key = point_key(point.params) if self.proposed else b""
        for waiting in [other for other in self.proposed if point_key(other.params) == key]:
            self.proposed.remove(waiting)
            self.deliveries.strike(self._proposal)

    def _amend(self, event: ev.Amend) -> None:
        trial, point = self.expect_pending(event.id), event.point
        self.repeats.move(trial, point.params)
        trial._asked = trial.asked
        trial._params, trial.known, trial.outside = point.params, point.known, point.outside
        self.moved.append(trial)
        self._skip_repeat(point)

    def _report(self, event: ev.Report) -> None:
        trial = self.reporting.get(event.id) or self.expect_pending(event.id)
        if trial._curve is None:
            trial._curve = Curve(self.measured, self.steps)
            self.reporting[trial.id] = trial
        elif event.step <= trial._curve.steps[-1]:
            raise ValueError(f"step {event.step} of trial {trial.id} is out of sequence")
        if self.steps and event.step > self.steps:
            raise ValueError(f"step {event.step} is beyond the last, {self.steps}")
        trial._curve.append(event.step, event.values)
        _annotated(trial, event)

    def _tell(self, event: ev.Tell) -> None:
        trial = self.expect_pending(event.id)
        for name in self.problem.outcomes:
            if name not in event.values and name not in trial.known:
                raise ValueError(f"the result of trial {event.id} lacks {name!r}")
        trial._values = cast(Values, event.values)
        if None in event.values.values():
            trial._values = {name: value for name, value in event.values.items() if value is not None}
            trial.missing = self._lacking(trial)
        self._end(_annotated(trial, event), "done")

    def _fill(self, event: ev.Fill) -> None:
        trial = self.trial(event.id)
        if not trial.missing or trial._values is None:
            raise ValueError(f"trial {trial.id} lacks no measurement")
        trial._values = trial._values | event.values
        trial.missing = self._lacking(trial)
        self.filled.append(_annotated(trial, event))
        if not trial.missing:
            self.finished[trial.id] = trial
            self.deliveries.receive(trial, self._proposed_in(trial))

    def _proposed_in(self, trial: Trial) -> int | None:
        return trial.batch if trial.id in self.slots else None

    def _end(self, trial: Trial, status: Status, step: int | None = None) -> None:
        del self.pending[trial.id]
        for register in (self.released, self.owners, self.reporting):
            register.pop(trial.id, None)
        trial.status = status
        length = trial._curve.length if trial._curve else self.steps
        step = step or trial.step
        trial.cost = 0.0 if status == "cancelled" else step / length if step and length else 1.0
        self._ended_cost += trial.cost
        if status != "cancelled":
            self.ended[trial.id] = trial
        if has_result := status != "cancelled" and not trial.missing:
            self.finished[trial.id] = trial
        self.deliveries.end(trial, self._proposed_in(trial), has_result)

    def _take_back(self, trial: Trial) -> Trial:
        """Makes it pending again, as if it had never ended."""
        if trial.status == "pending":
            raise ValueError(f"trial {trial.id} has not ended")
        self.ended.pop(trial.id, None)
        self.finished.pop(trial.id, None)
        self.deliveries.take_back(trial, self._proposed_in(trial))
        self._ended_cost -= trial.cost
        trial.status, trial.cost, trial.missing, trial.retracted = "pending", 0.0, (), False
        trial._values = trial._forecast = trial.retracted_values = trial.error = None
        self.pending[trial.id] = trial
        self.revision += 1
        return trial

    def _release(self, trial: Trial) -> None:
        self.released[trial.id] = trial
        self.owners.pop(trial.id, None)
        self._restart(trial)

    def _restart(self, trial: Trial) -> None:
        trial._curve = trial._info = trial.seconds = None
        self.reporting.pop(trial.id, None)


def _annotated(trial: Trial, event: ev.Report | ev.Tell | ev.Fill | ev.Fail | ev.Stop) -> Trial:
    if event.info:
        trial._info = trial._info | event.info if trial._info else event.info
    if event.seconds is not None:
        trial.seconds = event.seconds
    return trial


def _reused(known: Trial, fresh: Trial) -> Trial:
    """The object that the user may hold, set back to its beginning, so that it goes on following the search."""
    if known.search != fresh.search or point_key(known.asked) != point_key(fresh._params):
        return fresh
    for field in attrs.fields(Trial):
        setattr(known, field.name, getattr(fresh, field.name))
    return known
