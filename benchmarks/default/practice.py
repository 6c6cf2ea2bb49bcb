"""The families of tasks that the default is tuned on. A number picks a member of a family."""

import dataclasses
import itertools
from pathlib import Path

import numpy as np
from pymoo.problems import get_problem
from scipy.special import expit

from benchmarks.default import yahpo
from benchmarks.default.tasks import Task
from cenas_core import Choice, Integer, Real


def landscape(number: int) -> Task:
    """A valley with ripples. Its floor lies inside the box, on walls or in a corner, with plateaus, ties or noise."""
    rng = np.random.default_rng([1, number])
    n = (2, 4, 6, 8, 12)[number % 5]
    on_wall = rng.random(n) < (0, 0, 0.4, 0.9)[number % 4]
    best = np.where(on_wall, rng.choice([-0.15, 1.15], n), rng.uniform(0.08, 0.92, n))
    mixing = (np.eye(n) + rng.choice([0, 0.5]) * rng.normal(size=(n, n)) / n**0.5) * rng.lognormal(0, 0.7, (n, 1))
    frequencies, phases, ripple = rng.normal(0, 9 / n**0.5, (n, 12)), rng.uniform(0, 7, 12), rng.choice([0, 0.05, 0.12])
    shapes = [np.square, np.abs, lambda d: 1 - np.exp(-3 * d * d), lambda d: np.exp(3 * d), lambda d: np.round(12 * d)]
    shape = shapes[number // 3 % 5]

    def f(X):
        U = task.space.unit(X)
        distance = np.linalg.norm((U - best) @ mixing, axis=1) / np.linalg.norm(mixing) * 2
        return shape(distance * (1 + ripple * np.cos(U @ frequencies + phases).sum(axis=1) / 2))[:, None]

    variables = {f"x{i}": Real(0, 1) for i in range(n)}
    return (task := Task(f"landscape {number}", variables, f, 12 + 3 * n, noise=0.05 * (number % 7 < 2)))


def reaction(number: int) -> Task:
    """Yields on a grid of reagents, in batches: some are duds, pairs interact, and each reading is a little off."""
    rng = np.random.default_rng([2, number])
    sizes = [(4, 12, 4, 3, 3), (4, 3, 11, 7, 4), (15, 20, 3, 4), (8, 8, 6, 5)][number % 4]
    grid, logit = np.indices(sizes), rng.normal(0, 0.25, sizes)
    ordered = [size == 3 and number % 4 == 0 for size in sizes]
    for i, size in enumerate(sizes):
        effects = (
            rng.normal(0, 0.3) * np.arange(size) if ordered[i] else -rng.gamma(2, 0.5 * rng.lognormal(0, 0.6), size)
        )
        logit += effects[grid[i]]
    for i, j in itertools.combinations(range(len(sizes)), 2):
        logit += rng.normal(0, 0.25 * rng.lognormal(0, 0.6), (sizes[i], sizes[j]))[grid[i], grid[j]]
    yields = (105 * expit(logit - np.quantile(logit, rng.uniform(0.6, 0.9))) - 5).clip(0)
    variables = {f"x{i}": Choice([f"{i}-{k}" for k in range(size)], ordered=ordered[i]) for i, size in enumerate(sizes)}
    return Task(f"reaction {number}", variables, lambda X: -yields[*X.T.astype(int), None], 35, batch=5)


def layers(number: int) -> Task:
    """Error against size for layers whose operations or widths are chosen. Half have the size as a formula."""
    rng = np.random.default_rng([3, number])
    n, widths = (6, 8, 12)[number % 3], np.array([8, 12, 16, 24, 32, 48, 64, 96])
    need, pairs = rng.lognormal(0, 0.7, n), rng.normal(0, 0.15, (n - 1, 4, 4))
    gain, cost = np.array([0, 1, 1.5, 1.8]) * rng.uniform(0.6, 1.4, (n, 4)), rng.uniform(0.5, 2, n)

    def operations(K):
        capacity = (need * gain[np.arange(n), K]).sum(axis=1) + pairs[np.arange(n - 1), K[:, :-1], K[:, 1:]].sum(axis=1)
        return np.exp(-2 * capacity / need.sum()), np.array([0, 1, 3, 6])[K] @ cost

    def channels(K):
        W = widths[K]
        return (need / W**0.7).sum(axis=1) / need.sum() * 4, (W[:, 1:] * W[:, :-1]) @ cost[1:]

    def f(X):
        error, size = (channels if number % 4 > 1 else operations)(X.astype(int))
        return np.column_stack([error * (1 + 0.01 * np.sin(1e4 * X @ need)), size])

    choice = Choice(widths, ordered=True) if number % 4 > 1 else Choice(["skip", "small", "medium", "large"])
    variables = {f"layer{i}": choice for i in range(n)}
    return Task(f"layers {number}", variables, f, 40, formulas=(1,) * (number % 2), whole_front=True)


def front(number: int) -> Task:
    """ZDT and DTLZ problems, whose best points are moved to random places, on walls or inside the box."""
    rng = np.random.default_rng([4, number])
    name, n = ("zdt1", "zdt2", "zdt3", "dtlz2")[number % 4], (5, 7, 9)[number % 3]
    problem, best = get_problem(name, n_var=n), rng.uniform(0.15, 0.85, n)

    def f(X):
        U = task.space.unit(X)
        if name == "dtlz2":
            return problem.evaluate(U ** (np.log(0.5) / np.log(best)))
        distances = abs(U - best.round()) if number % 8 < 4 else (U - best) ** 2
        return problem.evaluate(np.column_stack([U[:, 0], distances[:, 1:]]))

    variables = {f"x{i}": Real(0, 1) if i else Integer(0, 1000) for i in range(n)}
    return (task := Task(f"front {number}", variables, f, 45, generations=80, whole_front=True))


def families(folder: Path | None) -> dict[str, list[Task]]:
    """With a folder of YAHPO's models, real tasks too."""
    made = {make.__name__: [make(number) for number in range(24)] for make in (landscape, reaction, layers, front)}
    if folder is None:
        return made
    networks = [yahpo.network(folder, data_set, 45) for data_set in yahpo.NETWORKS[0]]
    return made | {
        "network": networks,
        "booster": [yahpo.booster(folder, data_set, 35) for data_set in yahpo.BOOSTERS[0]],
        "timed": [yahpo.network(folder, data_set, 32, timed=True) for data_set in yahpo.NETWORKS[0]],
        "related": [
            dataclasses.replace(task, budget=18, related=(networks * 2)[i + 1 : i + 4])
            for i, task in enumerate(networks)
        ],
    }
