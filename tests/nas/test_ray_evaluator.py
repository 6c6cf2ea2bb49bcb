"""RayEvaluator with plain functions, in a Ray that it did not start. Nodes come and go in test_workers.py."""

import os
import subprocess
import time

import numpy as np
import psutil
import pytest
import ray

from cenas_core import Integer, Optimizer, Result, run
from cenas_nas import RayEvaluator, ray_cluster

pytestmark = pytest.mark.usefixtures("shared_ray")


def line(steps=None):
    opt = Optimizer({"x": Integer(0, 9)}, {"f": "min"}, strategy="random", steps=steps)
    for x in range(10):
        opt.enqueue({"x": x})
    return opt


def assert_gone(pids):
    _, alive = psutil.wait_procs([process for process in psutil.process_iter() if process.pid in pids], timeout=30)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def test_faults_cost_one_trial_and_every_score_has_the_weights(tmp_path):
    weights = np.arange(100_000.0)

    def setup():
        (tmp_path / f"{os.getpid()}.pid").touch()
        np.add(weights, 1, out=weights)  # each actor has a copy of its own
        return weights

    def evaluate(weights, params):
        x = params["x"]
        if x == 1 and not (tmp_path / "once").exists():
            (tmp_path / "once").touch()
            os.kill(os.getpid(), 9)
        if x == 2:
            (tmp_path / f"{subprocess.Popen(['sleep', '600']).pid}.pid").touch()
            time.sleep(600)
        if x == 3:
            raise TypeError("a bad point")
        return Result(weights[x], {"gpus": os.environ["CUDA_VISIBLE_DEVICES"], "home": os.environ["HOME"]})

    run(opt := line(), RayEvaluator(evaluate, setup=setup, workers=1, gpus_per_worker=0, timeout=1), 6)
    assert [trial.values.get("f") for trial in opt.trials] == [1, 2, None, None, 5, 6]
    assert "timeout" in opt.trials[2].error
    assert "TypeError" in opt.trials[3].error
    assert opt.trials[0].info == {"gpus": "", "home": os.environ["HOME"]}
    pids = {int(file.stem) for file in tmp_path.glob("*.pid")}
    assert len(pids) == 4  # three actors, each set up once, and the child of the one that hung
    assert_gone(pids)
    assert ray.is_initialized()


def test_map_keeps_the_order_and_reports_errors(tmp_path):
    def halve(item):
        (tmp_path / str(os.getpid())).touch()
        while len(list(tmp_path.iterdir())) < 2:  # both actors are at work
            time.sleep(0.01)
        time.sleep(0.3 * (item == 0))
        return {"half": item / 2}

    with RayEvaluator(halve, workers=2, cpus_per_worker=0.5, gpus_per_worker=0) as evaluator:
        assert evaluator.capacity == 2
        assert evaluator.map(range(5)) == [{"half": half} for half in (0, 0.5, 1, 1.5, 2)]
        with pytest.raises(RuntimeError, match=r"(?s)item 1 failed.*TypeError"):
            evaluator.map([1, "two"])
    assert_gone({int(file.name) for file in tmp_path.iterdir()})


def test_a_generator_reports_and_a_stop_runs_its_finally(tmp_path, monkeypatch):
    def evaluate(params):
        try:
            for epoch in range(1, 3):
                yield -epoch
        finally:
            (tmp_path / f"{params['x']} at {epoch}").touch()

    monkeypatch.setattr("cenas_core.stopping.StoppingRule.should_stop", lambda self, id: id < 2)
    run(opt := line(steps=2), RayEvaluator(evaluate, workers=1), 2)
    assert [(trial.status, trial.step) for trial in opt.trials] == [("stopped", 1), ("stopped", 1), ("done", 2)]
    assert sorted(os.listdir(tmp_path)) == ["0 at 1", "1 at 1", "2 at 2"]


def test_a_setup_that_raises_blames_no_trial():
    with pytest.raises(RuntimeError, match=r"(?s)could not be set up.*ZeroDivisionError"):
        run(opt := line(), RayEvaluator(max, setup=lambda: 1 / 0, workers=1), 3)
    assert [trial.status for trial in opt.trials] == ["pending"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gpus_per_worker": 64}, "room on its nodes for 0 workers"),
        ({"cpus_per_worker": 10_000}, "room on its nodes for 0 workers"),
        ({"gpus_per_worker": 1.5}, "whole number or a fraction"),
        ({"workers": 0}, "workers must be above 0"),
    ],
)
def test_what_this_machine_cannot_offer_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        RayEvaluator(len, **options)


def test_a_wait_for_resources_that_others_hold_is_explained(monkeypatch):
    monkeypatch.setattr("cenas_nas.cluster.actors.PATIENCE", 0)
    cpus = ray.cluster_resources()["CPU"]
    ray.get((held := ray.util.placement_group([{"CPU": cpus}])).ready(), timeout=60)
    try:
        with pytest.warns(UserWarning, match="for 1 workers .* not 2"):
            evaluator = RayEvaluator(len, workers=2, cpus_per_worker=cpus)
        with evaluator, pytest.warns(UserWarning, match="other jobs hold the rest"):
            evaluator.submit(line().ask())
            assert [*evaluator.wait(), *evaluator.wait()] == []
    finally:
        ray.util.remove_placement_group(held)


def test_a_ray_that_was_shut_down_is_not_started_again_behind_our_back(monkeypatch):
    with RayEvaluator(len, workers=1) as evaluator, monkeypatch.context() as patch:
        patch.setattr(ray, "is_initialized", lambda: False)
        with pytest.raises(RuntimeError, match="Ray was shut down"):
            evaluator.map(["a"])


def test_another_address_is_not_silently_ignored():
    with ray_cluster(ray.get_runtime_context().gcs_address), pytest.raises(ValueError, match="is connected to"):
        RayEvaluator(len, address="127.0.0.1:1")
    assert ray.is_initialized()
