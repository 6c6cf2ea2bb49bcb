"""Problems that need no downloaded data. All are minimised, and no optimum lies in the middle of its box."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import moocore
import numpy as np
from pymoo.problems import get_problem
from sklearn.datasets import load_digits, make_friedman1
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.metrics import log_loss
from sklearn.neural_network import MLPClassifier
from sklearn.utils import shuffle

from cenas_core import Choice, Integer, Real


@dataclass
class Problem:
    space: dict
    f: Callable  # (params, rng) -> objectives, then limits that are met at 0 or less; NaN for a crash
    best: float | np.ndarray  # the least value, or the front
    limits: int = 0
    truth: Callable | None = None  # params -> the value without noise

    @property
    def objectives(self) -> int:
        return np.atleast_2d(self.best).shape[1]

    def regret(self, points: list[dict], results: list) -> list[float]:
        """After each evaluation: the share of the hypervolume that is missing, or the best trial's gap."""
        table = np.array(results, float)
        F = np.where((table[:, self.objectives :] <= 0).all(axis=1)[:, None], table[:, : self.objectives], np.nan)
        if self.objectives > 1:
            low, span = self.best.min(axis=0), np.ptp(self.best, axis=0)

            def volume(F):
                return moocore.hypervolume((F - low) / span, ref=[1.1] * self.objectives)

            return [max(1 - volume(F[: i + 1]) / volume(self.best), 1e-3) for i in range(len(F))]
        values = np.nan_to_num(F[:, 0], nan=np.inf)
        leaders = [values[: i + 1].argmin() for i in range(len(F))]
        true = {
            i: self.truth(points[i]) if self.truth else min(values[i], np.nanmax(table[:, 0])) for i in set(leaders)
        }
        return [max(true[i] - self.best, 1e-4) for i in leaders]


def cube(n: int, f: Callable, best, limits: int = 0) -> Problem:
    space = {f"x{i}": Real(0, 1) for i in range(n)}
    return Problem(space, lambda p, rng: np.atleast_1d(f(np.array([p[name] for name in space]))), best, limits)


def optimum(n: int) -> np.ndarray:
    return np.random.default_rng(n).uniform(0.1, 0.9, n)


def branin(x):
    a, b = 15 * x[0] - 5, 15 * x[1]
    return (b - 5.1 * (a / 2 / np.pi) ** 2 + 5 * a / np.pi - 6) ** 2 + 10 * (1 - 1 / 8 / np.pi) * np.cos(a) + 10


def levy(x):
    w = 1 + 2.5 * (x - optimum(len(x)))
    middle = ((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)).sum()
    return np.sin(np.pi * w[0]) ** 2 + middle + (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)


def ackley(x):
    z = 20 * (x - optimum(len(x)))
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((z * z).mean())) - np.exp(np.cos(2 * np.pi * z).mean())


def rosenbrock(x):
    z = 1 + 4 * (x - optimum(len(x)))
    return (100 * (z[1:] - z[:-1] ** 2) ** 2 + (1 - z[:-1]) ** 2).sum()


@functools.cache
def rotation(n: int) -> np.ndarray:
    return np.linalg.qr(np.random.default_rng(0).normal(size=(n, n)))[0]


def ellipsoid(x, condition: float = 1e6):
    return (condition ** np.linspace(0, 1, len(x)) * (rotation(len(x)) @ (x - optimum(len(x)))) ** 2).sum()


def tuning(space: dict, model: Callable, measure: Callable, X: np.ndarray, y: np.ndarray) -> Problem:
    """The held-out loss of a training with a new seed each time. The truth is its mean over six fixed seeds."""

    def loss(params, seed):
        return measure(model(random_state=seed, **params).fit(X[:300], y[:300]), X[300:], y[300:])

    def truth(params):
        return np.mean([loss(params, seed) for seed in range(6)])

    return Problem(space, lambda p, rng: [loss(p, int(rng.integers(10, 2**31)))], 0, truth=truth)


def network() -> Problem:
    space = {
        "hidden_layer_sizes": Integer(8, 128, log=True),
        "activation": Choice(["relu", "tanh", "logistic"]),
        "batch_size": Integer(32, 300, log=True),
        "alpha": Real(1e-6, 10, log=True),
        "learning_rate_init": Real(1e-5, 1, log=True),
        "solver": Choice(["sgd", "adam"]),
        "momentum": Real(0, 0.99, when={"solver": ["sgd"]}),
        "beta_1": Real(0, 0.99, when={"solver": ["adam"]}),
    }
    X, y = shuffle(*load_digits(return_X_y=True), random_state=0)
    model = functools.partial(MLPClassifier, max_iter=6)
    return tuning(space, model, lambda m, X, y: log_loss(y, m.predict_proba(X)), X / 16, y)


