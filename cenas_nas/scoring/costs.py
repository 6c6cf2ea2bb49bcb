"""The costs of an architecture. Latency, file size and peak memory are those of the ONNX file that it would export."""

import math
import time
from collections.abc import Collection, Sequence

import torch

from cenas_nas.data.prepared import Description
from cenas_nas.device import seeded, threads
from cenas_nas.shipping import costs
from cenas_nas.shipping.graph import to_onnx
from cenas_nas.spaces.architecture import Architecture, build

COUNTED = ("params", "macs")
COSTS = (*COUNTED, "latency", "size", "ram")
GPU_ROUNDS = 30


def measure(
    architecture: Architecture, data: Description, names: Collection[str], device: str = "cpu", seconds: float = 0.005
) -> dict[str, float]:
    """The named costs. Latency is timed on `device`, for about `seconds`."""
    found: dict[str, float] = dict(architecture.cost._asdict())
    if not set(names) <= set(COUNTED):
        model = _exported(architecture, data)
        found["size"] = len(model)
        if "ram" in names:
            found["ram"] = costs.peak_ram(model)
        if "latency" in names:
            found["latency"] = costs.latency(model, seconds) if device == "cpu" else _on_gpu(architecture)
    return {name: found[name] for name in names}


def latencies(architectures: Sequence[Architecture], data: Description, device: str, seconds: float) -> list[float]:
    """Milliseconds for one image. On a CPU the networks take turns, so that their times can be compared."""
    if device == "cpu":
        return costs.latencies([_exported(architecture, data) for architecture in architectures], seconds)
    return [_on_gpu(architecture) for architecture in architectures]


def _exported(architecture: Architecture, data: Description) -> bytes:
    with seeded(0), threads(1):
        return to_onnx(build(architecture), data, architecture.image[1:])


@torch.no_grad()
def _on_gpu(architecture: Architecture) -> float:
    """In eager PyTorch, since the usual build of ONNX Runtime has no CUDA. A disturbance can only add time."""
    with seeded(0):
        network, image = build(architecture).cuda().eval(), torch.randn(1, *architecture.image).cuda()
    best = math.inf
    for _ in range(GPU_ROUNDS):
        start = time.perf_counter()
        network(image).cpu()
        best = min(best, time.perf_counter() - start)
    return round(1000 * best, 4)
