"""Trials in long-lived Ray actors, as nodes come and go."""

import math
import os
import re
import sys
import time
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import attrs
import ray
import threadpoolctl
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cenas_core import Failed, Lost, Outcome, Trial
from cenas_core.runner.evaluator import Evaluation, Step, out_of_time, seconds_left, spoils_process
from cenas_core.runner.workers import FAREWELL, Evaluate
from cenas_nas.cluster.connection import is_private, ray_cluster
from cenas_nas.cluster.demand import Demand, Node

POLL = 0.5  # seconds between looks at the clock and at the cluster's nodes
PATIENCE = 30  # seconds without a worker before the user is told why
TRIES = 3  # for a `setup` whose actor dies


def living_nodes() -> list[Node]:
    return [Node.of(node["Resources"]) for node in ray.nodes() if node["Alive"]]


class _Server:
    """Lives in an actor. Ray never restarts it: one that came back without its `setup` would give wrong scores."""

    def load(self, parcel: bytes, path: list[str], threads: int) -> str:
        if not ray.get_gpu_ids():
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # or it would see all of them
        sys.path += [folder for folder in path if folder not in sys.path]
        load = ray.cloudpickle.loads(parcel)  # a copy of its own: stored arrays are shared by all
        threadpoolctl.threadpool_limits(threads)
        self.evaluate = load()
        return ray.get_runtime_context().get_node_id()

    def begin(self, params: Any) -> Outcome | Step:
        self.evaluation = Evaluation(self.evaluate, params)
        return self.evaluation.advance()

    def resume(self, go_on: bool) -> Outcome | Step:
        return self.evaluation.advance(go_on)


@attrs.define(eq=False)
class _Actor:
    handle: Any
    call: Any  # the call in flight, which at first is `load`
    node: str = ""  # known once it is set up
    trial: Trial | None = None
    paused: Step | None = None  # the step whose answer it waits for
    deadline: float = math.inf
    overdue: bool = False  # it has been killed, and the call asks whether its node still answers


