"""Worker processes on this machine, for when no private Ray may be started."""

import os
from collections.abc import Callable

from cenas_core.runner.processes import thread_limits, usable_cores
from cenas_core.runner.workers import Evaluate, WorkerProcesses
from cenas_nas.cluster.demand import Demand, Node


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    import torch  # slow to import, and a RayEvaluator needs it nowhere else

    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(index) for index in range(count)]


def local_processes(load: Callable[[], Evaluate], demand: Demand, timeout: float) -> WorkerProcesses:
    """As many as a private Ray would run. The GPUs are dealt out in turn."""
    gpus = [] if demand.gpus == 0 else visible_gpus()
    demand = demand.within(Node(usable_cores(), len(gpus)))
    each = max(int(demand.gpus or 0), 1) if demand.gpus else 0
    shared = thread_limits(max(int(demand.cpus), 1)) | dict(os.environ)
    shared["RAY_ENABLE_AUTO_CONNECT"] = "0"  # or a call of Ray's in a worker would start one, unprotected
    environments = []
    for place in range(demand.workers or 1):
        own = [gpus[(place * each + index) % len(gpus)] for index in range(each)]
        environments.append(shared | {"CUDA_VISIBLE_DEVICES": ",".join(own)})
    return WorkerProcesses(load, environments, timeout)
