"""Where the work is done, and by how many workers. The GPUs are declared, which is all that Ray's scheduler sees."""

import os
import time
from contextlib import contextmanager

import pytest
import ray
from ray._private.node import Node as RayNode
from ray._private.parameter import RayParams

from cenas_core import Optimizer, Real, Result, run
from cenas_nas import RayEvaluator
from cenas_nas.cluster import connection
from cenas_nas.cluster.demand import Demand, Node
from cenas_nas.cluster.private import private_settings
from cenas_nas.cluster.workers import Workers


@pytest.fixture
def no_ray(monkeypatch):
    """As if none were connected, and with a guard against starting one."""
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("it would start Ray"))


@pytest.mark.parametrize(
    ("ray", "workers", "seconds", "on_ray"),
    [(True, None, 90, False), (True, None, 1200, True), (True, 2, 90, True), ("local", None, 90, True)],
)
def test_a_short_job_starts_ray_only_when_asked(ray, workers, seconds, on_ray, no_ray):
    assert Workers(ray, workers, seconds).on_ray is on_ray


@pytest.mark.parametrize(("gpus", "room"), [(0, 8), (0.1, 8), (1 / 3, 6), (0.4, 4), (0.6, 2), (1, 2), (2, 1), (3, 0)])
def test_a_fraction_lies_within_one_gpu(gpus, room):
    assert Demand(gpus=gpus).room([Node(8, 2)]) == room


@pytest.mark.parametrize(
    ("workers", "cpus", "shares"),
    [
        (2, 64, [1, 1]),
        (4, 64, [1] * 4),
        (None, 4, [1] * 4),
        (6, 64, [1] * 2 + [0.5] * 4),
        (None, 64, [0.25] * 16),
        (99, 64, [0.25] * 16),
    ],
)
def test_workers_are_spread_over_four_gpus(workers, cpus, shares):
    assert Demand.checked(workers, 1, None, workers_per_gpu=4).gpu_shares([Node(2, 0), Node(cpus, 4)]) == shares


@pytest.mark.parametrize(("chip", "workers"), [("M1", 8), ("M4-Pro", 8), ("M60", 1), ("A100", 1)])
def test_the_gpu_in_apples_chips_does_not_limit_the_workers(chip, workers):
    assert Demand().within(Node.of({"CPU": 8, "GPU": 1, f"accelerator_type:{chip}": 1})).workers == workers


def test_local_processes_stand_in_for_a_ray_that_is_not_known_to_stay_here(no_ray, monkeypatch, tmp_path):
    def evaluate(context, task):
        (tmp_path / str(os.getpid())).touch()
        while len(os.listdir(tmp_path)) < 2:
            time.sleep(0.01)
        return Result(context, {"gpu": os.environ["CUDA_VISIBLE_DEVICES"], "task": task})

    monkeypatch.setattr(ray, "__version__", "2.55.0")
    monkeypatch.setattr("joblib.cpu_count", lambda: 8)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    evaluator = RayEvaluator(evaluate, setup=lambda: 3)
    answers = evaluator.map("abc")
    assert [answer.info["task"] for answer in answers] == ["a", "b", "c"]
    assert {answer.info["gpu"] for answer in answers} == {"5", "7"}
    run(opt := Optimizer({"x": Real(0, 1)}, {"f": "min"}, strategy="random"), evaluator, 4, progress=False)
    assert [trial.values["f"] for trial in opt.trials] == [3] * 4 and len(os.listdir(tmp_path)) == 2


@contextmanager
def node_with_gpus(home, count):
    params = RayParams(
        gcs_address=ray.get_runtime_context().gcs_address,
        num_cpus=count,
        num_gpus=count,
        resources={"TPU": 0},
        object_store_memory=2**27,
        min_worker_port=0,
        max_worker_port=0,
        node_manager_port=0,
        include_log_monitor=False,
        dashboard_agent_listen_port=None,
    )
    with private_settings(str(home)):
        node = RayNode(params, head=False)
    try:
        until(lambda: ray.cluster_resources().get("GPU") == count)
        yield
    finally:
        node.kill_all_processes(check_alive=False, allow_graceful=True, wait=True)
        until(lambda: not ray.cluster_resources().get("GPU"))


def until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def requested_gpus():
    """What Ray's autoscaler would add nodes for."""
    from ray.autoscaler.v2.sdk import get_cluster_status

    demands = get_cluster_status(ray.get_runtime_context().gcs_address).resource_demands.ray_task_actor_demand
    return sum(entry.bundle.get("GPU", 0) * entry.count for demand in demands for entry in demand.bundles_by_count)


def test_a_cluster_that_the_user_connected_as_its_gpu_node_comes_and_goes(shared_ray, monkeypatch, tmp_path):
    def gpu_of_worker(_):
        (met / str(os.getpid())).touch()
        while len(os.listdir(met)) < 2:
            time.sleep(0.01)
        return ray.get_gpu_ids()

    (met := tmp_path / "met").mkdir()
    monkeypatch.setattr(connection._connection, "private_address", None)
    with Workers(True, most=2, seconds=60) as workers:
        with node_with_gpus(tmp_path, 2), workers.scorers(lambda: gpu_of_worker) as scorers:
            assert sorted(int(gpu) for [gpu] in scorers.map("ab")) == [0, 1]
        workers.most = 16
        with workers.trainers(max, {}, jobs=16) as trainers:
            trainers.submit(Optimizer({"x": Real(0, 1)}, {"f": "min"}, strategy="random").ask())
            with pytest.warns(UserWarning, match="waiting for a node to join the Ray cluster, which has .* 0 GPUs"):
                assert [*trainers.wait(), *trainers.wait()] == []
            until(lambda: requested_gpus() == 16)
