"""The default beside Optuna on real tuning tasks that it was not tuned on: python -m benchmarks.default.real FOLDER

FOLDER holds YAHPO Gym's models, as `yahpo.py` says.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np

from benchmarks.cache import cached
from benchmarks.default import searches, tasks, yahpo

BUDGET = 50


def suites(folder: Path) -> dict[str, list[tasks.Task]]:
    networks, boosters = yahpo.NETWORKS[1], yahpo.BOOSTERS[1]
    return {
        "networks": [yahpo.network(folder, data_set, BUDGET) for data_set in networks],
        "boosters": [yahpo.booster(folder, data_set, BUDGET) for data_set in boosters],
        "timed": [yahpo.network(folder, data_set, BUDGET, timed=True) for data_set in networks],
    }


def peer_regrets(task: tasks.Task, peer: str, seed: int) -> list[float]:
    def search():
        import optuna

        sampler, objectives = getattr(optuna.samplers, peer)(seed=seed), len(task.landmarks[1])
        points, _ = searches.optuna_search(task.variables, objectives, lambda p, _: task(p), sampler, task.budget, seed)
        return task.regrets(points).tolist()

    sources = [module.__file__ for module in (searches, tasks, yahpo)]
    return cached(f"{task.name} {task.budget} {peer} {seed}", search, sources, ["optuna"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=2, help="for each task")
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--peers-only", action="store_true", help="fill the cache, and print nothing")
    options = parser.parse_args()
    print(f"| Tasks | Speed-up | Worst task | Regret | {' | '.join(searches.PEERS)} |\n{'|---' * 6}|")
    for name, suite in suites(options.folder).items():
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        runs = [(task, 1000 * seed + i) for (i, task), seed in itertools.product(enumerate(suite), seeds)]
        logs = {peer: np.log([peer_regrets(task, peer, seed) for task, seed in runs]) for peer in searches.PEERS}
        if options.peers_only:
            continue
        logs = {"bayes": np.log([task.search("bayes", seed) for task, seed in runs]), **logs}
        by_task = np.array([curves.reshape(len(suite), len(seeds), -1).mean(axis=1) for curves in logs.values()])
        ours, *peers = np.exp(by_task.mean(axis=1))
        worst = min(searches.speed_up(task[0], task[1:].min(axis=0)) for task in np.exp(by_task).swapaxes(0, 1))
        regrets = " | ".join(f"{curve[-1]:.2g}" for curve in (ours, *peers))
        print(
            f"| {name} | {searches.speed_up(ours, np.min(peers, axis=0)):.2f} | {worst:.2f} | {regrets} |", flush=True
        )
