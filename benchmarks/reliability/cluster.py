"""Faults on real Ray nodes on loopback. Each search must finish, with every score from the weights."""

import os
import socket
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
from cenas_nas import RayEvaluator
from cenas_nas.cluster.private import private_settings

BUDGET = 30
NO_TPU = {"TPU": 0}  # on finding one, Ray would ask the cloud's metadata service about it
WEIGHTS = np.random.default_rng(0).random(1_000_000)


def search(journal, address=None, hang=None, **options):
    weights = WEIGHTS  # they reach the actors through the object store, and through no file

    def evaluate(weights, params):
        time.sleep(600 if params["x"] == hang else 0.5)
        node = ray.get_runtime_context().get_node_id()
        return Result(weights[params["x"]], {"pid": os.getpid(), "node": node, "gpus": ray.get_gpu_ids()})

    opt = Optimizer({"x": Integer(0, BUDGET - 1)}, {"f": "min"}, strategy="random", seed=0, journal=journal)
    run(opt, RayEvaluator(evaluate, setup=lambda: weights, address=address, **options), BUDGET, progress=False)


def add_node(cluster, cpus=1, gpus=0):
    """The GPUs are declared, which is all that Ray's scheduler looks at."""
    return cluster.add_node(num_cpus=cpus, num_gpus=gpus, resources=NO_TPU)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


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
        f"{name:22} {len(done)} done, {failures} failed, {lost} tried again; "
        f"{len(pids)} actors on {len(nodes(journal))} nodes, none left; {time.monotonic() - start:.0f} s",
        flush=True,
    )
    return infos(journal)


def faults(cluster, folder, client_port):
    second, drivers = add_node(cluster), []

    def drive_as_client(journal):
        subprocess.run([sys.executable, "-m", __spec__.name, journal, f"ray://127.0.0.1:{client_port}"], check=True)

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
    told = case("add a node", folder, lambda _: add_node(cluster), after=1)
    assert len({info["node"] for info in told}) == 2
    case("kill the driver", folder, lambda _: drivers[0].kill(), search=drive_twice)
    case("join through ray://", folder, search=drive_as_client)


def gpus(cluster, folder):
    node = add_node(cluster, cpus=4, gpus=4)
    for name, options, actors, used in [
        ("half a GPU each", {"workers": 2, "gpus_per_worker": 0.5}, 2, 1),
        ("spread over four GPUs", {"workers": 4, "workers_per_gpu": 4}, 4, 4),
    ]:
        told = case(name, folder, after=1, **options)
        assert len({info["pid"] for info in told}) == actors
        assert len({gpu for info in told for gpu in info["gpus"]}) == used

    def replace_node(_):
        cluster.remove_node(node)
        time.sleep(5)
        add_node(cluster, cpus=2, gpus=2)

    told = case("lose the GPU node", folder, replace_node, after=1, workers=2)
    assert all(info["gpus"] for info in told) and len({info["node"] for info in told}) == 2


def main():
    port = free_port()
    head = {"num_cpus": 1, "resources": NO_TPU, "include_dashboard": False, "ray_client_server_port": port}
    with tempfile.TemporaryDirectory() as folder, private_settings(folder):
        cluster = Cluster(initialize_head=True, connect=True, head_node_args=head)
        try:
            faults(cluster, folder, port)
            gpus(cluster, folder)
        finally:
            ray.shutdown()
            cluster.shutdown()


if __name__ == "__main__":
    search(*sys.argv[1:]) if sys.argv[1:] else main()
