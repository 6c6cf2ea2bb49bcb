"""Fits the default's constants across the practice tasks, and measures each of its tricks by its absence.

    python -m benchmarks.default.tune fit [FOLDER] [--pairs 600]       # which way each constant should move
    python -m benchmarks.default.tune ablate [FOLDER] [--pairs 600]    # what each trick is worth

FOLDER holds YAHPO Gym's models (see `yahpo.py`), and adds real tasks to the synthetic ones.

Both are factorial experiments (Fisher, 1935). Each pair of searches shares a task and a seed, and differs in many
settings at once, so every pair informs every estimate. A search's loss is its mean log regret over the second half of
the budget, and least squares splits the pairs' differences among the settings.
"""

import argparse
from pathlib import Path

import attrs
import numpy as np
from tqdm import trange

from benchmarks.default import practice
from benchmarks.default.tasks import Task
from cenas_core import Bayes
from cenas_core.strategies.bayes.tuning import Tuning

NONE = 1e-9  # for a variance, whose logarithm is taken
WITHOUT = {
    "input warp": {"bend_spread": NONE},
    "output warp": {"offset": 100, "offset_spread": 1e-3},
    "ensemble": {"members": 1},
    "linear and quadratic trends": {"linear": NONE, "quadratic": NONE},
    "waves": {"waves": NONE},
    "sums over families": {"sum_weight": NONE},
    "formulas as features": {"formula_weight": NONE},
    "pessimism": {"pessimism": 0},
    "pull to the centre": {"centre_pull": 0},
    "doubt": {"doubt": 0},
    "plateau aversion": {"plateau_aversion": 0},
    "agreeing first points": {"agreeing_points": 0},
    "local search": {"rounds": 0},
}
CONSTANTS = [name for name, value in attrs.asdict(Tuning()).items() if isinstance(value, float)]
FACTOR = 1.4  # by which `fit` moves a constant up and down


def loss(task: Task, changes: dict, seed: int) -> float:
    class Changed(Bayes):
        tuning = attrs.evolve(Bayes.tuning, **changes)

    return np.log(task.search(Changed(), seed)[task.budget // 2 :]).mean()


def moved(signs: np.ndarray) -> dict:
    return {name: getattr(Bayes.tuning, name) * FACTOR**sign for name, sign in zip(CONSTANTS, signs, strict=True)}


def fit(rng: np.random.Generator) -> tuple[np.ndarray, dict, dict]:
    """A row of the design, and the settings of two searches. Each constant is up in one and down in the other."""
    signs = rng.choice([-1, 1], len(CONSTANTS))
    return signs, moved(signs), moved(-signs)


def lacking(absent: np.ndarray) -> dict:
    changes = [change for change, lacks in zip(WITHOUT.values(), absent, strict=True) if lacks]
    return {name: value for change in changes for name, value in change.items()}


def ablate(rng: np.random.Generator) -> tuple[np.ndarray, dict, dict]:
    """Each trick is absent from the first search, from the second, or from neither."""
    signs = rng.choice([1, -1, 0], len(WITHOUT), p=[0.25, 0.25, 0.5])
    return signs, lacking(signs > 0), lacking(signs < 0)


def effects(design: np.ndarray, differences: np.ndarray) -> list[str]:
    """In percent of regret, each with its standard error."""
    inverse = np.linalg.pinv(design)
    estimates = inverse @ differences
    unexplained = (differences - design @ estimates) ** 2 * len(design) / max(len(design) - len(estimates), 1)
    errors = np.sqrt(inverse**2 @ unexplained)  # White (1980), since the tasks differ in their spread
    return [f"{100 * np.expm1(each):+.0f} ± {100 * error:.0f}" for each, error in zip(estimates, errors, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("experiment", choices=["fit", "ablate"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--pairs", type=int, default=600, help="of searches, shared evenly among the families")
    parser.add_argument("--families", nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    families, rng = practice.families(options.folder), np.random.default_rng(options.seed)
    chosen = options.families or list(families)
    draw, names = (fit, CONSTANTS) if options.experiment == "fit" else (ablate, list(WITHOUT))

    design, differences = np.zeros((options.pairs, len(names))), np.zeros(options.pairs)
    for pair in trange(options.pairs, disable=None):
        lap, family = divmod(pair, len(chosen))
        tasks, seed = families[chosen[family]], int(rng.integers(2**31))
        design[pair], first, second = draw(rng)
        differences[pair] = loss(tasks[lap % len(tasks)], first, seed) - loss(tasks[lap % len(tasks)], second, seed)

    columns = {"All": slice(None)} | {name: slice(i, None, len(chosen)) for i, name in enumerate(chosen)}
    table = [effects(design[rows], differences[rows]) for rows in columns.values()]
    heading = f"{FACTOR**2:.1f} times as large" if draw is fit else "Without"
    print(f"Change in regret, %\n\n| {heading} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for row in zip(names, *table, strict=True):
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
