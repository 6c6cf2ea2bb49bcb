"""A convolutional network as plain data: all that is needed to build it, and to count its cost without building it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import attrs


class Shape(NamedTuple):
    """Of one image or feature map."""

    channels: int
    height: int
    width: int

    @property
    def area(self) -> int:
        return self.height * self.width

    @property
    def size(self) -> int:
        return self.channels * self.area

    def through(self, channels: int, stride: int = 1) -> Shape:
        """The shape after a padded layer."""
        return Shape(channels, math.ceil(self.height / stride), math.ceil(self.width / stride))


class Cost(NamedTuple):
    """`macs` counts the convolutions and the linear layer, for one image."""

    params: int
    macs: int


@attrs.frozen
class Conv:
    """A padded convolution, batch norm and an activation. Max pooling or a squeeze-and-excite gate may follow."""

    channels: int
    kernel: int = 3
    stride: int = 1
    depthwise: bool = False
    activation: str = "relu"
    pool: int = 0  # the window of a max pooling of stride 2
    gate: int = 0  # the hidden channels of a squeeze-and-excite gate

    def output(self, before: Shape) -> Shape:
        return before.through(self.channels, self.stride * (2 if self.pool else 1))

    def cost(self, before: Shape) -> Cost:
        weights = self.channels * self.kernel**2 * (1 if self.depthwise else before.channels)
        gate_weights = 2 * self.gate * self.channels
        gate_biases = self.gate + self.channels if self.gate else 0
        params = weights + 2 * self.channels + gate_weights + gate_biases
        return Cost(params, weights * before.through(self.channels, self.stride).area + gate_weights)


@attrs.frozen
class Block:
    """Convolutions in a row. A residual block adds its input, through `shortcut` if it has one, before `activation`."""

    convs: tuple[Conv, ...]
    residual: bool = False
    shortcut: Conv | None = None
    activation: str = "none"


@attrs.frozen
class Blueprint:
    """Blocks, then the mean over each cell of a `grid`×`grid` division of the last feature map, then a linear layer."""

    image: Shape
    blocks: tuple[Block, ...]
    classes: int
    grid: int = 1

    def layers(self) -> Iterator[tuple[Conv, Shape]]:
        """Each convolution, with the shape of its input."""
        shape = self.image
        for block in self.blocks:
            if block.shortcut:
                yield block.shortcut, shape
            for conv in block.convs:
                yield conv, shape
                shape = conv.output(shape)

    @property
    def features(self) -> Shape:
        """The last feature map."""
        *_, (conv, before) = self.layers()
        return conv.output(before)

    @property
    def cost(self) -> Cost:
        weights = self.features.channels * self.grid**2 * self.classes
        params, macs = zip(Cost(weights + self.classes, weights), *(c.cost(s) for c, s in self.layers()), strict=True)
        return Cost(sum(params), sum(macs))

    @property
    def activations(self) -> int:
        """The numbers that the convolutions put out for one image."""
        return sum(before.through(conv.channels, conv.stride).size for conv, before in self.layers())
