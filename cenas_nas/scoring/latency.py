"""Milliseconds for one image, on one CPU thread or on the GPU, in eager PyTorch."""

import time
from collections.abc import Mapping, Sequence

import torch

from cenas_nas.device import seeded, threads
from cenas_nas.spaces.cells.cell import OPERATIONS, TARGETS, Genotype
from cenas_nas.spaces.cells.network import Network
from cenas_nas.spaces.cells.plan import Plan

ROUNDS = 15


@torch.no_grad()
def measure(genotypes: Sequence[Genotype], plan: Plan, device: str) -> list[float]:
    """The networks take turns, and each keeps its best time, since a disturbance can only add to it."""
    with seeded(0), threads(1):
        networks = [Network(genotype, plan).to(device).eval() for genotype in genotypes]
        image = torch.randn(1, *plan.image, device=device)

        def once(network: Network) -> float:
            start = time.perf_counter()
            network(image).cpu()
            return 1000 * (time.perf_counter() - start)

        rounds = [[min(once(network), once(network)) for network in networks] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def measure_table(plan: Plan, device: str) -> dict[str, float]:
    """What each operation adds to a network without any, in each place that it can have.

    It is measured once, before any worker starts. The search adds up entries, and so times nothing on a busy device.
    """
    empty = Genotype.uniform("none")
    probes = {"base": (empty, 1)}
    for operation in OPERATIONS[1:]:
        outer = Genotype.uniform(operation).normal
        inner = [(0, "none") if target == 2 else (2, operation) for target in TARGETS]
        probes[_entry("normal", 0, operation)] = Genotype(outer, empty.reduce), len(outer)
        probes[_entry("reduce", 0, operation)] = Genotype(empty.normal, outer), len(outer)
        probes[_entry("reduce", 2, operation)] = Genotype(empty.normal, inner), len(inner) - 2
    times = dict(zip(probes, measure([genotype for genotype, _ in probes.values()], plan, device), strict=True))
    return {name: (times[name] - times["base"]) / edges for name, (_, edges) in probes.items()} | {
        "base": times["base"]
    }


def estimate(genotype: Genotype, table: Mapping[str, float]) -> float:
    edges = [
        (kind, *edge) for kind in ("normal", "reduce") for edge in genotype.edges(kind) if edge.operation != "none"
    ]
    return round(table["base"] + sum(table[_entry(*edge)] for edge in edges), 4)


def _entry(kind: str, source: int, operation: str) -> str:
    return f"{kind} {operation}" + " strided" * (kind == "reduce" and source < 2)
