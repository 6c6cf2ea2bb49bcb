"""Child processes that leave nothing behind, even when this process is killed outright."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import psutil

from cenas_core.plain import seconds, whole_number
from cenas_core.runner.evaluator import Failed, Lost

MAX_WORKERS = 1024
THREAD_POOLS = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")  # torch follows OMP


class ProcessTree:
    """A command and all that it starts. `process` is its Popen, which gets the options. Always call `kill` at the end.

    They form a process group with a guard, which kills the group when its pipe from this process closes. Ctrl-C
    does not reach the group, so it is never taken for the failure of a trial.
    """

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        if os.name != "posix":
            raise OSError("worker processes need Linux or macOS; on Windows use WSL, or leave out workers and timeout")
        guard = ["/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0"]
        self._guard = subprocess.Popen(guard, stdin=subprocess.PIPE, process_group=0)
        try:
            options = {"stdin": subprocess.DEVNULL, **options}
            self.process = subprocess.Popen(command, process_group=self._guard.pid, **options)
        except BaseException:
            self._guard.communicate()
            raise

    def kill(self) -> None:
        """Ends whatever is left of the tree. A command that had ended by itself keeps its `returncode`."""
        if self._guard.returncode is not None:
            return
        if self.process.poll() is None:
            kill_tree(self.process.pid)  # finds those that have left the group
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, signal.SIGKILL)  # finds those whose parent has died
        self._guard.communicate()
        self.process.wait()


def kill_tree(pid: int) -> None:
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                process.kill()


def death(returncode: int) -> Failed | Lost:
    """What the end of a process means for its trial. A signal from outside may have had nothing to do with it."""
    if returncode >= 0:
        return Failed(f"the process exited with code {returncode}", raised=True)
    name = next((known.name for known in signal.Signals if known == -returncode), f"signal {-returncode}")
    reason = f"the process was killed by {name}"
    if name == "SIGKILL":  # the kernel's victim is the largest process, which need not be the one that grew
        return Lost(f"{reason}, perhaps because the machine ran out of memory")
    if name in ("SIGTERM", "SIGINT", "SIGHUP"):
        return Lost(reason)
    return Failed(f"{reason} ({signal.strsignal(-returncode)})")


def checked_limits(workers: int, timeout: float | None, prefix: str = "") -> tuple[int, float]:
    """How many processes run at once, and the seconds that each may take. `prefix` makes the names options."""
    if not (limit := seconds(timeout, f"{prefix}timeout")):
        raise ValueError(f"{prefix}timeout=0 would fail every trial; leave it out for no limit")
    return whole_number(workers, f"{prefix}workers", 1, MAX_WORKERS), limit


def worker_environment(workers: int) -> Mapping[str, str]:
    """This process's environment, in which each of `workers` gets its share of the cores, unless the user chose."""
    import joblib  # counts only the cores that affinity and the container's quota allow

    share = os.environ.get("OMP_NUM_THREADS") or str(max(joblib.cpu_count() // workers, 1))
    return {"VECLIB_MAXIMUM_THREADS": share, **{f"{pool}_NUM_THREADS": share for pool in THREAD_POOLS}, **os.environ}
