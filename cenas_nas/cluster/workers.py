"""Where and until when the work is done: in this process, on a private Ray, or on the user's cluster."""

import math
import operator
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

import cenas_nas
from cenas_core.plain import whole_number
from cenas_core.runner.processes import usable_cores

SCORERS_PER_GPU = 4  # one alone leaves the GPU waiting for Python
MOST_THREADS = 8  # of one training
RAY_PAYS = 120  # seconds. In a shorter job, starting Ray and its workers would take the time of whole phases.


class Clock:
    """Shares out a time limit. A little is kept back for the last accuracies and the report."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.end = time.monotonic() + 0.97 * seconds - min(15, seconds / 4)

    def after(self, share: float) -> float:
        """The time on the monotonic clock when this share of what is left has passed."""
        now = time.monotonic()
        return now + share * (self.end - now)


class _Here:
    """As much of a RayEvaluator as training needs."""

    capacity = 1

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def map(self, items: Iterable[Any]) -> list[Any]:
        return [self.function(item) for item in items]


class Workers(ExitStack):
    """Connects to Ray when it is first needed, and stays connected between phases.

    `device` is "cpu", "cuda", "mps", or None for CUDA where the workers have it. Once it is "cuda", work on a cluster
    waits for a GPU rather than go on without one.
    """

    def __init__(
        self, ray: str | bool, most: int | None = None, seconds: float = math.inf, device: str | None = None
    ) -> None:
        super().__init__()
        self.device = device
        self.most = None if most is None else whole_number(most, "workers", 1, 4096)
        self.address = ray if isinstance(ray, str) else os.environ.get("RAY_ADDRESS")
        wanted = self.address or most or seconds >= RAY_PAYS
        self.on_ray = ray is not False and bool(wanted or ("ray" in sys.modules and not self._is_private()))
        if self.on_ray:  # this imports Ray, whose absence should not show only after the first training
            self._new_evaluator = cenas_nas.RayEvaluator
        self.local = not self.on_ray or self._is_private()  # the workers have this machine's cores and devices
        if not self.on_ray and (self.most or 1) > 1:
            raise ValueError("Several workers need Ray. Leave out either --no-ray or --workers.")

    def _is_private(self) -> bool:
        from cenas_nas.cluster.connection import is_private

        return is_private(self.address)

    def _connect(self) -> None:
        from cenas_nas.cluster.connection import ray_cluster, ray_is_usable

        if ray_is_usable(self.address):
            self.enter_context(ray_cluster(self.address))

    def _uses_cuda(self) -> bool:
        if self.local:
            return self.device in (None, "cuda") and torch.cuda.device_count() > 0
        if self.device is None:
            from cenas_nas.cluster.actors import living_nodes

            self._connect()
            self.device = "cuda" if any(node.gpus for node in living_nodes()) else "cpu"
        return self.device == "cuda"

    def _evaluator(self, function: Callable[..., Any], per_gpu: int, **options: Any) -> Any:
        self._connect()
        torch.cuda.empty_cache()  # the workers may share this process's GPU
        if self._uses_cuda():
            return self._new_evaluator(function, workers_per_gpu=per_gpu, **options)
        return self._new_evaluator(function, gpus_per_worker=0, **options)

    def call[T](self, function: Callable[[], T]) -> T:
        """Calls it once where the work will be done."""
        if self.local:
            return function()
        with self._evaluator(operator.call, 1, workers=1) as pool:
            return pool.map([function])[0]

    @contextmanager
    def scorers(self, setup: Callable[[], Any]) -> Iterator[Any]:
        """What `run` takes to score candidates with the function that `setup` makes."""
        if not self.on_ray:
            yield setup()
            return
        most = self.most
        if self.local and self.device == "mps":
            most = most or min(SCORERS_PER_GPU, usable_cores())
        with self._evaluator(operator.call, SCORERS_PER_GPU, setup=setup, workers=most) as pool:
            yield pool

    @contextmanager
    def trainers[S](self, advance: Callable[[S, Any], Any], supplies: S, jobs: int) -> Iterator[Any]:
        """Something whose `map` calls `advance(supplies, item)`. With CUDA, each worker has a whole GPU."""
        workers, threads = min(jobs, self.most or jobs), 1
        if self.local:
            workers = min(workers, self._local_trainers())
            threads = min(max(usable_cores(physical=True) // workers, 1), MOST_THREADS)
        if not self.on_ray or (self.local and workers == 1):
            yield _Here(partial(advance, supplies))
            return
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*more start if nodes join")  # until then, the jobs take turns
            pool = self._evaluator(partial(advance, supplies), 1, workers=workers, cpus_per_worker=threads)
        with pool:
            yield pool

    def _local_trainers(self) -> int:
        if self.device == "mps":
            return 1
        return min(torch.cuda.device_count(), usable_cores()) if self._uses_cuda() else usable_cores()
