"""What a search needs to know of a family of networks."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from cenas_nas.data.shape import SIDES, Shape
from cenas_nas.spaces.blueprint import Blueprint

Params = Mapping[str, Any]


class Family(Protocol):
    """Its variables give a network's proportions, and one more number scales its widths to fit a limit."""

    def variables(self, when: Mapping[str, list[str]]) -> dict[str, Any]:
        """For an Optimizer. Each exists only `when` this family is chosen."""

    def starts(self, params: float, timed: bool) -> list[dict[str, Any]]:
        """Proportions that tend to work for that many parameters, best first. `timed` says that latency counts."""

    def blueprint(self, params: Params, scale: float, multiple: int) -> Blueprint:
        """`scale` runs from 0 for the narrowest to 1 for the widest. Channels come in multiples of `multiple`."""


def side_of(image: Shape) -> int:
    """Of the square with the same area."""
    return round(math.sqrt(image.area))


def with_side(image: Shape, side: int) -> Shape:
    """In about the same proportions, with sides that halve evenly."""
    if side == side_of(image):
        return image
    height, width = (8 * round(length * side / math.sqrt(image.area) / 8) for length in image[1:])
    return Shape(image.channels, *(min(max(length, SIDES[0]), SIDES[-1]) for length in (height, width)))


def nearest(sides: Sequence[int], wanted: float) -> int:
    return min(sides, key=lambda side: abs(math.log(side / wanted)))
