"""Which fine-tuning recipe is best? Four architectures on Fashion-MNIST, for the default number of epochs on a CPU.

python -m benchmarks.nas.recipes
"""

import attrs
import numpy as np

from benchmarks.nas import lab
from benchmarks.nas.ranking import GENOTYPES
from cenas_nas.supernet import Supernet


def main() -> None:
    folder = lab.with_supernet(lab.prepared(seed=1))
    design, task = folder.design, folder.design.tasks[0]
    supernet, epochs = (
        Supernet.load(task.plan, folder.supernet(0).read_bytes()),
        design.recipe(task, "fast", None).epochs,
    )
    rows = []
    for name in ("fast", "paper"):
        for inherit in (True, False):
            recipe = attrs.evolve(design.recipe(task, name, epochs), inherit=inherit)
            networks = [lab.network(folder, genotype, recipe, 0) for genotype in GENOTYPES[:4]]
            runs = [(supernet.bequeath(network) if inherit else network, recipe, 0) for network in networks]
            results = lab.cached(f"recipe-{name}-{inherit}", lambda runs=runs: lab.train_together(folder, runs))
            means = [f"{np.mean([result[part] for result in results]):.2%}" for part in ("val", "test")]
            rows.append([name, "the supernet" if inherit else "scratch", epochs, *means])
    lab.show(["Recipe", "From", "Epochs", "Validation", "Test"], rows)


if __name__ == "__main__":
    main()
