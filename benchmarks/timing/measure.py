"""The problem that is timed, at its sizes, and the CPU time and peak memory of a job."""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
import optuna
import psutil

from benchmarks.cma.measure import box, vector
from cenas_core import Optimizer

# A process inherits the peak memory of the one that starts it, so a small one starts each command.
LAUNCH = """
import os, sys
_, status, used = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
sys.exit(bool(status)) if status else print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self):
        return f"{float(f'{1e3 * self.seconds:.2g}'):,g} ms, {self.megabytes:.0f} MB"


class Task:
    """Each objective is the distance to a point of its own, in a norm that is not quadratic."""

    def __init__(self, trials, variables, objectives):
        self.trials, self.space = trials, box(variables, 0, 1)
        self.objectives = {f"f{j}": "min" for j in range(objectives)}
        self.distributions = dict.fromkeys(self.space, optuna.distributions.FloatDistribution(0, 1))
        self._centres = np.random.default_rng(1).uniform(0.2, 0.8, (objectives, variables))

    def f(self, x):
        return (abs(x - self._centres) ** 1.5).sum(axis=1).tolist()

    def __call__(self, params):
        return self.f(vector(params))

    def history(self):
        X = np.random.default_rng(0).random((self.trials, len(self.space)))
        return [(dict(zip(self.space, x.tolist(), strict=True)), self.f(x)) for x in X]

    def optimizer(self, strategy="random", journal=None, filled=False):
        opt = Optimizer(self.space, self.objectives, strategy=strategy, seed=0, journal=journal)
        opt.add_many(self.history() if filled else [])
        return opt

    def study(self, sampler=None, storage=None, filled=False):
        sampler, goals = sampler or optuna.samplers.RandomSampler(0), ["minimize"] * len(self.objectives)
        study = optuna.create_study(
            study_name="s", storage=storage, sampler=sampler, directions=goals, load_if_exists=True
        )
        for params, values in self.history() if filled else []:
            study.add_trial(optuna.create_trial(params=params, distributions=self.distributions, values=values))
        return study


def _cpu():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def alone(job, size):
    before = psutil.Process().memory_info().rss
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        try:
            work, count = job(Task(*size))
        except ValueError:  # a strategy refuses this size
            return None
        start = _cpu()
        work()
        seconds = (_cpu() - start) / (count() if callable(count) else count)
    return Cost(seconds, (1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1e6)


def in_fork(job, size):
    """`job(task)` prepares, and returns the work to time and its number of steps. Memory counts both stages."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(alone, job, size).result()


def command(program, *arguments):
    """The cost of a whole process, and what it printed."""
    words = [sys.executable, "-IS", "-c", LAUNCH, Path(sys.executable).with_name(program), *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    printed, _, used = done.stdout.rstrip().rpartition("\n")
    seconds, kibibytes = map(float, used.split())
    return Cost(seconds, kibibytes * 1024 / 1e6), printed
