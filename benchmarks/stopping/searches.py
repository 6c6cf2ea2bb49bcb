"""Searches that train step by step, by cenas or by Optuna. Each gives the same record of what it finished."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from cenas_core import Integer, Optimizer


class Task(NamedTuple):
    space: dict
    train: Callable[[dict, np.random.Generator], Iterator[float]]  # yields the loss after each step
    steps: int


class Finish(NamedTuple):
    work: float  # of the search so far, in full evaluations
    seconds: float
    loss: float


def ours(task: Task, budget: float, seed: int, stop=True, strategy=None, clock=time.perf_counter) -> list[Finish]:
    start, rng, finishes = clock(), np.random.default_rng(seed), []
    opt = Optimizer(task.space, {"loss": "min"}, steps=task.steps if stop else None, strategy=strategy, seed=seed)
    while opt.spent < budget:
        trial = opt.ask()
        losses = task.train(trial.params, rng)
        if stop:
            all(opt.report(trial, step, loss) for step, loss in enumerate(losses, 1))
        else:
            opt.tell(trial, list(losses)[-1])
        if trial.status == "done":
            finishes.append(Finish(opt.spent, clock() - start, trial.values["loss"]))
    return finishes


def pruners(steps: int) -> dict:
    """Optuna's own. They first judge at the third step, since the first two say little."""
    from optuna import pruners

    return {
        "median": lambda: pruners.MedianPruner(n_warmup_steps=3),
        "successive halving": lambda: pruners.SuccessiveHalvingPruner(3, 3),
        "Hyperband": lambda: pruners.HyperbandPruner(3, steps),
    }


def in_optuna(task: Task, budget: float, seed: int, sampler, pruner, clock=time.perf_counter) -> list[Finish]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    start, rng, finishes, work = clock(), np.random.default_rng(seed), [], 0
    study = optuna.create_study(study_name=str(seed), sampler=sampler(seed=seed), pruner=pruner())
    while work < budget * task.steps:
        trial = study.ask()
        params = {
            name: (trial.suggest_int if isinstance(v, Integer) else trial.suggest_float)(name, v.low, v.high, log=v.log)
            for name, v in task.space.items()
        }
        for step, loss in enumerate(task.train(params, rng), 1):
            work += 1
            trial.report(loss, step)
            if not np.isfinite(loss) or (step < task.steps and trial.should_prune()):
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, loss)
            finishes.append(Finish(work / task.steps, clock() - start, loss))
    return finishes


def best_by(runs: list[list[Finish]], cost: str, limits, worst: float) -> np.ndarray:
    """The geometric mean over runs of the best loss that was finished within each limit on `work` or `seconds`."""
    best = [[min([worst, *(f.loss for f in run if getattr(f, cost) <= limit)]) for limit in limits] for run in runs]
    return np.exp(np.log(best).mean(axis=0))
