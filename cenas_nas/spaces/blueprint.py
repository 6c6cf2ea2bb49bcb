"""A convolutional network as plain data: all that is needed to build it, and to count its cost without building it."""

from collections.abc import Iterator
from typing import NamedTuple

import attrs

from cenas_nas.data.shape import Shape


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

    def __str__(self) -> str:
        kind = f"d{self.kernel}" if self.depthwise else f"{self.channels}" + f"k{self.kernel}" * (self.kernel > 1)
        return kind + "s" * (self.stride > 1) + "p" * bool(self.pool) + "g" * bool(self.gate)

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
    origin: int | None = None  # the block of the pretrained network whose weights it inherits

    def __str__(self) -> str:
        return ("+" if self.residual else "") + "-".join(map(str, self.convs))


@attrs.frozen
class Blueprint:
    """Blocks, then the mean over each cell of a `grid`×`grid` division of the last feature map, then a linear layer."""

    image: Shape
    blocks: tuple[Block, ...]
    classes: int
    grid: int = 1

    def __str__(self) -> str:
        return " ".join(map(str, self.blocks)) + f" {self.grid}×{self.grid}" * (self.grid > 1)

    @property
    def inherits(self) -> bool:
        return self.blocks[0].origin is not None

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
        return sum(conv.channels * before.through(1, conv.stride).area for conv, before in self.layers())


def rounded(channels: float, multiple: int) -> int:
    """To a multiple, or where there are fewer channels than that, to a multiple of four."""
    step = multiple if channels >= multiple else min(multiple, 4)
    return step * max(1, round(channels / step))
