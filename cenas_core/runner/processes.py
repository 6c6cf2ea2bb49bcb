"""Child processes that leave nothing behind, even when this process is killed outright."""

import os
import signal
import subprocess
import sys
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import psutil

from cenas_core.plain import seconds, whole_number
from cenas_core.runner import strays
from cenas_core.runner.evaluator import Failed, Lost

MAX_WORKERS = 1024
THREAD_POOLS = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")  # torch follows OMP


def _guard(last_words: str, *arguments: str) -> subprocess.Popen[bytes]:
    """A shell in a new process group, which runs `last_words` when its pipe from this process closes."""
    if os.name != "posix":
        raise OSError("worker processes need Linux or macOS; on Windows use WSL, or leave out workers and timeout")
    command = ["/bin/sh", "-c", f"trap '' HUP INT TERM; read _; {last_words}", "sh", *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, process_group=0)


class ProcessTree:
    """A command and all that it starts. `process` is its Popen, which gets the options. Always call `kill` at the end.

    They form a process group with a guard, which kills the group if this process dies. Ctrl-C does not reach the
    group, so it is never taken for the failure of a trial.
    """

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        self._guard = _guard("kill -s KILL 0")
        self._descendants: set[psutil.Process] = set()
        try:
            options = {"stdin": subprocess.DEVNULL, **options}
            self.process = subprocess.Popen(command, process_group=self._guard.pid, **options)
        except BaseException:
            self._guard.communicate()
            raise

    def note_descendants(self) -> None:
        """Call it before the command ends: after that, nothing leads to those that have left the group."""
        if self.process.poll() is None:
            with suppress(psutil.Error):
                self._descendants.update(psutil.Process(self.process.pid).children(recursive=True))

    def terminate(self) -> None:
        """Sends SIGTERM to each process, once."""
        self.note_descendants()
        self._signal_group(signal.SIGTERM)
        for process in self._descendants:
            with suppress(psutil.Error, OSError):
                if os.getpgid(process.pid) != self._guard.pid:
                    process.terminate()

    def has_ended(self) -> bool:
        """After `terminate`, this includes the children: a shell script dies at once, while its program cleans up."""
        return self.process.poll() is not None and not any(map(strays.is_running, self._descendants))

    def kill(self) -> None:
        """Ends whatever is left of the tree. A command that had ended by itself keeps its `returncode`."""
        if self._guard.returncode is not None:
            return
        self.note_descendants()
        self._signal_group(signal.SIGKILL)
        self.process.kill()  # it may have left the group itself
        strays.kill_all(self._descendants)
        self._guard.communicate()
        self.process.wait()

    def _signal_group(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, number)


class Launcher:
    """Starts the process trees of one run, and at the run's end kills the daemons that they have left behind.

    Those live until then because other trials may use them, as they do a shared ssh connection.
    """

    def __init__(self) -> None:
        self._mark = f"CENAS_RUN_{uuid.uuid4().hex}"
        self._guard: subprocess.Popen[bytes] | None = None

    def start(self, command: Sequence[str], environment: Mapping[str, str], **options: Any) -> ProcessTree:
        self._guard = self._guard or _guard('exec "$@"', sys.executable, "-P", strays.__file__, self._mark)
        return ProcessTree(command, env={**environment, self._mark: "1"}, **options)

    def close(self) -> None:
        if guard := self._guard:
            strays.kill_marked(self._mark, psutil.Process(guard.pid))
            guard.kill()
            guard.communicate()
            self._guard = None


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
    return Failed(f"{reason} ({signal.strsignal(-returncode)})", crashed=True)


def checked_limits(workers: int, timeout: float | None, prefix: str = "") -> tuple[int, float]:
    """How many processes run at once, and the seconds that each may take. `prefix` makes the names options."""
    if not (limit := seconds(timeout, f"{prefix}timeout")):
        raise ValueError(f"{prefix}timeout=0 would fail every trial; leave it out for no limit")
    return whole_number(workers, f"{prefix}workers", 1, MAX_WORKERS), limit


def usable_cores(physical: bool = False) -> int:
    """The cores of this job, not of the machine: those that affinity, a container's quota and Slurm allow."""
    import joblib  # slow to import

    cores = joblib.cpu_count(only_physical_cores=True) if physical else joblib.cpu_count()
    allotted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return max(min(cores, int(allotted)), 1) if allotted.isdecimal() else cores


def thread_limits(threads: int | str) -> dict[str, str]:
    """The variables from which numerical libraries read how many threads to start."""
    return dict.fromkeys(["VECLIB_MAXIMUM_THREADS", *(f"{pool}_NUM_THREADS" for pool in THREAD_POOLS)], str(threads))


def worker_environment(workers: int) -> dict[str, str]:
    """This process's environment, in which each of `workers` gets its share of the cores, unless the user chose."""
    return thread_limits(os.environ.get("OMP_NUM_THREADS") or max(usable_cores() // workers, 1)) | dict(os.environ)