class Actors:
    """An Evaluator. Each actor calls `load()` for the function to evaluate.

    All the actors that are wanted are requested, with room or without: waiting requests are what makes Ray's
    autoscaler add nodes.
    """

    def __init__(self, load: Callable[[], Evaluate], demand: Demand, timeout: float, address: str | None) -> None:
        parcel = ray.cloudpickle.dumps(load)
        with ExitStack() as stack:
            stack.enter_context(ray_cluster(address))
            nodes = living_nodes()
            self._demand = demand.within(nodes[0]) if is_private(address) else demand.settled(nodes)
            if 0 < self._demand.room(nodes) < (self._demand.workers or 0):
                shortage = self._demand.shortage(nodes)
                warnings.warn(
                    f"the Ray cluster has {shortage}, not {demand.workers}; more start if nodes join", stacklevel=4
                )
            self._parcel = ray.put(parcel)
            self._cluster = stack.pop_all()
        self._timeout = timeout
        self._shares = dict(enumerate(self._demand.gpu_shares(nodes)))
        self._wanted = self._demand.workers or 1
        self._actors: dict[int, _Actor] = {}  # by place, which decides the share of a GPU
        self._queue: deque[Trial] = deque()
        self._news: list[tuple[Trial, Outcome | Step]] = []
        self._stillborn = 0  # actors in a row that died while they were set up
        self._served = time.monotonic()  # when there last was a worker, or no need for one
        self._staff()

    def _staff(self) -> None:
        """Requests the actors that are missing. Those of a lost node stay wanted, so that it may be replaced."""
        self._staffed, nodes = time.monotonic(), living_nodes()
        fitting = self._demand.fitting(nodes)
        self._wanted, self.capacity = max(self._wanted, fitting), max(fitting, 1)
        for place in range(self._wanted):
            if place not in self._actors:
                self._actors[place] = self._request(self._shares.get(place, self._demand.gpus or 0))
        if not self._queue or any(actor.node for actor in self._actors.values()):
            self._served = self._staffed
        elif self._staffed - self._served > (PATIENCE if fitting else 0):
            self._served = math.inf
            warnings.warn(self._why_waiting(nodes), stacklevel=2)

    def _request(self, gpus: float) -> _Actor:
        remote: Any = ray.remote(num_cpus=self._demand.cpus, num_gpus=gpus, max_restarts=0)(_Server)
        handle = remote.remote()
        return _Actor(handle, handle.load.remote(self._parcel, sys.path, max(int(self._demand.cpus), 1)))

    def _why_waiting(self, nodes: list[Node]) -> str:
        if not self._demand.room(nodes):
            return (
                f"waiting for a node to join the Ray cluster, which has {self._demand.shortage(nodes)}. "
                "If it does not scale up by itself, add such a node, or stop and ask for less"
            )
        free = Node.of(ray.available_resources())
        return (
            f"no Ray worker is ready after {PATIENCE} s; still waiting. The cluster has {free.cpus:g} CPUs and "
            f"{free.gpus:g} GPUs free: other jobs hold the rest, or setup is slow"
        )

    def _require_ray(self) -> None:
        if not ray.is_initialized():  # the next call of Ray's would start one, unprotected
            raise RuntimeError("Ray was shut down under this RayEvaluator; close it, and it will start anew")

    def submit(self, trial: Trial) -> None:
        self._require_ray()
        self._queue.append(trial)
        self._dispatch()

    def _dispatch(self) -> None:
        for actor in self._actors.values():
            if self._queue and actor.call is None and actor.trial is None:
                actor.trial = self._queue.popleft()
                actor.call = actor.handle.begin.remote(actor.trial.params)
                actor.deadline = time.monotonic() + self._timeout

    def resume(self, trial: Trial, go_on: bool) -> None:
        self._require_ray()
        for actor in self._actors.values():
            if actor.paused and actor.trial and actor.trial.id == trial.id:
                actor.call = actor.handle.resume.remote(go_on)
                actor.deadline = time.monotonic() + seconds_left(self._timeout, actor.paused.seconds or 0, go_on)
                actor.paused = None

    def _expire(self, actor: _Actor) -> None:
        """Ray takes up to a minute to notice a dead node, and its silence must not count as the point's timeout."""
        ray.kill(actor.handle)  # nothing else frees one that hangs
        there: Any = NodeAffinitySchedulingStrategy(actor.node, soft=False)
        ping: Any = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=there)(lambda outcome: outcome)
        actor.call = ping.remote(out_of_time(self._timeout))
        actor.deadline, actor.overdue = math.inf, True

    def _collect(self, place: int) -> None:
        actor = self._actors[place]
        message = _answer(actor.call)
        if actor.trial:
            self._news.append((actor.trial, message))
        elif isinstance(message, str):
            actor.node, self._stillborn = message, 0
        else:
            self._stillborn += 1
            if isinstance(message, Failed) or self._stillborn >= TRIES * self.capacity:
                raise RuntimeError(f"a Ray worker could not be set up:\n{message.reason}")
        actor.call, actor.deadline = None, math.inf
        actor.trial, actor.paused = (actor.trial, message) if isinstance(message, Step) else (None, None)
        if actor.overdue or isinstance(message, Lost) or spoils_process(message):
            ray.kill(self._actors.pop(place).handle)

    def _collect_ready(self, patience: float) -> None:
        places = {actor.call: place for place, actor in self._actors.items() if actor.call is not None}
        if not places:
            time.sleep(patience)
        elif ray.wait(list(places), timeout=patience)[0]:
            for call in ray.wait(list(places), num_returns=len(places), timeout=0)[0]:
                self._collect(places[call])

    def wait(self) -> list[tuple[Trial, Outcome | Step]]:
        self._require_ray()
        self._collect_ready(POLL)
        for actor in self._actors.values():
            if time.monotonic() > actor.deadline:
                self._expire(actor)
        if time.monotonic() - self._staffed > POLL:
            self._staff()
        self._dispatch()
        news, self._news = self._news, []
        return news

    def close(self) -> list[tuple[Trial, Outcome | Step]]:
        """Ends its actors, and the Ray that it started."""
        with self._cluster:
            try:
                if ray.is_initialized():
                    with suppress(RuntimeError):  # a setup that fails now no longer matters
                        self._collect_ready(0)
                    if calls := [actor.handle.resume.remote(False) for actor in self._actors.values() if actor.paused]:
                        ray.wait(calls, num_returns=len(calls), timeout=FAREWELL)
            finally:
                for actor in self._actors.values() if ray.is_initialized() else ():
                    ray.kill(actor.handle)
                self._actors.clear()
                del self._parcel
        return self._news


def _answer(call: Any) -> Any:
    """What the call returned, or an Outcome that says why it did not."""
    try:
        return ray.get(call)
    except (ray.exceptions.RayTaskError, ray.exceptions.RaySystemError) as error:  # the second: it cannot be loaded
        return Failed(re.sub(r"\x1b\[\d+m", "", str(error)), raised=True)  # without Ray's colours
    except ray.exceptions.RayError as error:
        return Lost(str(error))
