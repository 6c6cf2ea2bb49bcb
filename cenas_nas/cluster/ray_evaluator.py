"""Evaluation on Ray, for any function. The only file that imports Ray."""

import logging
import math
import os
import re
import site
import sys
import tempfile
import time
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self
from unittest import mock

import attrs
import ray
import threadpoolctl
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cenas_core import Failed, Lost, Outcome, Result, Trial, attempt

WATCHED = "2.61"  # the release of Ray that tests/nas/test_private_ray.py has seen stay on loopback
POLL = 0.5  # seconds between looks at the clock and at the cluster's nodes
PATIENCE = 30  # seconds without a worker before the user is told why
TRIES = 3  # for an item of `map`, or a `setup`, whose actor dies
_connection = ExitStack()
_users: set[object] = set()  # the open `ray_cluster`s that share it


@contextmanager
def private_settings(home: str) -> Iterator[None]:
    """A Ray node that starts under these listens on loopback only and contacts no other host. `home` must outlive it.

    Even with usage statistics off, Ray reports that they are off, and it asks the cloud metadata service where it
    runs unless it finds a cluster configuration in its home folder. No public option stops that, and another release
    may do more, so it is refused.
    """
    if not ray.__version__.startswith(f"{WATCHED}."):
        raise RuntimeError(
            f"a private Ray is known to contact no other host only in Ray {WATCHED}, and this is {ray.__version__}. "
            f'Run pip install "ray=={WATCHED}.*", or start a Ray yourself and give its address'
        )
    from ray._private import ray_constants
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    ensure_token_if_auth_enabled()  # in the real home, as ray.init would, since this process keeps it for good
    token = Path.home() / ".ray" / "auth_token"
    settings = {
        "HOME": home,
        "USERPROFILE": home,
        "PYTHONUSERBASE": site.getuserbase(),  # where `pip install --user` put Ray
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_worker_niceness": "0",  # at Ray's 15, any other busy process starves the workers
    }
    if token.exists():
        settings["RAY_AUTH_TOKEN_PATH"] = os.environ.get("RAY_AUTH_TOKEN_PATH", str(token))
    # Ray read the loopback setting when it was imported. Under `uv run` it would copy the project.
    constants = mock.patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False)
    with mock.patch.dict(os.environ, settings), constants:
        yield


def _connect(address: str | None) -> ExitStack:
    with ExitStack() as stack:
        if address in (None, "", "local"):
            own = {"env_vars": {"HOME": str(Path.home())}}  # the user's code keeps the user's caches and settings
            home = stack.enter_context(tempfile.TemporaryDirectory(prefix="cenas-ray-"))
            stack.callback(ray.shutdown)
            with private_settings(home):
                ray.init(
                    "local",
                    include_dashboard=False,
                    resources={"TPU": 0},  # on finding one, it would ask the metadata service about it
                    runtime_env=own,
                    logging_level=logging.WARNING,
                )
        else:
            stack.callback(ray.shutdown)  # only disconnects
            ray.init(address, logging_level=logging.WARNING)
        return stack.pop_all()


@contextmanager
def ray_cluster(address: str | None = None) -> Iterator[None]:
    """Uses the Ray that this process is connected to, or joins `address` (or RAY_ADDRESS), and leaves either running.

    Otherwise it starts a private Ray, which contacts no other host and is stopped at the end.
    """
    if not ray.is_initialized():
        _connection.push(_connect(address or os.environ.get("RAY_ADDRESS")))
    elif address and address.count(":") == 1 and "/" not in address:
        present = ray.get_runtime_context().gcs_address
        if present.rpartition(":")[2] != address.rpartition(":")[2]:  # a host has many names, so compare the ports
            raise ValueError(f"this process is connected to the Ray at {present}; ray.shutdown() to join {address}")
    _users.add(user := object())
    try:
        yield
    finally:
        _users.remove(user)
        if not _users:
            _connection.close()


def room_on(node: Mapping[str, float], needs: Mapping[str, float]) -> int:
    """How many actors fit on a node. Ray never makes up one actor's fraction of a GPU from the remains of two."""
    room, gpus = node.get("CPU", 0) / needs["CPU"], node.get("GPU", 0)
    if share := needs["GPU"]:
        room = min(room, gpus * int(1 / share + 1e-9) if share < 1 else gpus / share)
    return int(room + 1e-9)


