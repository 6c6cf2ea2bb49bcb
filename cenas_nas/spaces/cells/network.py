"""The skeleton with cells in it: the network of one genotype, and what it has in common with the supernet."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cenas_nas.spaces.cells.cell import NODES, TARGETS, Edge, Edges, Genotype
from cenas_nas.spaces.cells.ops import BUILDERS, Halve, Zero, project
from cenas_nas.spaces.cells.plan import Plan, Stage

Key = Callable[[Stage, int, Edge], str]  # names the weights of the edge in a slot; equal names share weights


class Cell(nn.Module):
    """Holds an operation for each edge of `offered`, and runs any cell that is made of them."""

    def __init__(self, stage: Stage, offered: list[Edges], key: Key, dense: bool, drop_connect: float) -> None:
        super().__init__()
        self.stage, self.key, self.dense, self.drop_connect = stage, key, dense, drop_connect
        channels = stage.entry.channels
        self.adapters = nn.ModuleList(
            (project if shape.area == stage.entry.area else Halve)(shape.channels, channels) for shape in stage.inputs
        )
        distinct = {key(stage, slot, edge): edge for edges in offered for slot, edge in enumerate(edges)}
        self.operations = nn.ModuleDict(
            {name: BUILDERS[edge.operation](channels, stage.stride(edge.source)) for name, edge in distinct.items()}
        )

    def operation(self, slot: int, edge: Edge) -> nn.Module:
        return self.operations[self.key(self.stage, slot, edge)]

    def forward(self, skip: Tensor, direct: Tensor, edges: Edges) -> Tensor:
        nodes = [self.adapters[0](skip), self.adapters[1](direct)]
        for node in NODES:
            first, second = (self._follow(slot, edges[slot], nodes) for slot, to in enumerate(TARGETS) if to == node)
            nodes.append(_channels_last_gradient(first + second))
        output = torch.cat(nodes[2:], dim=1)
        return output.add_(direct if self.stage.kind == "normal" else _down_sample(direct)) if self.dense else output

    def _follow(self, slot: int, edge: Edge, nodes: list[Tensor]) -> Tensor:
        operation = self.operation(slot, edge)
        x = operation(nodes[edge.source])
        if self.drop_connect and not isinstance(operation, nn.Identity | Zero):
            return x * F.dropout(x.new_ones(len(x), 1, 1, 1), self.drop_connect, self.training)
        return x


class Skeleton(nn.Module):
    """Stem, cells and head. It runs `genotype`, which may be set to anything made of the edges of `offered`."""

    def __init__(
        self, plan: Plan, offered: list[Genotype], key: Key, dropout: float = 0, drop_connect: float = 0
    ) -> None:
        super().__init__()
        self.plan, self.genotype = plan, offered[0]
        self.stem = nn.ModuleList(
            nn.Sequential(
                nn.ReLU() if index else nn.Identity(),
                nn.Conv2d(before.channels, after.channels, 3, plan.stem_stride, padding=1, bias=False),
                nn.BatchNorm2d(after.channels),
            )
            for index, (before, after) in enumerate(pairwise(plan.stem))
        )
        self.cells = nn.ModuleList(
            Cell(stage, [genotype.edges(stage.kind) for genotype in offered], key, plan.dense, drop_connect)
            for stage in plan.stages
        )
        features = plan.stages[-1].output.channels
        self.finish = nn.Sequential(nn.BatchNorm2d(features), nn.ReLU()) if plan.dense else nn.Identity()
        self.classifier = nn.Sequential(nn.Dropout(dropout), nn.Linear(features, plan.classes))

    def forward(self, images: Tensor) -> Tensor:
        stem = [images]
        for layer in self.stem:
            stem.append(layer(stem[-1]))
        skip, direct = stem[self.plan.first_skip], stem[-1]
        for stage, cell in zip(self.plan.stages, self.cells, strict=True):
            skip, direct = direct, cell(skip, direct, self.genotype.edges(stage.kind))
        return self.classifier(_channels_last_gradient(self.finish(direct)).mean((2, 3), dtype=torch.float32))


def _channels_last_gradient(x: Tensor) -> Tensor:
    """The gradient of a concatenation or a mean comes in another layout, for which every later kernel is slow."""
    if x.requires_grad and not torch.compiler.is_exporting():
        x.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))
    return x


def _down_sample(x: Tensor) -> Tensor:
    """Skip2: half the size and twice the channels, with no weights."""
    pooled = F.avg_pool2d(x, 2, ceil_mode=True, count_include_pad=False)
    return torch.cat([pooled, pooled], dim=1)


def _by_slot(stage: Stage, slot: int, edge: Edge) -> str:
    return str(slot)


class Network(Skeleton):
    """The image classifier of one genotype. It maps normalised N×C×H×W images to logits."""

    def __init__(self, genotype: Genotype, plan: Plan, dropout: float = 0, drop_connect: float = 0) -> None:
        super().__init__(plan, [genotype], _by_slot, dropout, drop_connect)
