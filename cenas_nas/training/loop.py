"""The one training loop, for the supernet and for every other network."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cenas_nas.data.feed import Feed, augment
from cenas_nas.data.prepared import Images
from cenas_nas.device import Hardware, current_device, seeded, synchronize
from cenas_nas.spaces.cells.cell import Genotype
from cenas_nas.spaces.cells.supernet import Supernet
from cenas_nas.training.recipes import Recipe

STEPS_BEFORE_CAPTURE = 3
STEPS_AHEAD = 8  # of the GPU, at most, so that the host's clock tells how far training has come


class Trainer:
    """Trains `model` step by step. A supernet gets one uniformly drawn path for each step.

    A step's images and random numbers depend only on the seed and the step's number, so a checkpoint resumes exactly.
    On CUDA, the step of a fixed network is captured once as a graph and then replayed. When memory runs out, the
    images leave the GPU, and after that each batch is taken in more and more pieces.
    """

    def __init__(
        self, model: nn.Module, images: Images, recipe: Recipe, seed: int = 0, precision: str | None = None
    ) -> None:
        if recipe.epochs is None or recipe.batch_size is None:
            raise ValueError("The recipe needs epochs and batch_size.")
        self.device, self.dtype = current_device(), getattr(torch, precision or Hardware.here().precision)
        self.model = model.to(self.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.feed, self.recipe, self.seed = Feed(images, self.device), recipe, seed
        self.batch_size = min(recipe.batch_size, len(images))
        self.steps_per_epoch = len(images) // self.batch_size
        self.steps = math.ceil(recipe.epochs * self.steps_per_epoch)
        self.steps_done, self.progress, self.pieces = 0, 0.0, 1
        self.rate = torch.tensor(recipe.learning_rate, device=self.device)
        self.optimizer = _optimizer(self.model, recipe, self.rate)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        counts = torch.tensor(images.description.counts["train"], device=self.device)
        self.class_weights = counts.sum() / (len(counts) * counts) if recipe.balanced else None
        self._order = -1, np.empty(0, dtype=int)
        self._learn = self._fastest_step()

    @property
    def finished(self) -> bool:
        return self.progress >= 1

    def train(self, finish_in: float = math.inf, pause_after: float = math.inf) -> None:
        """Train to the end, or for `pause_after` seconds. The schedule is compressed to end in `finish_in` seconds."""
        start, initial = time.monotonic(), self.progress
        while not self.finished:
            self.step()
            elapsed = time.monotonic() - start
            self.progress = min(1, max(self.progress, initial + (1 - initial) * elapsed / max(finish_in, 1e-9)))
            if elapsed >= pause_after:
                break
        synchronize()

    def step(self) -> None:
        self.rate.fill_(self.recipe.rate(self.progress))
        while not self._try_step():
            self._do_less()
        self.steps_done += 1
        self.progress = max(self.progress, self.steps_done / self.steps)

    def state_dict(self) -> dict[str, Any]:
        """The weights, and while training lasts all else that it needs to go on."""
        state: dict[str, Any] = {
            "model": self.model.state_dict(),
            "steps_done": self.steps_done,
            "progress": self.progress,
        }
        state["epochs"] = round(self.steps_done / self.steps_per_epoch, 3)
        if not self.finished:
            state |= {"optimizer": self.optimizer.state_dict()["state"], "scaler": self.scaler.state_dict()}
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.steps_done, self.progress = state["steps_done"], state["progress"]
        if not self.finished:
            self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["optimizer"]})
            for group in self.optimizer.param_groups:
                group["lr"] = self.rate
            if state["scaler"]:
                self.scaler.load_state_dict(state["scaler"])

    def _indices(self) -> np.ndarray:
        epoch, position = divmod(self.steps_done, self.steps_per_epoch)
        if self._order[0] != epoch:
            self._order = epoch, np.random.default_rng((self.seed, 0, epoch)).permutation(len(self.feed.images))
        return self._order[1][position * self.batch_size :][: self.batch_size]

    def _try_step(self) -> bool:
        try:
            with seeded(self.seed, 1, self.steps_done) as rng:
                if isinstance(self.model, Supernet):
                    self.model.genotype = Genotype.random(rng)
                self._learn(*self.feed.batch(self._indices()))
        except torch.OutOfMemoryError:
            if self.feed.resident is None and self.batch_size < 4 * self.pieces:  # batch norm needs two images
                raise
            return False
        return True

    def _do_less(self) -> None:
        if not self.feed.evict():
            self.pieces *= 2
        self.optimizer.zero_grad()
        self._learn = self._fastest_step()
        torch.cuda.empty_cache()

    def _fastest_step(self) -> Callable[[Tensor, Tensor], None]:
        fixed = self.device.type == "cuda" and not isinstance(self.model, Supernet)
        return _Replayed(self._descend) if fixed else self._descend

    def _descend(self, pixels: Tensor, labels: Tensor) -> None:
        self.optimizer.zero_grad()
        inputs = self.feed.normalise(augment(pixels, self.recipe.shift, self.feed.images.description.mirror))
        for x, y in zip(inputs.tensor_split(self.pieces), labels.tensor_split(self.pieces), strict=True):
            with torch.autocast(self.device.type, self.dtype, self.dtype != torch.float32, cache_enabled=False):
                losses = F.cross_entropy(
                    self.model(x), y, reduction="none", label_smoothing=self.recipe.label_smoothing
                )
            if self.class_weights is not None:
                losses = losses * self.class_weights[y]
            self.scaler.scale(losses.sum() / len(labels)).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()


def _optimizer(model: nn.Module, recipe: Recipe, rate: Tensor) -> torch.optim.Optimizer:
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(model.parameters(), rate, momentum=0.9, weight_decay=recipe.weight_decay, fused=True)
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, rate, betas=(0.9, 0.99), fused=True, capturable=rate.is_cuda)


class _Replayed:
    """A step that is run a few times, then captured as a CUDA graph, which launches all of its kernels in one call."""

    def __init__(self, step: Callable[[Tensor, Tensor], None]) -> None:
        self.step, self.calls = step, 0
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        self.done = [torch.cuda.Event() for _ in range(STEPS_AHEAD)]

    def __call__(self, pixels: Tensor, labels: Tensor) -> None:
        if self.calls < STEPS_BEFORE_CAPTURE:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.step(pixels, labels)
            torch.cuda.current_stream().wait_stream(self.stream)
        else:
            if self.calls == STEPS_BEFORE_CAPTURE:
                self.pixels, self.labels = pixels.clone(), labels.clone()
                with torch.cuda.graph(self.graph, stream=self.stream):
                    self.step(self.pixels, self.labels)
            oldest = self.done[self.calls % STEPS_AHEAD]
            oldest.synchronize()  # never drains the GPU, which still has the later steps queued
            self.pixels.copy_(pixels)
            self.labels.copy_(labels)
            self.graph.replay()
            oldest.record()
        self.calls += 1
