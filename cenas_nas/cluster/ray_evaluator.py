"""Evaluation on Ray, for any function."""

from collections import Counter, deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self, cast

import attrs

from cenas_core import Lost, Outcome, Result, Trial
from cenas_core.plain import seconds
from cenas_core.runner.evaluator import Failed, Step
from cenas_core.runner.workers import Evaluate, WorkerProcesses
from cenas_nas.cluster.actors import Actors
from cenas_nas.cluster.connection import ray_is_usable
from cenas_nas.cluster.demand import Demand
from cenas_nas.cluster.local import local_processes

TRIES = 3  # for an item of `map` whose worker dies


@attrs.frozen
class _Item:
    """An item of `map`, or its answer. It travels as a trial does, but is not made plain data on the way."""

    id: int
    value: Any

    @property
    def params(self) -> Self:
        return self


def _load(evaluate: Callable[..., Any], setup: Callable[[], Any] | None) -> Evaluate:
    """Runs once in each worker."""
    function = evaluate if setup is None else partial(evaluate, setup())
    return lambda task: _Item(task.id, function(task.value)) if isinstance(task, _Item) else function(task)


class RayEvaluator:
    """Calls `evaluate(params)` in long-lived actors, or `evaluate(context, params)` with what `setup()` made in each.

    Both functions, with the weights and data that they hold, go through the object store once. By default there are
    as many actors as the cluster has room for, as nodes come and go, with a GPU each if it has any. Where there is no
    cluster, and a private Ray is not known to stay on this machine, local processes take the actors' place.
    """

    def __init__(
        self,
        evaluate: Callable[..., Any],
        *,
        setup: Callable[[], Any] | None = None,
        address: str | None = None,
        workers: int | None = None,
        gpus_per_worker: float | None = None,
        workers_per_gpu: int | None = None,
        cpus_per_worker: float = 1,
        timeout: float | None = None,
    ) -> None:
        if not callable(evaluate) or not (setup is None or callable(setup)):
            raise TypeError(f"evaluate and setup must be functions, not {evaluate!r:.80} and {setup!r:.80}")
        if timeout is not None and not timeout > 0:
            raise ValueError(f"timeout must be above 0, not {timeout!r}")
        self._load, self._address, self._timeout = partial(_load, evaluate, setup), address, seconds(timeout, "timeout")
        self._demand = Demand.checked(workers, cpus_per_worker, gpus_per_worker, workers_per_gpu)
        self._pool: Actors | WorkerProcesses | None = None
        self._open()

    def _open(self) -> Actors | WorkerProcesses:
        if self._pool is None and ray_is_usable(self._address):
            self._pool = Actors(self._load, self._demand, self._timeout, self._address)
        elif self._pool is None:
            self._pool = local_processes(self._load, self._demand, self._timeout)
        return self._pool

    @property
    def capacity(self) -> int:
        return self._open().capacity

    def submit(self, trial: Trial) -> None:
        self._open().submit(trial)

    def resume(self, trial: Trial, go_on: bool) -> None:
        self._open().resume(trial, go_on)

    def wait(self) -> list[tuple[Trial, Outcome | Step]]:
        return self._open().wait()

    def map(self, items: Iterable[Any]) -> list[Any]:
        """What `evaluate` returns for each item, in their order. An item whose worker dies is tried again."""
        waiting = deque(cast(Trial, _Item(place, item)) for place, item in enumerate(items))
        count = len(waiting)
        answers: dict[int, Any] = {}
        losses: Counter[int] = Counter()
        try:
            while len(answers) < count:
                while waiting and count - len(answers) - len(waiting) < self.capacity:
                    self.submit(waiting.popleft())
                for item, outcome in self.wait():
                    losses[item.id] += isinstance(outcome, Lost)
                    if isinstance(outcome, Result):
                        answers[item.id] = outcome.values.value
                    elif isinstance(outcome, Lost) and losses[item.id] < TRIES:
                        waiting.append(item)
                    elif isinstance(outcome, Failed | Lost):
                        raise RuntimeError(f"item {item.id} failed on a worker:\n{outcome.reason}")
        except BaseException:
            self.close()  # so that no later call gets the other items' results
            raise
        return [answers[place] for place in range(count)]

    def close(self) -> list[tuple[Trial, Outcome | Step]]:
        """Ends its workers, and the Ray that it started. Using it again starts them anew."""
        pool, self._pool = self._pool, None
        return pool.close() if pool else []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
