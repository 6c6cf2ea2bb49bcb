"""Jobs that are whole processes: importing, and the `cenas` command beside Optuna's."""

import json
import sqlite3
import tempfile
from contextlib import chdir, closing
from pathlib import Path

import optuna

from benchmarks.timing.measure import Cost, Task, command
from cenas_core.cli.settings import open_search

STORAGE = ["--storage", "sqlite:///optuna.db", "--study-name", "s"]
STARTS = {
    "`from cenas_core import Optimizer`": ["python", "-c", "from cenas_core import Optimizer, Real, run"],
    "↳ `import optuna`": ["python", "-c", "import optuna"],
    "↳ importing pymoo's `NSGA2`": ["python", "-c", "import pymoo.algorithms.moo.nsga2"],
    "`cenas --help`": ["cenas", "--help"],
    "↳ `optuna --help`": ["optuna", "--help"],
}
MORE = 50  # trials of `cenas run`


def starts():
    """The best of five, taken in turns so that all meet the same load. The first compiles the modules."""
    rounds = [{label: command(*words)[0] for label, words in STARTS.items()} for _ in range(5)]
    return {label: min(costs[label] for costs in rounds) for label in STARTS}


def commands(size):
    """Each tool with its default algorithm, on the same trials."""
    task, costs = Task(*size), {}
    lines = [f'objectives.{name} = "min"' for name in task.objectives]
    lines += [f'space.{name} = {{ type = "real", low = 0, high = 1 }}' for name in task.space]
    space = {name: json.loads(optuna.distributions.distribution_to_json(d)) for name, d in task.distributions.items()}

    def timed(label, *words):
        costs[label], printed = command(*words)
        return printed

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("search.toml").write_text("\n".join(["seed = 0", *lines]))
        open_search(Path("search.toml")).add_many(task.history())
        memory = optuna.storages.RDBStorage("sqlite://")  # and then copied, since a sync for each trial takes minutes
        task.study(storage=memory, filled=True)
        with closing(sqlite3.connect("optuna.db")) as file:
            memory.engine.raw_connection().driver_connection.backup(file)
        ours = json.loads(timed("`cenas ask`", "cenas", "ask", "search.toml"))
        theirs = json.loads(timed("↳ `optuna ask`", "optuna", "ask", *STORAGE, "--search-space", json.dumps(space)))
        told = map("{}={}".format, task.objectives, task(ours["params"]), strict=True)
        timed("`cenas tell`", "cenas", "tell", "search.toml", ours["id"], *told)
        told = ["--trial-number", theirs["number"], "--values", *task(theirs["params"])]
        timed("↳ `optuna tell`", "optuna", "tell", *STORAGE, *told)
        timed("`cenas front`", "cenas", "front", "search.toml")
        timed("↳ `optuna best-trials`", "optuna", "best-trials", *STORAGE)
        Path("search.toml").write_text("\n".join(['strategy = "random"', *lines]))
        program = ["--", "echo", json.dumps([0] * len(task.objectives))]
        cost, _ = command("cenas", "run", "search.toml", "--budget", task.trials + 1 + MORE, "--workers", 2, *program)
        costs[f"`cenas run` with `random`, one of {MORE} more trials"] = Cost(cost.seconds / MORE, cost.megabytes)
    return costs
