"""Faults on a real Ray cluster of two nodes on loopback. Each search must finish, with every score from the weights."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import ray
from ray.cluster_utils import Cluster

from cenas_core import Integer, Optimizer, Result, read_journal, run
from cenas_nas.cluster.ray_evaluator import RayEvaluator, private_settings

BUDGET = 30
WEIGHTS = np.random.default_rng(0).random(1_000_000)


def search(journal, address=None, hang=None, **options):
    weights = WEIGHTS  # they reach the actors through the object store, and through no file

    def evaluate(weights, params):
        time.sleep(600 if params["x"] == hang else 0.5)
        node = ray.get_runtime_context().get_node_id()
        return Result(weights[params["x"]], {"pid": os.getpid(), "node": node, "gpus": ray.get_gpu_ids()})

    opt = Optimizer({"x": Integer(0, BUDGET - 1)}, {"f": "min"}, strategy="random", seed=0, journal=journal)
    run(opt, RayEvaluator(evaluate, setup=lambda: weights, address=address, **options), BUDGET, progress=False)


def infos(journal):
    try:
        return [trial.info for trial in read_journal(journal).trials if trial.status == "done"]
    except FileNotFoundError, ValueError:  # the search has not begun
        return []


def nodes(journal):
    return {info["node"] for info in infos(journal)}


def until(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)


def case(name, folder, fault=lambda journal: None, after=2, failures=0, search=search, **options):
    """Starts a search, calls `fault` with its journal once `after` nodes have answered, and checks the end."""
    journal, start = Path(folder, name), time.monotonic()
    with ThreadPoolExecutor(1) as pool:  # Ray starts nodes from the main thread only
        searching = pool.submit(search, journal, **options)
        until(lambda: searching.done() or len(nodes(journal)) >= after)
        assert not searching.done(), searching.result()
        fault(journal)
        searching.result()
    trials = read_journal(journal).trials
    done = [trial for trial in trials if trial.status == "done"]
    assert len(trials) == BUDGET and len(done) == BUDGET - failures
    assert all(trial.values["f"] == WEIGHTS[trial.params["x"]] for trial in done)
    pids = {trial.info["pid"] for trial in done}
    until(lambda: not any(p.pid in pids and p.status() != psutil.STATUS_ZOMBIE for p in psutil.process_iter()))
    until(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"])
    lost = journal.read_text().count('"lost":true')
    print(
        f"{name:16} {len(done)} done, {failures} failed, {lost} tried again; "
        f"{len(pids)} actors on {len(nodes(journal))} nodes, none left; {time.monotonic() - start:.0f} s",
        flush=True,
    )
    return infos(journal)


def faults(cluster, folder):
    second, drivers = cluster.add_node(num_cpus=1), []

    def drive_twice(journal):
        command = [sys.executable, "-m", __spec__.name, journal, cluster.address]
        drivers.append(subprocess.Popen(command))
        assert drivers[0].wait() == -9
        subprocess.run(command, check=True)

    told = case("kill an actor", folder, lambda journal: psutil.Process(infos(journal)[-1]["pid"]).kill())
    assert len({info["pid"] for info in told}) == 3
    case("hang an actor", folder, failures=1, hang=7, timeout=5)
    # The timeout passes before Ray notices, and must not be blamed on the point.
    case("kill a node", folder, lambda _: second.kill_raylet(), timeout=3)
    told = case("add a node", folder, lambda _: cluster.add_node(num_cpus=1), after=1)
    assert len({info["node"] for info in told}) == 2
    case("kill the driver", folder, lambda _: drivers[0].kill(), search=drive_twice)
    cluster.add_node(num_cpus=2, num_gpus=1)  # declared, which is all that Ray's scheduler looks at
    for name, share, actors in [("a GPU each", None, 1), ("half a GPU each", 0.5, 2)]:
        told = case(name, folder, after=1, gpus_per_worker=share)
        assert len({info["pid"] for info in told}) == actors
        assert all(len(info["gpus"]) == 1 for info in told)


def main():
    with tempfile.TemporaryDirectory() as folder, private_settings(folder):
        cluster = Cluster(
            initialize_head=True, connect=True, head_node_args={"num_cpus": 1, "include_dashboard": False}
        )
        try:
            faults(cluster, folder)
        finally:
            ray.shutdown()
            cluster.shutdown()


if __name__ == "__main__":
    search(*sys.argv[1:]) if sys.argv[1:] else main()