class _Worker:
    """Lives in an actor. Ray never restarts it: one that came back without its `setup` would give wrong scores."""

    def load(self, parcel: bytes, path: list[str], threads: int) -> str:
        if not ray.get_gpu_ids():
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # or it would see all of them
        sys.path += [folder for folder in path if folder not in sys.path]
        self.evaluate, setup = ray.cloudpickle.loads(parcel)  # a copy of its own: stored arrays are shared by all
        threadpoolctl.threadpool_limits(threads)
        self.context = () if setup is None else (setup(),)
        return ray.get_runtime_context().get_node_id()

    def trial(self, params: Any) -> Outcome:
        return attempt(self.evaluate, *self.context, params)

    def item(self, item: Any) -> Outcome:
        return Result(self.evaluate(*self.context, item))


@attrs.define(eq=False)
class _Actor:
    handle: Any
    call: Any  # the call in flight, which at first is `load`; None when it is idle
    key: Any = None  # the trial, or the place of the item, that it works on
    deadline: float = math.inf
    node: str = ""
    overdue: bool = False  # it has been killed, and the call asks whether its node still answers


class RayEvaluator:
    """Calls `evaluate(params)` in long-lived actors, or `evaluate(context, params)` with what `setup()` made in each.

    Both functions, with the weights and data that they hold, go through the object store once. By default there are
    as many actors as the cluster has room for, as nodes come and go, with a GPU each if it has any.
    """

    def __init__(
        self,
        evaluate: Callable[..., Any],
        *,
        setup: Callable[[], Any] | None = None,
        address: str | None = None,
        workers: int | None = None,
        gpus_per_worker: float | None = None,
        cpus_per_worker: float = 1,
        timeout: float | None = None,
    ) -> None:
        if not callable(evaluate) or not (setup is None or callable(setup)):
            raise TypeError(f"evaluate and setup must be functions, not {evaluate!r:.80} and {setup!r:.80}")
        for name, value in {"workers": workers, "cpus_per_worker": cpus_per_worker, "timeout": timeout}.items():
            if value is not None and not value > 0:
                raise ValueError(f"{name} must be above 0, not {value!r}")
        if gpus_per_worker is not None and not (0 <= gpus_per_worker <= 1 or gpus_per_worker in range(1025)):
            raise ValueError(f"gpus_per_worker must be a whole number or a fraction of one GPU, not {gpus_per_worker}")
        self._functions, self._address, self._workers = (evaluate, setup), address, workers
        self._gpus, self._cpus, self._timeout = gpus_per_worker, cpus_per_worker, timeout or math.inf
        self._cluster: ExitStack | None = None
        self._actors: list[_Actor] = []
        self._queue: deque[tuple[Any, str, Any]] = deque()
        self._ended: list[tuple[Any, Outcome]] = []
        self._open()

    def _open(self) -> None:
        if self._cluster:
            if not ray.is_initialized():  # the next call of Ray's would start one, unprotected
                raise RuntimeError("Ray was shut down under this RayEvaluator; close it, and it will start anew")
            return
        parcel = ray.cloudpickle.dumps(self._functions)
        with ExitStack() as stack:
            stack.enter_context(ray_cluster(self._address))
            offer = {name: ray.cluster_resources().get(name, 0) for name in ("CPU", "GPU")}
            self._needs = {"CPU": self._cpus, "GPU": min(offer["GPU"], 1) if self._gpus is None else self._gpus}
            if (room := self._room()) < (self._workers or 1):
                message = f"the Ray cluster has {offer}: room on its nodes for {room} workers that need {self._needs}"
                if not room:
                    raise ValueError(f"{message}. Add a node, or lower cpus_per_worker or gpus_per_worker")
                warnings.warn(f"{message}, not {self._workers}; more start if nodes join", stacklevel=3)
            self._parcel: Any = ray.put(parcel)
            self._cluster = stack.pop_all()
        self._stillborn, self._served = 0, time.monotonic()
        self._staff()

    def _room(self) -> int:
        return sum(room_on(node["Resources"], self._needs) for node in ray.nodes() if node["Alive"])

    def _staff(self) -> None:
        """Starts actors where there is room."""
        self._staffed = time.monotonic()
        for _ in range(int(min(self._room(), self._workers or math.inf)) - len(self._actors)):
            remote: Any = ray.remote(num_cpus=self._needs["CPU"], num_gpus=self._needs["GPU"], max_restarts=0)(_Worker)
            handle = remote.remote()
            self._actors.append(_Actor(handle, handle.load.remote(self._parcel, sys.path, max(int(self._cpus), 1))))
        if not self._queue or any(actor.key is not None or actor.call is None for actor in self._actors):
            self._served = self._staffed
        elif self._staffed - self._served > PATIENCE:
            self._served = math.inf
            free = {name: ray.available_resources().get(name, 0) for name in self._needs}
            warnings.warn(
                f"no Ray worker is ready after {PATIENCE} s; still waiting. Each needs {self._needs} and the cluster "
                f"has {free} free: other jobs hold the rest, its nodes are gone, or setup is slow",
                stacklevel=2,
            )

    @property
    def capacity(self) -> int:
        self._open()
        return max(len(self._actors), 1)

    def submit(self, trial: Trial) -> None:
        self._open()
        self._queue.append((trial, "trial", trial.params))
        self._dispatch()

    def _dispatch(self) -> None:
        for actor in self._actors:
            if actor.call is None and self._queue:
                actor.key, method, argument = self._queue.popleft()
                actor.call = getattr(actor.handle, method).remote(argument)
                actor.deadline = time.monotonic() + self._timeout

    def _expire(self, actor: _Actor) -> None:
        """Ray takes up to a minute to notice a dead node, and its silence must not count as the point's timeout."""
        ray.kill(actor.handle)  # nothing else frees one that hangs
        there: Any = NodeAffinitySchedulingStrategy(actor.node, soft=False)
        ping: Any = ray.remote(num_cpus=0, max_retries=0, scheduling_strategy=there)(lambda outcome: outcome)
        actor.call = ping.remote(Failed(f"timeout: no result after {self._timeout:g} s"))
        actor.deadline, actor.overdue = math.inf, True

    def _collect(self, actor: _Actor) -> None:
        try:
            outcome = ray.get(actor.call)
        except (ray.exceptions.RayTaskError, ray.exceptions.RaySystemError) as error:  # the second: it cannot be loaded
            outcome = Failed(re.sub(r"\x1b\[\d+m", "", str(error)), raised=True)  # without Ray's colours
        except ray.exceptions.RayError as error:
            outcome = Lost(str(error))
        if actor.key is not None:
            self._ended.append((actor.key, outcome))
        elif isinstance(outcome, str):
            actor.node, self._stillborn = outcome, 0
        else:
            self._stillborn += 1
            if isinstance(outcome, Failed) or self._stillborn >= TRIES * len(self._actors):
                raise RuntimeError(f"a Ray worker could not be set up:\n{outcome.reason}")
        actor.call, actor.key, actor.deadline = None, None, math.inf
        # After a CUDA error, every later kernel of that process fails too.
        spoilt = isinstance(outcome, Failed) and "CUDA error" in outcome.reason
        if spoilt or actor.overdue or isinstance(outcome, Lost):
            ray.kill(actor.handle)
            self._actors.remove(actor)

    def _collect_ready(self, patience: float) -> None:
        calls = {actor.call: actor for actor in self._actors if actor.call is not None}
        if not calls:
            time.sleep(patience)
        elif ray.wait(list(calls), timeout=patience)[0]:
            for call in ray.wait(list(calls), num_returns=len(calls), timeout=0)[0]:
                self._collect(calls[call])

    def wait(self) -> list[tuple[Any, Outcome]]:
        self._open()
        self._collect_ready(POLL)
        for actor in self._actors:
            if time.monotonic() > actor.deadline:
                self._expire(actor)
        if time.monotonic() - self._staffed > POLL:
            self._staff()
        self._dispatch()
        ended, self._ended = self._ended, []
        return ended

    def map(self, items: Iterable[Any]) -> list[Any]:
        """What `evaluate` returns for each item, in their order. An item whose actor dies is tried again."""
        self._open()
        jobs = [(place, "item", item) for place, item in enumerate(items)]
        results: dict[int, Any] = {}
        losses: Counter[int] = Counter()
        self._queue += jobs
        self._dispatch()
        try:
            while len(results) < len(jobs):
                for place, outcome in self.wait():
                    losses[place] += isinstance(outcome, Lost)
                    if isinstance(outcome, Result):
                        results[place] = outcome.values
                    elif isinstance(outcome, Lost) and losses[place] < TRIES:
                        self._queue.append(jobs[place])
                    else:
                        raise RuntimeError(f"item {place} failed on Ray:\n{outcome.reason}")
        except BaseException:
            self.close()  # so that no later call gets the other items' results
            raise
        return [results[place] for place in range(len(jobs))]

    def close(self) -> list[tuple[Any, Outcome]]:
        """Ends its actors, and the Ray that it started. Using it again starts them anew."""
        if cluster := self._cluster:
            with cluster, suppress(RuntimeError):  # a setup that fails now no longer matters
                try:
                    if ray.is_initialized():
                        self._collect_ready(0)
                finally:
                    for actor in self._actors if ray.is_initialized() else ():
                        ray.kill(actor.handle)
                    self._cluster, self._parcel, self._actors, self._queue = None, None, [], deque()
        ended, self._ended = self._ended, []
        return ended

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
