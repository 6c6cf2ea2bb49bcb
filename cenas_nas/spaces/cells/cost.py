"""Parameters and multiply-accumulates by arithmetic, without building a network."""

from collections.abc import Iterator
from itertools import pairwise

from cenas_nas.data.shape import Shape
from cenas_nas.spaces.blueprint import Cost
from cenas_nas.spaces.cells.cell import Genotype
from cenas_nas.spaces.cells.plan import Plan


def count(genotype: Genotype, plan: Plan) -> Cost:
    """The cost of `Network(genotype, plan)`."""
    params, macs = zip(*_layers(genotype, plan), strict=True)
    return Cost(sum(params), sum(macs))


def _layers(genotype: Genotype, plan: Plan) -> Iterator[Cost]:
    for before, after in pairwise(plan.stem):
        yield _normalised_convolution(9 * before.channels, after)
    for stage in plan.stages:
        for shape in stage.inputs:
            yield _normalised_convolution(shape.channels, stage.entry)
        for source, operation in genotype.edges(stage.kind):
            yield from _operation(operation, stage.node, stage.stride(source))
    features = plan.stages[-1].output.channels
    if plan.dense:
        yield Cost(2 * features, 0)
    yield Cost((features + 1) * plan.classes, features * plan.classes)


def _operation(name: str, node: Shape, stride: int) -> list[Cost]:
    if "_conv_" in name:
        separable = _normalised_convolution(int(name[-1]) ** 2 + node.channels, node)
        return [separable] * (2 if name.startswith("sep") else 1)
    if name == "skip_connect" and stride == 2:
        return [_normalised_convolution(node.channels, node)]
    return []


def _normalised_convolution(weights_per_channel: int, output: Shape) -> Cost:
    weights = weights_per_channel * output.channels
    return Cost(weights + 2 * output.channels, weights * output.area)
