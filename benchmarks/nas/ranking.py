"""Does the supernet rank architectures as training from scratch does? Kendall's τ on Fashion-MNIST.

    python -m benchmarks.nas.ranking [--epochs 0.7] [--seeds 1 2 3] [--again]

The skeleton, the supernet's training and the scoring are the defaults for a CPU, whatever device computes.
`--again` trains every architecture a second time, which shows how high any τ can be.
"""

import argparse
from functools import partial

import numpy as np
from scipy.stats import kendalltau

from benchmarks.nas import lab
from cenas_nas import Genotype, count
from cenas_nas.scoring.cells import TrainingFreeScorer
from cenas_nas.training.recipes import Recipe

GENOTYPES = [Genotype.random(rng) for rng in np.random.default_rng(2).spawn(40)]


def from_scratch(epochs: float, seed: int) -> list[float]:
    folder, recipe = lab.prepared(), Recipe(epochs=epochs, batch_size=256 if epochs > 2 else 64)

    def compute(first: int) -> list[float]:
        runs = [(lab.network(folder, g, seed), recipe, seed) for g in GENOTYPES[first : first + lab.TOGETHER]]
        return [result["test"] for result in lab.train_together(folder, runs)]

    firsts = range(0, len(GENOTYPES), lab.TOGETHER)
    return [score for i in firsts for score in lab.cached(f"scratch-{epochs:g}-{seed}-{i}", partial(compute, i))]


def inherited(seed: int) -> list[float]:
    def compute() -> list[float]:
        score = lab.supernet_scorer(lab.with_supernet(lab.prepared(seed=seed)))
        return [score(genotype.to_params())["accuracy"] for genotype in GENOTYPES]

    return lab.cached(f"inherited-{seed}", compute)


def training_free() -> list[float]:
    folder = lab.prepared()
    score = TrainingFreeScorer(folder.images(0, "val"), folder.design.tasks[0].plan)
    return [score(genotype.to_params())["naswot"] for genotype in GENOTYPES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=float, default=0.7)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--again", action="store_true")
    args = parser.parse_args()
    truth, plan = np.array(from_scratch(args.epochs, 0)), lab.prepared().design.tasks[0].plan
    params, macs = np.transpose([count(genotype, plan) for genotype in GENOTYPES])
    rankings = {
        "supernet": lab.in_processes(inherited, args.seeds),
        "training-free": [lab.cached("training-free", training_free)],
        "parameters": [params],
        "MACs": [macs],
    }
    if args.again:
        rankings["training from scratch again"] = [from_scratch(args.epochs, 1)]
    rng, rows = np.random.default_rng(0), []
    draws = rng.integers(len(truth), size=(1000, len(truth)))  # resampled architectures, and below, seeds

    def resampled(runs: np.ndarray) -> np.ndarray:
        return np.array(
            [np.mean([kendalltau(truth[d], run[d])[0] for run in rng.choice(runs, len(runs))]) for d in draws]
        )

    def interval(values: np.ndarray) -> str:
        return "{:.2f} to {:.2f}".format(*np.percentile(values, [2.5, 97.5]))

    by_size = resampled(params[None])
    for name, runs in rankings.items():
        taus, again = [kendalltau(truth, run)[0] for run in runs], resampled(np.array(runs))
        each = ", ".join(f"{tau:.2f}" for tau in taus)
        rows.append([name, f"{np.mean(taus):.2f}", interval(again), interval(again - by_size), each])
    print(f"From scratch: {truth.min():.2%} to {truth.max():.2%}, standard deviation {truth.std():.2%}")
    lab.show(["Ranked by", "τ", "95% interval", "Lead over parameters", "Each seed"], rows)


if __name__ == "__main__":
    main()
