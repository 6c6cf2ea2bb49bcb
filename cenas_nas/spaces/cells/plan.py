"""The outer skeleton that cells are stacked in, as shapes alone. Networks and their costs are both read from it."""

from functools import cached_property
from typing import NamedTuple

import attrs
from attrs.validators import ge, in_

from cenas_nas.data.shape import Shape
from cenas_nas.spaces.cells.cell import NODES

SKELETONS = ("dense", "darts")
STRIDES = (1, 2, 4, 8)


class Stage(NamedTuple):
    """The place of one cell."""

    kind: str
    inputs: tuple[Shape, Shape]  # the skip input, then the direct one
    entry: Shape  # of nodes 0 and 1, once adapted to the cell's width
    node: Shape  # of nodes 2 to 5

    @property
    def output(self) -> Shape:
        return self.node.through(len(NODES) * self.node.channels)

    def stride(self, source: int) -> int:
        """Of an edge that reads node `source`."""
        return 2 if self.kind == "reduce" and source < 2 else 1


def _shape(values: tuple[int, int, int]) -> Shape:
    return Shape(*values)


@attrs.frozen
class Plan:
    """Everything about a network but its cells.

    `width` is the number of channels of a node in the first cell, `depth` the number of cells, and `stride` the factor
    by which the stem shrinks the image; 8 gives the ImageNet stem. The cells a third and two thirds of the way in are
    reductions.

    The `dense` skeleton adds each cell's direct input to its output. A cell therefore receives the sum of all earlier
    cells of its group (the paper's Skip1) and, pooled, of the earlier groups (Skip2). `darts` has no such skips.
    """

    image: Shape = attrs.field(converter=_shape)
    classes: int = attrs.field(validator=ge(2))
    width: int = attrs.field(default=16, validator=ge(2))
    depth: int = attrs.field(default=8, validator=ge(3))
    stride: int = attrs.field(default=1, validator=in_(STRIDES))
    skeleton: str = attrs.field(default="dense", validator=in_(SKELETONS))

    @property
    def dense(self) -> bool:
        return self.skeleton == "dense"

    @property
    def stem_stride(self) -> int:
        """Of each convolution in the stem."""
        return min(self.stride, 2)

    @cached_property
    def stem(self) -> list[Shape]:
        """The image, then the output of each convolution in the stem."""
        last = len(NODES) * self.width if self.dense else self.width if self.stride == 8 else 3 * self.width
        first = {4: [self.width], 8: [self.width // 2, self.width]}.get(self.stride, [])
        shapes = [self.image]
        for channels in [*first, last]:
            shapes.append(shapes[-1].through(channels, self.stem_stride))
        return shapes

    @property
    def first_skip(self) -> int:
        """Which of `stem` is the first cell's skip input. Only DARTS's ImageNet stem gives two different inputs."""
        return -2 if self.stride == 8 and not self.dense else -1

    @cached_property
    def stages(self) -> list[Stage]:
        inputs, channels, stages = (self.stem[self.first_skip], self.stem[-1]), self.width, []
        for index in range(self.depth):
            kind, stride = ("reduce", 2) if index in (self.depth // 3, 2 * self.depth // 3) else ("normal", 1)
            channels *= stride
            stages.append(Stage(kind, inputs, inputs[1].through(channels), inputs[1].through(channels, stride)))
            inputs = (inputs[1], stages[-1].output)
        return stages

    @property
    def activations(self) -> int:
        """The numbers that the stem and the cells put out for one image."""
        return sum(shape.channels * shape.area for shape in [*self.stem[1:], *(s.output for s in self.stages)])

    def __str__(self) -> str:
        return f"{self.skeleton} skeleton, width {self.width}, {self.depth} cells, stem stride {self.stride}"
