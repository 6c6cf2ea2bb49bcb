"""Does the supernet rank architectures as training from scratch does? Kendall's τ on Fashion-MNIST.

    python -m benchmarks.nas.ranking

The skeleton, the supernet's training and the scoring are the defaults for a CPU, whatever device computes. The
supernet's recipe was chosen on other architectures and another seed than these.
"""

import numpy as np
from scipy.stats import kendalltau

from benchmarks.nas import lab
from cenas_nas import Genotype, count
from cenas_nas.recipes import Recipe
from cenas_nas.scoring import TrainingFreeScorer
from cenas_nas.searching import scorer_setup

GENOTYPES = [Genotype.random(rng) for rng in np.random.default_rng(2).spawn(40)]
SCRATCH = Recipe(epochs=5, batch_size=256)
SEEDS = (1, 2, 3, 4, 5)


def from_scratch(seed: int) -> list[float]:
    folder = lab.prepared()
    runs = ((lab.network(folder, genotype, SCRATCH, seed), SCRATCH, seed) for genotype in GENOTYPES)
    return lab.cached(f"scratch-{seed}", lambda: [result["test"] for result in lab.train_together(folder, runs)])


def inherited(seed: int) -> list[float]:
    def compute() -> list[float]:
        score = scorer_setup(lab.with_supernet(lab.prepared(seed=seed)))()
        return [score(genotype.to_params())["accuracy"] for genotype in GENOTYPES]

    return lab.cached(f"inherited-{seed}", compute)


def training_free() -> list[float]:
    folder = lab.prepared()
    score = TrainingFreeScorer(folder.images(0, "val"), folder.design.tasks[0].plan)
    return [score(genotype.to_params())["naswot"] for genotype in GENOTYPES]


def main() -> None:
    truth, plan = np.array(from_scratch(0)), lab.prepared().design.tasks[0].plan
    params, macs = np.transpose([count(genotype, plan) for genotype in GENOTYPES])
    rankings = {
        "supernet": lab.in_processes(inherited, SEEDS),
        "training-free": [lab.cached("training-free", training_free)],
        "parameters": [params],
        "MACs": [macs],
        "training from scratch again": [from_scratch(1)],
    }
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
