"""The rungs of a ladder of sizes, and the widest network of given proportions that fits on one."""

from collections.abc import Mapping
from functools import cache

import attrs

from cenas_nas.scoring.costs import COUNTED
from cenas_nas.scoring.meter import Meter
from cenas_nas.spaces.blueprint import Blueprint
from cenas_nas.spaces.family import Family, Params

HALVINGS = 9  # of the range of scales
VECTOR, ALIGNED = 16, 4  # channels. ONNX Runtime pads to the first, and is three times slower without the second.
WIDE = 200_000  # parameters, from which whole vectors of channels waste little


@attrs.frozen
class Rung:
    """The most of each cost that a network on it may have."""

    ceilings: dict[str, float]
    typical_params: float

    @property
    def timed(self) -> bool:
        return "latency" in self.ceilings

    def overshoot(self, costs: Mapping[str, float]) -> float:
        """Up to 1, the network fits."""
        return max((costs[name] / most for name, most in self.ceilings.items() if name in costs), default=0)

    def fit(self, family: Family, params: Params, meter: Meter) -> Blueprint:
        """The widest that fits, or else the narrowest."""
        multiple = VECTOR if self.typical_params > WIDE else 2 * ALIGNED if self.timed else ALIGNED

        @cache
        def fits(blueprint: Blueprint) -> bool:
            if self.overshoot(meter(blueprint, COUNTED)) > 1:  # which needs no export
                return False
            return self.overshoot(meter(blueprint, self.ceilings)) <= 1

        if fits(widest := family.blueprint(params, 1, multiple)):
            return widest
        low, high = 0.0, 1.0
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            low, high = (middle, high) if fits(family.blueprint(params, middle, multiple)) else (low, middle)
        return family.blueprint(params, low, multiple)
