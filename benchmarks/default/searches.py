"""One search by a strategy of ours or a sampler of Optuna's, and the measure that compares them."""

import warnings

import numpy as np

from benchmarks.cache import cached
from benchmarks.default import problems
from benchmarks.default.problems import Problem
from cenas_core import Choice, Integer, Optimizer

PEERS = ("GPSampler", "TPESampler")
PENALTY = 10  # what a user of Optuna might return for a crash: a little worse than any real result of those problems
warnings.simplefilter("ignore")  # short trainings do not converge


def ours(problem: Problem, strategy, budget: int, seed: int) -> tuple[list, list]:
    objectives = {f"f{j}": "min" for j in range(problem.objectives)}
    limits = {f"g{j}": (None, 0) for j in range(problem.limits)}
    opt = Optimizer(problem.space, objectives, constraints=limits, strategy=strategy, seed=seed)
    rng, results = np.random.default_rng(seed), []
    for _ in range(budget):
        trial = opt.ask()
        results.append(problem.f(trial.params, rng))
        opt.tell(trial, results[-1])
    return [trial.params for trial in opt.trials], results


def suggest(trial, space: dict) -> dict:
    params = {}
    for name, v in space.items():
        if all(params.get(parent) in values for parent, values in v.when.items()):
            ranged = trial.suggest_int if isinstance(v, Integer) else trial.suggest_float
            choice = isinstance(v, Choice)
            params[name] = (
                trial.suggest_categorical(name, v.values) if choice else ranged(name, v.low, v.high, log=v.log)
            )
    return params


def optuna_search(
    space: dict, objectives: int, f, sampler, budget: int, seed: int, penalty=np.nan
) -> tuple[list, list]:
    """`f(params, rng)` gives the objectives and then the constraints. Optuna is told `penalty` for a crash."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(directions=["minimize"] * objectives, sampler=sampler)
    rng, points, results = np.random.default_rng(seed), [], []

    def objective(trial):
        points.append(suggest(trial, space))
        results.append(list(f(points[-1], rng)))
        for j, value in enumerate(results[-1][objectives:]):
            trial.set_constraint(f"g{j}", value)
        return np.nan_to_num(results[-1][:objectives], nan=penalty).tolist()

    study.optimize(objective, n_trials=budget)
    return points, results


def record(problem: Problem, points: list, results: list) -> dict:
    return {"regret": problem.regret(points, results), "crashed": np.isnan(results)[:, 0].tolist()}


def peer_run(name: str, problem: Problem, peer: str, budget: int, seed: int) -> dict:
    """`peer` is a sampler's name, which may be followed by " with a penalty"."""

    def search():
        import optuna

        sampler, _, penalised = peer.partition(" ")
        arguments = problem.space, problem.objectives, problem.f, getattr(optuna.samplers, sampler)(seed=seed)
        return record(problem, *optuna_search(*arguments, budget, seed, PENALTY if penalised else np.nan))

    return cached(f"{name} {peer} {budget} {seed}", search, [__file__, problems.__file__], ["optuna", "scikit-learn"])


def mean_regret(runs: list[dict]) -> np.ndarray:
    return np.exp(np.log([run["regret"] for run in runs]).mean(axis=0))


def speed_up(curve: np.ndarray, peer: np.ndarray) -> float:
    """The peer's evaluations over ours, to stay at or below its regret at 50%, 75% and 100% of the budget.

    It is a geometric mean. A target that is missed counts as one and a half budgets.
    """
    n = len(peer)
    curve, peer = (np.maximum.accumulate(c[::-1])[::-1] for c in (curve, peer))

    def needed(regrets, target):
        return (regrets > target).sum() + 1 if regrets[-1] <= target else 1.5 * n

    targets = peer[[n // 2 - 1, 3 * n // 4 - 1, n - 1]]
    return float(np.exp(np.mean([np.log(needed(peer, t) / needed(curve, t)) for t in targets])))
