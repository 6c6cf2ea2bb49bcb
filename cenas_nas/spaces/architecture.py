"""An architecture is all that makes a network: a blueprint, or two cells in a skeleton."""

import attrs
from torch import nn

from cenas_nas.data.shape import Shape
from cenas_nas.spaces.blueprint import Blueprint, Cost
from cenas_nas.spaces.cells.cell import Genotype
from cenas_nas.spaces.cells.cost import count
from cenas_nas.spaces.cells.network import Network
from cenas_nas.spaces.cells.plan import Plan
from cenas_nas.spaces.cells.supernet import Supernet
from cenas_nas.spaces.convnet import ConvNet


@attrs.frozen
class Cells:
    """Without a genotype, it is the supernet of the skeleton."""

    genotype: Genotype | None
    plan: Plan

    @property
    def image(self) -> Shape:
        return self.plan.image

    @property
    def activations(self) -> int:
        return self.plan.activations

    @property
    def cost(self) -> Cost:
        if self.genotype is None:
            raise TypeError("Only the paths of a supernet have a cost.")
        return count(self.genotype, self.plan)


type Architecture = Blueprint | Cells


def build(architecture: Architecture, dropout: float = 0, drop_connect: float = 0) -> nn.Module:
    """With random weights. It maps normalised N×C×H×W images to logits."""
    if isinstance(architecture, Blueprint):
        return ConvNet(architecture, dropout)
    if architecture.genotype is None:
        return Supernet(architecture.plan)
    return Network(architecture.genotype, architecture.plan, dropout, drop_connect)
