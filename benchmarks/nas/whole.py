"""A whole search on one thread, with `--time` counted in CPU time, so that other jobs take nothing from it.

    python -m benchmarks.nas.whole flowers/ --time 16m --max-params 50k    # any options of cenas-nas search

Sixteen minutes of one core stand for eight of two. For a search as users run it, on the clock, call cenas-nas itself.
"""

import sys
import time
from pathlib import Path
from unittest import mock

import torch

from benchmarks.nas import lab
from cenas_nas.commands.cli import main


def search(data: str, *options: str) -> Path:
    """The folder of the finished search. It is kept, for as long as the code stays the same."""
    out = lab.WORK / "-".join([Path(data).name, *(option.lstrip("-") for option in options)])
    torch.set_num_threads(1)
    with mock.patch("time.monotonic", time.process_time):
        if main(["search", "--data", lab.dataset(data), "--out", str(out), "--no-ray", *options]):
            sys.exit(1)
    return out


if __name__ == "__main__":
    search(*sys.argv[1:])
    print(f"{time.process_time():.0f} s of CPU time")
