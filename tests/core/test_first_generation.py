"""Strategies with a population start from what the user already has."""

import numpy as np
import pytest

from cenas_core import Choice, Optimizer, Real

pytestmark = pytest.mark.parametrize("strategy", ["nsga2", "mocmaes", "cenas"])
GOALS = {"f": "min", "g": "min"}


def distances(trials, centre):
    return np.array([np.linalg.norm(np.array(list(trial.params.values())) - centre) for trial in trials])


def test_added_results_have_children_and_the_rest_explores(strategy):
    space = {f"x{i}": Real(0, 1) for i in range(6)}
    opt = Optimizer(space, GOALS, strategy=strategy, seed=0)
    rows = np.random.default_rng(0).normal(0.85, 0.01, (3, 6))
    opt.add_many([(dict(zip(space, x, strict=True)), x[:2]) for x in rows])
    away = distances(opt.ask_many(), 0.85)
    assert np.mean(away < 0.4) >= 0.3  # a random point is that near once in 200 times
    assert np.mean(away > 0.6) >= 0.4


def test_the_guess_comes_first(strategy):
    space = {"rate": Real(1e-6, 1, log=True, guess=3e-4), "bias": Choice([False, True], guess=True)}
    assert Optimizer(space, GOALS, strategy=strategy, seed=0).ask().params == {"rate": 3e-4, "bias": True}