def boosting() -> Problem:
    space = {
        "learning_rate": Real(1e-2, 1.5, log=True),
        "max_depth": Integer(1, 8),
        "min_samples_leaf": Integer(1, 100, log=True),
        "subsample": Real(0.1, 1),
        "max_features": Real(0.1, 1),
        "ccp_alpha": Real(1e-4, 10, log=True),
        "loss": Choice(["squared_error", "huber"]),
        "alpha": Real(0.1, 0.99, when={"loss": ["huber"]}),
    }
    model, data = functools.partial(GradientBoostingRegressor, n_estimators=10), make_friedman1(1500, random_state=0)
    return tuning(space, model, lambda m, X, y: 1 - m.score(X, y), *data)


def from_pymoo(name: str, front=None, **options) -> Problem:
    p = get_problem(name, **options)
    return cube(p.n_var, lambda x: p.evaluate(p.xl + x * (p.xu - p.xl)), p.pareto_front() if front is None else front)


def shifted_zdt(name: str, n: int) -> Problem:
    """The best value of each distance variable is moved from 0 into the box."""
    p = get_problem(name, n_var=n)
    return cube(n, lambda x: p.evaluate(np.r_[x[0], (x - optimum(n))[1:] ** 2]), p.pareto_front())


def shifted_dtlz2(n: int) -> Problem:
    p, powers = get_problem("dtlz2", n_var=n, n_obj=3), np.r_[1, 1, np.log(0.5) / np.log(optimum(n)[2:])]
    return cube(n, lambda x: p.evaluate(x**powers), p.pareto_front())


def layers() -> Problem:
    """A made-up network of ten layers: capacity has diminishing returns, neighbours interact, and costs add up."""
    rng = np.random.default_rng(0)
    gain, cost = (np.arange(4) * rng.uniform(0.3, 1.7, (10, 4)) for _ in range(2))
    pairs = rng.normal(0, 0.25, (9, 4, 4))
    names = ["skip", "small", "medium", "large"]

    def values(K):
        capacity = gain[np.arange(10), K].sum(axis=1) + pairs[np.arange(9), K[:, :-1], K[:, 1:]].sum(axis=1)
        return np.column_stack([np.exp(-capacity / 8), cost[np.arange(10), K].sum(axis=1)])

    front = moocore.filter_dominated(values(np.indices([4] * 10, np.int8).reshape(10, -1).T))
    space = {f"layer{i}": Choice(names) for i in range(10)}
    return Problem(space, lambda p, rng: values(np.array([[names.index(p[name]) for name in space]]))[0], front)


def crashing(n: int) -> Problem:
    """A quarter of the box crashes, from 0.03 beyond the optimum."""
    best = np.r_[0.72, optimum(n)[1:]]
    return cube(n, lambda x: np.nan if x[0] > 0.75 else ellipsoid(x - best + optimum(n), 10), 0)


def constrained(n: int) -> Problem:
    """Two told limits, a ball and a plane through its centre, leave 5% of the box. The optimum is on the ball."""
    centre, goal = np.r_[0.5, 0.45 + 0.1 * optimum(n)[1:]], np.r_[0.9, np.full(n - 1, 0.1)]
    radius = np.quantile(np.linalg.norm(np.random.default_rng(0).random((200_000, n)) - centre, axis=1), 0.1)

    def f(x):
        return ((x - goal) ** 2).sum(), np.linalg.norm(x - centre) - radius, centre[0] - x[0]

    return cube(n, f, (np.linalg.norm(goal - centre) - radius) ** 2, limits=2)


ARC = np.linspace(0, np.pi / 2, 500)
SEVERAL = {
    "ZDT1, 12 variables": lambda: shifted_zdt("zdt1", 12),
    "ZDT3, 5 variables": lambda: shifted_zdt("zdt3", 5),
    "WFG6, 8 variables": lambda: from_pymoo("wfg6", np.c_[2 * np.sin(ARC), 4 * np.cos(ARC)], n_var=8, n_obj=2, k=4),
    "DTLZ2, 6 variables, 3 objectives": lambda: shifted_dtlz2(6),
    "Layers, 10 choices": layers,
}
ONE = {
    "Branin, 2 variables": lambda: cube(2, branin, 0.397887),
    "Levy, 5 variables": lambda: cube(5, levy, 0),
    "Rosenbrock, 4 variables": lambda: cube(4, rosenbrock, 0),
    "Ackley, 10 variables": lambda: cube(10, ackley, 0),
    "Rotated ellipsoid, 7 variables": lambda: cube(7, functools.partial(ellipsoid, condition=100), 0),
    "MLP on digits, noisy": network,
    "Boosted trees, noisy": boosting,
}
LIMITED = {f"5% feasible, {n} variables": functools.partial(constrained, n) for n in (3, 6)}
CRASHING = {f"25% crashes, {n} variables": functools.partial(crashing, n) for n in (2, 6)}
