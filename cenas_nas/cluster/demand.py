"""How many workers are wanted, what each needs, and how many of them fit on the nodes."""

import re
import warnings
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Self

import attrs

from cenas_core.plain import number, whole_number

ROUNDING = 1e-9  # so that three thirds fit in one
APPLE_CHIP = re.compile(r"accelerator_type:M\d(?!\d)")  # M1 or M4 Pro, but not NVIDIA's M60


@attrs.frozen
class Node:
    cpus: float
    gpus: float

    @classmethod
    def of(cls, resources: Mapping[str, float]) -> Self:
        """Ray also counts the GPU in Apple's chips. Waiting for it would let only one worker run at a time."""
        is_apple = any(map(APPLE_CHIP.match, resources))
        return cls(resources.get("CPU", 0), 0 if is_apple else resources.get("GPU", 0))


@attrs.frozen
class Demand:
    """`workers` is None for as many as fit. `gpus` is None for a GPU each, where there are any."""

    workers: int | None = None
    cpus: float = 1
    gpus: float | None = None
    spread: bool = False  # `gpus` is the least share, and workers get more where GPUs would stand idle

    @classmethod
    def checked(cls, workers: int | None, cpus: float, gpus: float | None, workers_per_gpu: int | None) -> Self:
        """From the options of RayEvaluator."""
        for name, value in {"workers": workers, "cpus_per_worker": cpus}.items():
            if value is not None and not number(value, name) > 0:
                raise ValueError(f"{name} must be above 0, not {value!r}")
        if gpus is not None and not (0 <= number(gpus, "gpus_per_worker") <= 1 or gpus in range(1025)):
            raise ValueError(f"gpus_per_worker must be a whole number or a fraction of one GPU, not {gpus}")
        workers = None if workers is None else whole_number(workers, "workers", 1, 100_000)
        if workers_per_gpu is None:
            return cls(workers, cpus, gpus)
        if gpus is not None:
            raise ValueError("give either gpus_per_worker or workers_per_gpu")
        return cls(workers, cpus, 1 / whole_number(workers_per_gpu, "workers_per_gpu", 1, 1024), spread=True)

    def settled(self, nodes: Sequence[Node]) -> Self:
        """With the default share of a GPU decided, so that it stays the same when nodes come and go."""
        return attrs.evolve(self, gpus=int(any(node.gpus for node in nodes))) if self.gpus is None else self

    def room(self, nodes: Sequence[Node]) -> int:
        return sum(map(self._room_on, nodes))

    def _room_on(self, node: Node) -> int:
        """Ray never makes up one worker's fraction of a GPU from the remains of two."""
        room = node.cpus / self.cpus
        if share := self.gpus:
            room = min(room, node.gpus * int(1 / share + ROUNDING) if share < 1 else node.gpus / share)
        return int(room + ROUNDING)

    def fitting(self, nodes: Sequence[Node]) -> int:
        room = self.room(nodes)
        return min(room, self.workers or room)

    def gpu_shares(self, nodes: Sequence[Node]) -> list[float]:
        """For each worker that fits. Ray fills one GPU before it starts on the next, so only larger shares spread them.

        The largest share is halved until there is one for each worker. Halves and quarters fit together in any order.
        """
        workers, least = self.fitting(nodes), self.gpus or 0
        gpus = sum(int(min(node.gpus, self._room_on(node))) for node in nodes) if self.spread else 0
        shares = deque([1.0] * min(gpus, workers))
        while 0 < len(shares) < workers and shares[0] / 2 >= least:
            shares += [shares.popleft() / 2] * 2
        return list(shares) if len(shares) == workers else [least] * workers

    def shortage(self, nodes: Sequence[Node]) -> str:
        cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
        return (
            f"{cpus:g} CPUs and {gpus:g} GPUs, so room on its nodes for {self.room(nodes)} workers "
            f"with {self.cpus:g} CPUs and {self.gpus or 0:g} GPUs each"
        )

    def within(self, machine: Node) -> Self:
        """For workers on this machine alone, which no node will ever join."""
        demand = self.settled([machine])
        if not (fitting := demand.fitting([machine])):
            advice = "Lower cpus_per_worker or gpus_per_worker, or give the address of a cluster"
            raise ValueError(f"this job has {demand.shortage([machine])}. {advice}")
        if fitting < (self.workers or 0):
            warnings.warn(f"this job has {demand.shortage([machine])}, not {self.workers}", stacklevel=5)
        return attrs.evolve(demand, workers=fitting)
