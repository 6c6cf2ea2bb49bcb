"""Where and until when the work is done: in this process, on a private Ray, or on the user's cluster."""

import math
import operator
import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import joblib
import torch

import cenas_nas
from cenas_nas.device import Hardware
from cenas_nas.runs.settings import whole

SCORERS_PER_GPU = 4  # one alone leaves the GPU waiting for Python
MOST_THREADS = 8  # of one training
RAY_PAYS = 300  # seconds. In a shorter job, starting Ray and its workers would take the time of whole phases.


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
    """Connects to Ray when it is first needed, and stays connected between phases."""

    def __init__(self, ray: str | bool, most: int | None = None, seconds: float = math.inf) -> None:
        super().__init__()
        self.address = ray if isinstance(ray, str) else os.environ.get("RAY_ADDRESS")
        self.on_ray = ray is not False and bool(self.address or most or seconds >= RAY_PAYS)
        if self.on_ray:
            self.cluster = cenas_nas.ray_cluster  # imports Ray, whose absence should not show only after the supernet
        self.private = not self.on_ray or self.address in (None, "", "local")
        self.most = None if most is None else whole(most, "workers", range(1, 4097))
        if not self.on_ray and (self.most or 1) > 1:
            raise ValueError("Several workers need Ray. Leave out either --no-ray or --workers.")

    def _evaluator(self, function: Callable[..., Any], **options: Any) -> Any:
        self.enter_context(self.cluster(self.address))
        torch.cuda.empty_cache()  # the workers may share this process's GPU
        return cenas_nas.RayEvaluator(function, **options)

    def hardware(self) -> Hardware:
        if self.private:
            return Hardware.here()
        with self._evaluator(operator.call, workers=1) as pool:
            return pool.map([Hardware.here])[0]

    @contextmanager
    def scorers(self, setup: Callable[[], Any], hardware: Hardware) -> Iterator[Any]:
        """What `run` takes to score candidates with the function that `setup` makes."""
        if not self.on_ray:
            yield setup()
            return
        gpus = Hardware.here().kind if self.private else hardware.kind
        share = 1 / SCORERS_PER_GPU if gpus == "cuda" else 0
        with self._evaluator(operator.call, setup=setup, workers=self.most, gpus_per_worker=share) as pool:
            yield pool

    @contextmanager
    def trainers(self, advance: Callable[..., Any], parts: Mapping[Any, Any], jobs: int) -> Iterator[Any]:
        """Something whose `map` calls `advance(parts, item)`. Each worker has a whole GPU where there are any."""
        if not self.on_ray or (self.private and (jobs == 1 or torch.cuda.device_count() == 1)):
            yield _Here(partial(advance, parts))
            return
        most = min(jobs, self.most or jobs)
        threads = min(max(1, joblib.cpu_count(only_physical_cores=True) // most), MOST_THREADS) if self.private else 1
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*room on its nodes")  # with fewer workers than jobs, jobs take turns
            pool = self._evaluator(partial(advance, parts), workers=most, cpus_per_worker=threads)
        with pool:
            yield pool
