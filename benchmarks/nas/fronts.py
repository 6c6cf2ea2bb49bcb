"""The front of each strategy in the same time, and its three picks after fine-tuning.

    python -m benchmarks.nas.fronts [--seconds 30] [--seeds 1 2] [--epochs 0.7]

The objectives are accuracy on Fashion-MNIST and parameters. Each seed has its own supernet, which all strategies share.
The time covers both the strategy and the scoring.
"""

import argparse
from functools import partial
from itertools import product

import attrs
import numpy as np

from benchmarks.nas import lab
from cenas_nas import Genotype
from cenas_nas.commands.search import scorer_setup
from cenas_nas.runs.models import pick

STRATEGIES = "cenas", "random", "nsga2", "bayes"


def searched(seconds: int, strategy: str, seed: int) -> dict:
    folder = lab.prepared(seed=seed)
    opt, score = lab.optimizer(folder, strategy, seed), scorer_setup(folder)()
    score(Genotype.uniform("sep_conv_3x3").to_params())  # warms up
    end = lab.clock() + seconds
    while lab.clock() < end:
        trial = opt.ask()
        opt.tell(trial, score(trial.params))
    return {
        "scored": len(opt.trials),
        "front": [(trial.values["accuracy"], trial.values["params"]) for trial in opt.front()],
        "picks": [(opt.trials[id].params, opt.trials[id].values["params"]) for id in pick(opt)],
    }


def fine_tuned(picks: list, epochs: float, seed: int) -> list[tuple[float, float]]:
    """(test accuracy, parameters) of each pick."""
    folder = lab.prepared(seed=seed)
    recipe = folder.design.recipe(folder.design.tasks[0], "fast", epochs)
    recipe = attrs.evolve(recipe, batch_size=64) if epochs < 2 else recipe
    runs = [(lab.network(folder, Genotype.from_params(cell), recipe, seed, True), recipe, seed) for cell, _ in picks]
    return [(result["test"], size) for result, (_, size) in zip(lab.train_together(folder, runs), picks, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--epochs", type=float, default=0.7, help="of fine-tuning; 0 skips it")
    parser.add_argument("--strategies", nargs="+", default=STRATEGIES)
    args, found, rows = parser.parse_args(), {}, []
    plan = lab.supernets("fashion-mnist", args.seeds)[0].design.tasks[0].plan
    for strategy in args.strategies:
        for seed in args.seeds:
            name = f"front-{args.seconds}-{strategy}-{seed}"
            found[strategy, seed] = lab.cached(name, partial(searched, args.seconds, strategy, seed))
        runs = [found[strategy, seed] for seed in args.seeds]
        volumes = [lab.hypervolume(one["front"], plan) for one in runs]
        each = ", ".join(f"{volume:.1f}" for volume in volumes)
        rows.append([strategy, f"{np.mean([one['scored'] for one in runs]):.0f}", f"{np.mean(volumes):.1f}", each])
    lab.show(["Strategy", "Scored", "Hypervolume, inherited", "Each seed"], rows)
    if not args.epochs:
        return
    rows = []
    for seed, strategy in product(args.seeds, args.strategies):
        name = f"tuned-{args.seconds}-{args.epochs:g}-{strategy}-{seed}"
        points = lab.cached(name, partial(fine_tuned, found[strategy, seed]["picks"], args.epochs, seed))
        picks = ", ".join(f"{test:.1%} at {size / 1000:.0f}k" for test, size in sorted(points, key=lambda p: p[1]))
        rows.append([strategy, seed, picks, f"{lab.hypervolume(points, plan, floor=0.8):.2f}"])
    lab.show(["Strategy", "Seed", "Test accuracy at parameters", "Hypervolume over 80%"], rows)


if __name__ == "__main__":
    main()
