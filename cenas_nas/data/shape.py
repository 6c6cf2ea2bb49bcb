"""The shape of an image or a feature map."""

import math
from typing import NamedTuple

SIDES = range(4, 1025)  # of the images that networks see


class Shape(NamedTuple):
    """Of one image or feature map."""

    channels: int
    height: int
    width: int

    @property
    def area(self) -> int:
        return self.height * self.width

    def through(self, channels: int, stride: int = 1) -> Shape:
        """The shape after a padded layer."""
        return Shape(channels, math.ceil(self.height / stride), math.ceil(self.width / stride))
