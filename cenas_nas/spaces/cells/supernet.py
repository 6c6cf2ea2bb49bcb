"""One network that holds the weights of every architecture, and runs one of them at a time."""

from typing import Self

import torch
from torch import nn

from cenas_nas.files import unpack
from cenas_nas.spaces.cells.cell import OPERATIONS, TARGETS, Edge, Genotype
from cenas_nas.spaces.cells.network import Network, Skeleton
from cenas_nas.spaces.cells.plan import Plan, Stage


def _by_edge(stage: Stage, slot: int, edge: Edge) -> str:
    return f"{edge.source}_{TARGETS[slot]}_{edge.operation}"


class Supernet(Skeleton):
    """Set `genotype` to choose the path.

    Its batch norm always uses the statistics of the batch at hand, since running ones would mix those of all paths.
    """

    def __init__(self, plan: Plan) -> None:
        every_edge = [
            [(source % target, operation) for target in TARGETS]
            for source in range(max(TARGETS))
            for operation in OPERATIONS
        ]
        super().__init__(plan, [Genotype(edges, edges) for edges in every_edge], _by_edge)
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.track_running_stats = False
                module.running_mean = module.running_var = module.num_batches_tracked = None

    @classmethod
    def load(cls, plan: Plan, checkpoint: bytes) -> Self:
        with torch.device("meta"):
            supernet = cls(plan)
        supernet.load_state_dict(unpack(checkpoint)["model"], assign=True)
        return supernet

    def bequeath(self, network: Network) -> Network:
        """Copy the weights of its path into `network`, whose batch statistics are left to be learnt."""
        weights = dict(self.named_parameters())
        for index, stage in enumerate(self.plan.stages):
            for slot, edge in enumerate(network.genotype.edges(stage.kind)):
                operation = self.get_submodule(f"cells.{index}.operations.{_by_edge(stage, slot, edge)}")
                weights |= operation.named_parameters(f"cells.{index}.operations.{slot}")
        for name, parameter in network.named_parameters():
            parameter.detach().copy_(weights[name].detach())
        return network
