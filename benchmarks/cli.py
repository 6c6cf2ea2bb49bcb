"""The `cenas` command against Optuna's, on 100 trials; and the report's cost: python -m benchmarks.cli"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import chdir
from pathlib import Path

import numpy as np
import optuna

from cenas_core import Optimizer, Real
from cenas_core.cli.settings import open_search
from cenas_core.report import write_report

ROUNDS = 5
NAMES = [f"x{i}" for i in range(6)]
STORAGE = ["--storage", "sqlite:///optuna.db", "--study-name", "s"]


def objectives(params):
    x = np.array([params[name] for name in NAMES])
    return [float(((x - 0.3) ** 2).sum()), float(((x - 0.7) ** 2).sum())]


def timed(times, label, program, *arguments):
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [Path(sys.executable).with_name(program), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    times[program, label].append((sum(after[:2]) - sum(before[:2]), time.perf_counter() - start))
    return done.stdout


def commands():
    """Each tool with its default algorithm, in turns. The first round compiles their modules, and is not counted."""
    lines = [f'space.{name} = {{ type = "real", low = 0, high = 1 }}' for name in NAMES]
    Path("search.toml").write_text("\n".join(['objectives = { a = "min", b = "min" }', "seed = 0", *lines]))
    space = dict.fromkeys(NAMES, optuna.distributions.FloatDistribution(0, 1))
    as_json = json.dumps({name: json.loads(optuna.distributions.distribution_to_json(d)) for name, d in space.items()})
    opt = open_search(Path("search.toml"))
    study = optuna.create_study(storage=STORAGE[1], study_name="s", directions=["minimize"] * 2)
    for _ in range(100):
        ours, theirs = opt.ask(), study.ask(space)
        opt.tell(ours, objectives(ours.params))
        study.tell(theirs, objectives(theirs.params))
    times = defaultdict(list)
    for _ in range(1 + ROUNDS):
        ours = json.loads(timed(times, "ask", "cenas", "ask", "search.toml"))
        theirs = json.loads(timed(times, "ask", "optuna", "ask", *STORAGE, "--search-space", as_json))
        a, b = objectives(ours["params"])
        timed(times, "tell", "cenas", "tell", "search.toml", ours["id"], f"a={a}", f"b={b}")
        result = ["--trial-number", theirs["number"], "--values", *objectives(theirs["params"])]
        timed(times, "tell", "optuna", "tell", *STORAGE, *result)
        timed(times, "front", "cenas", "front", "search.toml")
        timed(times, "front", "optuna", "best-trials", *STORAGE)
        for program in ("cenas", "optuna"):
            timed(times, "--help", program, "--help")
    for (program, label), rounds in times.items():
        cpu, wall = map(statistics.median, zip(*rounds[1:], strict=True))
        print(f"{program:7}{label:7}{cpu:6.2f} s of CPU {wall:6.2f} s elapsed")


def report():
    for size in (100, 100, 10_000):  # the first one imports
        opt = Optimizer(dict.fromkeys(NAMES, Real(0, 1)), {"a": "min", "b": "min"}, strategy="random", seed=0)
        for trial in opt.ask_many(size):
            opt.tell(trial, objectives(trial.params))
        start = time.process_time()
        path = write_report(opt, "report.html")
        print(
            f"report of {size} trials: {time.process_time() - start:.2f} s of CPU, {path.stat().st_size / 1e6:.1f} MB"
        )


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        commands()
        report()
