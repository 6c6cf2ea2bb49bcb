"""Our private Ray listens on loopback only, and contacts no other host. These tests never turn a protection off."""

import ipaddress
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import ray
from ray._private import ray_constants
from ray._private.accelerators import tpu
from ray._private.authentication import authentication_token_setup
from ray._private.resource_and_label_spec import ResourceAndLabelSpec

from cenas_nas.cluster import connection, private
from cenas_nas.cluster.connection import ray_cluster

# Every Python process of Ray loads this, and notes each host that it looks up, binds or sends to.
WATCHER = """
import sys

def note(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.bind", "socket.getaddrinfo", "socket.gethostbyname"):
        address = arguments if "get" in event else arguments[1]
        if isinstance(address, tuple):
            with open(LOG, "a") as log:
                print(event, *address[:2], file=log)

sys.addaudithook(note)
if any(word.endswith("dashboard.py") for word in sys.orig_argv):  # the one that would call the metadata service
    open(LOG + ".dashboard", "w").close()
"""
SEARCH = """
import json, pathlib, time
import psutil, ray  # before ours, as a user may
from cenas_core import Optimizer, Real, run
from cenas_nas import RayEvaluator, ray_cluster

with ray_cluster("local"):
    opt = Optimizer({"x": Real(0, 1)}, {"f": "min"}, strategy="random")
    run(opt, RayEvaluator(lambda params: params["x"], workers=1), 2)
    # Ray logs this just after the step at which it would ask the cloud's metadata service.
    log = pathlib.Path(ray._private.worker._global_node.get_logs_dir_path(), "dashboard.log")
    assert any(time.sleep(0.1) or "Usage reporting is disabled" in log.read_text() for _ in range(600))
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [socket for socket in psutil.net_connections() if socket.pid in {process.pid for process in family}]
seen = {"done": len(opt.trials) - len(opt.pending), "pids": [process.pid for process in family]}
seen["listening"] = [socket.laddr.ip for socket in sockets if socket.status == "LISTEN"]
seen["peers"] = [socket.raddr.ip for socket in sockets if socket.raddr]
pathlib.Path("seen.json").write_text(json.dumps(seen))
"""


def is_loopback(host):
    return host == "localhost" or ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback


def test_a_whole_life_is_watched(tmp_path):
    """Python's audit events and the table of sockets always; and where strace is installed, Ray's C++ calls too."""
    (tmp_path / "sitecustomize.py").write_text(f"LOG = {str(tmp_path / 'python.log')!r}\n{WATCHER}")
    strace = ["strace", "-f", "-qq", "--seccomp-bpf", "-e", "trace=connect,sendto,sendmmsg", "-s0", "-o", "calls.log"]
    command = [*(strace if shutil.which("strace") else []), sys.executable, "-c", SEARCH]
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, check=True, timeout=240)

    seen = json.loads((tmp_path / "seen.json").read_text())
    noted = [line.split() for line in (tmp_path / "python.log").read_text().splitlines()]
    watched = {"listening": seen["listening"], "peers": seen["peers"]}
    watched["python"] = [host for event, host, *_ in noted if event != "socket.bind"]
    if shutil.which("strace"):
        calls = (tmp_path / "calls.log").read_text()
        watched["calls"] = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', calls)
    for kind, hosts in watched.items():
        assert hosts, f"the watch on {kind} saw nothing, so it is not working"
        assert {host for host in hosts if not is_loopback(host)} == set(), kind
    assert seen["done"] == 2
    assert (tmp_path / "python.log.dashboard").exists()
    _, alive = psutil.wait_procs([process for process in psutil.process_iter() if process.pid in seen["pids"]], 30)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []


def test_the_protections_come_from_us_and_not_from_the_environment(tmp_path, monkeypatch):
    """With a stand-in for ray.init, so that no Ray starts."""
    seen = {}

    def init(address, **options):
        seen.update(os.environ, address=address, dashboard=options["include_dashboard"], cores=options["num_cpus"])
        seen["config"] = Path("~/ray_bootstrap_config.yaml").expanduser().read_text()
        seen["other nodes"] = ray_constants.ENABLE_RAY_CLUSTER
        ResourceAndLabelSpec(resources=options["resources"]).resolve(is_head=True, node_ip_address="127.0.0.1")

    for name in [name for name in os.environ if name.startswith("RAY_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(ray_constants, "ENABLE_RAY_CLUSTER", True)
    monkeypatch.setattr(authentication_token_setup, "ensure_token_if_auth_enabled", lambda: None)
    monkeypatch.setattr(tpu.TPUAcceleratorManager, "get_current_node_num_accelerators", lambda: 4)
    monkeypatch.setattr(tpu, "_get_tpu_metadata", lambda key: pytest.fail("it would ask about the TPU"))
    monkeypatch.setattr(ray, "init", init)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    monkeypatch.setattr("joblib.cpu_count", lambda: 128)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    before = dict(os.environ)
    with private.private_ray():
        assert dict(os.environ) == before
    expected = {"address": "local", "dashboard": False, "config": "{}", "other nodes": False, "cores": 4}
    expected |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/"}
    assert seen.items() >= (expected | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}).items()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("version", ["2.60.1", "2.610.0", "2.62.0", "3.0.0.dev0"])
def test_another_release_of_ray_may_be_joined_but_is_never_started(monkeypatch, version):
    addresses = []
    monkeypatch.setattr(ray, "__version__", version)
    monkeypatch.setattr(ray, "init", lambda address, **_: addresses.append(address))
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(connection, "_connection", connection._Connection())
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with pytest.raises(RuntimeError, match=f"this is {version}. Run pip install"), ray_cluster():
        pass
    with ray_cluster("127.0.0.1:6379"):
        assert addresses == ["127.0.0.1:6379"]
