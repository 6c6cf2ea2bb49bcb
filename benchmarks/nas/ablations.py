"""The paper's ablations on a real supernet: the four variants of Table II, and N_c from 2 to 5.

    python -m benchmarks.nas.ablations [--data digits] [--seeds 3]

The imbalance rate is taken over all generations of all seeds. It is infinite where one class is empty, so those
generations are counted apart.
"""

import argparse
from functools import cache
from itertools import product

import numpy as np

from benchmarks.nas import lab
from cenas_core import CENAS, run

VARIANTS = {
    "A: clusters, α (N_c = 3)": {},
    "B: clusters, Pareto": {"domination": "pareto"},
    "C: random, α": {"references": "random"},
    "D: random, Pareto": {"references": "random", "domination": "pareto"},
    **{f"N_c = {n}": {"cluster_threshold": n} for n in (2, 4, 5)},
    "no classifier": {"classifier": None},
}
BUDGET = 300


@cache
def scorer(data: str):
    return lab.supernet_scorer(lab.prepared(data, seed=0))


def searched(job: tuple) -> dict:
    data, variant, seed = job

    def compute() -> dict:
        folder = lab.prepared(data, seed=0)
        opt = lab.optimizer(folder, CENAS(**VARIANTS[variant]), seed)
        run(opt, scorer(data), budget=BUDGET, progress=False)
        front = [(trial.values["accuracy"], trial.values["params"]) for trial in opt.front()]
        rates = [batch.stats["imbalance"] for batch in opt.batches if batch.stats]
        return {"volume": lab.hypervolume(front, folder.design.tasks[0].plan), "rates": rates}

    return lab.cached(f"ablation-{data}-{list(VARIANTS).index(variant)}-{seed}", compute)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="digits")
    parser.add_argument("--seeds", type=int, default=3)
    args, rows = parser.parse_args(), []
    lab.supernets(args.data, [0])
    results = iter(lab.in_processes(searched, product([args.data], VARIANTS, range(args.seeds))))
    for variant in VARIANTS:
        runs = [next(results) for _ in range(args.seeds)]
        rates, volumes = np.array([r for one in runs for r in one["rates"]], float), [one["volume"] for one in runs]
        finite, error = rates[np.isfinite(rates)], np.std(volumes, ddof=1) / args.seeds**0.5
        imbalance = f"{finite.mean():.1f}", f"{finite.var():.1f}", f"{1 - len(finite) / len(rates):.0%}"
        rows.append([variant, *imbalance, f"{np.mean(volumes):.2f} ± {error:.2f}"])
    lab.show(["Variant", "Imbalance: mean", "variance", "One class empty", "Hypervolume"], rows)


if __name__ == "__main__":
    main()
