"""How busy are Ray's actors during a search, and how many threads does each compute with?

    python -m benchmarks.nas.busy RUN [--budget 100]    # the folder of a finished search

An actor is watched from its first candidate to its last. All of the driver's time between generations falls in there.
"""

import argparse
import os
import time
from pathlib import Path

import threadpoolctl
import torch

from benchmarks.nas import lab
from cenas_core import Result, run
from cenas_nas.cluster.workers import Workers
from cenas_nas.commands.search import scorer_setup
from cenas_nas.runs.folder import Folder


def watched(score):
    threads = max(torch.get_num_threads(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info()))

    def evaluate(params):
        start = time.time()
        return Result(score(params), {"actor": os.getpid(), "start": start, "end": time.time(), "threads": threads})

    return evaluate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--budget", type=int, default=100)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    folder, actors, rows = Folder.open(args.run), {}, []
    opt, setup = folder.design.optimizer("cenas"), scorer_setup(folder)
    with Workers(True, args.workers) as pool, pool.scorers(lambda: watched(setup()), folder.design.hardware) as scorers:
        run(opt, scorers, budget=args.budget, progress=False)
    for trial in opt.trials:
        actors.setdefault(trial.info["actor"], []).append(trial.info)
    for number, calls in enumerate(actors.values(), 1):
        working, watched_for = sum(c["end"] - c["start"] for c in calls), calls[-1]["end"] - calls[0]["start"]
        rows.append(
            [number, len(calls), f"{working / len(calls):.3f} s", f"{working / watched_for:.0%}", calls[0]["threads"]]
        )
    lab.show(["Actor", "Candidates", "Each", "Busy", "Threads"], rows)


if __name__ == "__main__":
    main()
