"""The costs of candidates, with latencies that can be compared on a busy machine."""

from collections.abc import Collection
from typing import Self

import attrs

from cenas_nas.data.prepared import Description
from cenas_nas.data.shape import Shape
from cenas_nas.scoring.costs import latencies, measure
from cenas_nas.spaces.blueprint import Block, Blueprint, Conv

CALIBRATION_SECONDS, SECONDS = 0.5, 0.004  # for which the reference is first timed, and each candidate
_REFERENCE = (
    Block((Conv(16, stride=2),)),
    Block((Conv(32, pool=2),)),
    Block((Conv(64, 1), Conv(64, depthwise=True), Conv(32, 1, activation="none")), residual=True),
)


@attrs.define
class Meter:
    """A candidate is timed in turns with a reference network, whose own latency was measured when the run began.

    Work on a neighbouring core can double a latency, and a cluster's CPUs differ, but the ratio of the two holds.
    """

    data: Description
    device: str = "cpu"
    reference_ms: float | None = None  # None if latency does not count
    _timed: dict[Blueprint, float] = attrs.field(factory=dict, init=False)

    @classmethod
    def calibrated(cls, data: Description, device: str) -> Self:
        return cls(data, device, latencies([_reference(data)], data, device, CALIBRATION_SECONDS)[0])

    def __call__(self, blueprint: Blueprint, names: Collection[str]) -> dict[str, float]:
        costs = measure(blueprint, self.data, [name for name in names if name != "latency"])
        return costs | {"latency": self._latency(blueprint)} if "latency" in names else costs

    def _latency(self, blueprint: Blueprint) -> float:
        if blueprint not in self._timed:
            own, reference = latencies([blueprint, _reference(self.data)], self.data, self.device, SECONDS)
            self._timed[blueprint] = round(own * (self.reference_ms or reference) / reference, 4)
        return self._timed[blueprint]


def _reference(data: Description) -> Blueprint:
    return Blueprint(Shape(data.shape.channels, 40, 40), _REFERENCE, len(data.classes))
