"""How much faster ASM and RASM bring MO-CMA-ES and NSGA-II to the front, and what they do to the final spread.

    python -m benchmarks.cma.screening            # population 100
    python -m benchmarks.cma.screening --spread   # population 20, which reaches the front

The gap is the hypervolume of the true front less that of the points so far, from (11, 11), as a geometric mean over
seeds. The speed-up is the ratio of the evaluations needed to reach a gap, as a geometric mean over the gaps that the
unscreened strategy has in the last two thirds of its run. A gap below 0.01 counts as having arrived.
"""

import argparse
import functools
import itertools

import numpy as np
import threadpoolctl
from scipy.stats import gmean

from benchmarks.cma.fronts import PROBLEMS
from benchmarks.cma.measure import box, row, vector
from cenas_core import MOCMAES, NSGA2, Optimizer
from cenas_core.numerics.dominance import hypervolume, survivors

REFERENCE = np.array([11.0, 11.0])
STRATEGIES = {"mocmaes": MOCMAES, "nsga2": functools.partial(NSGA2, selection="hypervolume")}


@functools.cache
def problem(name: str, seed: int):
    front = PROBLEMS[name](seed)
    return front, hypervolume(np.array([front.f(x) for x in front.optimal]), REFERENCE)


def run(strategy, name: str, seed: int, budget: int) -> tuple[np.ndarray, float]:
    """The objectives in the order of evaluation, and the hypervolume of the true front."""
    front, best = problem(name, seed)
    opt, F = Optimizer(box(front.n, front.low, 1), {"f1": "min", "f2": "min"}, strategy=strategy, seed=seed), []
    while len(F) < budget:
        for trial in opt.ask_many():
            F.append(front.f(vector(trial.params)))
            opt.tell(trial, F[-1])
    return np.array(F[:budget]), best


def approach(seeds: range, budget: int, pre_children: list[int]) -> None:
    counts = np.arange(100, budget + 1, 100)

    def curve(strategy, name):
        runs = [run(strategy, name, seed, budget) for seed in seeds]
        return np.log([[max(best - hypervolume(F[:k], REFERENCE), 0.01) for k in counts] for F, best in runs]).mean(0)

    def needed(gaps, level):
        return np.interp(-level, 1e-9 * np.arange(len(gaps)) - gaps, counts)

    row("Strategy", "Screen", "Pre-children", *PROBLEMS, "Geometric mean")
    for label, make in STRATEGIES.items():
        plain = {name: curve(make(population_size=100), name) for name in PROBLEMS}
        for screen, count in itertools.product(["rasm", "asm"], pre_children):
            ratios = []
            for name, slow in plain.items():
                fast = curve(make(population_size=100, screen=screen, pre_children=count), name)
                ratios.append(gmean([needed(slow, level) / needed(fast, level) for level in slow[len(slow) // 3 :]]))
            row(label, screen, count, *(f"{ratio:.2f}" for ratio in [*ratios, gmean(ratios)]))


def spread(seeds: range, budget: int, size: int = 20) -> None:
    """The gap of the population that a run ends with. Twenty points cannot close it."""
    names = ["ZDT1", "ZDT6"]
    variants = {"none": {}, "always": {"screen": "rasm", "always_screen": True}, "while it pays": {"screen": "rasm"}}
    row("Strategy", "RASM", *names)
    for label, make in STRATEGIES.items():
        for variant, options in variants.items():
            gaps = np.empty((len(names), len(seeds)))
            for i, j in np.ndindex(gaps.shape):
                F, best = run(make(population_size=size, **options), names[i], seeds[j], budget)
                population = F[:0]
                for generation in np.split(F, range(size, len(F), size)):
                    everyone = np.vstack([population, generation])
                    population = everyone[survivors(everyone, np.zeros(len(everyone)), size, "hypervolume")]
                gaps[i, j] = best - hypervolume(population, REFERENCE)
            row(label, variant, *(f"{gap:.4f}" for gap in gmean(gaps, axis=1)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--budget", type=int, default=5000)
    parser.add_argument("--spread", action="store_true")
    parser.add_argument("--pre-children", type=int, nargs="+", default=[2, 10])
    args = parser.parse_args()
    threadpoolctl.threadpool_limits(1)
    if args.spread:
        spread(range(args.seeds), args.budget)
    else:
        approach(range(args.seeds), args.budget, args.pre_children)


if __name__ == "__main__":
    main()
