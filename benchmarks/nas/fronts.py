"""The front of each strategy in the same wall time, and those of CENAS and random search after fine-tuning.

    python -m benchmarks.nas.fronts [--data fashion-mnist] [--seconds 30]

The objectives are accuracy and parameters. Each seed has its own supernet, which all strategies share.
"""

import argparse
from itertools import product

import moocore
import numpy as np

from benchmarks.nas import lab
from cenas_core import run
from cenas_nas import Genotype, count
from cenas_nas.searching import scorer_setup
from cenas_nas.supernet import Supernet

STRATEGIES, TUNED = ("cenas", "random", "nsga2", "bayes"), ("cenas", "random")
POINTS = 4  # of each front are fine-tuned, evenly spread, with both ends


def searched(job: tuple) -> dict:
    data, seconds, strategy, seed = job

    def compute() -> dict:
        folder = lab.prepared(data, seed=seed)
        opt, score = lab.optimizer(folder, strategy, seed), scorer_setup(folder)()
        score(Genotype.uniform("sep_conv_3x3").to_params())  # warms up
        run(opt, score, time_limit=seconds, progress=False)
        return {"scored": len(opt.trials), "front": [trial.values | {"cell": trial.params} for trial in opt.front()]}

    return lab.cached(f"front-{data}-{seconds}-{strategy}-{seed}", compute)


def fine_tuned(data: str, seed: int, fronts: list[list[dict]]) -> list[list[list[float]]]:
    """(test accuracy, parameters) of some points of each front."""
    folder = lab.prepared(data, seed=seed)
    task = folder.design.tasks[0]
    supernet, recipe = (
        Supernet.load(task.plan, folder.supernet(0).read_bytes()),
        folder.design.recipe(task, "fast", None),
    )
    chosen = [front[i] for front in fronts for i in np.linspace(0, len(front) - 1, POINTS).round().astype(int)]
    genotypes = [Genotype.from_params(point["cell"]) for point in chosen]
    runs = [(supernet.bequeath(lab.network(folder, genotype, recipe, seed)), recipe, seed) for genotype in genotypes]
    points = [
        (result["test"], point["params"])
        for result, point in zip(lab.train_together(folder, runs), chosen, strict=True)
    ]
    return np.reshape(points, (len(fronts), POINTS, 2)).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="fashion-mnist")
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--strategies", nargs="+", default=STRATEGIES)
    args = parser.parse_args()
    plan = lab.supernets(args.data, args.seeds)[0].design.tasks[0].plan
    keys = list(product(args.strategies, args.seeds))
    found = dict(zip(keys, lab.in_processes(searched, [(args.data, args.seconds, *key) for key in keys]), strict=True))
    largest = count(Genotype.uniform("sep_conv_5x5"), plan).params

    def summary(fronts: list) -> list[str]:
        """The hypervolume is the best accuracy above 80%, averaged over size limits up to the largest network."""
        volumes = [moocore.hypervolume(np.multiply(f, (-100, 1 / largest)), ref=[-80, 1]) for f in fronts]
        best = np.mean([max(f, key=lambda point: point[0]) for f in fronts], axis=0)
        return [f"{np.mean(volumes):.2f}", ", ".join(f"{v:.2f}" for v in volumes), f"{best[0]:.2%} at {best[1]:,.0f}"]

    rows = []
    for strategy in args.strategies:
        runs = [found[strategy, seed] for seed in args.seeds]
        fronts = [[(point["accuracy"], point["params"]) for point in one["front"]] for one in runs]
        rows.append([strategy, "inherited", f"{np.mean([one['scored'] for one in runs]):.0f}", *summary(fronts)])
    tuned = [
        lab.cached(
            f"tuned-{args.data}-{args.seconds}-{seed}",
            lambda seed=seed: fine_tuned(args.data, seed, [found[strategy, seed]["front"] for strategy in TUNED]),
        )
        for seed in args.seeds
    ]
    rows += [[strategy, "fine-tuned", "", *summary([one[i] for one in tuned])] for i, strategy in enumerate(TUNED)]
    lab.show(["Strategy", "Weights", "Scored", "Hypervolume", "Each seed", "Most accurate"], rows)


if __name__ == "__main__":
    main()
