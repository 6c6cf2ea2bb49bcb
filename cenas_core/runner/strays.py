"""Finds and kills the processes that have left both their parent and their process group, as daemons do.

They still have the variable that marks their run in their environment. When the run is killed outright, its guard
runs this file as a script, so it imports nothing of cenas.
"""

import sys
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

PATIENCE = 2  # seconds for a killed process to go. One that waits for a disk or a driver may take longer.


def is_running(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_all(processes: Iterable[psutil.Process]) -> None:
    killed = []
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
            killed.append(process)
    deadline = time.monotonic() + PATIENCE
    while any(map(is_running, killed)) and time.monotonic() < deadline:
        time.sleep(0.002)


def kill_marked(mark: str, guard: psutil.Process) -> None:
    """Looks only at processes that are younger than the run's guard."""
    for _ in range(3):  # one of them may have forked meanwhile
        if not (marked := [process for process in psutil.process_iter() if _is_marked(process, mark, guard)]):
            return
        kill_all(marked)


def _is_marked(process: psutil.Process, mark: str, guard: psutil.Process) -> bool:
    with suppress(psutil.Error, OSError):
        return process.create_time() >= guard.create_time() - 1 and mark in process.environ()
    return False


if __name__ == "__main__":
    kill_marked(sys.argv[1], psutil.Process())
