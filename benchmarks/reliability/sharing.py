"""Several processes put trials through one journal. No id or point may be given twice, and no result lost."""

import argparse
import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

from cenas_core import Integer, Optimizer, Result, read_journal, run


def work(journal, strategy, trials):
    evaluated, syncs, fsync = [], [], os.fsync

    def timed(descriptor):
        start = time.perf_counter()
        fsync(descriptor)
        syncs.append(time.perf_counter() - start)

    def evaluate(params):
        evaluated.append((params["a"], params["b"]))
        return Result(params["a"] * 1000 + params["b"], {"pid": os.getpid()})

    # One seed for all, and twice as many points as trials, so that any slip gives a repeat.
    space = dict.fromkeys("ab", Integer(0, int((2 * trials) ** 0.5)))
    opt = Optimizer(space, {"f": "min"}, strategy=strategy, seed=0, journal=journal)
    with mock.patch("os.fsync", timed):
        run(opt, evaluate, budget=trials, progress=False)
    return evaluated, sum(syncs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=8)
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--strategy", default="nsga2")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        journal, start = Path(folder, "run.jsonl"), time.perf_counter()
        with ProcessPoolExecutor(args.processes, multiprocessing.get_context("fork")) as pool:
            jobs = [pool.submit(work, journal, args.strategy, args.trials) for _ in range(args.processes)]
            shares, syncs = zip(*(job.result() for job in jobs), strict=True)
        elapsed, trials = time.perf_counter() - start, read_journal(journal).trials
    evaluated = [point for share in shares for point in share]
    assert len(evaluated) == len(set(evaluated)) == args.trials, "a point was evaluated twice"
    assert [trial.id for trial in trials] == list(range(args.trials))
    assert {(t.params["a"], t.params["b"]): t.values["f"] for t in trials} == {p: p[0] * 1000 + p[1] for p in evaluated}
    print(f"{args.trials} trials in {elapsed:.1f} s, no loss or repeat; each process did {list(map(len, shares))}")
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(f"{sum(syncs):.1f} s of waiting for the disk, and {cpu:.1f} s of CPU in all processes together")


if __name__ == "__main__":
    main()
