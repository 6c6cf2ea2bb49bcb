"""A found model beside torchvision's ResNet-18 and MobileNetV3-Small, each trained for the same time on one device.

    python -m benchmarks.nas.baselines RUN    # the folder of a finished search
    python -m benchmarks.nas.baselines runs/elpv --search elpv --seconds 45

The search's best pick is trained again from scratch. All models share the training loop and the augmentation. A
model with two learning rates gets the better, by validation accuracy. The clock starts after five steps, which compile
kernels. On a CPU it counts the time of one thread, so other jobs take nothing from a model.
"""

import argparse
from functools import partial
from pathlib import Path

import attrs
import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn
from torchvision import models

from benchmarks.nas import lab
from cenas_nas import Network, search
from cenas_nas.device import seeded
from cenas_nas.runs.folder import Folder
from cenas_nas.runs.models import find
from cenas_nas.training.loop import Trainer
from cenas_nas.training.metrics import assess

ENLARGED = 96  # pixels, for the pretrained model, which has seen only far larger images than 28×28


class Adapted(nn.Module):
    """Gives a torchvision model three channels, and images no smaller than `side`."""

    def __init__(self, model: nn.Module, side: int = 0) -> None:
        super().__init__()
        self.model, self.side = model, side
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = 0.1  # with MobileNetV3's own 0.01, statistics lag far behind a short training

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.shape[2] < self.side:
            x = nn.functional.interpolate(x, self.side, mode="bilinear")
        return self.model(x.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last))


def pretrained(classes: int, weights: str | None) -> nn.Module:
    from huggingface_hub import hf_hub_download

    model = models.resnet18()
    model.load_state_dict(load_file(weights or hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    model.fc = nn.Linear(model.fc.in_features, classes)
    return Adapted(model, ENLARGED)


def size(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def trained(folder: Folder, build, rate: float, seconds: float, seed: int) -> dict:
    recipe = attrs.evolve(folder.design.recipe(folder.design.tasks[0], "fast", 1e6), learning_rate=rate)
    with seeded(seed):
        trainer = Trainer(build(), folder.images(0, "train"), recipe, seed)
    for _ in range(5):
        trainer.step()
    start = lab.clock()
    while not trainer.finished:
        trainer.step()
        trainer.progress = (lab.clock() - start) / seconds
    scores = {part: assess(trainer.model, folder.images(0, part))["accuracy"] for part in ("val", "test")}
    return scores | {"epochs": trainer.steps_done / trainer.steps_per_epoch, "params": size(trainer.model)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--search", metavar="DATA", help="first search this data set, into RUN")
    parser.add_argument("--seconds", type=float, default=90)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--weights", help="timm/resnet18.a1_in1k as a file, in place of the download")
    args, rows = parser.parse_args(), []
    torch.set_num_threads(1)
    if args.search:
        search(lab.dataset(args.search), args.run, objectives="accuracy,params", mirror=True, epochs=10, ray=False)
    folder = Folder.open(args.run)
    task = folder.design.tasks[0]
    classes = task.plan.classes
    entries = {
        "ResNet-18": (lambda: Adapted(models.resnet18(num_classes=classes)), [0.002]),
        "MobileNetV3-Small": (lambda: Adapted(models.mobilenet_v3_small(num_classes=classes)), [0.002, 0.01]),
        "ResNet-18, pretrained": (partial(pretrained, classes, args.weights), [0.002]),
        f"found in {args.run.name}": (lambda: Network(find(folder, "best", None)[0].genotype, task.plan), [0.01]),
    }
    for name, (build, rates) in entries.items():
        means = []
        for rate in rates:
            key = f"baseline-{task.name}-{task.plan.image.height}-{args.seconds:g}-{name.replace(' ', '')}-{rate}"
            compute = partial(trained, folder, build, rate, args.seconds)
            runs = [lab.cached(f"{key}-{seed}", partial(compute, seed)) for seed in range(args.seeds)]
            each = ", ".join(f"{one['test']:.2%}" for one in runs)
            means.append({k: np.mean([one[k] for one in runs]) for k in runs[0]} | {"each": each})
        best = max(means, key=lambda mean: mean["val"])
        rows.append([name, f"{best['params']:,.0f}", f"{best['epochs']:.1f}", f"{best['test']:.2%}", best["each"]])
    lab.show(["Model", "Parameters", "Epochs", "Test accuracy", "Each seed"], rows)


if __name__ == "__main__":
    main()
