"""The one training loop: for candidates, for the models that ship, and for the supernet."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from cenas_nas.data.feed import Feed, augment, crop
from cenas_nas.data.prepared import Images
from cenas_nas.device import Hardware, find_device, keep_freed_memory, out_of_memory, seeded, synchronize
from cenas_nas.spaces.cells.cell import Genotype
from cenas_nas.spaces.cells.supernet import Supernet
from cenas_nas.spaces.convnet import ConvNet
from cenas_nas.training.losses import Loss, Teaching
from cenas_nas.training.metrics import outputs
from cenas_nas.training.optimizers import make_optimizers
from cenas_nas.training.recipes import Recipe
from cenas_nas.training.replay import Replay

CALIBRATION_BATCHES = 32  # at most, and at most an eighth of the steps that were trained


class Trainer:
    """Trains `model` step by step. A supernet gets one uniformly drawn path for each step.

    A step's images and random numbers depend only on the seed and the step's number, so a checkpoint resumes exactly.
    On CUDA, the step of a fixed network is captured once as a graph and then replayed. When memory runs out, the
    images leave the GPU, then the graph is given up, and then each batch is taken in more and more pieces.
    """

    def __init__(
        self,
        model: nn.Module,
        images: Images,
        recipe: Recipe,
        seed: int = 0,
        hardware: Hardware | None = None,
        teaching: Teaching | None = None,
    ) -> None:
        if recipe.epochs is None or recipe.batch_size is None:
            raise ValueError("The recipe needs epochs and batch_size.")
        keep_freed_memory()
        hardware = hardware or Hardware.here()
        self.device, self.dtype = find_device(hardware.kind), getattr(torch, hardware.precision)
        self.model, self.recipe, self.seed, self.teaching = model, recipe, seed, teaching
        self.size = (model.blueprint.image if isinstance(model, ConvNet) else images.description.shape)[1:]
        self.frozen = model.sections[: recipe.frozen] if isinstance(model, ConvNet) else nn.Sequential()
        self.frozen.requires_grad_(False)
        with seeded(seed):
            self.loss = Loss(model, recipe, images.description, teaching)
        self.loss.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.feed = Feed(images, self.device)
        self.batch_size = min(recipe.batch_size, len(images))
        self.steps_per_epoch = len(images) // self.batch_size
        self.steps = planned_steps(recipe, len(images))
        self.steps_done, self.progress, self.pieces = 0, 0.0, 1
        self.rate = torch.tensor(recipe.learning_rate, device=self.device)
        self.head_rate = self.rate.clone()
        self.optimizers = make_optimizers(self.loss, recipe, self.rate, self.head_rate)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self._order = -1, np.empty(0, dtype=int)
        waits = self.scaler.is_enabled() and len(self.optimizers) > 1  # to learn whether Muon must skip the step
        self._replay = (
            Replay() if self.device.type == "cuda" and not waits and not isinstance(model, Supernet) else None
        )
        self._training_mode()

    @property
    def finished(self) -> bool:
        return self.progress >= 1

    def train(self) -> None:
        """To the end."""
        while not self.finished:
            self.step()
        synchronize(self.device)

    def step(self, progress: float = 0) -> None:
        """`progress` moves the schedule on further than one step does, to shorten it."""
        rate = self.recipe.rate(self.progress)
        self.rate.fill_(rate)
        self.head_rate.fill_(rate * self.recipe.head_boost)
        while not self._try_step():
            self._do_less()
        self.steps_done += 1
        self.progress = min(1, max(self.progress, progress, self.steps_done / self.steps))
        if self.finished:
            self._recalibrate()

    def logits(self, images: Images) -> Tensor:
        """As the deployed model gives them. The images must have its input size."""
        logits = outputs(self.model.eval(), images, self.device)
        self._training_mode()
        return logits

    def state_dict(self) -> dict[str, Any]:
        """The weights, and while training lasts all else that it needs to go on."""
        state: dict[str, Any] = {
            "model": self.model.state_dict(),
            "loss": {name: value for name, value in self.loss.state_dict().items() if not name.startswith("model.")},
            "steps_done": self.steps_done,
            "progress": self.progress,
            "epochs": round(self.steps_done / self.steps_per_epoch, 3),
        }
        if not self.finished:
            state["scaler"] = self.scaler.state_dict()
            state |= {name: optimizer.state_dict()["state"] for name, optimizer in self._named_optimizers()}
        return state

    def load_weights(self, state: dict[str, Any]) -> None:
        """To train on from another training's end."""
        self.model.load_state_dict(state["model"])
        self.loss.load_state_dict(state.get("loss", {}), strict=False)  # format 1 has none

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.load_weights(state)
        self.steps_done, self.progress = state["steps_done"], state["progress"]
        if not self.finished:
            for name, optimizer in self._named_optimizers():
                rates = [group["lr"] for group in optimizer.param_groups]  # which loading would replace by copies
                optimizer.load_state_dict(optimizer.state_dict() | {"state": state[name]})
                for group, rate in zip(optimizer.param_groups, rates, strict=True):
                    group["lr"] = rate
            if state["scaler"]:
                self.scaler.load_state_dict(state["scaler"])

    def _named_optimizers(self) -> zip[tuple[str, torch.optim.Optimizer]]:
        return zip(("optimizer", "muon"), self.optimizers, strict=False)

    def _training_mode(self) -> None:
        self.loss.train()
        self.frozen.eval()

    def _indices(self, step: int) -> np.ndarray:
        epoch, position = divmod(step, self.steps_per_epoch)
        if self._order[0] != epoch:
            self._order = epoch, np.random.default_rng((self.seed, 0, epoch)).permutation(len(self.feed.images))
        return self._order[1][position * self.batch_size :][: self.batch_size]

    def _try_step(self) -> bool:
        try:
            with seeded(self.seed, 1, self.steps_done) as rng:
                if isinstance(self.model, Supernet):
                    self.model.genotype = Genotype.random(rng)
                indices = self._indices(self.steps_done)
                pixels, labels = self.feed.batch(indices)
                taught = [self.feed.send(rows[indices]) for rows in self.teaching or ()]
                batch = crop(pixels, self.size, self.recipe.zoom, rng), labels, *taught
                if self._replay:
                    self._replay(self._descend, *batch)
                else:
                    self._descend(*batch)
        except RuntimeError as error:
            can_do_less = self.feed.resident is not None or self._replay or self.batch_size >= 4 * self.pieces
            if not (out_of_memory(error) and can_do_less):  # a piece needs two images, for batch norm
                raise
            return False
        return True

    def _do_less(self) -> None:
        if self.feed.evict():
            self._replay = self._replay and Replay()
        elif self._replay:
            self._replay = None
        else:
            self.pieces *= 2
        self.loss.zero_grad()
        torch.cuda.empty_cache()

    def _descend(self, pixels: Tensor, *targets: Tensor) -> None:
        for optimizer in self.optimizers:
            optimizer.zero_grad()
        inputs = self.feed.normalise(augment(pixels, self.recipe.shift, self.feed.images.description.mirror))
        for piece in zip(*(each.tensor_split(self.pieces) for each in (inputs, *targets)), strict=True):
            with torch.autocast(self.device.type, self.dtype, self.dtype != torch.float32, cache_enabled=False):
                loss = self.loss(*piece)
            self.scaler.scale(loss / len(inputs)).backward()
        for optimizer in self.optimizers:
            self.scaler.step(optimizer)
        self.scaler.update()

    @torch.no_grad()
    def _recalibrate(self) -> None:
        """Batch norm gets the statistics of the final weights, on images that are not augmented, in float32."""
        if isinstance(self.model, Supernet):
            return
        norms = [m for m in self.model.modules() if isinstance(m, nn.BatchNorm2d) and m.training]
        self.model.eval()
        for norm in norms:
            norm.train().reset_running_stats()
            norm.momentum = None  # which makes a plain mean
        for step in range(min(CALIBRATION_BATCHES, self.steps_per_epoch, 1 + self.steps_done // 8)):
            pixels = crop(self.feed.batch(self._indices(step))[0], self.size)
            for inputs in self.feed.normalise(pixels).tensor_split(self.pieces):
                self.model(inputs)


def planned_steps(recipe: Recipe, images: int) -> int:
    return math.ceil((recipe.epochs or 0) * (images // min(recipe.batch_size or 1, images)))
