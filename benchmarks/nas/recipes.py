"""Which fine-tuning recipe is best? Random architectures, each recipe for its own default number of epochs on a CPU.

python -m benchmarks.nas.recipes [--data fashion-1k] [--architectures 2]
"""

import argparse
from functools import partial

import numpy as np

from benchmarks.nas import lab
from benchmarks.nas.ranking import GENOTYPES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="fashion-1k")
    parser.add_argument("--architectures", type=int, default=2)
    args, rows = parser.parse_args(), []
    folder = lab.with_supernet(lab.prepared(args.data, mirror=True))
    for name, inherit in ("fast", True), ("fast", False), ("paper", True):
        recipe = folder.design.recipe(folder.design.tasks[0], name, None)
        runs = ((lab.network(folder, g, recipe, 0, inherit), recipe, 0) for g in GENOTYPES[: args.architectures])
        key = f"recipe-{args.data}-{args.architectures}-{name}-{inherit}"
        tests = [result["test"] for result in lab.cached(key, partial(lab.train_together, folder, runs))]
        each = ", ".join(f"{test:.1%}" for test in tests)
        rows.append([name, "the supernet" if inherit else "scratch", recipe.epochs, f"{np.mean(tests):.1%}", each])
    lab.show(["Recipe", "From", "Epochs", "Test accuracy", "Each architecture"], rows)


if __name__ == "__main__":
    main()
