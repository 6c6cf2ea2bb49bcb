"""Images a second in training: with the step replayed as a CUDA graph, without, and in a loop as people write it.

    python -m benchmarks.nas.training RUN    # the folder of a finished search

Each row is one of the run's models. The usual loop has the same network and batch size, with AdamW, half precision and
images that are already on the device. It has no augmentation and no teacher, so it does less in a step.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch.nn import functional as F

from benchmarks.nas import lab
from cenas_nas.device import synchronize
from cenas_nas.runs.folder import Folder
from cenas_nas.runs.models import trained
from cenas_nas.spaces.architecture import build
from cenas_nas.training.loop import Trainer

WARM_UP, SECONDS = 10, 1


def steps_a_second(step: Callable[[], None], device: torch.device) -> float:
    for _ in range(WARM_UP):
        step()
    synchronize(device)
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        step()
        steps += 1
    synchronize(device)
    return steps / (time.perf_counter() - start)


def usual_step(like: Trainer) -> Callable[[], None]:
    blueprint, device = like.model.blueprint, like.device
    network = build(blueprint).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    inputs = torch.randn(like.batch_size, *blueprint.image, device=device).to(memory_format=torch.channels_last)
    labels = torch.randint(blueprint.classes, [like.batch_size], device=device)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(device.type, like.dtype, like.dtype != torch.float32):
            loss = F.cross_entropy(network(inputs), labels)
        loss.backward()
        optimizer.step()

    return step


def main(run: str) -> None:
    folder, rows = Folder.open(Path(run)), []
    supplies = folder.supplies(["train"])
    for model in trained(folder):
        recipe = folder.design.recipe(model.blueprint, 0, "fast", 100_000)
        replayed, eager = (supplies.trainer(model.blueprint, 0, recipe, 0) for _ in range(2))
        eager._replay = None
        speeds = [steps_a_second(step, eager.device) for step in (replayed.step, eager.step, usual_step(eager))]
        rows.append([f"{model.params:,}", eager.batch_size, *(f"{eager.batch_size * each:,.0f}" for each in speeds)])
    lab.show(["Parameters", "Batch", "cenas", "Without the graph", "The usual loop"], rows)


if __name__ == "__main__":
    main(sys.argv[1])
