"""What an engineer writes without a search, trained the usual way. None of it uses the project's training.

    python -m benchmarks.nas.baselines DATA plain --params 50000 10000    # a stack of 3×3 convolutions
    python -m benchmarks.nas.baselines DATA cut --params 50000 10000      # the start of a pretrained MobileNetV3
    python -m benchmarks.nas.baselines DATA whole --seconds 960           # all of MobileNetV3-Small

Each trains on one thread for `--seconds` of CPU time: AdamW, a one-cycle schedule, label smoothing, shifts, flips and
bfloat16. The data and their split are those of a search, and the costs are those of the same exporter.
"""

import argparse
import math
import time
from functools import partial

import attrs
import numpy as np
import timm
import torch
from torch import nn
from torch.nn import functional as F

from benchmarks.nas import lab
from cenas_nas.data.feed import Feed, augment
from cenas_nas.data.prepared import Images, describe, load, store, survey
from cenas_nas.data.sources import open_source
from cenas_nas.device import Hardware
from cenas_nas.shipping import costs
from cenas_nas.shipping.confusion import Confusion
from cenas_nas.shipping.graph import to_onnx
from cenas_nas.training.metrics import outputs

CPU = torch.device("cpu")


def size(network: nn.Module) -> int:
    return sum(weight.numel() for weight in network.parameters())


def with_head(layers: list[nn.Module], width: int, classes: int) -> nn.Module:
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes))


def plain(channels: int, side: int, classes: int):
    """From wide to narrow."""

    def unit(inputs: int, width: int, stride: int = 1) -> nn.Module:
        return nn.Sequential(nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU(True))

    for w in range(64, 1, -1):
        stem = [unit(channels, w)] if side <= 32 else [unit(channels, w, 2), unit(w, w)]
        body = [nn.MaxPool2d(2), unit(w, 2 * w), nn.MaxPool2d(2), unit(2 * w, 2 * w), unit(2 * w, 2 * w)]
        yield with_head(stem + body, 2 * w, classes)


def cut(channels: int, side: int, classes: int):
    """From long to short. One costly repeat of a block is left out, so that a limit reaches later blocks."""
    model = timm.create_model("mobilenetv3_small_050.lamb_in1k", pretrained=True, in_chans=channels).eval()
    del model.blocks[2][-1]
    layers = [model.conv_stem, model.bn1, *(block for stage in model.blocks for block in stage)]
    for end in range(len(layers), 2, -1):
        width = nn.Sequential(*layers[:end])(torch.zeros(1, channels, side, side)).shape[1]
        yield with_head(layers[:end], width, classes)


def whole(channels: int, side: int, classes: int):
    yield timm.create_model("mobilenetv3_small_100.lamb_in1k", pretrained=True, in_chans=channels, num_classes=classes)


KINDS = {"plain": (plain, 64, 5e-3), "cut": (cut, 96, 5e-3), "whole": (whole, 176, 5e-4)}  # input side, and rate
MANY = 20_000  # training images, from which a batch is four times as large, and the rate twice as high
WARMUP = 0.15


def one_cycle(progress: float) -> float:
    return min(0.02 + progress / WARMUP, (1 + math.cos(math.pi * max(progress - WARMUP, 0) / (1 - WARMUP))) / 2)


def train(network: nn.Module, images: Images, rate: float, seconds: float) -> float:
    """Returns the epochs."""
    height, width = images.pixels.shape[1:3]
    reach = height // 16
    padded = np.pad(images.pixels, [(0, 0), (reach, reach), (reach, reach), (0, 0)], "edge")
    feed = Feed(attrs.evolve(images, pixels=padded), CPU)
    batch_size, rate = (128, 2 * rate) if len(images) > MANY else (32, rate)
    optimizer = torch.optim.AdamW(network.train().parameters(), weight_decay=0.05, fused=True)
    half, start, steps = Hardware.here("cpu").precision == "bfloat16", time.process_time(), 0
    while (progress := (time.process_time() - start) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = rate * one_cycle(progress)
        pixels, labels = feed.batch(torch.randint(len(images), [batch_size]).numpy())
        top, left = torch.randint(2 * reach + 1, [2]).tolist()
        x = feed.normalise(augment(pixels[:, top : top + height, left : left + width], shift=0, mirror=True))
        with torch.autocast("cpu", torch.bfloat16, half):
            loss = F.cross_entropy(network(x), labels, label_smoothing=0.1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        steps += 1
    return steps * batch_size / len(images)


def measured(data: str, kind: str, limit: float, seconds: float, seed: int) -> list:
    networks, side, rate = KINDS[kind]
    found = survey(open_source(lab.dataset(data)))
    description = describe(found, None, side)
    side = max(description.shape[1:])
    description = attrs.evolve(description, shape=description.shape._replace(height=side, width=side))
    store(found, description, folder := lab.DATA / f"{description.fingerprint[:8]}-{side}")
    training, test = (load(folder, description, part) for part in ("train", "test"))
    torch.manual_seed(seed)
    network = next(n for n in networks(description.shape.channels, side, len(description.classes)) if size(n) <= limit)
    epochs = train(network.to(memory_format=torch.channels_last), training, rate, seconds)
    accuracy = Confusion.of(outputs(network.eval(), test, CPU).numpy(), test.labels).accuracy
    latency = costs.latency(to_onnx(network, description), 0.3)
    return [kind, seed, str(accuracy), f"{size(network):,}", f"{1000 * latency:.0f} µs", f"{epochs:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", help="as for cenas-nas search, or elpv")
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("--params", type=int, nargs="+", default=[math.inf])
    parser.add_argument("--seconds", type=float, default=240)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    args = parser.parse_args()
    torch.set_num_threads(1)
    run = partial(measured, args.data, args.kind)
    rows = [run(limit, args.seconds, seed) for limit in args.params for seed in args.seeds]
    lab.show(["Network", "Seed", "Test accuracy (95% interval)", "Parameters", "Latency", "Epochs"], rows)


if __name__ == "__main__":
    main()
