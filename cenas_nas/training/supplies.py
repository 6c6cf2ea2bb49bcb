"""What each worker is sent once: the images, and the weights that networks inherit."""

from collections.abc import Mapping
from functools import cached_property

import attrs
import torch
from torch import nn

from cenas_nas.data.prepared import Images
from cenas_nas.data.shape import Shape
from cenas_nas.device import Hardware, seeded
from cenas_nas.spaces.architecture import Architecture, Cells, build
from cenas_nas.spaces.blueprint import Blueprint
from cenas_nas.spaces.cells.network import Network
from cenas_nas.spaces.cells.supernet import Supernet
from cenas_nas.training.loop import Trainer
from cenas_nas.training.recipes import Recipe
from cenas_nas.training.teacher import Teacher

COMPARED_ON, COMPARED_ON_EACH_CLASS = 1500, 5  # validation images, whichever is more
JITTER = 0.05  # of weights inherited from a supernet, relative


@attrs.define(slots=False, eq=False)
class Supplies:
    images: Mapping[tuple[int, str], Images]  # by task and part
    supernets: Mapping[int, bytes] = attrs.field(factory=dict)  # by task
    packed_teacher: bytes | None = None
    device: str | None = None
    _resized: dict[tuple[int, Shape], Images] = attrs.field(factory=dict, init=False)

    @cached_property
    def teacher(self) -> Teacher | None:
        return Teacher.unpack(self.packed_teacher) if self.packed_teacher else None

    def validation(self, task: int, image: Shape) -> Images:
        """Enough of the validation images to compare networks on, at their input size."""
        if (task, image) not in self._resized:
            val = self.images[task, "val"]
            count = max(COMPARED_ON, COMPARED_ON_EACH_CLASS * len(val.description.classes))
            self._resized[task, image] = val.sample(count).resized(*image[1:])
        return self._resized[task, image]

    def trainer(
        self, architecture: Architecture, task: int, recipe: Recipe, seed: int, inherit: bool = True
    ) -> Trainer:
        """Without `inherit`, the weights are random, as for a checkpoint to replace."""
        taught = self.teacher and (recipe.distillation or recipe.imitation)
        with seeded(seed):
            network = build(architecture, recipe.dropout, recipe.drop_connect)
            if inherit and recipe.inherit:
                self._bequeath(architecture, task, network)
        teaching = self.teacher.teaching if self.teacher and taught else None
        return Trainer(network, self.images[task, "train"], recipe, seed, Hardware.here(self.device), teaching)

    def _bequeath(self, architecture: Architecture, task: int, network: nn.Module) -> None:
        if isinstance(architecture, Blueprint) and architecture.inherits and self.teacher:
            network.load_state_dict(self.teacher.bequeath(architecture, self.images[task, "train"]).state_dict())
        elif isinstance(architecture, Cells) and isinstance(network, Network) and task in self.supernets:
            for weight in Supernet.load(architecture.plan, self.supernets[task]).bequeath(network).cells.parameters():
                # Two equal edges of one node inherit the same weights, and would get the same gradients for ever.
                weight.detach().mul_(1 + JITTER * torch.randn_like(weight))
