"""CenasSampler beside TPE under each pruner, on curves that cost nothing. python -m benchmarks.stopping.pruners [seeds]

A cell is the best finished loss above the least possible, as a geometric mean over the kinds of curve and the seeds.
"""

import functools
import sys

import numpy as np
import optuna

from benchmarks.stopping import kinds
from benchmarks.stopping.searches import Task, best_by, in_optuna, pruners
from cenas_core.integrations.optuna import CenasPruner, CenasSampler

BUDGET, FLOOR = 12, 0.003
KINDS = ("power law", "slow starters end best", "overfitting", "diverging")


def above_least(kind: str) -> Task:
    shapes = np.linspace(0, 1, 101)
    least = min(kinds.KINDS[kind](0.01, a, b)[-1] for a in shapes for b in shapes)

    def train(params, rng):
        return iter(np.maximum(kinds.curve(kind, params, rng) - least, FLOOR).tolist())

    return Task(kinds.SPACE, train, kinds.STEPS)


if __name__ == "__main__":
    seeds, tasks = range(int(sys.argv[1] if sys.argv[1:] else 5)), list(map(above_least, KINDS))
    print("| Pruner | TPESampler | CenasSampler |\n|---|---|---|")
    for name, pruner in (pruners(kinds.STEPS) | {"CenasPruner": functools.partial(CenasPruner, kinds.STEPS)}).items():
        cells = []
        for sampler in (optuna.samplers.TPESampler, CenasSampler):
            runs = [in_optuna(task, BUDGET, seed, sampler, pruner) for task in tasks for seed in seeds]
            cells.append(f"{best_by(runs, 'work', [BUDGET], 2)[0]:.3f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
