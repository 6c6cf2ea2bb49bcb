"""The CPU time of an ask as the history grows: OMP_NUM_THREADS=1 python -m benchmarks.default.ask_time"""

import resource
import time

import numpy as np
from pymoo.problems import get_problem

from cenas_core import Optimizer, Real

ASKS = 24  # enough to hold the tuning of the models in its usual share


def problem(variables: int, objectives: int):
    p = get_problem("dtlz2", n_var=variables, n_obj=max(objectives, 2))
    return lambda params: p.evaluate(np.array(list(params.values())) ** 1.5)[:objectives].tolist()


def history(trials: int, variables: int) -> list[dict]:
    return [
        {f"x{i}": v for i, v in enumerate(x)} for x in np.random.default_rng(0).random((trials, variables)).tolist()
    ]


def milliseconds(step, count: int) -> float:
    step()  # the first ask imports and reads the history
    start = time.process_time()
    for _ in range(count):
        step()
    return 1e3 * (time.process_time() - start) / count


def bayes(trials: int, variables: int, objectives: int) -> float:
    f, space = problem(variables, objectives), {f"x{i}": Real(0, 1) for i in range(variables)}
    opt = Optimizer(space, {f"f{j}": "min" for j in range(objectives)}, seed=0)
    for params in history(trials, variables):
        opt.add(params, f(params))
    return milliseconds(lambda: opt.tell(trial := opt.ask(), f(trial.params)), ASKS)


def gp_sampler(trials: int, variables: int, objectives: int) -> float:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    f, space = (
        problem(variables, objectives),
        dict.fromkeys(history(1, variables)[0], optuna.distributions.FloatDistribution(0, 1)),
    )
    study = optuna.create_study(directions=["minimize"] * objectives, sampler=optuna.samplers.GPSampler(seed=0))
    study.add_trials(
        optuna.create_trial(params=p, distributions=space, values=f(p)) for p in history(trials, variables)
    )
    return milliseconds(lambda: study.tell(trial := study.ask(space), f(trial.params)), ASKS // 2)


if __name__ == "__main__":
    print("| Trials | Variables | Objectives | bayes | GPSampler |\n|---|---|---|---|---|")
    for size in [
        (200, 30, 3),
        (1000, 30, 3),
        (10_000, 30, 3),
        (100, 30, 2),
        (100, 30, 6),
        (10_000, 30, 2),
        (10_000, 30, 6),
    ]:
        print("|", *(f"{n:,} |" for n in size), f"{bayes(*size):.0f} ms | |", flush=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    for size in [(100, 10, 1), (100, 10, 2), (100, 10, 3)]:
        print("|", *(f"{n:,} |" for n in size), f"{bayes(*size):.0f} ms | {gp_sampler(*size):.0f} ms |", flush=True)
    print(f"\nPeak memory, before Optuna was imported: {peak:.0f} MB")
