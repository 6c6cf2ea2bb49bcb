"""Which results reach a strategy's `update` together, and in what order."""

from collections import OrderedDict
from itertools import takewhile

import attrs

from cenas_core.storage.events import Packed
from cenas_core.trial import Trial


@attrs.define
class Delivery:
    """A batch, or else added and late points, which have no note."""

    note: dict[str, Packed] | None
    trials: dict[int, Trial] = attrs.field(factory=dict)
    missing: int = 0  # points of the batch that have not ended yet
    patience: int = 0  # ends in later batches that it still waits for


class Deliveries:
    """A batch closes when all its points have ended, or as many of later batches have, so no straggler holds it up."""

    def __init__(self) -> None:
        self.closed: list[Delivery] = []
        self.loose: Delivery | None = None  # added and late results since the last delivery
        self._open: OrderedDict[int, Delivery] = OrderedDict()  # unlike a dict, it finds its first key at once
        self._holder: dict[int, Delivery] = {}  # by trial id

    def open(self, batch: int, note: dict[str, Packed], size: int) -> None:
        self.close_loose()
        self._open[batch] = Delivery(note, missing=size, patience=size)

    def close_loose(self) -> None:
        if self.loose:
            self.closed.append(self.loose)
            self.loose = None

    def end(self, trial: Trial, batch: int | None, has_result: bool) -> None:
        """A trial of this batch has ended, with or without a result that a strategy can use."""
        if batch is not None and next(iter(self._open), batch) < batch:
            self._lose_patience(batch)
        if has_result:
            self.receive(trial, batch)
        if batch is not None:
            self.strike(batch)

    def receive(self, trial: Trial, batch: int | None) -> None:
        if batch is not None and batch in self._open:
            delivery = self._open[batch]
        else:
            delivery = self.loose = self.loose or Delivery(None)
        delivery.trials[trial.id] = trial
        self._holder[trial.id] = delivery

    def strike(self, batch: int) -> None:
        """The batch has one point less to wait for."""
        if delivery := self._open.get(batch):
            delivery.missing -= 1
            if not delivery.missing:
                self._close(batch)

    def take_back(self, trial: Trial, batch: int | None) -> None:
        if holder := self._holder.pop(trial.id, None):
            del holder.trials[trial.id]
        if batch is not None and batch in self._open:
            self._open[batch].missing += 1

    def _lose_patience(self, batch: int) -> None:
        for earlier in list(takewhile(batch.__gt__, self._open)):
            self._open[earlier].patience -= 1
            if not self._open[earlier].patience:
                self._close(earlier)

    def _close(self, batch: int) -> None:
        self.close_loose()
        delivery = self._open.pop(batch)
        if len(delivery.trials) > 1:
            delivery.trials = dict(sorted(delivery.trials.items()))
        self.closed.append(delivery)
