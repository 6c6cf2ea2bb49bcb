"""The trial state machine: what a sequence of events amounts to. No I/O."""

from collections import Counter, OrderedDict, deque
from itertools import takewhile

import attrs
import msgspec

from cenas_core.problem.definition import Problem
from cenas_core.problem.space import Params
from cenas_core.storage import events as ev
from cenas_core.trial import Batch, Trial


def point_key(params: Params) -> bytes:
    """Equal for equal points, where True is not 1."""
    return msgspec.json.encode(params, order="sorted")


@attrs.define
class Delivery:
    """Results that reach the strategy's `update` together: a batch, or added and late points."""

    note: dict[str, ev.Packed] | None
    trials: list[Trial] = attrs.field(factory=list)
    missing: int = 0  # points of the batch that have no result yet
    patience: int = 0  # later results that it still waits for


class Ledger:
    def __init__(self) -> None:
        self.search = ""
        self.declaration: ev.Declaration | None = None
        self.problem: Problem
        self.trials: list[Trial] = []
        self.batches: list[Batch] = []
        self.pending: dict[int, Trial] = {}
        self.finished: list[Trial] = []  # in the order of their results
        self.owners: dict[int, str] = {}  # the run that holds a pending trial
        self.released: dict[int, Trial] = {}
        self.losses: Counter[int] = Counter()
        self.enqueued: deque[ev.Point] = deque()
        self.queued: Counter[bytes] = Counter()  # the enqueued points, by their spelling
        self.proposed: deque[ev.Point] = deque()  # the rest of the newest batch
        self.slots: dict[int, int] = {}
        self.deliveries: list[Delivery] = []
        self.loose: Delivery | None = None  # added and late results since the last delivery
        self.inherited = 0  # trials made under earlier declarations
        self.revision = 0  # changes when what a strategy has been told no longer holds
        self._open: OrderedDict[int, Delivery] = OrderedDict()  # unlike a dict, it finds its first key at once
        self._repeats: dict[bytes, list[Trial]] = {}
        self._grouped = 0

    def repeats(self) -> dict[bytes, list[Trial]]:
        """The trials of each point, by its spelling."""
        for trial in self.trials[self._grouped :]:
            group = self._repeats.setdefault(point_key(trial._params), [])
            if not group or group[-1].id < trial.id:
                group.append(trial)
        self._grouped = len(self.trials)
        return self._repeats

    def expect(self, id: int, pending: bool) -> Trial:
        """The trial with that id. Raises unless it is pending, or else has a result that stands."""
        if not 0 <= id < len(self.trials):
            raise ValueError(f"there is no trial {id} among these {len(self.trials)}; use an id that ask gave")
        trial = self.trials[id]
        if pending and trial.status != "pending":
            raise ValueError(f"trial {id} is already {trial.status}; to correct it, retract it and add the new result")
        if not pending and trial.status == "pending":
            raise ValueError(f"trial {id} has no result to retract; release or fail it")
        if not pending and trial.retracted:
            raise ValueError(f"trial {id} is already retracted")
        return trial

    def apply(self, event: ev.Event) -> None:
        """Raises ValueError for an event that cannot follow those before it."""
        if self.declaration is None and not isinstance(event, ev.Declare):
            raise ValueError("a search must begin with its declaration")
        match event:
            case ev.Ask():
                self._ask(event)
            case ev.Tell():
                trial = self.expect(event.id, pending=True)
                for name in self.problem.outcomes:
                    if name not in event.values and name not in trial.known:
                        raise ValueError(f"the result of trial {event.id} lacks {name!r}")
                trial.status, trial._values, trial._info = "done", event.values, event.info
                self._finish(trial)
            case ev.Propose():
                self._propose(event)
            case ev.Fail():
                trial = self.expect(event.id, pending=True)
                trial.status, trial.error, trial._info = "failed", event.error, event.info
                self._finish(trial)
            case ev.Add():
                self._create(event.id, event.point, None)
                self._skip_repeat(event.point)
            case ev.Release():
                self.released[event.id] = self.expect(event.id, pending=True)
                self.owners.pop(event.id, None)
                self.losses[event.id] += event.lost
            case ev.Reopen():
                self._reopen(self.expect(event.id, pending=False))
            case ev.Retract():
                trial = self.expect(event.id, pending=False)
                trial.status, trial._values, trial.error, trial.retracted = "failed", None, event.error, True
                self.revision += 1
            case ev.Enqueue():
                self.enqueued.extend([event.point] * event.count)
                self.queued[point_key(event.point.params)] += event.count
                self._skip_repeat(event.point)
            case ev.Withdraw():
                trial = self.expect(event.id, pending=True)
                trial.status, trial.error, trial.retracted = "failed", event.error, True
                self._finish(trial)
            case ev.Declare():
                self._declare(event)

    def _declare(self, event: ev.Declare) -> None:
        if event.format != ev.FORMAT:
            raise ValueError(f"it has format {event.format}, and this release reads format {ev.FORMAT}; upgrade cenas")
        self.search, self.declaration, self.problem = event.search, event.declaration, event.declaration.problem()
        for id, known in event.computed.items():
            if not 0 <= id < len(self.trials):
                raise ValueError(f"there is no trial {id}")
            self.trials[id].known = self.trials[id].known | known
        self.enqueued.clear()
        self.queued.clear()
        self.proposed.clear()
        self._open.clear()
        self.deliveries, self.loose = [], Delivery(None, list(self.finished)) if self.finished else None
        self.inherited = len(self.trials)
        self.revision += 1

    def _propose(self, event: ev.Propose) -> None:
        if self.proposed or not event.points:
            raise ValueError("a batch must hold points, and follow one that has been handed out")
        self._deliver(None)
        size = len(event.points)
        self._open[len(self.batches)] = Delivery(event.note, missing=size, patience=size)
        self.batches.append(Batch(len(self.batches), {name: float(value) for name, value in event.stats.items()}))
        self.proposed.extend(event.points)

    def _ask(self, event: ev.Ask) -> None:
        if event.id in self.released:
            del self.released[event.id]
        elif self.enqueued:
            self.queued[point_key(self.enqueued[0].params)] -= 1
            self._create(event.id, self.enqueued.popleft(), None)
        elif self.proposed:
            self.slots[event.id] = self.proposed[0].slot
            batch = self.batches[-1]
            batch.trials.append(self._create(event.id, self.proposed.popleft(), batch.number))
        else:
            raise ValueError(f"no point waits to become trial {event.id}")
        if event.owner:
            self.owners[event.id] = event.owner

    def _create(self, id: int, point: ev.Point, batch: int | None) -> Trial:
        if id != len(self.trials):
            raise ValueError(f"trial {id} is out of sequence")
        trial = self.pending[id] = Trial(id, point.params, point.known, batch, self.search)
        self.trials.append(trial)
        return trial

    def _skip_repeat(self, point: ev.Point) -> None:
        """The user has brought a point that the strategy was about to hand out."""
        key = point_key(point.params)
        for waiting in [p for p in self.proposed if point_key(p.params) == key]:
            self.proposed.remove(waiting)
            self._count(len(self.batches) - 1)

    def _finish(self, trial: Trial) -> None:
        del self.pending[trial.id]
        self.released.pop(trial.id, None)
        self.owners.pop(trial.id, None)
        self.finished.append(trial)
        if trial.batch is not None:
            for number in list(takewhile(trial.batch.__gt__, self._open)):
                self._open[number].patience -= 1
                if not self._open[number].patience:
                    self._deliver(self._open.pop(number))
        if trial.batch is not None and trial.batch in self._open:
            self._open[trial.batch].trials.append(trial)
            self._count(trial.batch)
        else:
            self.loose = self.loose or Delivery(None)
            self.loose.trials.append(trial)

    def _reopen(self, trial: Trial) -> None:
        if trial.status != "failed":
            raise ValueError(f"trial {trial.id} has a result, which stands until it is retracted")
        self.finished.remove(trial)
        for delivery in [*self.deliveries, *self._open.values(), *filter(None, [self.loose])]:
            if trial in delivery.trials:
                delivery.trials.remove(trial)
                delivery.missing += 1
        trial.status, trial.error, trial._info = "pending", None, None
        self.pending[trial.id] = self.released[trial.id] = trial
        self.revision += 1

    def _count(self, number: int) -> None:
        self._open[number].missing -= 1
        if not self._open[number].missing:
            self._deliver(self._open.pop(number))

    def _deliver(self, batch: Delivery | None) -> None:
        if self.loose:
            self.deliveries.append(self.loose)
            self.loose = None
        if batch:
            batch.trials.sort(key=lambda trial: trial.id)
            self.deliveries.append(batch)
