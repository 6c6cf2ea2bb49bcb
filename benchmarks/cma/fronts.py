"""Two-objective test problems with known fronts: ZDT (Zitzler et al., 2000) and IHR1 (Igel et al., 2007)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Front(NamedTuple):
    n: int
    low: float
    f: Callable[[np.ndarray], tuple[float, float]]
    optimal: np.ndarray  # points that cover the Pareto set densely


def zdt(number: int) -> Front:
    n = 10 if number == 6 else 30

    def f(x):
        f1 = 1 - np.exp(-4 * x[0]) * np.sin(6 * np.pi * x[0]) ** 6 if number == 6 else x[0]
        g = 1 + 9 * x[1:].mean() ** (0.25 if number == 6 else 1)
        return f1, g * (1 - (f1 / g) ** (0.5 if number == 1 else 2))

    return Front(n, 0, f, np.linspace(0, 1, 20_001)[:, None] * np.eye(n)[0])


def shifted_zdt2(seed: int, n: int = 12) -> Front:
    """With its optimum inside the box, so that no variable is simply the better the smaller it is."""
    shift = np.random.default_rng([seed, 2]).uniform(0.2, 0.8, n - 1)

    def f(x):
        g = 1 + 9 * np.abs(x[1:] - shift).mean()
        return x[0], g * (1 - (x[0] / g) ** 2)

    return Front(n, 0, f, np.array([[first, *shift] for first in np.linspace(0, 1, 20_001)]))


def ihr1(seed: int, n: int = 10) -> Front:
    rotation = np.linalg.qr(np.random.default_rng(seed).standard_normal((n, n)))[0]
    reach = 1 / np.abs(rotation[0]).max()

    def f(x):
        y = rotation @ x
        g = 1 + 9 * np.mean(y[1:] ** 2 / (np.abs(y[1:]) + 0.1))
        h = 1 / (1 + np.exp(-y[0] / np.sqrt(n)))
        return abs(y[0]), g * (1 - np.sqrt(h / g) if abs(y[0]) <= reach else 1 + abs(y[0]))

    return Front(n, -1, f, np.linspace(0, reach * (1 - 1e-12), 20_001)[:, None] * rotation[0])


PROBLEMS = {
    "ZDT1": lambda seed: zdt(1),
    "ZDT2": lambda seed: zdt(2),
    "ZDT6": lambda seed: zdt(6),
    "IHR1": ihr1,
    "Shifted ZDT2": shifted_zdt2,
}
