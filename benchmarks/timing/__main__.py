"""Prints what cenas itself costs: python -m benchmarks.timing [WORD ...], for the rows whose labels hold a word."""

import gc
import os
import sys
import warnings

import optuna
import threadpoolctl

from benchmarks.cma.measure import row
from benchmarks.timing import commands, jobs
from benchmarks.timing.measure import Task, alone, in_fork
from cenas_core import Result, run

VARIABLES, MOST_OBJECTIVES = 8, 16


def sizes(trials, objectives):
    usual = trials, VARIABLES, objectives
    return [usual, (10 * trials, *usual[1:]), (trials, 10 * VARIABLES, objectives), (*usual[:2], MOST_OBJECTIVES)]


def wanted(label):
    return any(word in label for word in sys.argv[1:] or [""])


def blas_threads(_):
    import scipy.linalg  # noqa: F401

    return Result(0, {"threads": max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())})


def main():
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for name in [name for name in os.environ if name.endswith(("_NUM_THREADS", "DONTWRITEBYTECODE"))]:
        del os.environ[name]
    run(opt := Task(0, 1, 1).optimizer(), blas_threads, 2, workers=2, progress=False)
    threads = max(trial.info["threads"] for trial in opt.trials)
    os.environ["OMP_NUM_THREADS"] = "1"

    rows = [entry for entry in jobs.ROWS if wanted(entry[0])]
    row("Job", "Trials", "Usual", "Trials × 10", "Variables × 10", f"{MOST_OBJECTIVES} objectives")
    row(*["---"] * 6)
    threadpoolctl.threadpool_limits(1)
    for _, job, _, objectives in rows:  # so that no job pays for an import
        alone(job, (60, 3, objectives))
    threadpoolctl.threadpool_limits(1)  # and those of the libraries that have come since
    gc.freeze()  # or each fork would copy the libraries' pages
    for label, job, trials, objectives in rows:
        row(label, trials, *(in_fork(job, size) or "refused" for size in sizes(trials, objectives)))
    if wanted("commands"):
        for label, cost in commands.starts().items():
            row(label, "", cost, "", "", "")
        columns = [commands.commands(size) for size in sizes(100, 2)]
        for label in columns[0]:
            row(label, 100, *(column[label] for column in columns))
    print(f"\nOn {os.cpu_count()} cores, each of 2 workers has {threads} BLAS thread(s).")


if __name__ == "__main__":
    main()
