"""Does the rule hold up on curves that mislead? python -m benchmarks.stopping.kinds [seeds]

Points are random, so only the rule counts. A search is worth n evaluations if its best result ranks as high among all
points as the best of n full trainings does on average. The gain is that n over the work spent: 1 is never stopping.
"""

import sys
import time

import numpy as np
from scipy.special import digamma, expit

from benchmarks.stopping.searches import Task, ours
from cenas_core import Real

STEPS, BUDGET = 40, 25
STEP = np.arange(1, STEPS + 1)
SHARE = STEP / STEPS
SPACE = {name: Real(0, 1) for name in ("x", "y", "a", "b")}

# From the loss that a point deserves, and two variables that only shape its curve, to the curve without noise.
KINDS = {
    "power law": lambda end, a, b: end + (2 - end) * STEP ** -(0.5 + a),
    "noisy": lambda end, a, b: end + (2 - end) * STEP ** -(0.5 + a),
    "flat, then a late fall": lambda end, a, b: 2 - (2 - end) * expit(25 * (SHARE - 0.35 - 0.4 * a)),
    "flat, and most never fall": lambda end, a, b: (
        2 - 8 * max(0.2 - end, 0) * expit(25 * (SHARE - 0.2 - 0.4 * a)) + 0.001 * end
    ),
    "slow starters end best": lambda end, a, b: end + (2 - end) * np.exp(-SHARE * (4 + 30 * end**2)),
    "the order reverses": lambda end, a, b: (1 - end) * (1 - SHARE) + end * SHARE + np.exp(-8 * SHARE),
    "unrelated until late": lambda end, a, b: a + (end - a) * expit(25 * (SHARE - 0.75)) + np.exp(-8 * SHARE),
    "overfitting": lambda end, a, b: end / 2 + 0.3 * a + np.exp(-SHARE * (5 + 20 * b)) + 0.7 * (b * SHARE) ** 2,
    "diverging": lambda end, a, b: (
        end + (2 - end) * STEP ** -(0.5 + a) + (a > 0.7) * np.exp(40 * (SHARE - 0.3 - b / 2))
    ),
}


def curve(kind: str, params: dict, rng: np.random.Generator) -> np.ndarray:
    end = min(2.5 * ((params["x"] - 0.6) ** 2 + (params["y"] - 0.3) ** 2), 1.0) + 0.01
    noise = 0.15 if kind == "noisy" else 0.005
    return KINDS[kind](end, params["a"], params["b"]) + noise * rng.standard_normal(STEPS)


def task(kind: str) -> Task:
    return Task(SPACE, lambda params, rng: iter(curve(kind, params, rng).tolist()), STEPS)


def log_gains(kind: str, seeds, budget: float = BUDGET) -> list[float]:
    """The best of n random points has the log rank -digamma(n + 1) - 0.58 on average.

    So each search gains what its number of trials should, less the ranks lost by not finishing the best of them. That
    has the same mean as the rank that it reached, and varies much less.
    """
    rng, gains = np.random.default_rng(0), []
    ends = np.sort([curve(kind, dict(zip(SPACE, x, strict=True)), rng)[-1] for x in rng.random((3000, len(SPACE)))])
    for seed in seeds:
        seen = []

        def train(params, rng, seen=seen):
            seen.append(curve(kind, params, rng))
            return iter(seen[-1].tolist())

        found = min(finish.loss for finish in ours(Task(SPACE, train, STEPS), budget, seed, strategy="random"))
        reached, possible = np.log(ends.searchsorted([found, min(losses[-1] for losses in seen)]) + 0.5)
        gains.append(digamma(len(seen) + 1) - digamma(budget + 1.5) - (reached - possible))
    return gains


if __name__ == "__main__":
    seeds = range(100, 100 + int(sys.argv[1] if sys.argv[1:] else 20))
    print("| Curves | Gain over never stopping | 90% interval |\n|---|---|---|")
    start = time.process_time()
    for kind in KINDS:
        gains = log_gains(kind, seeds)
        low, middle, high = np.exp(np.mean(gains) + np.array([-1.645, 0, 1.645]) * np.std(gains) / len(gains) ** 0.5)
        print(f"| {kind} | {middle:.1f} | {low:.1f} to {high:.1f} |", flush=True)
    reports = len(KINDS) * len(seeds) * BUDGET * STEPS
    print(f"\n{1000 * (time.process_time() - start) / reports:.2f} ms of CPU time for each report, asks included")
