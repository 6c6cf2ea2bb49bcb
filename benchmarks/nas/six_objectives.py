"""The paper's six-objective search: accuracy on four data sets, parameters and MACs.

    python -m benchmarks.nas.six_objectives [options of cenas-nas search]

The paper's four are CIFAR-10, CIFAR-100, MNIST and Fashion-MNIST. These four install from package registries.
"""

import sys

from benchmarks.nas import lab
from cenas_nas.commands.cli import main

SIZES = "--image-size 24 --stride 2 --supernet-epochs 10 --epochs 12 --budget 200"  # for a few minutes on a CPU

if __name__ == "__main__":
    data = [lab.dataset(name) for name in ("fashion-4k", "mnist-5k", "digits", "elpv")]
    out = str(lab.WORK / "six-objectives")
    sys.exit(main(["search", "--data", *data, "--out", out, *SIZES.split(), *sys.argv[1:]]))
