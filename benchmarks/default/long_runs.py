"""Regret after 2,000 evaluations in 10 variables: python -m benchmarks.default.long_runs"""

import numpy as np

from benchmarks.default.problems import cube, ellipsoid, rosenbrock
from benchmarks.default.searches import ours

if __name__ == "__main__":
    print("| Median of 5 seeds | strategy | after 100 | after 500 | after 2,000 |\n|---|---|---|---|---|")
    for f in (rosenbrock, ellipsoid):
        for strategy in ("bayes", "cmaes"):
            runs = [np.minimum.accumulate(ours(cube(10, f, 0), strategy, 2000, seed)[1]) for seed in range(100, 105)]
            cells = " | ".join(f"{value:.2g}" for value in np.median(runs, axis=0)[[99, 499, 1999], 0])
            print(f"| {f.__name__} | {strategy} | {cells} |", flush=True)
