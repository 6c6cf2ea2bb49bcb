"""What a trial costs beyond its evaluation and the strategy's thinking, early and late in a long search."""

import tempfile
import time
from pathlib import Path

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

from cenas_core import Optimizer, Real, run

NAMES, TIMED, LATE = "abcde", 1000, 50_000


def ours(journal, earlier, **options):
    opt = Optimizer(dict.fromkeys(NAMES, Real(0, 1)), {"f": "min"}, strategy="random", seed=0, journal=journal)
    opt.add_many((dict.fromkeys(NAMES, i / earlier), 1.0) for i in range(earlier))
    opt.tell(opt.ask(), 1.0)
    return lambda: run(opt, lambda params: 1.0, budget=earlier + 1 + TIMED, progress=False, **options)


def theirs(journal):
    storage = journal and JournalStorage(JournalFileBackend(str(journal)))
    study = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler(0))
    return lambda: study.optimize(lambda trial: sum(trial.suggest_float(name, 0, 1) for name in NAMES), TIMED)


def main():
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        cases = {
            "in memory": lambda: ours(None, 1),
            f"in memory, after {LATE} trials": lambda: ours(None, LATE),
            "in memory, 2 workers": lambda: ours(None, 1, workers=2),
            "journal": lambda: ours(Path(folder, "a"), 1),
            f"journal, after {LATE} trials": lambda: ours(Path(folder, "b"), LATE),
            "Optuna in memory": lambda: theirs(None),
            "Optuna journal": lambda: theirs(Path(folder, "c")),
        }
        print(f"{'ms a trial':32} CPU    wall")
        for name, prepare in cases.items():
            go = prepare()
            cpu, wall = time.process_time(), time.perf_counter()
            go()
            cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
            print(f"{name:32} {cpu / TIMED * 1e3:<6.2f} {wall / TIMED * 1e3:.2f}")


if __name__ == "__main__":
    main()
