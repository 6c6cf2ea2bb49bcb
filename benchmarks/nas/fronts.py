"""Does the search pay after training? The trained ladder of each strategy, in the same space and the same CPU time.

    python -m benchmarks.nas.fronts fashion-4k --time 60s --seeds 0 1 2 [--strategies cenas random bayes]

A run's score is the mean over its rungs of the best test accuracy within the rung, where a model is chosen by its
validation accuracy. A rung that no model fits scores as guessing does. Strategies are compared seed by seed.
"""

import argparse
import contextlib
import io

import numpy as np

from benchmarks.nas import lab, whole
from cenas_nas.runs.folder import Folder
from cenas_nas.runs.models import trained


def accuracies(data: str, *options: str) -> list[float]:
    with contextlib.redirect_stdout(io.StringIO()):
        folder = Folder.open(whole.search(data, *options))
    design, models, found = folder.design, trained(folder), []
    for rung in design.rungs:
        within = [model for model in models if getattr(model, design.cost) <= rung.ceilings[design.cost]]
        best = max(within, key=lambda model: model.val[design.metric], default=None)
        found.append(best.test[design.metric] if best else 1 / len(design.data.classes))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--seeds", nargs="+", default=["0", "1", "2"])
    parser.add_argument("--strategies", nargs="+", default=["cenas", "random"])
    args, options = parser.parse_known_args()
    scores = {strategy: [] for strategy in args.strategies}
    for seed in args.seeds:
        for strategy, runs in scores.items():
            runs.append(accuracies(args.data, "--strategy", strategy, "--seed", seed, *options))
            print(strategy, seed, *(f"{accuracy:.1%}" for accuracy in runs[-1]), flush=True)
    means, rows = {strategy: 100 * np.mean(runs, axis=1) for strategy, runs in scores.items()}, []
    for strategy, each in means.items():
        gaps = each - means[args.strategies[0]]
        gap = f"{gaps.mean():+.1f} ± {gaps.std(ddof=1) / len(gaps) ** 0.5:.1f}" if len(gaps) > 1 else ""
        rows.append([strategy, f"{each.mean():.1f}%", ", ".join(f"{one:.1f}" for one in each), gap])
    lab.show(["Strategy", "Mean test accuracy", "Each seed", f"Against {args.strategies[0]}"], rows)


if __name__ == "__main__":
    main()
