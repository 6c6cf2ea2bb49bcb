"""Jobs inside one process. Each takes a Task, prepares, and returns the work to time and its number of steps."""

from functools import partial
from unittest import mock

import cma
import numpy as np
import optuna
from cma.fitness_models import SurrogatePopulation
from optuna.storages.journal import JournalFileBackend, JournalStorage
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.core.problem import Problem
from pymoo.mcdm.high_tradeoff import HighTradeoffPoints
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from cenas_core import read_journal, run
from cenas_core.integrations.optuna import CenasSampler
from cenas_core.report import write_report

ASKS = 16  # timed after the history, where a whole run would take too long


def ask_tell(strategy, task, late=False):
    opt = task.optimizer(strategy, filled=late)

    def work(count=ASKS if late else task.trials):
        for _ in range(count):
            opt.tell(trial := opt.ask(), task(trial.params))

    work(int(late))
    return work, ASKS if late else task.trials


def optimize(sampler, task, late=False, journal=False):
    study = task.study(sampler(seed=0), _storage() if journal else None, filled=late)
    count = ASKS if late else task.trials

    def objective(trial):
        return task({name: trial.suggest_float(name, 0, 1) for name in task.space})

    study.optimize(objective, int(late))
    return partial(study.optimize, objective, count), count


def pymoo_nsga2(task):
    problem = Problem(n_var=len(task.space), n_obj=len(task.objectives), xl=0, xu=1)
    algorithm = NSGA2(pop_size=20).setup(problem, seed=0)

    def work():
        for _ in range(task.trials // 20):
            children = algorithm.ask()
            algorithm.tell(children.set("F", np.array([task.f(x) for x in children.get("X")])))

    return work, task.trials


def pycma(task, surrogate=False):
    if len(task.objectives) > 1:
        raise ValueError("it takes one objective")
    search = cma.CMAEvolutionStrategy([0.5] * len(task.space), 0.3, {"bounds": [0, 1], "seed": 1, "verbose": -9})
    calls = []

    def f(x):
        calls.append(None)
        return task.f(x)[0]

    evaluate = SurrogatePopulation(f) if surrogate else lambda X: list(map(f, X))

    def work():
        while len(calls) < task.trials:
            search.tell(X := search.ask(), evaluate(X))

    return work, lambda: len(calls)  # whole generations


def running(task, journal=None, **options):
    return partial(run, task.optimizer(journal=journal), task, task.trials, progress=False, **options), task.trials


def _storage():
    return JournalStorage(JournalFileBackend("optuna.log"))


def opening(task):
    with mock.patch("os.fsync"):  # only to write it sooner
        running(task, "run.jsonl")[0]()
    return lambda: read_journal("run.jsonl").trials, 1


def optuna_opening(task):
    with mock.patch("os.fsync"):
        task.study(storage=_storage(), filled=True)
    return lambda: task.study(storage=_storage()).get_trials(deepcopy=False), 1


def reading(method, task):
    return getattr(task.optimizer(filled=True), method), 1


def best_trials(task):
    study = task.study(filled=True)
    return lambda: study.best_trials, 1


def pymoo_knee(task):
    F = np.array([values for _, values in task.history()])
    return lambda: HighTradeoffPoints()(F[NonDominatedSorting().do(F, only_non_dominated_front=True)]), 1


def report(task):
    return partial(write_report, task.optimizer(filled=True), "report.html"), 1


# A row of the table: its label, its job, its usual number of trials, and its usual number of objectives.
ROWS = [
    ("`random`, a trial", partial(ask_tell, "random"), 100, 2),
    ("`run` with `random`, a trial", running, 100, 2),
    ("↳ Optuna's `RandomSampler`", partial(optimize, optuna.samplers.RandomSampler), 100, 2),
    ("`CenasSampler` with `random`, a trial", partial(optimize, partial(CenasSampler, "random")), 100, 2),
    ("`run` with a journal, a trial", partial(running, journal="run.jsonl"), 100, 2),
    ("↳ Optuna's `JournalStorage`", partial(optimize, optuna.samplers.RandomSampler, journal=True), 100, 2),
    ("`bayes`, a late trial", partial(ask_tell, "bayes", late=True), 100, 2),
    ("`CenasSampler` with `bayes`, a late trial", partial(optimize, CenasSampler, late=True), 100, 2),
    ("↳ Optuna's `TPESampler`", partial(optimize, optuna.samplers.TPESampler, late=True), 100, 2),
    ("`cenas`, a trial", partial(ask_tell, "cenas"), 100, 2),
    ("`mocmaes`, a trial", partial(ask_tell, "mocmaes"), 100, 2),
    ("`nsga2`, a trial", partial(ask_tell, "nsga2"), 100, 2),
    ("↳ pymoo's `NSGA2`", pymoo_nsga2, 100, 2),
    ("`cmaes`, a trial", partial(ask_tell, "cmaes"), 100, 1),
    ("↳ pycma", pycma, 100, 1),
    *((f"`{name}`, a trial", partial(ask_tell, name), 100, 1) for name in ("acmes", "saacmes", "lmm-cmaes")),
    ("↳ pycma's lq-CMA-ES", partial(pycma, surrogate=True), 100, 1),
    ("Opening a journal", opening, 500, 2),
    ("↳ Optuna's `JournalStorage`", optuna_opening, 500, 2),
    ("`front`", partial(reading, "front"), 500, 2),
    ("↳ Optuna's `best_trials`", best_trials, 500, 2),
    ("`knee`", partial(reading, "knee"), 500, 2),
    ("↳ pymoo's `HighTradeoffPoints`", pymoo_knee, 500, 2),
    ("The report", report, 500, 2),
]
