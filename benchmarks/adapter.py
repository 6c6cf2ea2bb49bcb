"""Does the default's gain over Optuna's samplers survive inside an Optuna study? python -m benchmarks.adapter

The sampler infers the space. With a declared space its trials are those of direct use, which a test checks.
"""

import sys

import numpy as np

from benchmarks.default import problems
from benchmarks.default.searches import PEERS, mean_regret, optuna_search, ours, peer_run, record, speed_up
from cenas_core.integrations.optuna import CenasSampler

BUDGET, SEEDS = 100, range(100, 105)
TITLES = [
    "ZDT1, 12 variables",
    "ZDT3, 5 variables",
    "Levy, 5 variables",
    "Rosenbrock, 4 variables",
    "5% feasible, 6 variables",
]

if __name__ == "__main__":
    print("| Speed-up over the better peer | Direct | As a sampler |\n|---|---|---|")
    gains = []
    for title in sys.argv[1:] or TITLES:
        problem = (problems.SEVERAL | problems.ONE | problems.LIMITED)[title]()
        peer = np.min(
            [mean_regret([peer_run(title, problem, p, BUDGET, seed) for seed in SEEDS]) for p in PEERS], axis=0
        )
        direct = [ours(problem, None, BUDGET, seed) for seed in SEEDS]
        declared = problem.space, problem.objectives, problem.f
        inside = [optuna_search(*declared, CenasSampler(seed=seed), BUDGET, seed) for seed in SEEDS]
        gains.append(
            [speed_up(mean_regret([record(problem, *run) for run in runs]), peer) for runs in (direct, inside)]
        )
        print(f"| {title} |", *(f"{gain:.2f} |" for gain in gains[-1]), flush=True)
    print("| Geometric mean |", *(f"{gain:.2f} |" for gain in np.exp(np.log(gains).mean(axis=0))))
