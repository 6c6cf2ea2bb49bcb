"""ACM-ES against the table of Loshchilov, Schoenauer and Sebag (talk of 23 May 2011, slides 34 and 35).

    python -m benchmarks.cma.slide34                 # n = 10, and Rastrigin at n = 5
    python -m benchmarks.cma.slide34 --dimension 20 --runs 3 --functions Schwefel Ackley
    python -m benchmarks.cma.slide34 --learning      # the cost of a model against n

Figures are mean evaluations to f <= 1e-10 over the runs that got there, with the share of those in brackets if below
1. There are no restarts and no active update. The talk does not define its functions; these are the usual forms.
"""

import argparse
import functools
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import threadpoolctl

from benchmarks.cma.measure import row, solve
from cenas_core import ACMES, CMAES
from cenas_core.surrogates.rank_svm import fit_order


class Function(NamedTuple):
    f: Callable  # of a point and a generator
    start: tuple[float, float]
    step: float
    published: dict[int, tuple[str, str]]  # by dimension: ACM-ES, and CMA-ES
    bound: float = 1000


def schwefel(x, rng):
    return (np.cumsum(x) ** 2).sum()


def schwefel_root(x, rng):
    return schwefel(x, rng) ** 0.25


def rosenbrock(x, rng):
    return (100 * (x[:-1] ** 2 - x[1:]) ** 2 + (x[:-1] - 1) ** 2).sum()


def noisy_sphere(x, rng):
    return x @ x * np.exp({10: 0.15, 20: 0.11}[len(x)] * rng.standard_normal())


def ackley(x, rng):
    return 20 - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) + np.e - np.exp(np.mean(np.cos(2 * np.pi * x)))


def ellipsoid(x, rng):
    return np.logspace(0, 6, len(x)) @ x**2


def rastrigin(x, rng):
    return (x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum()


FUNCTIONS = {
    "Schwefel": Function(schwefel, (-10, 10), 10, {10: ("801", "2667"), 20: ("3531", "7042")}),
    "Schwefel^1/4": Function(schwefel_root, (-10, 10), 10, {10: ("1774", "7220"), 20: ("6138", "15600")}),
    "Rosenbrock": Function(
        rosenbrock, (-5, 5), 0.5, {10: ("2059 (0.95)", "7669 (0.9)"), 20: ("11793 (0.75)", "21794")}
    ),
    "NoisySphere": Function(noisy_sphere, (-3, 7), 5, {10: ("766 (0.95)", "2058"), 20: ("1361", "3777")}),
    "Ackley": Function(ackley, (1, 30), 14.5, {10: ("892", "3641"), 20: ("1884", "6641")}, bound=32.768),
    "Ellipsoid": Function(ellipsoid, (1, 5), 2, {10: ("1628", "6211"), 20: ("8250", "19060")}),
    "Rastrigin": Function(rastrigin, (1, 5), 2, {5: ("23293 (0.3)", "12310 (0.75)")}),
}


def measure(strategy, function: Function, n: int, seeds: range, budget: int) -> str:
    counts = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        f, x0 = functools.partial(function.f, rng=rng), rng.uniform(*function.start, n)
        outcome = solve(strategy, f, x0, function.step, function.bound, 1e-10, budget, seed)
        counts += [outcome.evaluations] * outcome.solved
    share = "" if len(counts) == len(seeds) else f" ({len(counts) / len(seeds):.2g})"
    return f"{np.mean(counts):.0f}{share}" if counts else f"none within {budget}"


def learning() -> None:
    """One fit to 70 sqrt(n) points of the sphere, and the scores of 500 samples."""
    rng, dimensions, times = np.random.default_rng(0), [2, 5, 10, 20, 40, 80, 160], []
    for n in dimensions:
        X, samples = rng.standard_normal((int(70 * n**0.5), n)), rng.standard_normal((500, n))
        ranks, repeats = np.linalg.norm(X - 1, axis=1).argsort().argsort(), []
        for _ in range(5):
            began = time.process_time()
            fit_order(X, ranks)(samples)
            repeats.append(1000 * (time.process_time() - began))
        times.append(min(repeats))
    row("n", *dimensions, "Slope")
    row("CPU ms", *(f"{t:.1f}" for t in times), f"{np.polyfit(np.log(dimensions), np.log(times), 1)[0]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--functions", nargs="+", choices=FUNCTIONS, default=FUNCTIONS)
    parser.add_argument("--dimension", type=int, choices=[10, 20], default=10)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--metric", choices=["covariance", "euclidean"], default="covariance")
    parser.add_argument("--learning", action="store_true")
    args = parser.parse_args()
    threadpoolctl.threadpool_limits(1)
    if args.learning:
        return learning()
    seeds = range(args.first_seed, args.first_seed + args.runs)
    row("Function", "n", "acmes", "Published", "cmaes", "Published")
    for name in args.functions:
        function, options = FUNCTIONS[name], {"active": False, "restarts": False}
        n, screening = args.dimension, {"metric": args.metric}
        if name == "Rastrigin":
            n, options["population_size"], screening["evaluated"] = 5, 140, 70
        cells = []
        strategies = functools.partial(ACMES, **options, **screening), functools.partial(CMAES, **options)
        for strategy, published in zip(strategies, function.published[n], strict=True):
            cells += [measure(strategy, function, n, seeds, budget=3 * int(published.split()[0])), published]
        row(name, n, *cells)
    return None


if __name__ == "__main__":
    main()
