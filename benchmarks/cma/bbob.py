"""Against pycma on BBOB: evaluations to f - f_opt < 1e-7, as the median over instances, and CPU time for each.

    python -m benchmarks.cma.bbob pycma cmaes --functions 1 2 8 10 11 12 13 14 --instances 15
    python -m benchmarks.cma.bbob lq lq-warped saacmes lmm-cmaes

Every method starts from the same point in [-4, 4]^n with a step of 2, and restarts with a doubled population. Ours
stay within the suite's box, [-5, 5]^n; pycma runs without bounds, as published. `lq-warped` is told (f - f_opt)^(1/4).
"""

import argparse
import time
import warnings

import cocoex
import numpy as np
import threadpoolctl
from scipy.stats import gmean

import cma
from benchmarks.cma.measure import Outcome, row, solve
from cenas_core.strategies import strategy_class

TARGET = 1e-7


class Stop(Exception):
    pass


def peer(method: str, f, x0, budget: int, seed: int) -> Outcome:
    values = []

    def counted(x):
        values.append(f(x))
        if values[-1] <= TARGET or len(values) == budget:
            raise Stop
        return values[-1] ** 0.25 if method == "lq-warped" else values[-1]

    began, options = time.process_time(), {"seed": seed, "verbose": -9}
    try:
        if method != "pycma":
            cma.fmin_lq_surr2(counted, x0, 2, options, restarts=9)
        for restart in range(9):
            es = cma.CMAEvolutionStrategy(x0, 2, options | {"popsize_factor": 2**restart, "seed": seed + restart})
            while not es.stop():
                X = es.ask()
                es.tell(X, [counted(x) for x in X])
    except Stop:
        pass
    return Outcome(len(values), values[-1] <= TARGET, time.process_time() - began)


def run(method: str, function: int, n: int, instance: int, budget: int) -> Outcome:
    problem = cocoex.BareProblem("bbob", function, n, instance)
    optimum, seed = problem.best_value(), 1000 * function + instance
    x0 = np.random.default_rng(seed).uniform(-4, 4, n)

    def f(x):
        return max(problem(x) - optimum, 0.0)

    if method in ("pycma", "lq", "lq-warped"):
        return peer(method, f, x0, budget, seed)
    return solve(strategy_class(method), f, x0, 2, 5, TARGET, budget, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("methods", nargs="+", help="pycma, lq, lq-warped, or names of strategies")
    parser.add_argument("--functions", nargs="+", type=int, default=[8, 10, 11, 12, 13, 14])
    parser.add_argument("--instances", type=int, default=5, help="from 1 up; 101 and above were used for tuning")
    parser.add_argument("--dimension", type=int, default=10)
    parser.add_argument("--budget", type=int, default=50_000)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpoolctl.threadpool_limits(1)
    row("Method", *(f"f{k}" for k in args.functions), "Geometric mean", "Unsolved", "CPU ms an evaluation")
    table = np.array(  # the methods take turns, so that a busy machine slows them alike
        [
            [[run(method, k, args.dimension, i + 1, args.budget) for method in args.methods] for k in args.functions]
            for i in range(args.instances)
        ]
    )
    for method, (evaluations, solved, seconds) in zip(args.methods, table.transpose(2, 3, 1, 0), strict=True):
        medians, cost = np.median(evaluations, axis=1), 1000 * seconds.sum() / evaluations.sum()
        row(method, *map(round, medians), round(gmean(medians)), int((1 - solved).sum()), f"{cost:.3f}")


if __name__ == "__main__":
    main()
